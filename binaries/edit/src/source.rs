//! A mapped file that is read once through, and so need not stay in memory.

use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::ops::Deref;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use fatlink_files::Contents;
use memmap2::UncheckedAdvice;

/// How much of a file is worked on at a time.
pub const CHUNK_BYTES: usize = 1 << 20;
/// The kernel maps a page's neighbours with it, up to this far.
const MAPPED_AROUND: usize = 2 << 20;
const RELEASE_PERIOD: Duration = Duration::from_millis(2);

pub struct Source(pub Contents);

impl Source {
    pub fn of(file: &File) -> io::Result<Self> {
        Contents::of(file).map(Self)
    }

    /// Gives back the pages of `part`, which stays readable. Other memory is left alone.
    pub fn release(&self, part: &[u8]) {
        let Contents::Mapped(map) = &self.0 else { return };
        let Some(start) = part.first().and_then(|first| map.element_offset(first)) else { return };
        let end = (start + part.len()).next_multiple_of(MAPPED_AROUND).min(map.len());
        let start = start - start % MAPPED_AROUND;
        // SAFETY: the map is a read-only view of a file, so its pages come back unchanged.
        let _ =
            unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, start, end - start) };
    }

    /// Runs `work`, which reads here and there in the file, and keeps releasing what it has read.
    pub fn releasing<T>(&self, work: impl FnOnce() -> T) -> T {
        let (working, finished) = mpsc::channel::<()>();
        std::thread::scope(|scope| {
            scope.spawn(move || {
                while finished.recv_timeout(RELEASE_PERIOD) == Err(RecvTimeoutError::Timeout) {
                    self.release(self);
                }
                self.release(self);
            });
            let _working = working;
            work()
        })
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { source: self, cursor: Cursor::new(self), unreleased: 0 }
    }

    /// Calls `visit` with each chunk of `part`, and releases it.
    pub fn stream<E>(
        &self,
        part: &[u8],
        mut visit: impl FnMut(&[u8]) -> Result<(), E>,
    ) -> Result<(), E> {
        part.chunks(CHUNK_BYTES).try_for_each(|chunk| {
            let result = visit(chunk);
            self.release(chunk);
            result
        })
    }

    /// Whether `part` of this file equals `theirs` of `other`.
    pub fn matches(&self, part: &[u8], other: &Self, theirs: &[u8]) -> bool {
        let mut chunks = part.chunks(CHUNK_BYTES).zip(theirs.chunks(CHUNK_BYTES));
        part.len() == theirs.len()
            && chunks.all(|(ours, theirs)| {
                let is_equal = ours == theirs;
                self.release(ours);
                other.release(theirs);
                is_equal
            })
    }
}

/// Releases the file's pages as it goes.
#[derive(Clone)]
pub struct Reader<'a> {
    source: &'a Source,
    cursor: Cursor<&'a [u8]>,
    unreleased: usize,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.cursor.read(buffer)?;
        self.unreleased += count;
        if self.unreleased > CHUNK_BYTES {
            self.source.release(self.source);
            self.unreleased = 0;
        }
        Ok(count)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.cursor.seek(to)
    }
}

impl Deref for Source {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}
