//! Puts back the file that a failed command replaced or removed.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use fatlink_files::ScratchFolder;

/// A second name for a file or symbolic link. It keeps its time, so make still sees that it is out
/// of date.
pub struct OldOutput {
    path: PathBuf,
    /// `None` if there was no such file, or it could not be kept.
    folder: Option<ScratchFolder>,
    version: Option<(u64, SystemTime)>,
}

fn version_of(path: &Path) -> Option<(u64, SystemTime)> {
    let facts = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    Some((facts.ino(), facts.modified().ok()?))
}

const KEPT: &str = "old";

/// Whether a linker would replace what is at `path`, and not write into it.
pub(super) fn is_replaceable(path: &Path) -> bool {
    path != "-" && fs::metadata(path).ok().is_none_or(|old| old.is_file())
}

impl OldOutput {
    pub fn keep(path: &Path) -> Self {
        let keep = || {
            fs::symlink_metadata(path)?;
            let folder = ScratchFolder::within(&path.with_file_name("."))?;
            fs::hard_link(path, folder.path().join(KEPT)).map(|()| folder)
        };
        let folder = if is_replaceable(path) { keep().ok() } else { None };
        Self { path: path.to_owned(), folder, version: version_of(path) }
    }

    /// The output, if a command has written it since.
    pub fn successor(&self) -> Option<&Path> {
        version_of(&self.path).filter(|&now| Some(now) != self.version).map(|_| &*self.path)
    }

    /// mold writes into an existing program, which would change the kept file too.
    pub(super) fn make_way(&self) {
        if self.folder.is_some() && !self.path.is_symlink() {
            let _ = fs::remove_file(&self.path);
        }
    }

    /// Does nothing where the file is still in place.
    pub fn restore(self) -> Result<()> {
        let Some(folder) = &self.folder else { return Ok(()) };
        fs::rename(folder.path().join(KEPT), &self.path)
            .with_context(|| format!("cannot restore {}", self.path.display()))
    }
}

/// As the compiler driver does after any failure.
pub fn remove_output(path: &Path) {
    if is_replaceable(path) {
        let _ = fs::remove_file(path);
    }
}
