//! How many tools may run at once: `-j`, the jobserver of make, or else the processors that other
//! fatlink processes leave.

use std::num::NonZeroUsize;
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::time::Duration;
use std::{env, fs, thread};

use jobserver::{Acquired, Client, FromEnvErrorKind};

use super::look_ahead::idle_processors;
use super::seats::{Seat, Seats};
use crate::process::ancestors;

/// The load is read several times, since processes wake up for a moment on an idle machine too.
const LOAD_SAMPLES: usize = 5;
const BETWEEN_SAMPLES: Duration = Duration::from_millis(2);

pub struct Slots {
    pub limit: usize,
    /// Every run but the first needs a token from it.
    pub(super) jobserver: Option<Client>,
    /// Make runs in parallel and its jobserver cannot be reached, so we run one job at a time.
    pub jobserver_withheld: bool,
    /// The bytes that the runs may take together; `None` asks the machine.
    pub memory: Option<u64>,
    /// Each run takes one, so that other fatlink processes see it.
    seats: Option<Seats>,
    /// The user gave the limit, and so has it whatever else the machine does.
    is_requested: bool,
}

/// What the runs of one process hold of the machine.
pub struct Share<'a> {
    slots: &'a Slots,
    seats: Vec<Option<Seat>>,
    pub(super) tokens: Vec<Acquired>,
}

impl<'a> Share<'a> {
    /// Nothing tells when another process leaves a seat, so waiting work asks again after this.
    pub const RETRY: Duration = Duration::from_millis(50);

    pub fn new(slots: &'a Slots) -> Self {
        Self { slots, seats: Vec::new(), tokens: Vec::new() }
    }

    /// Takes what one more run needs beside those `running`, if it is free. The first always starts.
    pub fn try_add(&mut self, running: usize) -> bool {
        if let Some(jobserver) = &self.slots.jobserver
            && self.tokens.len() < running
        {
            self.tokens.extend(jobserver.try_acquire().ok().flatten());
        }
        self.try_add_with_held_tokens(running)
    }

    pub(super) fn try_add_with_held_tokens(&mut self, running: usize) -> bool {
        let Slots { limit, jobserver, seats, is_requested, .. } = self.slots;
        if running >= *limit || (jobserver.is_some() && self.tokens.len() < running) {
            return false;
        }
        self.seats.truncate(running);
        let seat = seats.as_ref().and_then(Seats::take);
        let must_fit = running > 0 && jobserver.is_none() && !is_requested;
        if must_fit && seat.as_ref().is_some_and(|seat| seat.others() >= *limit) {
            return false;
        }
        self.seats.push(seat);
        true
    }

    /// Gives back all that `running` runs do not need.
    pub fn keep_for(&mut self, running: usize) {
        self.seats.truncate(running);
        self.tokens.truncate(running.saturating_sub(1));
    }
}

impl Slots {
    pub fn new(limit: usize) -> Self {
        Self {
            limit: limit.max(1),
            jobserver: None,
            jobserver_withheld: false,
            memory: None,
            seats: None,
            is_requested: true,
        }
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
        let make_is_serial = make_flags.split(' ').any(|flag| flag == "-j1");
        let default = || match is_withheld || make_is_serial {
            true => None,
            false => thread::available_parallelism().ok(),
        };
        Self {
            limit: requested.or_else(default).map_or(1, NonZeroUsize::get),
            jobserver,
            jobserver_withheld: is_withheld && requested.is_none(),
            memory: None,
            seats: Seats::of_this_machine(),
            is_requested: requested.is_some(),
        }
    }

    /// Whether a processor would be left idle beside one run. Ask while nothing of ours runs.
    pub fn has_idle_processor(&self) -> bool {
        let is_idle = |_| {
            thread::sleep(BETWEEN_SAMPLES);
            idle_processors(false).is_some_and(|idle| idle > 0)
        };
        self.limit > 1 && (self.is_requested || (0..LOAD_SAMPLES).any(is_idle))
    }

    /// The bytes that runs which start now may take together, if that is known.
    pub fn free_memory(&self) -> Option<u64> {
        self.memory.or_else(|| super::memory::available("/".as_ref()))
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
    let pipe =
        |end| Some(fs::metadata(end).ok().filter(|facts| facts.file_type().is_fifo())?.ino());
    if pipe(&read)? != pipe(&write)? || env::var_os(VARIABLE).is_some() {
        return None;
    }
    // SAFETY: no other thread runs yet, so none reads the C library's environment meanwhile.
    unsafe {
        env::set_var(VARIABLE, format!("--jobserver-auth=fifo:{}", read.display()));
        let client = Client::from_env();
        env::remove_var(VARIABLE);
        client
    }
}
