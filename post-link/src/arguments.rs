//! How many bytes a kernel's arguments take.

use std::cmp::Reverse;
use std::collections::HashMap;

use fatlink_bitcode::{Attribute, AttributeSlot, SymbolId, Type};

use crate::Program;
use crate::annotations::Note;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    /// Among the kernel's arguments in the IR, from 0.
    pub position: usize,
    pub bytes: u64,
    /// The IR's name for a struct; otherwise empty.
    pub type_name: String,
}

impl Program {
    /// By kernel name. ESIMD kernels are left out: no limit applies to their arguments.
    pub fn all_argument_bytes(&self) -> HashMap<&str, u32> {
        self.kernels()
            .filter(|&kernel| self.source.note(kernel, Note::ExplicitSimd).is_none())
            .map(|kernel| (self.module().name(kernel), self.argument_bytes(kernel)))
            .collect()
    }

    /// Searches all symbols.
    pub fn largest_arguments(&self, kernel: &str) -> Vec<Argument> {
        let kernel = self.module().find_symbol(kernel);
        let mut arguments = kernel.map(|kernel| self.arguments(kernel)).unwrap_or_default();
        arguments.sort_by_key(|argument| Reverse(argument.bytes));
        arguments
    }

    fn arguments(&self, kernel: SymbolId) -> Vec<Argument> {
        let module = self.module();
        let Type::Function { parameters, .. } = module.ty(module.symbol_type(kernel)) else {
            return Vec::new();
        };
        let describe = |(position, direct)| {
            let copied =
                |key| module.type_attribute(kernel, AttributeSlot::Parameter(position), key);
            let ty = copied(Attribute::BY_VALUE)
                .or_else(|| copied(Attribute::BY_REFERENCE))
                .unwrap_or(direct);
            Argument {
                position,
                bytes: self.layout.size(ty).unwrap_or(0),
                type_name: module.type_name(ty).to_owned(),
            }
        };
        parameters.into_iter().enumerate().map(describe).collect()
    }

    /// Without padding between arguments, so it never overstates what a back end counts.
    pub(crate) fn argument_bytes(&self, kernel: SymbolId) -> u32 {
        let total = self
            .arguments(kernel)
            .iter()
            .fold(0, |total: u64, argument| total.saturating_add(argument.bytes));
        u32::try_from(total).unwrap_or(u32::MAX)
    }
}
