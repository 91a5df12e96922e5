//! Running the driver's own commands: the question itself, front ends and the host link.

use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Output, Stdio};
use std::{fs, io};

use anyhow::{Context, Result};
use fatlink_back_ends::children;
use fatlink_files::ScratchFolder;
use memchr::memmem;

use super::job::{Job, quote};
use super::old_output::{OldOutput, is_replaceable};

/// Longer commands go into a response file, as they do with the driver.
const MAX_COMMAND_BYTES: usize = 64 << 10;
/// With these, the linker names another file after its output.
const NAMED_AFTER_OUTPUT: [&str; 5] =
    ["-Map", "--Map", "--time-trace", "--out-implib", "--separate-debug-file"];
const DEPENDENCY_FILE: &str = "--dependency-file";

/// What `job` prints when it also gets `flag`, with its temporary files in `scratch`.
pub fn ask(job: &Job, flag: &str, scratch: &Path) -> Result<Output> {
    let mut job = job.clone();
    // All that follows `--` is an input.
    let end = job.arguments.iter().position(|word| word == "--").unwrap_or(job.arguments.len());
    job.arguments.insert(end, flag.into());
    let mut command = command(&job, scratch)?;
    command.env("TMPDIR", scratch).stdin(Stdio::null()).output().with_context(|| cannot_start(&job))
}

pub fn run(job: &Job, scratch: &Path) -> Result<ExitStatus> {
    // The driver made a folder for its files, and removed it again.
    for word in &job.arguments {
        if let Some(at) = memmem::find(word.as_bytes(), scratch.as_os_str().as_bytes()) {
            let file = Path::new(std::ffi::OsStr::from_bytes(&word.as_bytes()[at..]));
            let folder =
                file.strip_prefix(scratch).ok().and_then(|rest| rest.parent()?.iter().next());
            folder.map(|folder| fs::create_dir(scratch.join(folder)));
        }
    }
    children::check()?;
    // It stays in our process group, where it can read the terminal and hears Ctrl-C.
    command(job, scratch)?.status().with_context(|| cannot_start(job))
}

/// A linker that fails removes its output, and one that is killed leaves a part. So it writes beside
/// the old one, which is then replaced.
pub fn run_keeping_old_output(job: &Job, scratch: &Path) -> Result<ExitStatus> {
    let output = job.output().filter(|path| is_replaceable(path));
    let Some((output, at)) = output.zip(job.output_position()) else { return run(job, scratch) };
    let names_others = NAMED_AFTER_OUTPUT.iter().any(|flag| job.values(flag).next().is_some());
    // Linkers differ in when they write through a symbolic link.
    if names_others || output.is_symlink() {
        return run_under_real_name(job, scratch, output);
    }
    let Ok(folder) = ScratchFolder::within(&output.with_file_name(".")) else {
        return run(job, scratch);
    };
    let fresh = folder.path().join(output.file_name().unwrap_or_default());
    let mut beside = job.clone();
    beside.arguments[at] = fresh.clone().into();
    let status = run(&beside, scratch)?;
    // Another flag may have named the output, or asked only for a version.
    if !status.success() || !fresh.exists() {
        return Ok(status);
    }
    if has_used_name(folder.path(), &fresh)? {
        return run_under_real_name(job, scratch, output);
    }
    children::check()?;
    let cannot_write = |path: &Path| format!("cannot write {}", path.display());
    if let Some(file) = dependency_file(job) {
        retarget(&file, output).with_context(|| cannot_write(&file))?;
    }
    fs::rename(&fresh, output).with_context(|| cannot_write(output))?;
    Ok(status)
}

/// Whether the linker put the temporary name into its output, as gold and lld do for the base
/// version of a library with no soname, or named other files after it.
fn has_used_name(folder: &Path, output: &Path) -> Result<bool> {
    let name = folder.file_name().unwrap_or_default().as_bytes();
    Ok(fs::read_dir(folder)?.count() > 1
        || memmem::find(&fatlink_files::read(output)?, name).is_some())
}

fn run_under_real_name(job: &Job, scratch: &Path, output: &Path) -> Result<ExitStatus> {
    let old = OldOutput::keep(output);
    old.make_way();
    let ended = run(job, scratch);
    if !(ended.as_ref().is_ok_and(ExitStatus::success) && output.exists()) {
        old.restore()?;
    }
    ended
}

fn dependency_file(job: &Job) -> Option<PathBuf> {
    let apart = job.arguments.iter().skip_while(|word| *word != DEPENDENCY_FILE).nth(1);
    let attached = job.values(DEPENDENCY_FILE).find_map(|rest| super::job::strip_prefix(rest, "="));
    attached.or(apart.map(OsString::as_os_str)).map(PathBuf::from)
}

/// The file is a rule for make, whose target is the file that the linker wrote.
fn retarget(file: &Path, output: &Path) -> io::Result<()> {
    let rule = fs::read(file)?;
    let colon = memmem::find(&rule, b": ").unwrap_or(0);
    let escaped = output.as_os_str().as_bytes().split(|&byte| byte == b' ');
    fs::write(file, [&Vec::from_iter(escaped).join(&b"\\ "[..]), &rule[colon..]].concat())
}

fn command(job: &Job, scratch: &Path) -> Result<Command> {
    let mut command = Command::new(&job.program);
    if job.arguments.iter().map(|word| word.len() + 1).sum::<usize>() <= MAX_COMMAND_BYTES {
        command.args(&job.arguments);
        return Ok(command);
    }
    // A front end must see at once that it is one.
    let (first, rest) = job.arguments.split_at(job.has("-cc1").into());
    let text = Vec::from_iter(rest.iter().map(|word| quote(word))).join(&b'\n');
    let file = scratch.join("arguments.rsp");
    fatlink_files::write(&file, &text)?;
    command.args(first).arg(OsString::from_iter(["@".as_ref(), file.as_os_str()]));
    Ok(command)
}

fn cannot_start(job: &Job) -> String {
    format!("cannot start {}", job.program.display())
}
