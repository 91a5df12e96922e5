//! An argument or a variable's value as a key holds it: each file that it names is known by its
//! contents, not by its place.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::survey::Survey;

/// Where a tool runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Folder {
    /// Relative paths lead from this process's working folder.
    Current,
    /// No relative path leads to a file.
    Empty,
}

#[derive(Clone, Debug, Default)]
pub struct Text {
    /// The text without the folders of its files, and then the digests of those files.
    pub portable: String,
    /// What it names. A relative path may also be a folder.
    pub paths: Vec<PathBuf>,
}

impl Text {
    pub fn new(text: &OsStr, folder: Folder) -> Self {
        let whole = text.as_bytes();
        let parts = [whole].into_iter().chain(whole.split(|byte| b" =,:@'\"".contains(byte)));
        // As in `-L/path`.
        let from_root = |part: &[u8]| part.iter().position(|&byte| byte == b'/').unwrap_or(0);
        let mut candidates: Vec<_> =
            parts.flat_map(|part| [part, &part[from_root(part)..]]).collect();
        // A bare word such as `pvc` is more likely the program being linked than an input.
        candidates.retain(|path| path.contains(&b'/') || path.contains(&b'.'));

        let escaped = |bytes: &[u8]| bytes.escape_ascii().to_string();
        let mut found = Self { portable: escaped(whole), paths: Vec::new() };
        for bytes in candidates {
            let path = Path::new(OsStr::from_bytes(bytes));
            if found.paths.iter().any(|known| known == path)
                || path.is_relative() && folder == Folder::Empty
            {
                continue;
            }
            if let Some(survey) = Survey::of(path, None) {
                if path.is_absolute() {
                    let name = escaped(path.file_name().unwrap_or_default().as_bytes());
                    found.portable = found.portable.replace(&escaped(bytes), &format!("…/{name}"));
                }
                found.portable.extend(["\n", &survey.digest]);
            } else if path.is_absolute() || !path.is_dir() {
                continue;
            }
            found.paths.push(path.to_owned());
        }
        found
    }
}
