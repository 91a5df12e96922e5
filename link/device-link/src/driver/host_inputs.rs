//! The files that a linker's command names.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use indexmap::IndexSet;

use super::job::{Job, strip_prefix};
use crate::input;

/// Objects, archives and shared libraries, by path or through `-l`.
pub fn input_files(link: &Job) -> IndexSet<PathBuf> {
    let mut joined = Vec::new();
    let mut words = link.arguments.iter();
    while let Some(word) = words.next() {
        match word.as_bytes() {
            b"-o" | b"-dynamic-linker" | b"-soname" | b"-plugin" | b"-T" => _ = words.next(),
            b"-L" | b"-l" => {
                joined.extend(words.next().map(|value| [&**word, value].join("".as_ref())))
            }
            _ => joined.push(word.clone()),
        }
    }
    let folders: Vec<_> = joined.iter().filter_map(|word| strip_prefix(word, "-L")).collect();
    let (mut files, mut is_static) = (IndexSet::new(), link.has("-static"));
    for word in &joined {
        match (word.as_bytes(), strip_prefix(word, "-l")) {
            (b"-Bstatic" | b"-Bdynamic", _) => is_static = word == "-Bstatic",
            (_, Some(name)) => files.extend(input::find_library(&folders, name, is_static)),
            ([b'-', ..], _) => {}
            _ => files.extend(Some(PathBuf::from(word)).filter(|path| path.is_file())),
        }
    }
    files
}
