//! From a [`Module`] and a list of its symbols to bytes.
//!
//! An output holds only what its symbols use, numbered in the order of first use. So the work is
//! proportional to the output, and its bytes do not depend on the rest of the module.

mod checkout;
mod debug_lists;
mod emit;
mod named_lists;
pub(crate) mod names;
mod numbering;
mod tables;

use crate::ir::LabelTable;
use crate::stream::StreamWriter;
use crate::{AttributeListId, ConstantId, MetadataId, Module, SymbolId};
use debug_lists::DebugLists;
use named_lists::NamedLists;
use numbering::Numbering;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Keep {
    AsIs,
    /// With internal linkage.
    Internal,
    /// A SPIR kernel that is only called, as an internal function. Left a kernel, it would be
    /// compiled as one, with the sub-group size that binds only its own launches.
    Callee,
    /// With external linkage, so that no consumer drops it.
    External,
    /// A function without its body.
    Declaration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum DebugInfo {
    /// Compile units list only the types, variables and imports that the output refers to.
    #[default]
    Used,
    Whole,
}

#[derive(Default)]
pub struct Subset {
    /// Each once, with every symbol that the kept code and initializers use.
    pub symbols: Vec<(SymbolId, Keep)>,
    /// In the module's order. These replace the functions' own.
    pub attributes: Vec<(SymbolId, AttributeListId)>,
    /// A variable, and what it holds in this output instead.
    pub initializer: Option<(SymbolId, ConstantId)>,
    /// These replace the module's lists of the same names, or are added.
    pub named_metadata: Vec<(&'static str, Vec<MetadataId>)>,
    pub debug_info: DebugInfo,
}

/// What all outputs of one module share.
pub struct Slicer<'m> {
    module: &'m Module,
    named_lists: NamedLists,
    debug_lists: DebugLists,
    /// LLVM takes the first two synchronization scopes by position, whatever their names.
    fixed_scopes: Vec<u32>,
    omits_folders: bool,
}

impl<'m> Slicer<'m> {
    pub fn new(module: &'m Module) -> Self {
        let mut slicer = Self::verbatim(module);
        slicer.named_lists.drop_repetitions(module);
        slicer.omits_folders = checkout::any_prefix_map(module);
        slicer
    }

    fn verbatim(module: &'m Module) -> Self {
        let scopes =
            (0..).zip(&module.labels).filter(|(_, label)| label.table == LabelTable::SyncScope);
        let fixed_scopes = scopes.map(|(id, _)| id).take(2).collect();
        Self {
            module,
            named_lists: NamedLists::new(module),
            debug_lists: DebugLists::new(module),
            fixed_scopes,
            omits_folders: false,
        }
    }

    /// One for each thread.
    pub fn writer(&self) -> Writer<'_> {
        Writer { numbering: Numbering::new(self), stream: StreamWriter::default() }
    }
}

pub struct Writer<'s> {
    numbering: Numbering<'s>,
    stream: StreamWriter,
}

impl Writer<'_> {
    /// Types and local symbols lose the numeric suffixes that told them from others which are
    /// not in this output.
    ///
    /// # Panics
    /// If kept code uses a symbol that the subset lacks.
    pub fn write(&mut self, subset: &Subset) -> &[u8] {
        self.numbering.reset();
        self.numbering.collect(subset);
        let names = names::Names::tidied(&self.numbering);
        emit::file(&self.numbering, &names, &mut self.stream)
    }
}

impl Module {
    /// The whole module, under its own names.
    pub fn to_bytes(&self) -> Vec<u8> {
        let slicer = Slicer::verbatim(self);
        let Writer { mut numbering, mut stream } = slicer.writer();
        // LLVM prints attachments in the order in which their kinds were declared.
        (0..self.labels.len() as u32).for_each(|label| numbering.add_label(label));
        let symbols = self.symbols().map(|symbol| (symbol, Keep::AsIs)).collect();
        numbering.collect(&Subset { symbols, debug_info: DebugInfo::Whole, ..Subset::default() });
        emit::file(&numbering, &names::Names::unchanged(&numbering), &mut stream).to_vec()
    }
}
