//! `fatlink shrink` and `fatlink prune`: a copy of a built file with less device code.

use std::convert::Infallible;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use fatlink_back_ends::children;
use fatlink_device_config::DeviceConfig;
use fatlink_edit::{DEFAULT_LEVEL, Options, Step};
use fatlink_image_format::Release;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::config::ConfigFiles;
use crate::{CommandResult, UsageError, console};

#[derive(clap::Args)]
pub struct ShrinkArgs {
    /// A shared library, program, object, archive or wheel, or a folder of them
    input: PathBuf,
    /// Where the copy goes: a file, which may be the input, or a folder
    #[arg(short, long, value_name = "PATH", required_unless_present = "dry_run")]
    output: Option<PathBuf>,
    /// Keep only what these devices can use; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = trimmed)]
    device: Vec<String>,
    /// Also drop the code that those devices would compile at run time
    #[arg(long, requires = "device")]
    native_only: bool,
    /// Drop the SPIR-V kept beside native code, which other devices would compile
    #[arg(long)]
    drop_spirv: bool,
    /// Drop the debug info of SPIR-V and of Intel GPU code
    #[arg(long)]
    drop_debug_info: bool,
    /// Compress nothing that is not compressed already
    #[arg(long)]
    no_compress: bool,
    /// The zstd level
    #[arg(long, value_name = "N", default_value_t = DEFAULT_LEVEL, value_parser = clap::value_parser!(i32).range(1..=22))]
    level: i32,
    /// The oldest runtime that will load the file, such as 2025.3, where the file does not tell
    #[arg(long, value_name = "RELEASE")]
    dpcpp_release: Option<Release>,
    /// Use this many threads [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Report the saving, and write nothing
    #[arg(long)]
    dry_run: bool,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct PruneArgs {
    /// An object or a static library
    file: PathBuf,
    /// Targets, aliases or families (such as spir64_gen) to keep; spir64 keeps the SPIR-V
    #[arg(
        long,
        visible_alias = "target",
        value_name = "NAME",
        value_delimiter = ',',
        required = true
    )]
    targets: Vec<String>,
    /// Where the copy goes; may be the input
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

pub fn shrink(args: ShrinkArgs, config: &ConfigFiles) -> CommandResult {
    let output =
        if args.dry_run { None } else { args.output.as_deref().map(output_path).transpose()? };
    let config = Arc::new(admit(config.load()?, &args.device));
    for name in &args.device {
        fatlink_catalog::Device::named(name, &config)
            .map_err(|error| crate::UsageError(error.to_string()))?;
    }
    let options = Options {
        devices: args.device,
        native_only: args.native_only,
        drop_spirv: args.drop_spirv,
        drop_debug_info: args.drop_debug_info,
        compress: !args.no_compress,
        level: args.level,
        release: args.dpcpp_release,
    };
    rayon::ThreadPoolBuilder::new().num_threads(args.jobs.map_or(0, usize::from)).build_global()?;

    // A signal ends the work between two files, so that each package's RECORD can be put right.
    if args.input.is_dir() {
        children::watch_for_signals().context("cannot watch for signals")?;
    }

    let style =
        ProgressStyle::with_template("Shrinking {wide_bar} {bytes}/{total_bytes} {elapsed}")?;
    let bar = ProgressBar::new(0).with_style(style).with_finish(ProgressFinish::AndClear);
    let progress = |step| match step {
        Step::Found(bytes) => bar.inc_length(bytes),
        Step::Done(bytes) => bar.inc(bytes),
    };
    let report = fatlink_edit::shrink(&args.input, output, &options, &config, &progress)?;
    bar.finish_and_clear();
    print(&report.warnings, args.json.then(|| report.to_json()), report.to_text())
}

pub fn prune(args: PruneArgs, config: &ConfigFiles) -> CommandResult {
    let output = output_path(&args.output)?;
    let pruned = fatlink_edit::prune(
        &args.file,
        output,
        &args.targets,
        &admit(config.load()?, &args.targets),
    )?;
    print(&pruned.warnings, args.json.then(|| pruned.to_json()), pruned.to_text())
}

/// The table, with those of `names` that only their family's facts are known of.
pub fn admit(mut config: DeviceConfig, names: &[String]) -> DeviceConfig {
    for name in names.iter().filter_map(|name| config.admit(name)) {
        console::note(format_args!(
            "the device table lacks {name}, so only its family's facts are used"
        ));
    }
    config
}

pub fn trimmed(name: &str) -> Result<String, Infallible> {
    Ok(name.trim().to_owned())
}

pub fn output_path(output: &Path) -> Result<&Path, UsageError> {
    if output == "-" {
        return Err(UsageError("the report goes to standard output; name a file with -o".into()));
    }
    Ok(output)
}

pub fn print(
    warnings: &[String],
    json: Option<impl serde::Serialize>,
    text: String,
) -> CommandResult {
    warnings.iter().for_each(console::warning);
    json.map_or_else(|| console::print(text), |json| console::print_json(&json))?;
    Ok(ExitCode::SUCCESS)
}
