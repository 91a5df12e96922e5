//! What this process has loaded: its libraries, their files, and any SYCL runtime.

mod modules;
mod sycl_runtime;

pub use modules::{Generation, MappedFile, Mappings, Module, generation, library_at, modules};
pub use sycl_runtime::{Registration, driver_path, next_definition};
