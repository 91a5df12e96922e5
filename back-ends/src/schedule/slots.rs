//! How many back ends may run at once: `-j`, the processors, and the jobserver of make or ninja.

use std::num::NonZeroUsize;
use std::{env, thread};

use jobserver::{Client, FromEnvErrorKind};

pub struct Slots {
    pub limit: usize,
    /// Every run but the first needs a token from it.
    pub(super) jobserver: Option<Client>,
    /// Make runs in parallel but kept its jobserver from us, so we run one job at a time.
    pub jobserver_withheld: bool,
    /// The bytes that the runs may take together; `None` asks the machine.
    pub memory: Option<u64>,
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self { limit: limit.max(1), jobserver: None, jobserver_withheld: false, memory: None }
    }

    /// Call this before any file is opened: make names descriptors that it may have closed.
    pub fn from_environment(requested: Option<NonZeroUsize>) -> Self {
        // SAFETY: nothing else in this process owns the inherited descriptors.
        let inherited = unsafe { Client::from_env_ext(true) }.client;
        let is_withheld = inherited.as_ref().is_err_and(|error| {
            !matches!(error.kind(), FromEnvErrorKind::NoEnvVar | FromEnvErrorKind::NoJobserver)
        });
        let make_is_serial =
            env::var("MAKEFLAGS").is_ok_and(|all| all.split(' ').any(|it| it == "-j1"));
        let default = || match is_withheld || make_is_serial {
            true => None,
            false => thread::available_parallelism().ok(),
        };
        Self {
            limit: requested.or_else(default).map_or(1, NonZeroUsize::get),
            jobserver: inherited.ok(),
            jobserver_withheld: is_withheld && requested.is_none(),
            memory: None,
        }
    }

    /// The threads that are worth having for work in this process.
    pub fn processors(&self) -> usize {
        thread::available_parallelism().map_or(1, NonZeroUsize::get).min(self.limit)
    }
}
