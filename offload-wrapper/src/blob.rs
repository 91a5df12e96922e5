//! A run of bytes of known length that need not be in memory.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use crate::{Code, Error};

/// A pipe can be read only once, so its bytes are held in memory.
const MAX_PIPED_BYTES: u64 = 1 << 30;
pub const CHUNK_BYTES: usize = 1 << 17;

pub enum Blob<'a> {
    Memory(Cow<'a, [u8]>),
    File { path: &'a Path, bytes: u64 },
    Spooled { spool: Arc<File>, extents: Vec<Extent> },
}

#[derive(Clone, Copy)]
pub struct Extent {
    pub offset: u64,
    pub bytes: usize,
}

impl<'a> Blob<'a> {
    /// Reads a file of up to `small` bytes at once, which spares opening it again.
    pub fn of(code: &'a Code, small: u64) -> Result<Self, Error> {
        let path = match code {
            Code::Bytes(bytes) => return Ok(Self::Memory(Cow::Borrowed(bytes))),
            Code::File(path) => path,
        };
        let open = || {
            let mut file = File::open(path)?;
            let facts = file.metadata()?;
            if facts.is_file() && facts.len() > small {
                return Ok(Self::File { path, bytes: facts.len() });
            } else if facts.is_file() {
                let mut bytes = vec![0; facts.len() as usize];
                return file.read_exact(&mut bytes).map(|()| Self::Memory(bytes.into()));
            }
            let mut bytes = Vec::new();
            if file.take(MAX_PIPED_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_PIPED_BYTES {
                let limit = format!("a pipe may give at most {MAX_PIPED_BYTES} bytes; use a file");
                return Err(io::Error::other(limit));
            }
            Ok(Self::Memory(bytes.into()))
        };
        open().map_err(unreadable(path))
    }

    pub fn len(&self) -> u64 {
        match self {
            Self::Memory(bytes) => bytes.len() as u64,
            Self::File { bytes, .. } => *bytes,
            Self::Spooled { extents, .. } => extents.iter().map(|extent| extent.bytes as u64).sum(),
        }
    }

    pub fn copy_to(&self, output: &mut impl Write) -> Result<(), Error> {
        self.copy_start_to(u64::MAX, output)
    }

    /// Copies at most `limit` bytes.
    pub fn copy_start_to(&self, limit: u64, output: &mut impl Write) -> Result<(), Error> {
        let mut left = limit.min(self.len());
        let mut buffer = Vec::new();
        match self {
            Self::Memory(bytes) => output.write_all(&bytes[..left as usize])?,
            Self::File { path, .. } => {
                let mut file = File::open(path).map_err(unreadable(path))?;
                while left > 0 {
                    buffer.resize(left.min(4 * CHUNK_BYTES as u64) as usize, 0);
                    file.read_exact(&mut buffer).map_err(unreadable(path))?;
                    output.write_all(&buffer)?;
                    left -= buffer.len() as u64;
                }
            }
            Self::Spooled { spool, extents } => {
                for extent in extents {
                    buffer.resize(left.min(extent.bytes as u64) as usize, 0);
                    spool.read_exact_at(&mut buffer, extent.offset)?;
                    output.write_all(&buffer)?;
                    left -= buffer.len() as u64;
                }
            }
        }
        Ok(())
    }
}

pub fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    |cause| Error::Read { path: path.to_owned(), cause }
}
