//! `fatlink link` before a program that is no compiler driver, such as `mpiicpx` or `ccache`.
//!
//! It runs once, as it is, and fatlink takes its place underneath: as the compiler where that is
//! found on `PATH` or given as an argument, and as the shims where the wrapper knows its path.

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use fatlink_back_ends::stock::Program;
use fatlink_device_link::driver::Job;
use fatlink_device_link::shims::Compilers;
use fatlink_tool_identity::paths_in;

use crate::config::ConfigFiles;
use crate::link::{RunArgs, STRICT};
use crate::{console, shims};

/// Carries the options of `fatlink link` to the one under the wrapper.
const OPTIONS: &str = "FATLINK_INTERNAL_LINK_OPTIONS";
/// The driver looks for its tools there, as in a folder after `-B`.
const TOOL_PATH: &str = "COMPILER_PATH";

pub fn inherited_options() -> Result<Option<RunArgs>> {
    let options = env::var(OPTIONS).ok().map(|text| serde_json::from_str(&text));
    options.transpose().with_context(|| format!("cannot read {OPTIONS}"))
}

pub fn command(job: &Job, run: &RunArgs, config: &ConfigFiles) -> Result<Command> {
    let error = match with_fatlink_underneath(job, run, config) {
        Ok(command) => return Ok(command),
        Err(error) if run.strict || !config.paths.is_empty() => return Err(error),
        Err(error) => error,
    };
    if job.has("-fsycl") && !job.only_compiles() {
        console::warning(format_args!("{error:#}; the stock tools do this link"));
    }
    let mut command = Command::new(&job.program);
    command.args(&job.arguments);
    Ok(command)
}

fn with_fatlink_underneath(job: &Job, run: &RunArgs, config: &ConfigFiles) -> Result<Command> {
    let mut command = Command::new(&job.program);
    let mut arguments = job.arguments.clone();
    if let Some(at) = compiler_among(&arguments) {
        let driver = path::absolute(&arguments[at])?;
        let name = driver.file_name().unwrap_or_default().to_owned();
        arguments[at] = shims::compilers(vec![driver], config)?.make_default()?.join(name).into();
    }

    let drivers = Compilers::on_path();
    let mut path = paths_in("PATH");
    let has_driver = |folder: &PathBuf| {
        let folder = path::absolute(folder).unwrap_or_default();
        drivers.iter().any(|driver| driver.parent() == Some(&folder))
    };
    // A script or a cache that stands before the compiler under its name keeps its turn.
    if let Some(at) = path.iter().position(has_driver) {
        path.insert(at, shims::compilers(drivers, config)?.make_default()?);
        command.env("PATH", env::join_paths(path)?);
    }

    let mut tool_path = paths_in(TOOL_PATH);
    tool_path.push(shims::folder(None, config)?);
    command.env(TOOL_PATH, env::join_paths(tool_path)?).env(OPTIONS, serde_json::to_string(run)?);
    command.args(arguments).envs(run.strict.then_some(STRICT));
    Ok(command)
}

/// The position of a driver's path that starts a command, as in `ccache /opt/bin/icpx -c a.cpp`.
fn compiler_among(arguments: &[OsString]) -> Option<usize> {
    let is_driver = |word: &OsString| {
        word.as_bytes().contains(&b'/') && Program::of(Path::new(word)) == Program::SyclDriver
    };
    let is_option = |word: &OsString| matches!(word.as_bytes(), [b'-' | b'@', ..]);
    arguments.iter().position(is_driver).filter(|&at| arguments[at..].iter().any(is_option))
}
