//! Reading inputs, and writing outputs so that they appear whole or not at all.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempPath;

use crate::console;

pub enum Contents {
    Mapped(memmap2::Mmap),
    Read(Vec<u8>),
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
pub fn read(path: &Path) -> Result<Contents> {
    let slurp = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        source.read_to_end(&mut bytes).map(|_| Contents::Read(bytes))
    };
    let open = || {
        if path == "-" {
            return slurp(&mut io::stdin());
        }
        let mut file = File::open(path)?;
        if !file.metadata()?.is_file() {
            return slurp(&mut file);
        }
        // SAFETY: the map is read-only; like any linker, we rely on inputs not changing under us.
        unsafe { memmap2::Mmap::map(&file) }.map(Contents::Mapped)
    };
    open().with_context(|| format!("cannot read {}", path.display()))
}

/// A finished output under a temporary name. Dropping it leaves the destination untouched.
pub struct Staged {
    temporary: Option<TempPath>,
    destination: PathBuf,
}

impl Staged {
    pub fn new(destination: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<Self> {
        let stage = || {
            // Renaming over a device or a pipe would replace it.
            if fs::metadata(destination).is_ok_and(|existing| !existing.is_file()) {
                fill(&mut File::options().write(true).open(destination)?)?;
                return anyhow::Ok(None);
            }
            let folder = destination.parent().unwrap_or(Path::new("."));
            let create = |path: &Path| {
                File::options().read(true).write(true).create_new(true).mode(0o666).open(path)
            };
            let mut file = tempfile::Builder::new().prefix(".fatlink-").make_in(folder, create)?;
            fill(file.as_file_mut())?;
            Ok(Some(file.into_temp_path()))
        };
        let temporary = stage().with_context(|| cannot_write(destination))?;
        Ok(Self { temporary, destination: destination.to_owned() })
    }

    pub fn with_bytes(destination: &Path, bytes: &[u8]) -> Result<Self> {
        Self::new(destination, |file| Ok(file.write_all(bytes)?))
    }

    pub fn commit(self) -> Result<()> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        let renamed = temporary.persist(&self.destination).map_err(|failure| failure.error);
        renamed.with_context(|| cannot_write(&self.destination))
    }
}

/// `-` is standard output.
pub fn write(destination: &Path, bytes: &[u8]) -> Result<()> {
    if destination == "-" {
        return console::print(bytes);
    }
    Staged::with_bytes(destination, bytes)?.commit()
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}
