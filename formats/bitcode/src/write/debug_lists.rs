//! A compile unit lists every enum, retained type, variable and import of its source file. This
//! index finds, from a node that an output uses, the entries that are about that node.

use rustc_hash::FxHashMap;

use crate::codes::metadata;
use crate::{MetadataId, Module};

pub const UNIT_LIST_NAME: &str = "llvm.dbg.cu";
/// Operands of a compile unit: enums, retained types, variables, imports.
pub const LIST_FIELDS: [usize; 4] = [9, 10, 12, 13];
const VARIABLES: usize = 2;

#[derive(Clone, Copy)]
pub struct Listed {
    pub unit: MetadataId,
    /// An index into [`LIST_FIELDS`].
    pub list: usize,
    pub entry: MetadataId,
    /// A variable is described only through its unit, so it brings the unit with it.
    pub needs_unit: bool,
}

#[derive(Default)]
pub struct DebugLists {
    about: FxHashMap<MetadataId, Vec<Listed>>,
}

impl DebugLists {
    pub fn new(module: &Module) -> Self {
        let mut lists = Self::default();
        let mut units = module.named_metadata(UNIT_LIST_NAME).unwrap_or_default().to_vec();
        let mut seen = rustc_hash::FxHashSet::default();
        units.retain(|&unit| seen.insert(unit));
        for unit in units {
            for (list, field) in LIST_FIELDS.into_iter().enumerate() {
                let Some(entries) = module.node_field(unit, metadata::COMPILE_UNIT, field) else {
                    continue;
                };
                for entry in module.tuple(entries) {
                    let listed = Listed { unit, list, entry, needs_unit: false };
                    let subject =
                        module.node_field(entry, metadata::IMPORTED_ENTITY, 3).unwrap_or(entry);
                    lists
                        .about
                        .entry(subject)
                        .or_default()
                        .push(Listed { needs_unit: list == VARIABLES, ..listed });
                    if let Some(scope) = function_scope_of_variable(module, entry) {
                        lists.about.entry(scope).or_default().push(listed);
                    }
                }
            }
        }
        lists
    }

    pub fn about(&self, node: MetadataId) -> &[Listed] {
        self.about.get(&node).map_or(&[], Vec::as_slice)
    }
}

/// A function's static constant has no variable left to refer to it, yet belongs with the function.
fn function_scope_of_variable(module: &Module, entry: MetadataId) -> Option<MetadataId> {
    let variable = module.node_field(entry, metadata::GLOBAL_VAR_EXPR, 1)?;
    let scope = module.node_field(variable, metadata::GLOBAL_VAR, 1)?;
    let code = module.metadata[scope.index()].record.code;
    matches!(code, metadata::SUBPROGRAM | metadata::LEXICAL_BLOCK).then_some(scope)
}
