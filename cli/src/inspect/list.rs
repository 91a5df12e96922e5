//! `fatlink inspect`: what binaries hold.

use std::path::PathBuf;
use std::process::ExitCode;

use fatlink_catalog::Inputs;
use fatlink_inspect::KernelFilter;
use fatlink_inspect::listing::{self, Listing};
use fatlink_report::Style;

use super::{Kernels, Targets, style};
use crate::config::ConfigFiles;
use crate::{CommandResult, console};

#[derive(clap::Args)]
pub struct InspectArgs {
    /// Wheels, folders, programs, shared libraries, objects, archives, images or file tables
    #[arg(required = true, value_name = "PATH")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    views: Views,
    #[command(flatten)]
    target_filter: Targets,
    #[command(flatten)]
    kernel_filter: Kernels,
    /// Show names as the binary spells them
    #[arg(long)]
    mangled: bool,
    /// Shorten no name
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What to show after the summary.
#[derive(clap::Args)]
struct Views {
    /// Show which kernel has code for which target
    #[arg(long)]
    kernels: bool,
    /// Show what each kernel needs of a device
    #[arg(long)]
    requirements: bool,
    /// Show each image: its code, options and kernels
    #[arg(long)]
    images: bool,
    /// Show each image's properties, decoded
    #[arg(long)]
    properties: bool,
    /// Show specialization constants, with index, size and default
    #[arg(long)]
    spec_constants: bool,
    /// Show the N largest kernels [default: 10]
    #[arg(long, value_name = "N", num_args = 0..=1, default_missing_value = "10")]
    largest: Option<usize>,
}

pub fn inspect(args: InspectArgs, config: &ConfigFiles) -> CommandResult {
    let kernel_filter = KernelFilter::from(args.kernel_filter);
    let Views { kernels, requirements, images, properties, spec_constants, largest } = args.views;
    let mut views =
        listing::Views { kernels, requirements, images, properties, spec_constants, largest };
    // Whoever names kernels wants to see which ones matched.
    views.kernels |= kernel_filter.is_set() && views == listing::Views::default();
    let style = Style { mangled: args.mangled, all: args.all, ..style() };
    let options = listing::Options {
        targets: args.target_filter.into(),
        kernels: kernel_filter,
        views,
        style,
        json: args.json,
    };
    let Listing { output, warnings, failure } =
        listing::list(&Inputs::find(&args.inputs)?, &options, &config.load()?)?;
    console::print(output)?;
    failure.map_or(Ok(()), Err)?;
    warnings.iter().for_each(console::warning);
    Ok(ExitCode::SUCCESS)
}
