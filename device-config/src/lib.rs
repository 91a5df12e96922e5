//! What each SYCL target supports, and whether it meets an image's requirements.
//!
//! [`DeviceConfig`] is the table: `devices.yaml` with any further files layered over it.
//! [`Device::evaluate`] is the one judge of requirements, at link time (through
//! [`DeviceConfig::evaluate_image`]) and at run time.
//!
//! Internal to fatlink: this interface may change in any release.

mod architecture;
mod aspect;
mod config;
mod device;
mod diagnostic;
mod entry;
mod evaluate;
mod jit_options;
mod layers;
mod matrix;
mod naming;
mod near_miss;
mod options;
mod resolve;
#[cfg(test)]
mod schema_tests;
mod value;
mod write;
mod yaml;

pub use architecture::{Architecture, Capability, Family, InstructionSet, IpVersion, Suffix};
pub use aspect::{Aspects, all_aspects, aspect_by_name, aspect_label, aspect_name};
pub use config::DeviceConfig;
pub use device::Device;
pub use diagnostic::Diagnostic;
pub use evaluate::{Support, Unmet};
pub use layers::{ENVIRONMENT_VARIABLE, LoadError, environment_paths};
pub use matrix::{Extent, MatrixCombination, MatrixType};
pub use naming::{Triple, UnknownTarget, is_device_name, target_for_cpu};
pub use options::OpenQuote;
pub use write::to_yaml;
pub use yaml::MAX_FILE_BYTES;

/// The JSON Schema of a configuration file, for editors.
pub const SCHEMA: &str = include_str!("../schema.json");
