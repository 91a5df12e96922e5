//! Intel GPUs through the Level Zero loader.

mod api;
mod calls;
mod probe;

pub use probe::devices;
