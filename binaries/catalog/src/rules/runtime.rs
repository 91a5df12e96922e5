//! Whose rules apply to a kernel.

use crate::library::Library;

/// Who chooses a kernel's image. Each has its rule set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Runtime {
    /// The stock SYCL runtime, and then the driver.
    Sycl,
    /// libfatlink.
    Fatlink,
}

impl Runtime {
    /// The one that a file uses.
    pub fn of(library: &Library) -> Self {
        if library.host.uses_sycl_runtime { Self::Sycl } else { Self::Fatlink }
    }

    /// As `--runtime` and JSON spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sycl => "sycl",
            Self::Fatlink => "fatlink",
        }
    }
}
