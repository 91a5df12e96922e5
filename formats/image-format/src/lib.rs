//! File tables, property sets and embedded layouts of SYCL device images.
//!
//! Internal to fatlink: this interface may change in any release.

pub mod archive;
mod compression;
mod content;
mod demangle;
mod descriptor;
pub mod elf;
mod error;
pub mod fatbin;
mod host;
mod image;
pub mod layout;
pub mod module;
pub mod names;
pub mod offload_binary;
pub mod offload_bundle;
mod properties;
mod release;
mod requirements;
mod spec_constants;
mod sycl_record;
mod syclbin;
pub mod symbol_list;
mod table;
pub mod wheel;
pub mod words;

pub use archive::write_archive;
pub use compression::MAX_DECOMPRESSED_BYTES;
pub use content::*;
pub use demangle::{constant_name, demangle};
pub use descriptor::{MAX_DESCRIPTOR_BYTES, Memory, read_descriptor};
pub use error::ReadError;
pub use fatbin::{fatbin_with_only, is_fatbin};
pub use host::{Binary, BinaryKind, HostCode, MAX_EXPANSION, Modules, Unlinked};
pub use image::{Abi, Image};
pub use properties::{ByteArray, PropertyError, PropertySet, PropertySets, PropertyValue};
pub use release::{AspectId, Conventions, Release, Releases, UnknownRelease};
pub use requirements::{Requirements, RetargetError};
pub use spec_constants::{SpecConstant, SpecConstantError, SpecConstants, SpecLeaf};
pub use sycl_record::SyclRecord;
pub use table::{FileTable, TableError};
