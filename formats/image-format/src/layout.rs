//! The structures through which a host program hands its images to the SYCL runtime.
//!
//! All are little-endian with 8-byte pointers. Upper-case constants in each module are byte
//! offsets of fields, except `BYTES`, the size of the structure. A range is two pointers, begin
//! then exclusive end, and both are null when it is empty. Strings end in NUL.

pub const POINTER_BYTES: usize = 8;

pub mod descriptor {
    pub const BYTES: usize = 32;
    /// u16.
    pub const VERSION: usize = 0;
    /// u16.
    pub const IMAGE_COUNT: usize = 2;
    /// Pointer to an array of images.
    pub const IMAGES: usize = 8;
    /// Range, always empty.
    pub const HOST_ENTRIES: usize = 16;

    pub const CURRENT_VERSION: u16 = 1;
    pub const MAX_IMAGES: usize = u16::MAX as usize;
}

/// The fields that every version of the image structure shares; [`ImageLayout`] has the rest.
pub mod image {
    /// u16.
    pub const VERSION: usize = 0;
    /// u8: [`KIND_SYCL`].
    pub const KIND: usize = 2;
    /// u8: an [`ImageFormat`](super::ImageFormat).
    pub const FORMAT: usize = 3;
    /// String.
    pub const TARGET: usize = 8;
    /// String.
    pub const COMPILE_OPTIONS: usize = 16;
    /// String.
    pub const LINK_OPTIONS: usize = 24;

    pub const KIND_SYCL: u8 = 4;
}

/// The size of one version of the image structure, and the offsets of its ranges.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageLayout {
    pub version: u16,
    pub bytes: usize,
    pub manifest: Option<usize>,
    pub code: usize,
    pub entries: usize,
    pub property_sets: usize,
}

impl ImageLayout {
    pub const V2: Self = Self {
        version: 2,
        bytes: 96,
        manifest: Some(32),
        code: 48,
        entries: 64,
        property_sets: 80,
    };
    pub const V3: Self =
        Self { version: 3, bytes: 80, manifest: None, code: 32, entries: 48, property_sets: 64 };

    pub fn of_version(version: u16) -> Option<Self> {
        match version {
            1 | 2 => Some(Self { version, ..Self::V2 }),
            3 => Some(Self::V3),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(u8)]
pub enum ImageFormat {
    /// The runtime tells from the content. The compiler driver never asks for another.
    #[default]
    None = 0,
    Native = 1,
    SpirV = 2,
    LlvmBitcode = 3,
    /// One zstd frame with the content size in its header.
    Compressed = 4,
}

impl ImageFormat {
    pub fn from_number(number: u8) -> Option<Self> {
        let all = [Self::None, Self::Native, Self::SpirV, Self::LlvmBitcode, Self::Compressed];
        all.into_iter().find(|&format| format as u8 == number)
    }
}

/// The size of an entry, which names one kernel, and the offset of that name. The runtime reads
/// no other field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct EntryLayout {
    pub bytes: usize,
    pub name: usize,
}

impl EntryLayout {
    /// What `clang-offload-wrapper` and fatlink write: all zero but for the name.
    pub const CLASSIC: Self = Self { bytes: 32, name: 8 };
    /// What `--offload-new-driver` writes.
    pub const VERSIONED: Self = Self { bytes: 56, name: 24 };
    /// How a versioned entry starts: u64 0, u16 version 1, u16 kind 8, u32 flags 0.
    pub const VERSIONED_PREFIX: [u8; 16] = [0, 0, 0, 0, 0, 0, 0, 0, 1, 0, 8, 0, 0, 0, 0, 0];
}

pub mod property_set {
    pub const BYTES: usize = 24;
    /// String, without brackets.
    pub const NAME: usize = 0;
    /// Range.
    pub const PROPERTIES: usize = 8;
}

pub mod property {
    pub const BYTES: usize = 32;
    /// String.
    pub const NAME: usize = 0;
    /// Pointer: null for a number, else to the stored form of the byte array.
    pub const VALUE: usize = 8;
    /// u32.
    pub const TYPE: usize = 16;
    /// u64: the number itself, or the length of the stored form.
    pub const SIZE: usize = 24;

    pub const TYPE_U32: u32 = 1;
    pub const TYPE_BYTE_ARRAY: u32 = 2;
    /// Known to the runtime, but `.prop` files cannot express it.
    pub const TYPE_STRING: u32 = 3;
}

/// One record for each image that is not empty, in [`sections::IMAGE_RECORDS`].
pub mod image_record {
    pub const BYTES: usize = 16;
    /// Pointer to the code.
    pub const ADDRESS: usize = 0;
    /// u64.
    pub const SIZE: usize = 8;
}

pub mod sections {
    /// Followed by the target string; holds the code of that target's images.
    pub const CODE_PREFIX: &str = "__CLANG_OFFLOAD_BUNDLE__sycl-";
    pub const IMAGE_RECORDS: &str = ".tgtimg";
    pub const STARTUP_TEXT: &str = ".text.startup";
    /// Priority 1, so that images are registered before any constructor of the user's.
    pub const CONSTRUCTORS: &str = ".init_array.1";
    pub const DESTRUCTORS: &str = ".fini_array.1";
    /// Where `--offload-new-driver` keeps device code that is yet to be linked.
    pub const UNLINKED_OFFLOADING: &str = ".llvm.offloading";
}

pub mod symbols {
    /// Of the wrapper's own symbols; `-desc-name=N` exports the descriptor as this and `N`.
    pub const PREFIX: &str = ".sycl_offloading.";
    pub const DESCRIPTOR: &str = ".sycl_offloading.descriptor";
    pub const IMAGES: &str = ".sycl_offloading.device_images";
    pub const CONSTRUCTOR: &str = "sycl.descriptor_reg";
    pub const DESTRUCTOR: &str = "sycl.descriptor_unreg";
    /// The runtime's functions; each takes the descriptor's address.
    pub const REGISTER: &str = "__sycl_register_lib";
    pub const UNREGISTER: &str = "__sycl_unregister_lib";
}

/// The target strings that the stock runtime knows. It never runs an image with another.
pub mod target_strings {
    pub const SPIRV: &str = "spir64";
    pub const INTEL_GPU: &str = "spir64_gen";
    pub const CPU: &str = "spir64_x86_64";
    pub const NVIDIA: &str = "nvptx64";
    pub const AMD: &str = "amdgcn";
    pub const NATIVE_CPU: &str = "native_cpu";
    /// No runtime picks an image with this string: that of a placeholder which would hide code.
    pub const PLACEHOLDER: &str = "fatlink_placeholder";
    /// LLVM IR kept by `-fsycl-embed-ir`, followed by one of the strings above.
    pub const EMBEDDED_IR_PREFIX: &str = "llvm_";
}
