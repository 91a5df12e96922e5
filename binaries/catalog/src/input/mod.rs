//! Finds and opens what the user names, and tells what each file holds. Nothing is ever run.

mod decompression;
mod device_code;
mod environment;
mod file;
mod limits;
mod modules;
mod walk;

pub use decompression::{Decompression, is_linked_at_run_time};
pub use device_code::{DeviceCode, Host, Launch, Purpose, never_linked};
pub use environment::Environment;
pub use file::Input;
pub use limits::check_work;
pub use modules::module_images;
pub use walk::Inputs;
