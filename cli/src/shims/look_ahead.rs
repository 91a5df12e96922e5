//! The driver starts one back end at a time. While processors are idle, a shim that has to compile
//! also compiles the images that come next, so that their shims find them in the cache.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

/// The inputs after `input` in the list that the driver's `llvm-foreach` is working through, at
/// most one for each idle processor.
pub fn next_inputs(input: &Path) -> Vec<PathBuf> {
    // Make has already shared out the processors.
    let under_make = env::var("MAKEFLAGS").is_ok_and(|flags| flags.contains("-j"));
    let list = driver_list().filter(|_| !under_make).unwrap_or_default();
    let names = list.split(|&byte| byte == b'\n').filter(|name| !name.is_empty());
    let after = names.map(OsStr::from_bytes).skip_while(|&name| name != input).skip(1);
    after.take(idle_processors().unwrap_or(0)).map(PathBuf::from).collect()
}

fn driver_list() -> Option<Vec<u8>> {
    let line = fs::read(format!("/proc/{}/cmdline", parent_id())).ok()?;
    let words: Vec<_> = line.split(|&byte| byte == 0).collect();
    // With `-fsycl-max-parallel-link-jobs`, the user has said how many should run.
    let is_serial = !words.iter().any(|word| word.starts_with(b"--jobs"));
    let list = words.iter().find_map(|word| word.strip_prefix(b"--in-file-list="))?;
    (words[0].ends_with(b"llvm-foreach") && is_serial)
        .then(|| fs::read(OsStr::from_bytes(list)).ok())?
}

fn idle_processors() -> Option<usize> {
    // The fourth field is RUNNABLE/ALL tasks, this one among them.
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    let runnable: usize = load.split([' ', '/']).nth(3)?.parse().ok()?;
    // `llvm-foreach` spins while it waits for us, which is no work to make way for.
    let parent = fs::read_to_string(format!("/proc/{}/stat", parent_id())).ok()?;
    let runnable = runnable.saturating_sub(parent.contains(") R ").into());
    let (ours, all) = (thread::available_parallelism().ok()?.get(), online_processors());
    Some(all.saturating_sub(runnable.max(1)).min(ours - 1))
}

/// Those of the whole machine, to which the load refers.
fn online_processors() -> usize {
    // SAFETY: sysconf touches no memory of ours.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(0)
}
