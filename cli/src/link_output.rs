//! What becomes of the file that a link command writes, whoever runs that command: a failure leaves
//! the old one in place, and a strict link checks the new one.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use fatlink_back_ends::children;
use fatlink_catalog::{Inputs, never_linked};
use fatlink_device_config::DeviceConfig;
use fatlink_device_link::driver::{Job, OldOutput, remove_output};
use fatlink_image_format::{Binary, Image};
use fatlink_inspect::check::{self, Options, Problem};
use fatlink_report::Style;
use object::{Object, ObjectKind};

use crate::config::ConfigFiles;
use crate::{CommandResult, Error, console};

const LACKS_KERNELS: &str = "strict mode does not allow an output that lacks its kernels; link with \
    icpx -fsycl, and name each archive with device code in the command itself";

pub struct Output<'a> {
    /// `None` for a command that only compiles.
    path: Option<PathBuf>,
    is_strict: bool,
    keeps_old: bool,
    config: &'a ConfigFiles,
}

impl<'a> Output<'a> {
    pub fn of(command: &Job, is_strict: bool, config: &'a ConfigFiles) -> Self {
        let path = if command.only_compiles() { None } else { Some(command.named_output()) };
        Self { path, is_strict, keeps_old: true, config }
    }

    pub fn removed_on_failure(self) -> Self {
        Self { keeps_old: false, ..self }
    }

    /// For a compiler's command that has no device link.
    pub fn run_unchanged(&self, command: &Job) -> CommandResult {
        let mut compiler = Command::new(&command.program);
        compiler.args(&command.arguments);
        if !self.is_strict {
            return Err(replace_with(&mut compiler));
        }
        // If it fails, what becomes of an old output is the compiler's own doing.
        Self { path: self.path.clone(), keeps_old: true, ..*self }.run(&mut compiler)
    }

    pub fn run(&self, command: &mut Command) -> CommandResult {
        if self.path.is_none() {
            return Err(replace_with(command));
        }
        children::watch_for_signals().context("cannot watch for signals")?;
        self.make(|| wait_for(command))
    }

    pub fn make(&self, link: impl FnOnce() -> CommandResult) -> CommandResult {
        let Some(path) = &self.path else { return link() };
        let old = OldOutput::keep(path);
        let mut outcome = link();
        if let (Ok(ExitCode::SUCCESS), Some(new)) = (&outcome, old.successor())
            && self.is_strict
            && let Err(error) = check_kernels(new, self.config)
        {
            remove_output(new);
            outcome = Err(error.into());
        }
        match outcome {
            Ok(ExitCode::SUCCESS) => {}
            _ if self.keeps_old => old.restore()?,
            _ => remove_output(path),
        }
        outcome
    }
}

/// Fails if the program or library launches kernels and holds no image of them.
fn check_kernels(output: &Path, config: &ConfigFiles) -> Result<()> {
    let bytes = fatlink_files::read(output)?;
    let is_linked =
        |file: object::File| matches!(file.kind(), ObjectKind::Executable | ObjectKind::Dynamic);
    if !object::File::parse(&*bytes).is_ok_and(is_linked) {
        return Ok(());
    }
    let binary = Binary::read(&bytes).with_context(|| output.display().to_string())?;
    if let Some(cause) = never_linked(&binary.unlinked) {
        bail!("{LACKS_KERNELS}\n{}: {cause}", output.display());
    }
    if !binary.images.iter().any(Image::is_sycl) {
        return Ok(());
    }
    // The link has printed the configuration's warnings.
    let config = Arc::new(DeviceConfig::load(&config.paths, |_| ())?);
    let options = Options::default();
    let mut report = check::check(&Inputs::find(&[output.to_owned()])?, &options, &config)?;
    report.warnings.clear();
    report.problems.retain(|finding| matches!(finding.kind, Problem::Unlinked | Problem::NoImage));
    if !report.problems.is_empty() {
        bail!("{LACKS_KERNELS}\n{}", report.text(&options, Style::default()).trim_end());
    }
    Ok(())
}

fn cannot_start(command: &Command, error: std::io::Error) -> Error {
    let program = Path::new(command.get_program());
    anyhow!(error).context(format!("cannot start {}", program.display())).into()
}

pub fn wait_for(command: &mut Command) -> CommandResult {
    let status =
        children::run_in_foreground(command).map_err(|error| cannot_start(command, error))?;
    children::check().map_err(anyhow::Error::new)?;
    Ok(console::exit_as(&command.get_program().to_string_lossy(), status))
}

/// Returns only if the command cannot start.
pub fn replace_with(command: &mut Command) -> Error {
    let error = command.exec();
    cannot_start(command, error)
}
