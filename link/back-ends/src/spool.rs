//! Keeps a big link's outputs in a file with no name, so that its memory does not grow with them.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use memmap2::{Mmap, MmapOptions, UncheckedAdvice};

use crate::Blob;

/// The first so many bytes stay in memory. Later ones are mapped in windows of this size, as a
/// process may have only so many mappings.
const WINDOW_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Spool(Mutex<State>);

#[derive(Default)]
struct State {
    held: usize,
    file: Option<File>,
    windows: Vec<Arc<Mmap>>,
    /// Where the last window starts in the file, and how much of it is filled.
    start: u64,
    filled: usize,
}

struct Extent(Arc<Mmap>, Range<usize>);

impl AsRef<[u8]> for Extent {
    fn as_ref(&self) -> &[u8] {
        &self.0[self.1.clone()]
    }
}

impl Spool {
    /// The same bytes. They stay in memory if the disk has no room.
    pub fn keep(&self, bytes: Blob) -> Blob {
        let mut state = self.lock();
        if state.held + bytes.len() <= WINDOW_BYTES {
            state.held += bytes.len();
            return bytes;
        }
        state.append(&bytes).map_or(bytes, Blob::new)
    }

    pub fn is_in_use(&self) -> bool {
        self.lock().file.is_some()
    }

    /// Gives back the memory that reading the kept bytes has taken. They can be read again.
    pub fn release(&self) {
        self.lock().release();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn append(&mut self, bytes: &[u8]) -> io::Result<Extent> {
        self.release_if_full(bytes.len());
        let file = match &mut self.file {
            Some(file) => file,
            none => none.insert(tempfile::tempfile_in(fatlink_files::temporary_folder())?),
        };
        let last = self.windows.last().map_or(0, |window| window.len());
        if self.windows.is_empty() || self.filled + bytes.len() > last {
            let (start, length) = (self.start + last as u64, bytes.len().max(WINDOW_BYTES));
            // SAFETY: no one else has the file. Each byte is written once, before it is handed out.
            let window = unsafe { MmapOptions::new().offset(start).len(length).map(&*file)? };
            self.windows.push(window.into());
            (self.start, self.filled) = (start, 0);
        }
        file.write_all_at(bytes, self.start + self.filled as u64)?;
        let range = self.filled..self.filled + bytes.len();
        self.filled = range.end;
        Ok(Extent(self.windows[self.windows.len() - 1].clone(), range))
    }

    /// Later actions read the outputs of earlier ones, which so come back into memory.
    fn release_if_full(&self, more: usize) {
        if self.filled + more > WINDOW_BYTES {
            self.release();
        }
    }

    fn release(&self) {
        for window in &self.windows {
            // SAFETY: the mapping is shared and read-only, so the same bytes come back from the file.
            let _ = unsafe { window.unchecked_advise(UncheckedAdvice::DontNeed) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_of_any_size_read_back_also_after_a_release() {
        let spool = Spool::default();
        let sizes = [WINDOW_BYTES, 3, 0, WINDOW_BYTES + 1, 5000, WINDOW_BYTES - 4000];
        let bytes = |number: usize| vec![number as u8 + 1; sizes[number]];
        let kept = Vec::from_iter((0..sizes.len()).map(|number| spool.keep(bytes(number).into())));
        spool.release();
        assert_eq!(spool.lock().windows.len(), 4);
        assert!(kept.iter().enumerate().all(|(number, blob)| **blob == bytes(number)));
    }
}
