//! Splits linked SYCL device code into images and computes their properties.
//!
//! [`Program::parse`] reads a module, [`Program::split`] decides what goes into which image, and
//! [`Split::build`] writes the images in parallel.
//!
//! Internal to fatlink: this interface may change in any release.

mod annotations;
mod arguments;
mod contents;
mod device_libraries;
mod error;
mod escapes;
mod explain;
mod groups;
mod hand_over;
mod infer;
mod likeness;
mod matrix;
mod needs;
mod options;
mod program;
mod properties;
mod reach;
mod release;
mod requirements;
mod shards;
mod sharing;
mod spec_constants;
mod split;
mod summary;
#[cfg(test)]
mod tests;
mod undefined;

pub use annotations::{MODULE_ID, OPT_LEVEL};
pub use arguments::Argument;
pub use device_libraries::Bfloat16Library;
pub use error::Error;
pub use explain::{AspectOrigin, Explanation};
pub use hand_over::{SANITIZERS, placeholder_for};
pub use infer::Fp64Use;
pub use likeness::{KernelComparison, Likeness};
pub use options::{ArgumentLimits, Emit, IdRange, Options, SpecConstantMode, SplitMode};
pub use program::Program;
pub use release::state_release_of_stock_row;
pub use sharing::{ExportedState, Partition, Shared, Sharing};
pub use spec_constants::{Scalar, SpecConstant, SpecMember};
pub use split::{Split, SplitImage, Variant};
pub use summary::{Definition, DefinitionKind, Fingerprint, ModuleSummary, Strength, Tie};
pub use undefined::{Undefined, UndefinedKind};
