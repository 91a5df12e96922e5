//! Whose rules apply to a kernel.

use fatlink_image_format::module::Platform;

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

    /// The name of a file's own runtime, or of `chosen`. CUDA and HIP leave no choice.
    pub fn name_for(library: &Library, chosen: Option<Self>) -> &'static str {
        let platform = match library.stored().first() {
            Some(image) => image.module_member().map(|member| member.platform),
            None => library.host.unread.first().map(|code| code.platform),
        };
        match platform {
            Some(Platform::Cuda) => "cuda",
            Some(Platform::Hip) => "hip",
            None => chosen.unwrap_or(Self::of(library)).name(),
        }
    }

    /// As `--runtime` and JSON spell it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sycl => "sycl",
            Self::Fatlink => "fatlink",
        }
    }
}
