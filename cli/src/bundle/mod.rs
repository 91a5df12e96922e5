//! `fatlink bundle`: link, split, compile and wrap, with no compiler driver.
//!
//! `plan` gives each target its split images and its recipe. `rows` turns those into a graph of
//! back-end actions. Only this file and `report` print.

mod constants;
mod inputs;
mod libraries;
mod link;
mod plan;
mod report;
mod rows;
mod split;

use std::env;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use fatlink_back_ends::{Graph, Runner, Slots, Toolchain, children};
use fatlink_device_config::DeviceConfig;
use fatlink_offload_wrapper::{Compression, Image, Options, Wrapped};
use fatlink_post_link::SplitMode;

use crate::config::ConfigFiles;
use crate::files::{self, Contents, Staged};
use crate::{Outcome, UsageError, console};
use link::Linker;

#[derive(clap::Args)]
pub struct BundleArgs {
    /// Device IR: bitcode, .ll files, or objects from `icpx -fsycl -c`
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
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
    settings: Vec<constants::Setting>,
    /// Round float division and square root correctly, as -foffload-fp32-prec-div and -sqrt do
    #[arg(long)]
    precise_div_sqrt: bool,
    /// Run at most this many back ends at once [default: one for each processor]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// The CUDA toolkit, for NVIDIA targets
    #[arg(long, value_name = "FOLDER")]
    cuda_path: Option<PathBuf>,
    /// Compress the images
    #[arg(long)]
    compress: bool,
    /// Fail if a target cannot run some kernel
    #[arg(long)]
    strict: bool,
    /// Show no progress and no table
    #[arg(short, long, conflicts_with = "json")]
    quiet: bool,
    /// Print the table as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Grouping {
    /// By source file and optional features
    #[value(aliases = ["source", "per_source"])]
    Auto,
    /// One image for each kernel, which gains the most from the cache
    #[value(alias = "per_kernel")]
    Kernel,
    /// One image
    Off,
}

pub fn bundle(args: BundleArgs, config: &ConfigFiles) -> Outcome {
    let slots = Slots::from_environment(args.jobs);
    if slots.jobserver_withheld && !args.quiet {
        console::note(
            "make withheld its jobserver, so back ends run one at a time; start the recipe with +",
        );
    }
    // Splitting keeps to -j as well. Nothing has made the pool yet, so this cannot fail.
    let _ = rayon::ThreadPoolBuilder::new().num_threads(slots.processors()).build_global();
    let config = config.load()?;
    check_output(&args)?;
    let contents =
        args.inputs.iter().map(|path| files::read(path)).collect::<Result<Vec<_>, _>>()?;

    children::watch_for_signals().context("cannot watch for signals")?;
    let runner = crate::cache::runner()?.keeping_failed_runs();
    let outcome = build(&args, &config, &contents, &slots, &runner);
    children::die_if_interrupted();
    outcome.map(|()| ExitCode::SUCCESS)
}

/// Finds a bad output before the back ends have run for an hour.
fn check_output(args: &BundleArgs) -> Result<()> {
    let output = &args.output;
    let real = output.canonicalize().ok();
    if output == "-"
        || real.is_some() && args.inputs.iter().any(|it| it.canonicalize().ok() == real)
    {
        bail!(UsageError(format!(
            "the output {} must be a file, and none of the inputs",
            output.display()
        )));
    }
    if !output.exists() || output.is_dir() {
        Staged::with_bytes(output, &[])?;
    }
    Ok(())
}

fn build(
    args: &BundleArgs,
    config: &DeviceConfig,
    contents: &[Contents],
    slots: &Slots,
    runner: &Runner,
) -> Result<()> {
    let linker = Linker { toolchain: &Toolchain::new(args.cuda_path.clone())?, runner };
    let mut inputs = Vec::new();
    for (file, (path, bytes)) in args.inputs.iter().zip(contents).enumerate() {
        let is_text = path.extension().is_some_and(|extension| extension == "ll");
        let assembled = is_text.then(|| linker.assemble(bytes)).transpose();
        let assembled = assembled.with_context(|| path.display().to_string())?;
        inputs.extend(inputs::modules_in(file, path, assembled.as_deref().unwrap_or(bytes))?);
    }
    let split = match args.split {
        Grouping::Auto => SplitMode::Source,
        Grouping::Kernel => SplitMode::Kernel,
        Grouping::Off => SplitMode::Off,
    };
    let request = plan::Request {
        config,
        inputs: &inputs,
        targets: &args.targets,
        fallback: !args.no_fallback,
        precise_div_sqrt: args.precise_div_sqrt,
        split,
        settings: &args.settings,
    };
    let plan = request.plan(&linker)?;

    let mut graph = Graph::default();
    let entries = rows::entries(&plan, &mut graph);
    report::plan(&plan, &entries, split, args.strict)?;
    let progress = report::progress(graph.pending(), args.quiet);
    graph.execute(runner, slots, |_| progress.inc(1))?;
    drop(progress);

    let failures = report::runs(&entries, &graph);
    if failures == 0 {
        let images: Vec<_> = entries.iter().map(|entry| entry.image(&graph)).collect();
        write(&images, args.compress, &args.output)?;
    }
    if !args.quiet {
        report::table(&plan, &entries, &graph, args.json)?;
    }
    if failures > 0 {
        bail!(
            "{} failed; {} was not written",
            console::count(failures, "back-end run"),
            args.output.display()
        );
    }
    Ok(())
}

fn write(images: &[Image], compress: bool, output: &Path) -> Result<()> {
    let compression = compress.then(|| Compression::new(env::temp_dir()));
    let wrapped = Wrapped::new(images, &Options { compression, ..Options::default() })?;
    let staged = Staged::new(output, |file| Ok(wrapped.write_object(file)?))?;
    children::check()?;
    Ok(staged.commit()?)
}
