//! Finds and opens what the user names, and tells what each file holds. Nothing is ever run.

mod decompression;
mod device_code;
mod environment;
mod file;
mod modules;
mod walk;
pub mod wheel;

pub use decompression::{Decompression, is_linked_at_run_time};
pub use device_code::{DeviceCode, Host, Launch, Purpose, check_work, never_linked};
pub use environment::Environment;
pub use file::Input;
pub use modules::module_images;
pub use walk::Inputs;
