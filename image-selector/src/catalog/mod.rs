//! The images of a file, indexed by kernel, and what is known of each. Nothing here depends on
//! which device asks.

mod code;
mod constants;
mod declared_constants;
mod facts;
mod image;
mod kernel_index;
mod library;

pub use code::{Code, Form, Label, is_one_product};
pub use constants::{Condition, Constants, wrong_size};
pub use facts::identify;
pub use image::Image;
pub use kernel_index::GroupId;
pub use library::{Library, Providers};
