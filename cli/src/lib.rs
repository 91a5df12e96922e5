//! The `fatlink` command: reads arguments, calls the libraries and prints.
//!
//! Internal to fatlink: this interface may change in any release.

mod bundle;
mod cache;
mod compile;
mod config;
mod console;
mod devices;
mod inspect;
mod link;
mod link_output;
mod manual;
mod post_link;
mod precompile;
mod select;
pub mod shims;
mod shrink;
mod stock;
mod wrap;
mod wrapper;

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use clap::{Args, Parser, Subcommand};
use fatlink_device_link::{Error, UsageError};
use fatlink_files as files;

type CommandResult = Result<ExitCode, Error>;

/// A fast, exact device link for SYCL code compiled ahead of time for many devices.
#[derive(Parser)]
#[command(name = "fatlink", version)]
struct Cli {
    #[command(flatten)]
    config: config::ConfigFiles,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a compiler's link or compile command, and do its device work here
    Link(link::LinkArgs),
    /// Print a folder for `icpx -B` or for PATH, making it on first use
    Shims(shims::ShimsArgs),
    /// Split device IR into images; takes the flags of sycl-post-link
    PostLink(StockFlags),
    /// Wrap images for the host; takes the flags of clang-offload-wrapper
    Wrap(StockFlags),
    /// Split, compile and wrap device IR for several targets, with no compiler driver
    Bundle(bundle::BundleArgs),
    /// List the targets, images and kernels in a binary
    Inspect(inspect::InspectArgs),
    /// Write a binary's images to files
    Extract(inspect::ExtractArgs),
    /// Fail unless every kernel runs on the given devices
    Check(inspect::CheckArgs),
    /// Report what runs on which GPU, where the bytes go, and what to do
    Audit(inspect::AuditArgs),
    /// Say which kernels, coverage and sizes changed between two builds
    Diff(inspect::DiffArgs),
    /// Copy an object or archive, keeping only some targets
    Prune(shrink::PruneArgs),
    /// Make the device code of a library, program or wheel smaller, with no relink
    Shrink(shrink::ShrinkArgs),
    /// Add native code for some devices to a library, program or wheel, with no source
    Precompile(precompile::PrecompileArgs),
    /// Say which image each kernel gets on a device, and why
    Select(select::SelectArgs),
    /// List, show or compare entries of the device table
    Devices(devices::DevicesArgs),
    /// Show or clear the cache of back-end results
    Cache(cache::CacheArgs),
    /// Print completions for a shell
    Completions(manual::CompletionsArgs),
    /// What a remote worker runs
    #[command(hide = true, name = fatlink_remote::worker::COMMAND)]
    RemoteAction,
    /// For the release archive
    #[command(hide = true)]
    ManPages(manual::ManPagesArgs),
    /// For the manual
    #[command(hide = true)]
    Reference,
}

#[derive(Args)]
#[command(disable_help_flag = true)]
struct StockFlags {
    #[arg(trailing_var_arg = true, allow_hyphen_values = true, value_name = "FLAG")]
    flags: Vec<OsString>,
}

/// For a command whose whole work is to print `text`.
fn printed(text: impl AsRef<[u8]>) -> CommandResult {
    console::print(text)?;
    Ok(ExitCode::SUCCESS)
}

fn run(Cli { config, command }: Cli) -> CommandResult {
    match command {
        Command::Link(args) => link::link(args, &config),
        Command::Shims(args) => shims::shims(args, &config),
        Command::PostLink(args) => post_link::post_link(args.flags, &config),
        Command::Wrap(args) => wrap::wrap(args.flags, &config),
        Command::Bundle(args) => bundle::bundle(args, &config),
        Command::Inspect(args) => inspect::inspect(args, &config),
        Command::Extract(args) => inspect::extract(args, &config),
        Command::Audit(args) => inspect::audit(args, &config),
        Command::Diff(args) => inspect::diff(args, &config),
        Command::Check(args) => inspect::check(args, &config),
        Command::Prune(args) => shrink::prune(args, &config),
        Command::Shrink(args) => shrink::shrink(args, &config),
        Command::Precompile(args) => precompile::precompile(args, &config),
        Command::Select(args) => select::select(args, &config),
        Command::Devices(args) => devices::devices(args, &config),
        Command::Cache(args) => cache::cache(args, &config),
        Command::RemoteAction => cache::serve_as_worker(),
        Command::Completions(args) => manual::completions(args),
        Command::Reference => manual::reference(),
        Command::ManPages(args) => manual::man_pages(args),
    }
}

/// Runs the command line `arguments`, whose first word is the program's name.
pub fn main(arguments: Vec<OsString>) -> ExitCode {
    let as_shim = arguments
        .split_first()
        .and_then(|(program, rest)| shims::run_as(Path::new(program).file_name()?.to_str()?, rest));
    let usage_status = if as_shim.is_some() { 1 } else { 2 };
    let outcome = as_shim.unwrap_or_else(|| run(Cli::parse_from(arguments)));
    fatlink_back_ends::children::die_if_interrupted();
    outcome.unwrap_or_else(|error| {
        let (message, status) = match error {
            Error::Usage(UsageError(mistake)) => (mistake, usage_status),
            Error::Failed(error) => (format!("{error:#}"), 1),
        };
        console::error(message);
        ExitCode::from(status)
    })
}
