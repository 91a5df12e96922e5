//! The content-addressed store behind the cache of back-end results and the JIT cache.
//!
//! Any number of processes may share a store, and any of them may be killed: an entry appears by
//! a rename and is verified when read. Nothing that goes wrong here is more than a miss.
//!
//! Internal to fatlink: this interface may change in any release.

mod entry;
mod ledger;
mod settings;

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

pub use entry::{Key, KeyBuilder};
pub use ledger::Counter;
use ledger::{Ledger, Listing, Totals};
pub use settings::{Area, BadSize, DEFAULT_SIZE_LIMIT, cache_folder, is_enabled, size_limit};

const ENTRY_SUFFIX: &str = ".entry";
const PARTIAL_PREFIX: &str = ".fatlink-partial-";
/// A partial entry this old was left by a process that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct Store {
    folder: PathBuf,
    size_limit: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Statistics {
    pub entries: u64,
    pub bytes: u64,
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
}

struct OwnFile {
    path: PathBuf,
    bytes: u64,
    last_use: SystemTime,
    is_partial: bool,
}

impl Store {
    /// Touches nothing: the folder is made on first use.
    pub fn new(folder: impl Into<PathBuf>, size_limit: u64) -> Self {
        Self { folder: folder.into(), size_limit }
    }

    /// The store that the environment asks for; `None` if caching is off or there is no home.
    pub fn from_environment(area: Area) -> Option<Self> {
        if !is_enabled() {
            return None;
        }
        let folder = cache_folder()?;
        Some(Self::new(folder.join(area.subfolder()), size_limit().unwrap_or(DEFAULT_SIZE_LIMIT)))
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Counts as a hit or a miss.
    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let payload = self.peek(key);
        self.count(if payload.is_some() { Counter::Hit } else { Counter::Miss });
        payload
    }

    /// As [`Self::get`], but counts as nothing.
    pub fn peek(&self, key: &Key) -> Option<Vec<u8>> {
        let path = self.path_of(key);
        // Opening a pipe would block.
        fs::metadata(&path).ok().filter(fs::Metadata::is_file)?;
        let payload = entry::payload(key, fs::read(&path).ok()?)?;
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        Some(payload)
    }

    pub fn count(&self, counter: Counter) {
        if let Ok(mut ledger) = Ledger::first_free(&self.folder) {
            ledger.figures.add(counter, 1);
            let _ = ledger.save();
        }
    }

    pub fn counted(&self, counter: Counter) -> u64 {
        Totals::read(&self.folder).count(counter)
    }

    /// Whether there is an entry, which may yet prove damaged. Counts as nothing.
    pub fn contains(&self, key: &Key) -> bool {
        self.path_of(key).exists()
    }

    /// Returns whether the payload was stored.
    pub fn put(&self, key: &Key, payload: &[u8]) -> bool {
        self.write(key, payload).is_ok()
    }

    /// Forgets an entry that is intact but that its user can no longer load.
    pub fn remove(&self, key: &Key) {
        let _ = fs::remove_file(self.path_of(key));
    }

    pub fn statistics(&self) -> io::Result<Statistics> {
        let mut files = self.own_files()?;
        files.retain(|file| !file.is_partial);
        let totals = Totals::read(&self.folder);
        let [hits, misses, evictions] =
            [Counter::Hit, Counter::Miss, Counter::Eviction].map(|counter| totals.count(counter));
        let bytes = files.iter().map(|file| file.bytes).sum();
        Ok(Statistics { entries: files.len() as u64, bytes, hits, misses, evictions })
    }

    /// Removes the entries and the counters, and no file that the store did not make.
    pub fn clear(&self) -> io::Result<()> {
        self.own_files()?.iter().try_for_each(|file| remove_if_present(&file.path))?;
        ledger::paths(&self.folder).rev().try_for_each(|path| remove_if_present(&path))
    }

    fn path_of(&self, key: &Key) -> PathBuf {
        self.folder.join(format!("{key}{ENTRY_SUFFIX}"))
    }

    fn write(&self, key: &Key, payload: &[u8]) -> io::Result<()> {
        let header = entry::header(key, payload);
        let bytes = (header.len() + payload.len()) as u64;
        if bytes > self.size_limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        fs::create_dir_all(&self.folder)?;
        let mut partial = tempfile::Builder::new()
            .prefix(PARTIAL_PREFIX)
            .permissions(fs::Permissions::from_mode(0o666))
            .tempfile_in(&self.folder)?;
        partial.write_all(&header)?;
        partial.write_all(payload)?;

        let path = self.path_of(key);
        partial.persist(&path).map_err(|failure| failure.error)?;
        // The entry is stored whatever becomes of its booking; the next listing finds it.
        let _ = self.book(&path, bytes);
        Ok(())
    }

    /// Adds a new entry to the store's size, and evicts others if that passes the limit.
    fn book(&self, entry: &Path, bytes: u64) -> io::Result<()> {
        let mut ledger = Ledger::first_free(&self.folder)?;
        ledger.figures.bytes_written = ledger.figures.bytes_written.saturating_add(bytes);
        ledger.save()?;

        // A store that never fills up is still listed daily, for what killed processes left in it.
        let day = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs() / (24 * 3600);
        let totals = Totals::read(&self.folder);
        let fits = totals.size_bound(day).is_some_and(|size| size <= self.size_limit.into());
        if fits {
            return Ok(());
        }
        let (size, evictions) = self.make_room(entry)?;
        let size_offset = i128::from(size) - totals.bytes_written();
        ledger.figures.listing = Some(Listing { day, size_offset });
        ledger.figures.add(Counter::Eviction, evictions);
        ledger.save()
    }

    /// If the store is over its limit, evicts what was used longest ago, but never `newest`.
    /// Returns the size that is left, and the number of evictions.
    fn make_room(&self, newest: &Path) -> io::Result<(u64, u64)> {
        let (partials, mut entries): (Vec<_>, Vec<_>) =
            self.own_files()?.into_iter().partition(|file| file.is_partial);
        for partial in partials {
            if partial.last_use.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
                let _ = fs::remove_file(partial.path);
            }
        }
        let (mut size, mut evictions) = (entries.iter().map(|file| file.bytes).sum::<u64>(), 0);
        if size > self.size_limit {
            entries.sort_by_key(|file| file.last_use);
            // The slack keeps a full store from being listed on every write.
            let goal = self.size_limit - self.size_limit / 10;
            for file in entries.iter().filter(|file| file.path != newest) {
                if size <= goal {
                    break;
                }
                match fs::remove_file(&file.path) {
                    Ok(()) => evictions += 1,
                    // Another process is making room too.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    Err(_) => continue,
                }
                size -= file.bytes;
            }
        }
        Ok((size, evictions))
    }

    fn own_files(&self) -> io::Result<Vec<OwnFile>> {
        let listing = match fs::read_dir(&self.folder) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            listing => listing?,
        };
        let own = |item: fs::DirEntry| {
            let name = item.file_name().into_string().ok()?;
            let is_partial = name.starts_with(PARTIAL_PREFIX);
            let is_entry = name.strip_suffix(ENTRY_SUFFIX).is_some_and(entry::spells_a_key);
            let facts = item.metadata().ok().filter(|facts| facts.is_file())?;
            let (bytes, last_use) = (facts.len(), facts.modified().ok()?);
            (is_partial || is_entry).then(|| OwnFile {
                path: item.path(),
                bytes,
                last_use,
                is_partial,
            })
        };
        Ok(listing.flatten().filter_map(own).collect())
    }
}

fn remove_if_present(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}
