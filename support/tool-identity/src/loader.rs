//! Where the dynamic loader would find a library.

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::survey::Survey;

/// These differ from one machine to the next and decide nothing about the code.
const SYSTEM_LIBRARIES: [&str; 12] = [
    "ld-linux",
    "libc.",
    "libdl.",
    "libgcc_s.",
    "libm.",
    "libpthread.",
    "librt.",
    "libstdc++.",
    "libtinfo.",
    "libutil.",
    "libz.",
    "libzstd.",
];
const DEFAULT_FOLDERS: [&str; 3] = ["/usr/lib/x86_64-linux-gnu", "/usr/lib64", "/usr/lib"];

static LOADER_INDEX: LazyLock<Vec<u8>> =
    LazyLock::new(|| std::fs::read("/etc/ld.so.cache").unwrap_or_default());

pub fn is_system_library(name: &str) -> bool {
    SYSTEM_LIBRARIES.iter().any(|start| name.starts_with(start))
}

/// The items of a variable such as `PATH`.
pub fn paths_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

/// The folders in which the libraries of one file are looked for.
#[derive(Clone, Default)]
pub struct SearchPath {
    /// `DT_RPATH`, of the file and of those that led to it.
    inherited: Vec<PathBuf>,
    /// What launcher scripts name, presumably as a library path.
    pub launched_with: Vec<PathBuf>,
    runpath: Vec<PathBuf>,
}

impl SearchPath {
    pub fn within(&self, file: &Path, survey: &Survey) -> Self {
        let origin = file.parent().unwrap_or(file).to_string_lossy();
        let expand = |folder: &String| {
            PathBuf::from(folder.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin))
        };
        Self {
            inherited: survey.rpath.iter().map(expand).chain(self.inherited.clone()).collect(),
            launched_with: self.launched_with.clone(),
            runpath: survey.runpath.iter().map(expand).collect(),
        }
    }

    /// More than one file where the order cannot be told.
    pub fn find(&self, name: &str) -> Vec<PathBuf> {
        let first = |folders: &[PathBuf]| {
            let found = folders.iter().map(|folder| folder.join(name)).find(|path| path.is_file());
            Vec::from_iter(found)
        };
        let steps: [&dyn Fn() -> Vec<PathBuf>; 5] = [
            &|| first(if self.runpath.is_empty() { &self.inherited } else { &[] }),
            // A script may put its folders before the variable's or after them.
            &|| [first(&self.launched_with), first(&paths_in("LD_LIBRARY_PATH"))].concat(),
            &|| first(&self.runpath),
            &|| in_loader_index(name),
            &|| first(&DEFAULT_FOLDERS.map(PathBuf::from)),
        ];
        steps.iter().map(|step| step()).find(|found| !found.is_empty()).unwrap_or_default()
    }
}

/// Whatever its version, the index holds its paths as C strings.
fn in_loader_index(name: &str) -> Vec<PathBuf> {
    let (index, ending) = (&*LOADER_INDEX, format!("/{name}\0"));
    let path = |at: usize| {
        let start = memchr::memrchr(0, &index[..at]).map_or(0, |before| before + 1);
        PathBuf::from(OsStr::from_bytes(&index[start..at + ending.len() - 1]))
    };
    memchr::memmem::find_iter(index, &ending).map(path).collect()
}
