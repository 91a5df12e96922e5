//! An output as a list of extents, most of which stay on disk until they are copied.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::source::{CHUNK_BYTES, Source};

#[derive(Clone)]
pub enum Extent<'a> {
    Input(&'a [u8]),
    Owned(Vec<u8>),
    Spooled(Range<u64>),
    Zeros(u64),
}

#[derive(Clone, Default)]
pub struct Extents<'a> {
    all: Vec<Extent<'a>>,
    len: u64,
}

impl<'a> From<Extent<'a>> for Extents<'a> {
    fn from(extent: Extent<'a>) -> Self {
        let mut extents = Self::default();
        extents.push(extent);
        extents
    }
}

impl<'a> Extents<'a> {
    /// `bytes` with each range replaced. `None` if ranges overlap or pass the end.
    pub fn spliced<'b>(
        bytes: &'b [u8],
        keep: impl Fn(&'b [u8]) -> Extent<'a>,
        mut edits: Vec<(Range<u64>, Self)>,
    ) -> Option<Self> {
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut extents, mut done) = (Self::default(), 0);
        for (range, replacement) in edits {
            extents.push(keep(bytes.get(done..range.start as usize)?));
            extents.append(replacement);
            done = range.end as usize;
        }
        extents.push(keep(bytes.get(done..)?));
        Some(extents)
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn push(&mut self, extent: Extent<'a>) {
        self.len += match &extent {
            Extent::Input(bytes) => bytes.len() as u64,
            Extent::Owned(bytes) => bytes.len() as u64,
            Extent::Spooled(range) => range.end - range.start,
            Extent::Zeros(count) => *count,
        };
        self.all.push(extent);
    }

    pub fn append(&mut self, other: Self) {
        self.len += other.len;
        self.all.extend(other.all);
    }

    /// Adds zeros up to a length that is not less than the present one.
    pub fn pad_to(&mut self, len: u64) {
        self.push(Extent::Zeros(len - self.len));
    }

    pub fn write(&self, input: &Source, spool: &Spool, output: impl Write) -> io::Result<()> {
        let mut output = BufWriter::with_capacity(CHUNK_BYTES / 4, output);
        let mut buffer = Vec::new();
        // Small extents are many, and releasing each would cost more than copying it.
        let mut unreleased = 0;
        for extent in &self.all {
            match extent {
                Extent::Input(bytes) if unreleased + bytes.len() < CHUNK_BYTES => {
                    unreleased += bytes.len();
                    output.write_all(bytes)?;
                }
                Extent::Input(bytes) => {
                    input.stream(bytes, |chunk| output.write_all(chunk))?;
                    input.release(input);
                    unreleased = 0;
                }
                Extent::Owned(bytes) => output.write_all(bytes)?,
                Extent::Zeros(count) => _ = io::copy(&mut io::repeat(0).take(*count), &mut output)?,
                Extent::Spooled(range) => {
                    buffer.resize((range.end - range.start) as usize, 0);
                    spool.file.read_exact_at(&mut buffer, range.start)?;
                    output.write_all(&buffer)?;
                }
            }
        }
        output.flush()
    }
}

/// A nameless file that holds new code until its place in the output is known.
pub struct Spool {
    file: File,
    end: AtomicU64,
}

impl Spool {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile_in(folder)?, end: AtomicU64::new(0) })
    }

    /// Returns where the bytes are.
    pub fn store(&self, bytes: &[u8]) -> io::Result<Range<u64>> {
        let start = self.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.file.write_all_at(bytes, start)?;
        Ok(start..start + bytes.len() as u64)
    }

    pub fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        self.file.read_exact_at(&mut bytes, range.start)?;
        Ok(bytes)
    }

    /// Like [`Self::store`], but in parts that are small enough to be read at once.
    pub fn extents(&self, bytes: &[u8]) -> io::Result<Extents<'static>> {
        let mut writer = self.writer();
        writer.write_all(bytes)?;
        Ok(writer.written)
    }

    /// Any number of threads may each have one.
    pub fn writer(&self) -> SpoolWriter<'_> {
        SpoolWriter { spool: self, written: Extents::default() }
    }
}

pub struct SpoolWriter<'s> {
    spool: &'s Spool,
    pub written: Extents<'static>,
}

impl Write for SpoolWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES)];
        self.written.push(Extent::Spooled(self.spool.store(bytes)?));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
