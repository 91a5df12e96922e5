//! The CUDA driver.

mod calls;
mod probe;

pub use probe::devices;
