//! fatlink inside the compiler driver's own link, where each tool sees one step.

mod back_end;
mod caller;
mod compilers;
mod folder;

pub use back_end::{Served, serve};
pub(crate) use caller::Caller;
pub use compilers::{AS_COMPILER, Compilers};
pub use folder::{Shims, configs_in};
