//! Puts a finished and verified copy in its place, and never anything less.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Seek};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use fatlink_files::Staged;

use crate::error::{Error, FileError, Result};

pub struct Destination {
    /// `None` in a dry run.
    pub path: Option<PathBuf>,
    /// Where temporary files go.
    pub folder: PathBuf,
    /// False for a pipe or a device, which cannot be read back.
    is_file: bool,
}

pub fn unwritable(path: &Path, error: io::Error) -> Error {
    fatlink_files::Error::Write(path.to_owned(), error.into()).into()
}

impl Destination {
    /// An `output` that is a folder gets a file with the input's name. If it ends in `/` it is made.
    pub fn new(input: &Path, output: Option<&Path>) -> std::result::Result<Self, Error> {
        if let Some(folder) = output.filter(|path| path.as_os_str().as_bytes().ends_with(b"/")) {
            fs::create_dir_all(folder).map_err(|error| unwritable(folder, error))?;
        }
        let path = output.map(|output| match input.file_name() {
            Some(name) if output.is_dir() => output.join(name),
            _ => output.to_owned(),
        });
        // Renaming over `libx.so` would leave the large `libx.so.1` that it names.
        let resolve = |path: PathBuf| match path.is_symlink() {
            true => path.canonicalize().unwrap_or(path),
            false => path,
        };
        let path = path.map(resolve);
        let file = path.as_deref().filter(|path| path.is_file() || !path.exists());
        let folder = file.map_or_else(std::env::temp_dir, |file| file.with_file_name("."));
        Ok(Self { is_file: file.is_some(), folder, path })
    }

    /// The path of the copy, unless it is thrown away or goes down a pipe.
    pub fn file(&self) -> Option<&Path> {
        if self.is_file { self.path.as_deref() } else { None }
    }

    /// `fill` writes the copy of `input` and reads it back. The copy gets the input's permissions.
    pub fn publish<T>(
        &self,
        input: &Path,
        fill: impl FnOnce(&mut File) -> Result<T>,
    ) -> std::result::Result<T, Error> {
        let failure = |cause| match (cause, &self.path) {
            (FileError::Write(error), Some(path)) => unwritable(path, error),
            (cause, _) => cause.in_file(input),
        };
        let Some(path) = self.file() else {
            let mut copy =
                tempfile::tempfile_in(&self.folder).map_err(|error| failure(error.into()))?;
            let report = fill(&mut copy).map_err(failure)?;
            if let Some(path) = &self.path {
                let mut pour =
                    |file: &mut File| copy.rewind().and_then(|()| io::copy(&mut copy, file));
                Staged::new(path, |file| Ok(pour(file).map(drop)?))?.commit()?;
            }
            return Ok(report);
        };

        let mut outcome = None;
        let staged = Staged::new(path, |file| {
            if outcome.insert(fill(file)).is_err() {
                return Ok(());
            }
            if let Some(original) = fs::metadata(input).ok().filter(Metadata::is_file) {
                inherit(file, &original, path)?;
            }
            // Some file systems report a full disk only now, and the old file may be the input.
            Ok(if path.exists() { file.sync_all() } else { Ok(()) }?)
        })?;
        let report = outcome.expect("a staged file has been filled").map_err(failure)?;
        staged.commit()?;
        Ok(report)
    }
}

/// A `copy` that will replace its original at `path` also keeps the owner and group, as far as this
/// user may give them. The set-id bits stay only with the ids that they stand for.
fn inherit(copy: &File, original: &Metadata, path: &Path) -> io::Result<()> {
    const SET_USER_ID: u32 = 0o4000;
    const SET_GROUP_ID: u32 = 0o2000;
    let identity = |file: &Metadata| (file.dev(), file.ino());
    let mut kept = 0o777;
    if fs::metadata(path).is_ok_and(|replaced| identity(&replaced) == identity(original)) {
        if fchown(copy, None, Some(original.gid())).is_ok() {
            kept |= SET_GROUP_ID;
        }
        if fchown(copy, Some(original.uid()), None).is_ok() {
            kept |= SET_USER_ID;
        }
    }
    copy.set_permissions(Permissions::from_mode(original.mode() & kept))
}
