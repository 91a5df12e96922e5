//! Which files make up the table: the built-in one, those of the variable, then those of flags.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use crate::{DeviceConfig, Diagnostic, MAX_FILE_BYTES};

pub const ENVIRONMENT_VARIABLE: &str = "FATLINK_DEVICE_CONFIG";

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("cannot read the device configuration {}: {cause}", path.display())]
    Unreadable { path: PathBuf, cause: io::Error },
    #[error(
        "cannot read the device configuration {}, which {ENVIRONMENT_VARIABLE} names: {cause}",
        path.display()
    )]
    UnreadableFromVariable { path: PathBuf, cause: io::Error },
    #[error(transparent)]
    Invalid(#[from] Diagnostic),
}

impl DeviceConfig {
    /// The built-in table, then the files of [`ENVIRONMENT_VARIABLE`], then `files`, where `-` is
    /// standard input.
    pub fn load(files: &[PathBuf], mut warn: impl FnMut(Diagnostic)) -> Result<Self, LoadError> {
        let mut config = Self::builtin();
        let inherited = environment_paths();
        for (index, path) in inherited.iter().chain(files).enumerate() {
            let bytes = read_up_to_limit(path).map_err(|cause| match index < inherited.len() {
                true => LoadError::UnreadableFromVariable { path: path.clone(), cause },
                false => LoadError::Unreadable { path: path.clone(), cause },
            })?;
            config.layer(&path.display().to_string(), &bytes)?.into_iter().for_each(&mut warn);
        }
        Ok(config)
    }
}

/// The files that [`ENVIRONMENT_VARIABLE`] names, in order: one path, or a list like `PATH`.
pub fn environment_paths() -> Vec<PathBuf> {
    let value = std::env::var_os(ENVIRONMENT_VARIABLE).unwrap_or_default();
    if Path::new(&value).exists() {
        return vec![value.into()];
    }
    std::env::split_paths(&value).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// Stops one byte past the limit, so that an endless pipe is refused like any large file.
fn read_up_to_limit(path: &Path) -> io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
