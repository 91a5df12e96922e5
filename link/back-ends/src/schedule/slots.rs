//! How many back ends may run at once: `-j`, the processors, and the jobserver of make or ninja.

use std::num::NonZeroUsize;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::{env, fs, thread};

use jobserver::{Client, FromEnvErrorKind};

use crate::process::ancestors;

pub struct Slots {
    pub limit: usize,
    /// Every run but the first needs a token from it.
    pub(super) jobserver: Option<Client>,
    /// Make runs in parallel and its jobserver cannot be reached, so we run one job at a time.
    pub jobserver_withheld: bool,
    /// The bytes that the runs may take together; `None` asks the machine.
    pub memory: Option<u64>,
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit.max(1), jobserver: None, jobserver_withheld: false, memory: None }
    }

    /// Call this before any file is opened or thread started: make names descriptors that it may
    /// have closed.
    pub fn from_environment(requested: Option<NonZeroUsize>) -> Self {
        // SAFETY: nothing else in this process owns the inherited descriptors.
        let inherited = unsafe { Client::from_env_ext(true) }.client;
        let is_withheld = inherited.as_ref().is_err_and(|error| {
            !matches!(error.kind(), FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver)
        });
        let make_flags = env::var("MAKEFLAGS").unwrap_or_default();
        let jobserver = if is_withheld { pipe_of_make(&make_flags) } else { inherited.ok() };
        let is_withheld = is_withheld && jobserver.is_none();
        let make_is_serial = make_flags.split(' ').any(|it| it == "-j1");
        let default = || match is_withheld || make_is_serial {
            true => None,
            false => thread::available_parallelism().ok(),
        };
        Self {
            limit: requested.or_else(default).map_or(1, NonZeroUsize::get),
            jobserver,
            jobserver_withheld: is_withheld && requested.is_none(),
            memory: None,
        }
    }

    /// The threads that are worth having for work in this process.
    pub fn processors(&self) -> usize {
        thread::available_parallelism().map_or(1, NonZeroUsize::get).min(self.limit)
    }
}

/// Make before 4.4 passes its jobserver only to recipes that start with `+`, and CMake's do not.
/// The same pipe can be opened where make holds it.
fn pipe_of_make(flags: &str) -> Option<Client> {
    /// The first that the `jobserver` crate reads, which takes a path in no other way.
    const VARIABLE: &str = "CARGO_MAKEFLAGS";
    let (read, write) =
        flags.rsplit_once("--jobserver-auth=")?.1.split(' ').next()?.split_once(',')?;
    let make = ancestors().find(|process| ["make", "gmake"].contains(&process.name.as_str()))?;
    let (read, write) = (make.descriptor(read.parse().ok()?), make.descriptor(write.parse().ok()?));
    let pipe = |end| Some(fs::metadata(end).ok().filter(|it| it.file_type().is_fifo())?.ino());
    (pipe(&read)? == pipe(&write)? && env::var_os(VARIABLE).is_none()).then_some(())?;
    // SAFETY: no other thread runs yet, so none reads the C library's environment meanwhile.
    unsafe {
        env::set_var(VARIABLE, format!("--jobserver-auth=fifo:{}", read.display()));
        let client = Client::from_env();
        env::remove_var(VARIABLE);
        client
    }
}
