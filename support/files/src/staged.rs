//! Outputs that appear whole or not at all.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::{Error, FillError, temporary_prefix};

/// A finished output under a temporary name. Dropping it leaves the destination untouched.
pub struct Staged {
    temporary: Option<TempPath>,
    destination: PathBuf,
}

impl Staged {
    pub fn new(
        destination: &Path,
        fill: impl FnOnce(&mut File) -> Result<(), FillError>,
    ) -> Result<Self, Error> {
        let stage = || {
            // Renaming over a device or a pipe would replace it.
            if fs::metadata(destination).is_ok_and(|existing| !existing.is_file()) {
                fill(&mut File::options().write(true).open(destination)?)?;
                return Ok(None);
            }
            let folder = destination.parent().unwrap_or(Path::new("."));
            let create = |path: &Path| {
                File::options().read(true).write(true).create_new(true).mode(0o666).open(path)
            };
            let prefix = temporary_prefix(folder);
            let mut file = tempfile::Builder::new().prefix(&prefix).make_in(folder, create)?;
            fill(file.as_file_mut())?;
            Ok(Some(file.into_temp_path()))
        };
        let temporary = stage().map_err(|cause| Error::Write(destination.to_owned(), cause))?;
        Ok(Self { temporary, destination: destination.to_owned() })
    }

    pub fn with_bytes(destination: &Path, bytes: &[u8]) -> Result<Self, Error> {
        Self::new(destination, |file| Ok(file.write_all(bytes)?))
    }

    pub fn commit(self) -> Result<(), Error> {
        let Some(temporary) = self.temporary else { return Ok(()) };
        let renamed = temporary.persist(&self.destination);
        renamed.map_err(|failure| Error::Write(self.destination, failure.error.into()))
    }
}

/// A symbolic link stays, and the file that it names is written, even if that is new.
pub fn write(destination: &Path, bytes: &[u8]) -> Result<(), Error> {
    /// As many as Linux follows.
    const MAX_LINKS: usize = 40;
    let mut file = destination.to_owned();
    // A link to a pipe or a terminal, such as `/dev/stdout`, may name no path.
    if !fs::metadata(destination).is_ok_and(|existing| !existing.is_file()) {
        for _ in 0..MAX_LINKS {
            let Ok(target) = fs::read_link(&file) else { break };
            file = file.with_file_name("").join(target);
        }
    }
    Staged::with_bytes(&file, bytes)?.commit()
}
