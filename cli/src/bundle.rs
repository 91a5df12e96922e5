//! `fatlink bundle`: a device link with no compiler driver.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use fatlink_back_ends::Toolchain;
use fatlink_device_link::bundle::{Bundle, Setting};
use fatlink_device_link::flags::syntax::expand_response_files;
use fatlink_device_link::flags::wrap::placement;
use fatlink_device_link::input::find_library;
use fatlink_device_link::{Error, TargetSummary};
use fatlink_files::Staged;
use fatlink_image_format::{Release, Releases, words};
use fatlink_offload_wrapper::{Compression, Options};
use fatlink_post_link::SplitMode;
use fatlink_report::Align::{Left, Right};

use crate::config::ConfigFiles;
use crate::link::{RunArgs, Session};
use crate::{CommandResult, UsageError, console};

#[derive(clap::Args)]
pub struct BundleArgs {
    /// Device IR: bitcode, .ll files, objects from `icpx -fsycl -c`, or archives of those; @FILE lists more
    #[arg(required_unless_present = "libraries", value_name = "INPUT")]
    inputs: Vec<OsString>,
    /// Take the archive libNAME.a from one of the folders of -L
    #[arg(short = 'l', value_name = "NAME")]
    libraries: Vec<OsString>,
    /// Look here for the archives of -l
    #[arg(short = 'L', value_name = "FOLDER")]
    folders: Vec<PathBuf>,
    /// What to build for, as in -fsycl-targets; `fatlink devices` lists the names
    #[arg(long, required = true, value_delimiter = ',', value_name = "TARGET,...")]
    targets: Vec<String>,
    /// The ELF object to write
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// How kernels are grouped into images
    #[arg(long, value_enum, default_value = "auto", value_name = "MODE")]
    split: Grouping,
    /// Do not add SPIR-V for devices that have no native image
    #[arg(long)]
    no_fallback: bool,
    /// Add native images with this specialization constant built in; NAME may be an index
    #[arg(long = "spec", value_name = "NAME=VALUE")]
    settings: Vec<Setting>,
    /// Round float division and square root correctly, as -foffload-fp32-prec-div and -sqrt do
    #[arg(long)]
    precise_div_sqrt: bool,
    /// The CUDA toolkit, for NVIDIA targets
    #[arg(long, value_name = "FOLDER")]
    cuda_path: Option<PathBuf>,
    /// The DPC++ whose runtime will load the object, such as 2026.2 [default: that of the inputs, else 2025.3]
    #[arg(long, value_name = "RELEASE")]
    dpcpp_release: Option<Release>,
    /// Compress the images
    #[arg(long)]
    compress: bool,
    /// Print the table as JSON
    #[arg(long, conflicts_with = "quiet")]
    json: bool,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Grouping {
    /// By source file and optional features, with big groups cut into shards
    Auto,
    /// By source file and optional features
    #[value(alias = "per_source")]
    Source,
    /// One image for each kernel
    #[value(alias = "per_kernel")]
    Kernel,
    /// One image
    Off,
}

pub fn bundle(args: BundleArgs, config: &ConfigFiles) -> CommandResult {
    let session = Session::new(&args.run)?;
    let inputs = input_files(&args)?;
    check_output(&args, &inputs)?;
    let (toolchain, placement) = (Toolchain::new(args.cuda_path.clone())?, placement()?);
    session.link(config, |linker| {
        let bundle = Bundle {
            inputs: &inputs,
            targets: &args.targets,
            fallback: !args.no_fallback,
            precise_div_sqrt: args.precise_div_sqrt,
            split: match args.split {
                Grouping::Auto | Grouping::Source => SplitMode::Source,
                Grouping::Kernel => SplitMode::Kernel,
                Grouping::Off => SplitMode::Off,
            },
            shards: args.split == Grouping::Auto,
            settings: &args.settings,
            strict: args.run.strict,
            names_release: args.dpcpp_release.is_some(),
            toolchain: &toolchain,
        };
        let request = bundle.request(&linker)?;
        let build = linker.link(&request)?;
        let written = build.check(&args.output).and_then(|()| {
            let compression =
                args.compress.then(|| Compression::new(fatlink_files::temporary_folder()));
            let options = Options { compression, placement, ..Options::default() };
            let built_for = args.dpcpp_release.map_or(Releases::ALL, Releases::from);
            build.write_object(&build.targets, options, built_for, &args.output)
        });
        if args.json {
            console::print_json_list("targets", &build.summaries())?;
        } else if !args.run.quiet {
            console::print(table(&build.summaries()))?;
        }
        Ok(written.map(|()| ExitCode::SUCCESS)?)
    })
}

fn input_files(args: &BundleArgs) -> Result<Vec<PathBuf>, UsageError> {
    let named = expand_response_files(&args.inputs)?.into_iter().map(|path| Ok(path.into()));
    let library = |name: &OsString| {
        let missing =
            || UsageError(format!("no folder of -L has an archive for -l{}", name.display()));
        find_library(&args.folders, name, true).ok_or_else(missing)
    };
    named.chain(args.libraries.iter().map(library)).collect()
}

/// Finds a bad output before the back ends have run for an hour.
fn check_output(args: &BundleArgs, inputs: &[PathBuf]) -> Result<(), Error> {
    let output = &args.output;
    let real = output.canonicalize().ok();
    if output == "-"
        || real.is_some() && inputs.iter().any(|input| input.canonicalize().ok() == real)
    {
        return Err(UsageError(format!(
            "the output {} must be a file, and none of the inputs",
            output.display()
        ))
        .into());
    }
    if !output.exists() || output.is_dir() {
        Staged::with_bytes(output, &[])?;
    }
    Ok(())
}

fn table(summaries: &[TargetSummary]) -> String {
    let columns = [
        ("Target", Left),
        ("Built", Right),
        ("Cached", Right),
        ("Left out", Right),
        ("Failed", Right),
        ("Size", Right),
    ];
    let rows =
        summaries.iter().map(|TargetSummary { target, built, cached, left_out, failed, bytes }| {
            vec![
                target.into(),
                built.into(),
                cached.into(),
                left_out.into(),
                failed.into(),
                words::bytes(*bytes as u64).into(),
            ]
        });
    fatlink_report::table(&columns, rows)
}
