//! The images of a file, indexed by kernel, and what is known of each. Nothing here depends on
//! which device asks.

mod built_ins;
mod code;
mod constants;
mod declared_constants;
mod facts;
mod image;
mod kernel_index;
#[allow(clippy::module_inception, reason = "the type that names the folder")]
mod library;
mod own_needs;
mod targets;

pub use built_ins::may_be_opencl_c;
pub use code::{Code, Form, IntelBinary, Label, Lookup, family_of, is_one_product};
pub use constants::{Condition, Constants, wrong_size};
pub use image::Image;
pub use kernel_index::{GroupId, KernelIndex};
pub use library::{Library, Providers};
pub use targets::{target_name, target_names};
