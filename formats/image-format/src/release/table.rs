//! What differs between releases of DPC++. The next release is one more row.

use super::aspect::Numbering;
use crate::layout::ImageLayout;

/// What one release's compiler writes and its runtime expects.
#[derive(Debug)]
pub struct Conventions {
    /// Year and update.
    pub version: (u32, u32),
    /// The major version of the LLVM that it is built on.
    pub llvm: u32,
    /// The `N` of `libsycl.so.N`.
    pub runtime: u32,
    pub image_record: ImageLayout,
    /// The newest version of LLVM's offload binary that may hold its SYCLBIN files.
    pub(super) offload_binary: u32,
    /// The runtime reads images that are compressed with zstd.
    pub decompresses: bool,
    /// It also finds a function that another image imports in a compressed image.
    pub links_compressed_images: bool,
    /// A launch passes over an image whose `compile_target` is another device.
    pub minds_compile_target: bool,
    pub(super) aspects: Numbering,
    /// Where the device libraries are, from the installation's root.
    pub device_libraries: &'static str,

    /// `sycl-post-link` takes `-properties`. Otherwise it writes them unasked.
    pub has_properties_flag: bool,

    /// `SYCL/devicelib req mask`, by which the runtime loads fallback libraries.
    pub has_device_library_mask: bool,
    /// The bfloat16 conversions ride along as images. Otherwise they have a bit in the mask.
    pub imports_bfloat16: bool,
    pub states_work_group_size_without_split: bool,
    pub has_sub_group_size_metadata: bool,
    /// `SYCL/assert used`, for the runtime's fallback assert.
    pub lists_asserting_kernels: bool,
    /// `SYCL/work group dynamic local mem`, by which a launch without a size is refused.
    pub lists_scratch_kernels: bool,
    /// Device globals stand among the exported and imported symbols.
    pub links_device_globals: bool,
}

const DPCPP_2024_2: Conventions = Conventions {
    version: (2024, 2),
    llvm: 19,
    runtime: 7,
    image_record: ImageLayout::V2,
    offload_binary: 1,
    decompresses: false,
    links_compressed_images: false,
    minds_compile_target: false,
    aspects: Numbering::Since2024,
    device_libraries: "lib",
    has_properties_flag: false,
    has_device_library_mask: true,
    imports_bfloat16: false,
    states_work_group_size_without_split: true,
    has_sub_group_size_metadata: false,
    lists_asserting_kernels: true,
    lists_scratch_kernels: false,
    links_device_globals: false,
};

const DPCPP_2025_0: Conventions =
    Conventions { version: (2025, 0), runtime: 8, has_properties_flag: true, ..DPCPP_2024_2 };

const DPCPP_2025_1: Conventions = Conventions {
    version: (2025, 1),
    llvm: 20,
    decompresses: true,
    minds_compile_target: true,
    ..DPCPP_2025_0
};

const DPCPP_2025_2: Conventions = Conventions {
    version: (2025, 2),
    llvm: 21,
    states_work_group_size_without_split: false,
    has_sub_group_size_metadata: true,
    ..DPCPP_2025_1
};

const DPCPP_2025_3: Conventions = Conventions {
    version: (2025, 3),
    imports_bfloat16: true,
    links_compressed_images: true,
    ..DPCPP_2025_2
};

const DPCPP_2026_0: Conventions = Conventions {
    version: (2026, 0),
    llvm: 22,
    runtime: 9,
    image_record: ImageLayout::V3,
    offload_binary: 2,
    aspects: Numbering::Since2026,
    has_device_library_mask: false,
    lists_asserting_kernels: false,
    ..DPCPP_2025_3
};

const DPCPP_2026_1: Conventions = Conventions { version: (2026, 1), ..DPCPP_2026_0 };

const DPCPP_2026_2: Conventions = Conventions {
    version: (2026, 2),
    llvm: 23,
    device_libraries: "lib/dpcpp-2026/sycl",
    lists_scratch_kernels: true,
    links_device_globals: true,
    ..DPCPP_2026_1
};

/// From the oldest to the newest.
pub(super) const RELEASES: &[Conventions] = &[
    DPCPP_2024_2,
    DPCPP_2025_0,
    DPCPP_2025_1,
    DPCPP_2025_2,
    DPCPP_2025_3,
    DPCPP_2026_0,
    DPCPP_2026_1,
    DPCPP_2026_2,
];
