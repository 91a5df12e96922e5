//! The driver starts one back end at a time. While processors are idle, a shim that has to compile
//! also compiles the images that come next, so that their shims find them in the cache.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

/// The inputs after `input` in the list that the driver's `llvm-foreach` is working through.
pub fn later_inputs(input: &Path) -> Vec<PathBuf> {
    let list =
        fs::read(parents_command_line()).ok().and_then(|line| fs::read(list_in(&line)?).ok());
    after(input, &list.unwrap_or_default()).map(PathBuf::from).collect()
}

/// How many of the [`later_inputs`] this machine has processors for.
pub fn spare_processors() -> usize {
    let find = || {
        let line = fs::read(parents_command_line()).ok()?;
        list_to_share(&line, &env::var("MAKEFLAGS").unwrap_or_default())?;
        let load = fs::read_to_string("/proc/loadavg").ok()?;
        let parent = fs::read_to_string(format!("/proc/{}/stat", parent_id())).ok()?;
        // The load is that of the whole machine, of which we may have only a part.
        let idle = online_processors().saturating_sub(busy_processors(&load, &parent)?);
        Some(idle.min(thread::available_parallelism().ok()?.get() - 1))
    };
    find().unwrap_or(0)
}

fn parents_command_line() -> String {
    format!("/proc/{}/cmdline", parent_id())
}

/// The list in the parent's command line, unless make or the user has shared out the processors.
fn list_to_share<'a>(line: &'a [u8], make_flags: &str) -> Option<&'a OsStr> {
    let mut words = line.split(|&byte| byte == 0);
    let is_set = make_flags.contains("-j") || words.any(|word| word.starts_with(b"--jobs"));
    list_in(line).filter(|_| !is_set)
}

fn list_in(line: &[u8]) -> Option<&OsStr> {
    let mut words = line.split(|&byte| byte == 0);
    words.next().filter(|program| program.ends_with(b"llvm-foreach"))?;
    words.find_map(|word| word.strip_prefix(b"--in-file-list=")).map(OsStr::from_bytes)
}

fn after<'a>(input: &'a Path, list: &'a [u8]) -> impl Iterator<Item = &'a OsStr> {
    let names = list.split(|&byte| byte == b'\n').filter(|name| !name.is_empty());
    names.map(OsStr::from_bytes).skip_while(move |&name| name != input).skip(1)
}

fn busy_processors(load: &str, parent_status: &str) -> Option<usize> {
    // The fourth field is RUNNABLE/ALL tasks, this one among them.
    let runnable: usize = load.split([' ', '/']).nth(3)?.parse().ok()?;
    // `llvm-foreach` spins while it waits for us, which is no work to make way for.
    Some(runnable.saturating_sub(parent_status.contains(") R ").into()).max(1))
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
            list_to_share(line.replace(' ', "\0").as_bytes(), make_flags) == Some("list".as_ref())
        };
        assert!(is_helped("/bin/llvm-foreach --in-file-list=list -- ocloc", "k"));
        assert!(!is_helped("/bin/llvm-foreach --in-file-list=list -- ocloc", "k -j8"));
        assert!(!is_helped("/bin/llvm-foreach --in-file-list=list --jobs=1 -- ocloc", ""));
        assert!(!is_helped("/bin/sh --in-file-list=list", "") && !is_helped("", ""));
    }

    #[test]
    fn later_inputs_go_to_processors_that_do_no_real_work() {
        let later = |input: &str| after(input.as_ref(), b"a\nb\nc\n").count();
        assert_eq!(["a", "c", "absent"].map(later), [2, 0, 0]);
        let busy = |parent| busy_processors("0.5 0.4 0.3 3/90 1234", parent);
        assert_eq!(["7 (llvm-foreach) R 1", "7 (llvm-foreach) S 1"].map(busy), [Some(2), Some(3)]);
    }
}
