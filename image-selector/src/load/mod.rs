//! From a choice to a driver's program.

mod jit_cache;
mod options;
mod program;

pub use program::Program;
