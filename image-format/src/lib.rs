//! File tables, property sets and embedded layouts of SYCL device images.
//!
//! Internal to fatlink: this interface may change in any release.

pub mod layout;
pub mod names;
mod properties;
mod requirements;
mod table;

pub use properties::{ByteArray, PropertyError, PropertySet, PropertySets, PropertyValue};
pub use requirements::{AspectId, Requirements};
pub use table::{FileTable, TableError};
