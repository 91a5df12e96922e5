//! From a choice to a driver's program.

mod jit_cache;
mod program;

pub use program::Program;
