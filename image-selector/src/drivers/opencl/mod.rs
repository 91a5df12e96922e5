//! OpenCL drivers, through their loader.

mod calls;
mod probe;

pub use probe::devices;
