//! `fatlink inspect`, `extract` and `check`: what a binary holds. The file is only ever read.

mod check;
mod extract;

use std::env;
use std::io::{self, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;

use fatlink_inspect::{Catalog, Input, KernelFilter, Style, TargetFilter, listing};

pub use check::{CheckArgs, check};
pub use extract::{ExtractArgs, extract};

use crate::config::ConfigFiles;
use crate::{Outcome, console};

#[derive(clap::Args)]
struct Targets {
    /// Only images for this target, alias or family (such as spir64_gen); may be repeated
    #[arg(long = "target", value_name = "NAME", value_delimiter = ',')]
    names: Vec<String>,
}

impl From<Targets> for TargetFilter {
    fn from(Targets { names }: Targets) -> Self {
        Self { names }
    }
}

#[derive(clap::Args)]
struct Kernels {
    /// Only kernels whose mangled or demangled name holds this text; may be repeated
    #[arg(long = "kernel", value_name = "TEXT")]
    texts: Vec<String>,
}

impl From<Kernels> for KernelFilter {
    fn from(Kernels { texts }: Kernels) -> Self {
        Self { texts }
    }
}

fn style() -> Style {
    let coloured = io::stdout().is_terminal()
        && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
        && env::var_os("TERM").is_none_or(|terminal| terminal != "dumb");
    Style { coloured, ..Style::default() }
}

#[derive(clap::Args)]
pub struct InspectArgs {
    /// A program, shared library, object, archive, image or file table
    file: PathBuf,
    #[command(flatten)]
    views: Views,
    #[command(flatten)]
    target_filter: Targets,
    #[command(flatten)]
    kernel_filter: Kernels,
    /// Show names as the binary spells them
    #[arg(long)]
    mangled: bool,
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

pub fn inspect(args: InspectArgs, config: &ConfigFiles) -> Outcome {
    let input = Input::open(&args.file)?;
    let (held, config) = rayon::join(|| input.device_code(), || config.load());
    let held = held?;
    let kernel_filter = KernelFilter::from(args.kernel_filter);
    let catalog = Catalog::new(&held, &config?, &args.target_filter.into(), &kernel_filter)?;
    catalog.require_matches()?;
    let Views { kernels, requirements, images, properties, spec_constants, largest } = args.views;
    let mut views =
        listing::Views { kernels, requirements, images, properties, spec_constants, largest };
    // Whoever names kernels wants to see which ones matched.
    views.kernels |= kernel_filter.is_set() && views == listing::Views::default();
    if args.json {
        console::print_json(&listing::report(&held, &catalog, &views)?)?;
    } else if !held.images.is_empty() {
        console::print(listing::text(
            &catalog,
            &views,
            Style { mangled: args.mangled, ..style() },
        )?)?;
    }
    held.require_images()?;
    if let Some(advice) = held.never_linked() {
        console::warning(format_args!("{}: {advice}", args.file.display()));
    }
    Ok(ExitCode::SUCCESS)
}
