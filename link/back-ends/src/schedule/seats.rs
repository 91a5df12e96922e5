//! Lets one user's fatlink processes count each other's runs, with no daemon.
//!
//! A run holds a lock on one byte of an empty file. The kernel drops the lock when its process ends,
//! however it ends, so no seat is ever lost.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::{env, thread};

/// Names another file, so that a group of processes shares the processors apart from all others.
const FILE_VARIABLE: &str = "FATLINK_SLOTS_FILE";
/// Unlike a home folder it is never shared between machines, and unlike `TMPDIR` it never varies.
const FOLDER: &str = "/dev/shm";
/// Each process may start one run however full the machine is, so there are seats to spare.
const SEATS_PER_PROCESSOR: usize = 4;

pub struct Seats {
    path: PathBuf,
    count: usize,
}

pub struct Seat {
    /// A lock belongs to one opening of the file, and goes when that is closed.
    file: File,
    count: usize,
}

impl Seats {
    /// Processes that are bound to different processors do not compete, and get different files.
    pub fn of_this_machine() -> Option<Self> {
        let count = SEATS_PER_PROCESSOR * thread::available_parallelism().ok()?.get();
        if let Some(path) = env::var_os(FILE_VARIABLE).filter(|path| !path.is_empty()) {
            return Some(Self { path: path.into(), count });
        }
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mut processors = DefaultHasher::new();
        status.lines().find(|line| line.starts_with("Cpus_allowed_list:")).hash(&mut processors);
        let name = format!("fatlink-slots-{}-{:016x}", user(), processors.finish());
        Some(Self { path: [FOLDER, &name].iter().collect(), count })
    }

    /// `None` if the file cannot be used. With every seat taken, the result only counts the others.
    pub fn take(&self) -> Option<Seat> {
        let mut options = File::options();
        options.read(true).write(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW);
        let file = options.open(&self.path).ok()?;
        // Another user could hold every lock on a file that they put there.
        if file.metadata().ok()?.uid() != user() {
            return None;
        }
        let seat = Seat { file, count: self.count };
        (0..self.count).find_map(|index| seat.lock(libc::F_OFD_SETLK, index));
        Some(seat)
    }
}

impl Seat {
    /// How many other seats are taken, by any process.
    pub fn others(&self) -> usize {
        let answers = (0..self.count).filter_map(|index| self.lock(libc::F_OFD_GETLK, index));
        answers.filter(|answer| answer.l_type != libc::F_UNLCK as libc::c_short).count()
    }

    fn lock(&self, request: libc::c_int, index: usize) -> Option<libc::flock> {
        let mut lock = libc::flock {
            l_type: libc::F_WRLCK as libc::c_short,
            l_whence: libc::SEEK_SET as libc::c_short,
            l_start: index as libc::off_t,
            l_len: 1,
            l_pid: 0,
        };
        // SAFETY: both requests read and write only the structure that they are given.
        let status = unsafe { libc::fcntl(self.file.as_raw_fd(), request, &mut lock) };
        if status == 0 { Some(lock) } else { None }
    }
}

fn user() -> u32 {
    // SAFETY: geteuid takes no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_seat_counts_the_others_until_they_are_left() {
        let folder = tempfile::tempdir().unwrap();
        let seats = Seats { path: folder.path().join("seats"), count: 3 };
        let mut taken: Vec<_> = (0..4).map(|_| seats.take().unwrap()).collect();
        assert_eq!(Vec::from_iter(taken.iter().map(Seat::others)), [2, 2, 2, 3]);
        taken.drain(..2);
        assert_eq!(taken[0].others(), 0);
    }
}
