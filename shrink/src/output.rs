//! An output as a list of pieces, most of which stay on disk until they are copied.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::source::{CHUNK_BYTES, Source};

#[derive(Clone)]
pub enum Piece<'a> {
    Input(&'a [u8]),
    Owned(Vec<u8>),
    Spooled(Range<u64>),
    Zeros(u64),
}

#[derive(Clone, Default)]
pub struct Pieces<'a> {
    all: Vec<Piece<'a>>,
    len: u64,
}

impl<'a> From<Piece<'a>> for Pieces<'a> {
    fn from(piece: Piece<'a>) -> Self {
        let mut pieces = Self::default();
        pieces.push(piece);
        pieces
    }
}

impl<'a> Pieces<'a> {
    /// `bytes` with each range replaced. `None` if ranges overlap or pass the end.
    pub fn spliced<'b>(
        bytes: &'b [u8],
        keep: impl Fn(&'b [u8]) -> Piece<'a>,
        mut edits: Vec<(Range<u64>, Self)>,
    ) -> Option<Self> {
        edits.sort_by_key(|(range, _)| (range.start, range.end));
        let (mut pieces, mut done) = (Self::default(), 0);
        for (range, replacement) in edits {
            pieces.push(keep(bytes.get(done..range.start as usize)?));
            pieces.append(replacement);
            done = range.end as usize;
        }
        pieces.push(keep(bytes.get(done..)?));
        Some(pieces)
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn push(&mut self, piece: Piece<'a>) {
        self.len += match &piece {
            Piece::Input(bytes) => bytes.len() as u64,
            Piece::Owned(bytes) => bytes.len() as u64,
            Piece::Spooled(range) => range.end - range.start,
            Piece::Zeros(count) => *count,
        };
        self.all.push(piece);
    }

    pub fn append(&mut self, other: Self) {
        self.len += other.len;
        self.all.extend(other.all);
    }

    /// Adds zeros up to a length that is not less than the present one.
    pub fn pad_to(&mut self, len: u64) {
        self.push(Piece::Zeros(len - self.len));
    }

    pub fn write(&self, input: &Source, spool: &Spool, output: impl Write) -> io::Result<()> {
        let mut output = BufWriter::with_capacity(CHUNK_BYTES / 4, output);
        let mut buffer = Vec::new();
        // Small pieces are many, and releasing each would cost more than copying it.
        let mut unreleased = 0;
        for piece in &self.all {
            match piece {
                Piece::Input(bytes) if unreleased + bytes.len() < CHUNK_BYTES => {
                    unreleased += bytes.len();
                    output.write_all(bytes)?;
                }
                Piece::Input(bytes) => {
                    input.stream(bytes, |chunk| output.write_all(chunk))?;
                    input.release(input);
                    unreleased = 0;
                }
                Piece::Owned(bytes) => output.write_all(bytes)?,
                Piece::Zeros(count) => _ = io::copy(&mut io::repeat(0).take(*count), &mut output)?,
                Piece::Spooled(range) => {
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

    /// Any number of threads may each have one.
    pub fn writer(&self) -> SpoolWriter<'_> {
        SpoolWriter { spool: self, written: Pieces::default() }
    }
}

pub struct SpoolWriter<'s> {
    spool: &'s Spool,
    pub written: Pieces<'static>,
}

impl Write for SpoolWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(CHUNK_BYTES)];
        let start = self.spool.end.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        self.spool.file.write_all_at(bytes, start)?;
        self.written.push(Piece::Spooled(start..start + bytes.len() as u64));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
