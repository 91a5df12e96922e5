//! What a process must be like to load a file. Two files that ask for different things are never
//! in one process, so they neither supply nor clash with each other.

use std::path::{Path, PathBuf};

use fatlink_image_format::{Binary, BinaryKind};

/// In each part, `None` goes with anything.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Environment {
    pub package: Option<Package>,
    /// The file itself, if it is a program.
    program: Option<PathBuf>,
    /// Such as `libsycl.so.8`.
    sycl_runtime: Option<String>,
    /// Such as `cpython-312-x86_64-linux-gnu`.
    python: Option<String>,
}

/// Where a file was found that the user did not name.
#[derive(Clone, Debug, PartialEq)]
pub enum Package {
    /// In any of the folders.
    Unpacked,
    Wheel(PathBuf),
}

fn agree<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
    one.is_none() || other.is_none() || one == other
}

impl Environment {
    pub fn of(path: &Path, binary: &Binary) -> Self {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_python = |part: &&str| part.starts_with("cpython-") || part.starts_with("pypy3");
        Self {
            package: None,
            program: (binary.kind == BinaryKind::Program).then(|| path.to_owned()),
            sycl_runtime: binary.sycl_runtime().map(str::to_owned),
            python: name.split('.').skip(1).find(is_python).map(str::to_owned),
        }
    }

    pub fn is_in_wheel(&self) -> bool {
        matches!(self.package, Some(Package::Wheel(_)))
    }

    pub fn admits(&self, other: &Self) -> bool {
        agree(&self.package, &other.package)
            && agree(&self.program, &other.program)
            && agree(&self.sycl_runtime, &other.sycl_runtime)
            && agree(&self.python, &other.python)
    }
}
