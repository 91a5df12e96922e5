//! How many bytes a kernel's arguments take.

use std::cmp::Reverse;
use std::collections::HashMap;

use fatlink_bitcode::{Attribute, AttributeSlot, SymbolId, Type, TypeId};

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
        let module = self.module();
        let describe = |(position, ty)| Argument {
            position,
            bytes: self.layout.size(ty).unwrap_or(0),
            type_name: module.type_name(ty).to_owned(),
        };
        let types =
            module.find_symbol(kernel).into_iter().flat_map(|symbol| self.argument_types(symbol));
        let mut arguments: Vec<_> = types.enumerate().map(describe).collect();
        arguments.sort_by_key(|argument| Reverse(argument.bytes));
        arguments
    }

    /// What the launch copies: for a struct that is passed by a pointer, the struct.
    pub(crate) fn argument_types(&self, kernel: SymbolId) -> impl Iterator<Item = TypeId> {
        let module = self.module();
        let parameters = match module.ty(module.symbol_type(kernel)) {
            Type::Function { parameters, .. } => parameters,
            _ => Vec::new(),
        };
        parameters.into_iter().enumerate().map(move |(position, direct)| {
            let copied =
                |key| module.type_attribute(kernel, AttributeSlot::Parameter(position), key);
            copied(Attribute::BY_VALUE)
                .or_else(|| copied(Attribute::BY_REFERENCE))
                .unwrap_or(direct)
        })
    }

    /// Without padding between arguments, so it never overstates what a back end counts.
    pub(crate) fn argument_bytes(&self, kernel: SymbolId) -> u32 {
        let sizes = self.argument_types(kernel).filter_map(|ty| self.layout.size(ty));
        u32::try_from(sizes.fold(0, u64::saturating_add)).unwrap_or(u32::MAX)
    }
}
