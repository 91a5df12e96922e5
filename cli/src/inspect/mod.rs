//! `fatlink inspect`, `extract` and `check`: what a binary holds. The file is only ever read.

mod catalog;
mod check;
mod clash;
mod decode;
mod devices;
mod extract;
mod filter;
mod input;
mod json;
mod style;
mod views;

use std::path::PathBuf;
use std::process::ExitCode;

pub use check::{CheckArgs, check};
pub use extract::{ExtractArgs, extract};

use crate::config::ConfigFiles;
use crate::{Outcome, console};
use catalog::Catalog;
use filter::{KernelFilter, TargetFilter};
use input::Input;
use style::Page;

#[derive(clap::Args)]
pub struct InspectArgs {
    /// A program, shared library, object, archive, image or file table
    file: PathBuf,
    #[command(flatten)]
    views: Views,
    #[command(flatten)]
    target_filter: TargetFilter,
    #[command(flatten)]
    kernel_filter: KernelFilter,
    /// Show names as the binary spells them
    #[arg(long)]
    mangled: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// What to show after the summary.
#[derive(clap::Args, Default, PartialEq)]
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

pub fn inspect(mut args: InspectArgs, config: &ConfigFiles) -> Outcome {
    let input = Input::open(&args.file)?;
    let (held, config) = rayon::join(|| input.holdings(), || config.load());
    let held = held?;
    let catalog = Catalog::new(&held, &config?, &args.target_filter, &args.kernel_filter)?;
    catalog.require_matches()?;
    // Whoever names kernels wants to see which ones matched.
    args.views.kernels |= args.kernel_filter.is_set() && args.views == Views::default();
    if args.json {
        console::print_json(&json::report(&held, &catalog, &args.views)?)?;
    } else if !held.images.is_empty() {
        page(&catalog, &args)?.print()?;
    }
    held.require_images()?;
    if let Some(advice) = held.never_linked() {
        console::warning(format_args!("{}: {advice}", args.file.display()));
    }
    Ok(ExitCode::SUCCESS)
}

fn page(catalog: &Catalog, args: &InspectArgs) -> anyhow::Result<Page> {
    let mut page = Page::new(args.mangled);
    let wanted = &args.views;
    views::summary(&mut page, catalog, wanted.kernels);
    if wanted.kernels {
        views::kernels(page.gap(), catalog);
    }
    if wanted.requirements {
        views::requirements(page.gap(), catalog);
    }
    if wanted.images {
        views::images(page.gap(), catalog)?;
    }
    if wanted.properties {
        views::properties(page.gap(), catalog);
    }
    if wanted.spec_constants {
        views::spec_constants(page.gap(), catalog, args.mangled)?;
    }
    if let Some(limit) = wanted.largest {
        views::largest(page.gap(), catalog, limit)?;
    }
    Ok(page)
}
