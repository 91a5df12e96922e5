//! Reads LLVM bitcode and writes subsets of it, without LLVM.
//!
//! Records are copied, not understood, so the output is in the dialect of the input.
//!
//! - `stream`: bits, blocks and abbreviations.
//! - `schema`: the one table that says what each record's operands refer to.
//! - `read`: applies that table, giving a [`Module`] of flat arrays of tagged operands.
//! - `ir`: typed views of a module, and additions to it; [`BodyEdit`] changes a function.
//! - [`Graph`]: which symbols reach which.
//! - `write`: numbers what a [`Subset`] uses, and encodes it.
//! - [`retarget`]: changes the triple of a file, and keeps all its other bits.
//!
//! Nothing here recurses on the input's depth. Internal to fatlink: this interface may change in
//! any release.

mod codes;
mod edit;
mod error;
mod graph;
mod ir;
mod operand;
mod read;
mod retarget;
mod schema;
mod stream;
mod write;

pub use edit::BodyEdit;
pub use error::{Error, Result};
pub use graph::{Graph, Walker};
pub use ir::addresses::AddressUse;
pub use ir::attributes::{Attribute, AttributeSlot};
pub use ir::constants::Constant;
pub use ir::digest::digest;
pub use ir::instructions::{CastKind, Instruction, Listing, SourceLine, Statement};
pub use ir::layout::Layout;
pub use ir::metadata::Metadata;
pub use ir::symbols::{CallingConvention, Linkage, SymbolKind};
pub use ir::traits::Binding;
pub use ir::types::Type;
pub use ir::{
    AttributeListId, ConstantId, KindId, LocalId, MetadataId, Module, SymbolId, TypeId, Value,
};
pub use retarget::{Target, retarget};
pub use write::{DebugInfo, Keep, Slicer, Subset, Writer};
