//! A store's counters: one short line in a file, whose lock also orders writes and eviction.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

const HEADING: &str = "fatlink ledger 1:";
/// Every line is padded to this, so that one write replaces it whole.
const LINE_BYTES: usize = 128;
/// A process that was stopped while it held the lock must not stop the others.
const PATIENCE: Duration = Duration::from_millis(500);

pub(crate) struct Ledger {
    file: File,
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
    /// At least the size of all entries; `None` if it has to be measured.
    pub bytes: Option<u64>,
    /// When the folder was last listed, in days since 1970.
    pub measured_on: u64,
}

pub(crate) fn path(folder: &Path) -> PathBuf {
    folder.join("fatlink.ledger")
}

/// Hits, misses and evictions, read without writing anything.
pub(crate) fn counters(folder: &Path) -> [u64; 3] {
    let read = |file| {
        let ledger = Ledger::read(file);
        [ledger.hits, ledger.misses, ledger.evictions]
    };
    File::open(path(folder)).map(read).unwrap_or_default()
}

impl Ledger {
    /// The lock ends when the ledger is dropped, or its process dies.
    pub fn lock(folder: &Path) -> io::Result<Self> {
        let open = || {
            File::options().read(true).write(true).create(true).truncate(false).open(path(folder))
        };
        let file = open().or_else(|_| fs::create_dir_all(folder).and_then(|()| open()))?;
        let start = Instant::now();
        // Where the file system has no locks, only the counters suffer.
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if start.elapsed() > PATIENCE {
                return Err(io::ErrorKind::TimedOut.into());
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(Self::read(file))
    }

    fn read(file: File) -> Self {
        let mut line = [0; LINE_BYTES];
        let text = file.read_exact_at(&mut line, 0).ok().and_then(|()| str::from_utf8(&line).ok());
        let text = text.and_then(|text| text.strip_prefix(HEADING)).unwrap_or_default();
        let mut numbers = text.split_whitespace().map(|word| word.parse().ok());
        let [hits, misses, evictions] = [(); 3].map(|()| numbers.next().flatten().unwrap_or(0));
        let (bytes, measured_on) =
            (numbers.next().flatten(), numbers.next().flatten().unwrap_or(0));
        Self { file, hits, misses, evictions, bytes, measured_on }
    }

    pub fn save(&self) -> io::Result<()> {
        let bytes = self.bytes.map_or("?".to_owned(), |bytes| bytes.to_string());
        let Self { hits, misses, evictions, measured_on, .. } = self;
        let line = format!("{HEADING} {hits} {misses} {evictions} {bytes} {measured_on}");
        self.file.write_all_at(format!("{line:<0$}\n", LINE_BYTES - 1).as_bytes(), 0)
    }
}

impl Drop for Ledger {
    fn drop(&mut self) {
        // Closing is not enough while a child that another thread forked shares the descriptor.
        let _ = self.file.unlock();
    }
}
