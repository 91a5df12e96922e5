//! Starts each back end from a small new process, and not from a fork of the link.
//!
//! A fork takes longer the more the link holds, and Linux counts the link's memory into the peak of
//! the child, even after `vfork`. So the link spawns its own program under another name, which needs
//! no fork. That starter runs the tool, and reports how it ended in the file that is its input.

use std::ffi::OsString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::process::{self, Command, ExitCode, ExitStatus, Output, Stdio};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, Ordering};

use super::children::{self, Captured, Usage};

const NAME: &str = "fatlink-starter";
const OWN_PROGRAM: &str = "/proc/self/exe";

static CAN_SERVE: AtomicBool = AtomicBool::new(false);
/// Under an emulator, or when the dynamic loader was run by its name, the program is another.
static IS_OWN_PROGRAM: LazyLock<bool> =
    LazyLock::new(|| crate::stock::is_fatlink(OWN_PROGRAM.as_ref()));

/// The tool's wait status and what it took, or the number of the error that kept it from starting.
type ExitNotice = Result<(i32, Usage), i32>;

/// Does a starter's work, if `arguments` are a starter's. Only a program that calls this first of
/// all gets starters; any other forks.
pub fn serve(arguments: &[OsString]) -> Option<ExitCode> {
    CAN_SERVE.store(true, Ordering::Relaxed);
    let [name, parent, tool, words @ ..] = arguments else { return None };
    if name != NAME {
        return None;
    }
    children::die_with_parent();
    if *parent != *parent_id().to_string() {
        return Some(ExitCode::FAILURE);
    }
    let mut command = Command::new(tool);
    let child = children::dying_with_caller(command.args(words).stdin(Stdio::null())).spawn();
    let report: ExitNotice = match child.and_then(|child| children::wait_for(child.id() as i32)) {
        Ok((status, usage)) => Ok((status.into_raw(), usage)),
        Err(error) => Err(error.raw_os_error().unwrap_or(libc::EINVAL)),
    };
    let file = io::stdin().as_fd().try_clone_to_owned().map(File::from);
    let written = file.and_then(|file| Ok(serde_json::to_writer(file, &report)?));
    Some(if written.is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Runs `tool` to its end, with no input.
pub(super) fn run(tool: &mut Command) -> io::Result<(Output, Usage)> {
    if !CAN_SERVE.load(Ordering::Relaxed) || !*IS_OWN_PROGRAM {
        return Captured::start(tool.stdin(Stdio::null()))?.wait();
    }
    let report = children::file_in_memory()?;
    let mut starter = Command::new(OWN_PROGRAM);
    starter.arg0(NAME).arg(process::id().to_string()).arg(tool.get_program());
    starter.args(tool.get_args()).stdin(report.try_clone()?);
    for (name, value) in tool.get_envs() {
        match value {
            Some(value) => starter.env(name, value),
            None => starter.env_remove(name),
        };
    }
    if let Some(folder) = tool.get_current_dir() {
        starter.current_dir(folder);
    }
    let (output, usage) = Captured::start_as_it_is(&mut starter)?.wait()?;
    if !output.status.success() {
        return Ok((output, usage));
    }
    let report: ExitNotice = serde_json::from_slice(&children::read_from_start(report)?)?;
    let (status, usage) = report.map_err(io::Error::from_raw_os_error)?;
    Ok((Output { status: ExitStatus::from_raw(status), ..output }, usage))
}
