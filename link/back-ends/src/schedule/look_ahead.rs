//! The driver starts one back end at a time. While processors are idle, a shim that has to compile
//! also compiles the images that come next, so that their shims find them in the cache.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use crate::process::{Process, ancestors};

/// The inputs after `input` in the list that the driver's `llvm-foreach` is working through.
pub fn later_inputs(input: &Path) -> Vec<PathBuf> {
    let read = || fs::read(list_in(&calling_loop()?.arguments()?)?).ok();
    after(input, &read().unwrap_or_default()).map(PathBuf::from).collect()
}

/// How many of the [`later_inputs`] this machine has processors for.
pub fn spare_processors() -> usize {
    let find = || {
        let parent = calling_loop()?;
        list_to_share(&parent.arguments()?, &env::var("MAKEFLAGS").unwrap_or_default())?;
        let idle = idle_processors(parent.is_runnable)?;
        Some(idle.min(thread::available_parallelism().ok()?.get() - 1))
    };
    find().unwrap_or(0)
}

/// Of the whole machine, of which this process may have only a part. The caller counts as work.
pub(super) fn idle_processors(loop_is_runnable: bool) -> Option<usize> {
    let load = fs::read_to_string("/proc/loadavg").ok()?;
    Some(online_processors().saturating_sub(busy_processors(&load, loop_is_runnable)?))
}

fn calling_loop() -> Option<Process> {
    ancestors().next().filter(|parent| parent.name == "llvm-foreach")
}

/// The list among the loop's arguments, unless make or the user has shared out the processors.
fn list_to_share<'a>(arguments: &'a [OsString], make_flags: &str) -> Option<&'a OsStr> {
    let sets_jobs = |word: &OsString| word.as_bytes().starts_with(b"--jobs");
    if make_flags.contains("-j") || arguments.iter().any(sets_jobs) {
        None
    } else {
        list_in(arguments)
    }
}

fn list_in(arguments: &[OsString]) -> Option<&OsStr> {
    let list = arguments.iter().find_map(|word| word.as_bytes().strip_prefix(b"--in-file-list="));
    list.map(OsStr::from_bytes)
}

fn after<'a>(input: &'a Path, list: &'a [u8]) -> impl Iterator<Item = &'a OsStr> {
    let names = list.split(|&byte| byte == b'\n').filter(|name| !name.is_empty());
    names.map(OsStr::from_bytes).skip_while(move |&name| name != input).skip(1)
}

fn busy_processors(load: &str, loop_is_runnable: bool) -> Option<usize> {
    // The fourth field is RUNNABLE/ALL tasks, this one among them.
    let runnable: usize = load.split([' ', '/']).nth(3)?.parse().ok()?;
    // `llvm-foreach` spins while it waits for us, which is no work to make way for.
    Some(runnable.saturating_sub(loop_is_runnable.into()).max(1))
}

fn online_processors() -> usize {
    // SAFETY: sysconf touches no memory of ours.
    usize::try_from(unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }).unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_drivers_serial_loop_is_helped() {
        let is_helped = |line: &str, make_flags| {
            let arguments = Vec::from_iter(line.split(' ').map(OsString::from));
            list_to_share(&arguments, make_flags) == Some("list".as_ref())
        };
        assert!(is_helped("--in-file-list=list -- ocloc", "k"));
        assert!(!is_helped("--in-file-list=list -- ocloc", "k -j8"));
        assert!(!is_helped("--in-file-list=list --jobs=1 -- ocloc", ""));
        assert!(!is_helped("", "") && calling_loop().is_none());
    }

    #[test]
    fn later_inputs_go_to_processors_that_do_no_real_work() {
        let later = |input: &str| after(input.as_ref(), b"a\nb\nc\n").count();
        assert_eq!(["a", "c", "absent"].map(later), [2, 0, 0]);
        let busy = |loop_is_runnable| busy_processors("0.5 0.4 0.3 3/90 1234", loop_is_runnable);
        assert_eq!([true, false].map(busy), [Some(2), Some(3)]);
    }
}
