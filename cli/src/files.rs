//! Files as a command line names them, where `-` is a standard stream.

use std::path::Path;

pub use fatlink_files::{Contents, Staged, read};

use crate::console;

pub fn write(destination: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    if destination == "-" {
        return console::print(bytes);
    }
    Ok(fatlink_files::write(destination, bytes)?)
}
