//! Why a file was not rewritten.

use std::io;
use std::path::{Path, PathBuf};

use fatlink_image_format::ReadError;
use fatlink_image_format::wheel::WheelError;
use fatlink_image_format::words::join;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    File(#[from] fatlink_files::Error),
    #[error("{}", .0.display())]
    Input(PathBuf, #[source] FileError),
    #[error(transparent)]
    Device(#[from] fatlink_catalog::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error(transparent)]
    Damaged(#[from] ReadError),
    /// The file is sound, but an edit might break it.
    #[error("cannot be edited safely: {0}")]
    Layout(String),
    /// The request does not suit the file.
    #[error("{0}")]
    Refused(String),
    #[error("the copy was discarded, because it does not match the input: {0}")]
    Mismatch(String),
    #[error("{0}")]
    BackEnd(String),
    #[error(transparent)]
    Interrupted(#[from] fatlink_back_ends::children::Interrupted),
    #[error("cannot write the copy")]
    Write(#[from] io::Error),
    #[error(transparent)]
    Wheel(#[from] WheelError),
    #[error("in {0}")]
    Member(String, #[source] Box<FileError>),
}

pub(crate) type Result<T> = std::result::Result<T, FileError>;

impl From<zip::result::ZipError> for FileError {
    fn from(error: zip::result::ZipError) -> Self {
        Self::Wheel(error.into())
    }
}

impl FileError {
    pub(crate) fn in_file(self, path: &Path) -> Error {
        Error::Input(path.to_owned(), self)
    }

    /// Whether it ends the work on a wheel or a folder, and not only that on one of its files.
    pub(crate) fn is_fatal(&self) -> bool {
        match self {
            Self::Member(_, cause) => cause.is_fatal(),
            _ => matches!(self, Self::Write(_) | Self::Mismatch(_) | Self::Interrupted(_)),
        }
    }

    /// As one line, for a warning.
    pub(crate) fn with_sources(&self) -> String {
        let first: &dyn std::error::Error = self;
        join(std::iter::successors(Some(first), |cause| cause.source()), ": ")
    }

    pub(crate) fn in_member(self, name: impl Into<String>) -> Self {
        Self::Member(name.into(), Box::new(self))
    }
}

pub(crate) fn damaged(offset: u64, cause: impl ToString) -> FileError {
    ReadError { offset, cause: cause.to_string() }.into()
}

pub(crate) fn unsafe_layout<T>(reason: impl Into<String>) -> Result<T> {
    Err(FileError::Layout(reason.into()))
}
