//! `fatlink audit` and `fatlink diff`: reports on whole builds.

use std::path::PathBuf;
use std::process::ExitCode;

use fatlink_catalog::Inputs;
use fatlink_inspect::{Build, audit, diff, usual_devices};
use fatlink_report::Style;

use super::{Devices, style};
use crate::config::ConfigFiles;
use crate::{CommandResult, console, files};

#[derive(clap::Args)]
pub struct AuditArgs {
    /// Wheels, folders, programs, shared libraries, objects or archives that ship together
    #[arg(required = true, value_name = "PATH")]
    inputs: Vec<PathBuf>,
    #[command(flatten)]
    devices: Devices,
    #[command(flatten)]
    form: Form,
    /// Also write a self-contained page, with a coverage matrix and a treemap of sizes
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct DiffArgs {
    /// A wheel, folder or file
    old: PathBuf,
    /// The same, of the later build
    new: PathBuf,
    #[command(flatten)]
    devices: Devices,
    #[command(flatten)]
    form: Form,
}

#[derive(clap::Args)]
struct Form {
    /// Cut no list and no name
    #[arg(long)]
    all: bool,
    /// Print Markdown, for a pull request
    #[arg(long, conflicts_with = "json")]
    markdown: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn audit(args: AuditArgs, config: &ConfigFiles) -> CommandResult {
    let (config, named) = args.devices.load(config)?;
    let build = Build::read(&Inputs::find(&args.inputs)?, &config, audit::DETAIL)?;
    let devices = if named.is_empty() { usual_devices(&[&build], &config) } else { named };
    let report = audit::audit(&build, &devices, args.devices.runtime());
    let style = Style { all: args.form.all, ..style() };
    if let Some(path) = &args.html {
        files::write(path, report.html(style).as_bytes())?;
    }
    match args.form {
        _ if args.html.is_some_and(|path| path == *"-") => {}
        Form { json: true, .. } => console::print_json(&report)?,
        Form { markdown: true, .. } => console::print(report.markdown(style))?,
        _ => console::print(report.text(style))?,
    }
    Ok(ExitCode::SUCCESS)
}

pub fn diff(args: DiffArgs, config: &ConfigFiles) -> CommandResult {
    let (config, named) = args.devices.load(config)?;
    let read = |path| Build::read(&Inputs::find(&[path])?, &config, diff::DETAIL);
    let (old, new) = (read(args.old)?, read(args.new)?);
    let devices = if named.is_empty() { usual_devices(&[&old, &new], &config) } else { named };
    let report = diff::diff(&old, &new, &devices, args.devices.runtime());
    let style = Style { all: args.form.all, ..style() };
    match args.form {
        Form { json: true, .. } => console::print_json(&report)?,
        Form { markdown: true, .. } => console::print(report.markdown(style))?,
        _ => console::print(report.text(style))?,
    }
    Ok(ExitCode::SUCCESS)
}
