//! Reading inputs, and writing outputs so that they appear whole or not at all.
//!
//! Internal to fatlink: this interface may change in any release.

mod read;
mod staged;
mod temporary;

use std::path::PathBuf;

pub use read::{Contents, read};
pub use staged::{Staged, write};
pub use temporary::{ScratchFolder, temporary_folder, temporary_prefix, temporary_prefix_for};

/// Any failure of the code that fills an output.
pub type FillError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}", .0.display())]
    Read(PathBuf, #[source] std::io::Error),
    #[error("cannot write {}", .0.display())]
    Write(PathBuf, #[source] FillError),
}
