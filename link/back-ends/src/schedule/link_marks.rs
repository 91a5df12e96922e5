//! What the shims of one link tell each other, as each is a process of its own.

use std::path::PathBuf;
use std::{env, fs, io};

use crate::process::Process;
use crate::stock::calling_driver;

/// A mark is an empty file that lasts as long as the compiler driver that started the shims.
pub struct LinkMarks {
    /// A folder, and how the names start there; `None` if no driver started this process.
    place: Option<(PathBuf, String)>,
}

impl LinkMarks {
    pub fn of_calling_driver() -> Self {
        let place = calling_driver().map(|Process { id, started, .. }| {
            let folder =
                fatlink_store::cache_folder().filter(|folder| fs::create_dir_all(folder).is_ok());
            let folder = folder.unwrap_or_else(env::temp_dir);
            let prefix = format!("{}{started}.", fatlink_files::temporary_prefix_for(id, &folder));
            (folder, prefix)
        });
        Self { place }
    }

    /// False if another process of this link has set it already.
    pub fn set(&self, name: &str) -> bool {
        let made = self.path(name).map(fs::File::create_new);
        !matches!(made, Some(Err(error)) if error.kind() == io::ErrorKind::AlreadyExists)
    }

    pub fn is_set(&self, name: &str) -> bool {
        self.path(name).is_some_and(|path| path.exists())
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.place.as_ref().map(|(folder, prefix)| folder.join(format!("{prefix}{name}")))
    }
}
