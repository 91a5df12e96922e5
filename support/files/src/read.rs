//! Maps a file, or reads what cannot be mapped.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Deref;
use std::path::Path;

use crate::Error;

pub enum Contents {
    Mapped(memmap2::Mmap),
    Read(Vec<u8>),
}

impl Contents {
    pub fn of(file: &File) -> io::Result<Self> {
        if !file.metadata()?.is_file() {
            return Self::of_stream(file);
        }
        // SAFETY: the map is read-only; like any linker, we rely on inputs not changing under us.
        unsafe { memmap2::Mmap::map(file) }.map(Self::Mapped)
    }

    /// As [`Self::of`], failing if what cannot be mapped has more than `limit` bytes.
    pub fn of_at_most(file: &File, limit: u64) -> io::Result<Self> {
        if file.metadata()?.is_file() {
            return Self::of(file);
        }
        let contents = Self::of_stream(file.take(limit + 1))?;
        if contents.len() as u64 > limit {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(contents)
    }

    fn of_stream(mut stream: impl Read) -> io::Result<Self> {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).map(|_| Self::Read(bytes))
    }
}

impl Deref for Contents {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Mapped(map) => map,
            Self::Read(bytes) => bytes,
        }
    }
}

impl AsRef<[u8]> for Contents {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// `-` is standard input.
pub fn read(path: &Path) -> Result<Contents, Error> {
    let contents = match path == "-" {
        true => Contents::of_stream(io::stdin()),
        false => File::open(path).and_then(|file| Contents::of(&file)),
    };
    contents.map_err(|cause| Error::Read(path.to_owned(), cause))
}
