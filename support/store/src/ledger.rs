//! A store's counters and its size, kept so that no process ever waits for another.
//!
//! A store has several ledgers, each a small file with a lock. A process writes in the first one
//! that is free, and every figure is a sum over all of them. A ledger has two lines:
//!
//! ```text
//! fatlink ledger 1: HITS MISSES EVICTIONS ? DAY_OF_LISTING
//! REMOTE_HITS REMOTE_RUNS BYTES_WRITTEN SIZE_OFFSET
//! ```
//!
//! The `?` is not used. The first release's ledger has a size there, and no second line.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

const HEADING: &str = "fatlink ledger 1:";
/// Every line is padded to this, so that one write replaces it whole.
const LINE_BYTES: usize = 128;
/// When so many are locked at once, an access goes uncounted.
const MAX_LEDGERS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Hit,
    Miss,
    Eviction,
    /// A miss that a remote cache answered.
    RemoteHit,
    /// A miss that a remote worker built.
    RemoteRun,
}

#[derive(Default)]
pub(crate) struct Figures {
    counts: [u64; 5],
    /// The size of all entries that were ever booked in this ledger.
    pub bytes_written: u64,
    pub listing: Option<Listing>,
}

/// What a listing of the folder found.
#[derive(Clone, Copy)]
pub(crate) struct Listing {
    /// In days since 1970.
    pub day: u64,
    /// The store's size less the bytes written until then. Adding the bytes written until now
    /// gives an upper bound for its present size.
    pub size_offset: i128,
}

impl Figures {
    fn read(file: &File) -> Self {
        let mut bytes = [0; 2 * LINE_BYTES];
        let length = file.read_at(&mut bytes, 0).unwrap_or(0);
        let text =
            str::from_utf8(&bytes[..length]).ok().and_then(|text| text.strip_prefix(HEADING));
        let (first, second) = text.and_then(|text| text.split_once('\n')).unwrap_or_default();
        fn field<T: FromStr>(line: &str, index: usize) -> Option<T> {
            line.split_whitespace().nth(index)?.parse().ok()
        }
        let counts = [(first, 0), (first, 1), (first, 2), (second, 0), (second, 1)];
        let listing = field(first, 4).zip(field(second, 3));
        Self {
            counts: counts.map(|(line, index)| field(line, index).unwrap_or(0)),
            bytes_written: field(second, 2).unwrap_or(0),
            listing: listing.map(|(day, size_offset)| Listing { day, size_offset }),
        }
    }

    pub fn add(&mut self, counter: Counter, amount: u64) {
        let count = &mut self.counts[counter as usize];
        *count = count.saturating_add(amount);
    }
}

/// Every ledger of a store, read without a lock.
pub(crate) struct Totals(Vec<Figures>);

impl Totals {
    pub fn read(folder: &Path) -> Self {
        let files = paths(folder).map_while(|path| File::open(path).ok());
        Self(files.map(|file| Figures::read(&file)).collect())
    }

    pub fn count(&self, counter: Counter) -> u64 {
        self.0.iter().map(|ledger| ledger.counts[counter as usize]).fold(0, u64::saturating_add)
    }

    pub fn bytes_written(&self) -> i128 {
        self.0.iter().map(|ledger| i128::from(ledger.bytes_written)).sum()
    }

    /// At least the size of all entries; `None` if the folder was not listed on `day`.
    pub fn size_bound(&self, day: u64) -> Option<i128> {
        let listings =
            self.0.iter().filter_map(|ledger| ledger.listing).filter(|listing| listing.day == day);
        Some(
            listings.map(|listing| listing.size_offset).min()?.saturating_add(self.bytes_written()),
        )
    }
}

pub(crate) fn paths(folder: &Path) -> impl DoubleEndedIterator<Item = PathBuf> {
    (0..MAX_LEDGERS).map(|index| match index {
        0 => folder.join("fatlink.ledger"),
        _ => folder.join(format!("fatlink-{index}.ledger")),
    })
}

/// One ledger, locked until it is dropped or its process dies.
pub(crate) struct Ledger {
    file: File,
    pub figures: Figures,
}

impl Ledger {
    pub fn first_free(folder: &Path) -> io::Result<Self> {
        for path in paths(folder) {
            let open =
                || File::options().read(true).write(true).create(true).truncate(false).open(&path);
            let file = match open().or_else(|_| fs::create_dir_all(folder).and_then(|()| open())) {
                // In a shared folder, it is another user's.
                Err(_) if path.exists() => continue,
                file => file?,
            };
            // Where the file system has no locks, only the figures suffer.
            if !matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                return Ok(Self { figures: Figures::read(&file), file });
            }
        }
        Err(io::ErrorKind::ResourceBusy.into())
    }

    pub fn save(&self) -> io::Result<()> {
        let Figures { counts, bytes_written, listing } = self.figures;
        let [hits, misses, evictions, remote_hits, remote_runs] = counts;
        let (day, offset) = match listing {
            Some(Listing { day, size_offset }) => (day, size_offset.to_string()),
            None => (0, "?".to_owned()),
        };
        let lines = [
            format!("{HEADING} {hits} {misses} {evictions} ? {day}"),
            format!("{remote_hits} {remote_runs} {bytes_written} {offset}"),
        ];
        let text = lines.map(|line| format!("{line:<0$}\n", LINE_BYTES - 1)).concat();
        self.file.write_all_at(text.as_bytes(), 0)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread forked shares the descriptor.
        let _ = self.file.unlock();
    }
}
