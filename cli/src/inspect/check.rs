//! `fatlink check`: fails a build whose kernels would not run where they should.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use fatlink_image_selector::internal;
use fatlink_inspect::check::{self, Options};

use super::{Kernels, style};
use crate::config::ConfigFiles;
use crate::{Outcome, UsageError, console};

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Programs, shared libraries, objects or archives that will share a process
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Every kernel must run on this device; may be repeated [default: the file's own targets]
    #[arg(long = "device", value_name = "NAME", value_delimiter = ',')]
    devices: Vec<String>,
    /// Compiling at run time does not count as running
    #[arg(long, requires = "devices")]
    native: bool,
    #[command(flatten)]
    kernels: Kernels,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn check(args: CheckArgs, config: &ConfigFiles) -> Outcome {
    let config = Arc::new(config.load()?);
    let device =
        |name: &String| internal::device(name, &config).map_err(|it| UsageError(it.to_string()));
    let devices = args.devices.iter().map(device).collect::<Result<_, _>>()?;
    let options = Options { devices, native: args.native, kernels: args.kernels.into() };
    let report = check::check(&args.files, &options, &config)?;
    match args.json {
        true => console::print_json(&report)?,
        false => console::print(report.text(&options, style()))?,
    }
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
