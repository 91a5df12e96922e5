//! `fatlink check`: fails a build whose kernels would not run where they should.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use fatlink_catalog::Inputs;
use fatlink_inspect::check::{self, Baseline, Options};
use fatlink_report::Style;

use super::{Devices, Kernels, style};
use crate::config::ConfigFiles;
use crate::{CommandResult, console, files};

#[derive(clap::Args)]
pub struct CheckArgs {
    /// Wheels, folders, programs, shared libraries, objects or archives that will share a process
    #[arg(required = true, value_name = "PATH")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    devices: Devices,
    /// Compiling at run time does not count as running
    #[arg(long, requires = "devices")]
    native: bool,
    #[command(flatten)]
    kernels: Kernels,
    /// Pass the findings that this file accepts
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Accept every finding, and write them to this file
    #[arg(long, value_name = "FILE", conflicts_with = "baseline")]
    write_baseline: Option<PathBuf>,
    /// Fail if the device code, as stored, takes more than this: 50MB, 48MiB or a number of bytes
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    max_size: Option<u64>,
    /// Cut no list and no name
    #[arg(long)]
    all: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn check(args: CheckArgs, config: &ConfigFiles) -> CommandResult {
    let (config, devices) = args.devices.load(config)?;
    let options = Options {
        devices,
        native: args.native,
        runtime: args.devices.runtime(),
        kernels: args.kernels.into(),
        max_size: args.max_size,
    };
    let read = |path: PathBuf| {
        Baseline::parse(&files::read(&path)?).with_context(|| path.display().to_string())
    };
    let mut baseline = args.baseline.map(read).transpose()?;
    let mut report = check::check(&Inputs::find(&args.inputs)?, &options, &config)?;
    if let Some(path) = &args.write_baseline {
        files::write(path, baseline.insert(Baseline::of(&report)).to_text()?.as_bytes())?;
    }
    if let Some(baseline) = baseline {
        baseline.apply(&mut report);
    }
    if args.json {
        console::print_json(&report)?
    } else {
        console::print(report.text(&options, Style { all: args.all, ..style() }))?
    }
    Ok(if report.ok { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
