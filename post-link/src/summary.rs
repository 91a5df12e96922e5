//! What one object's module offers to the others and wants from them, so that a link can join
//! only the modules that refer to each other.

use std::collections::BTreeSet;

use fatlink_bitcode::{Binding, Graph, Module, SymbolId, SymbolKind, digest};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::annotations::{Annotated, Mark};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModuleSummary {
    /// What other modules can refer to by name.
    pub defines: Vec<Definition>,
    /// The names that it uses and does not define, less LLVM's intrinsics.
    pub needs: Vec<String>,
    /// Two modules that have one in common must be joined.
    pub ties: BTreeSet<Tie>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    pub name: String,
    pub kind: DefinitionKind,
    pub strength: Strength,
    pub fingerprint: Fingerprint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DefinitionKind {
    Kernel,
    /// `SYCL_EXTERNAL` or virtual.
    EntryPoint,
    WritableVariable,
    /// Any other function, a constant or an alias.
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Strength {
    /// A second strong definition is an error.
    Strong,
    /// Another module's definition may differ, and the linker's choice counts for both.
    Weak,
    /// The language says that all definitions are equivalent, and the linker keeps one.
    Odr,
}

/// A hash of a definition and of the local symbols that it reaches; for a kernel, also of the inline
/// ones. File names, attributes and debug info do not count. The optimization level does, because
/// it changes the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Fingerprint(pub u64);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Tie {
    /// A writable variable that several modules may define, such as an `inline` one.
    Variable(String),
    /// Virtual functions or function pointers, whose callers name no callee.
    IndirectCalls,
}

impl ModuleSummary {
    /// Also for a module that only the stock tool can split, if its bitcode can be read.
    pub fn of(bitcode: &[u8]) -> Result<Self, Error> {
        let source = Annotated::new(Module::parse(bitcode)?);
        let module = &source.module;
        let (graph, digests) = (Graph::new(module), module.digests());
        let mut walker = graph.walker();
        let mut fingerprint = |root| {
            let is_part = |&used: &SymbolId| match module.binding(used) {
                Binding::Local => true,
                Binding::Odr => source.is_kernel(root),
                _ => false,
            };
            let reached =
                walker.reach([root], |symbol| graph.uses(symbol).iter().copied().filter(is_part));
            let bytes = reached.iter().flat_map(|symbol| digests[symbol.index()].to_le_bytes());
            Fingerprint(digest(&Vec::from_iter(bytes)))
        };
        let users = graph.reversed();
        let mut summary = Self::default();
        for symbol in module.symbols() {
            let name = module.name(symbol);
            if takes_part_in_indirect_calls(&source, symbol) {
                summary.ties.insert(Tie::IndirectCalls);
            }
            let strength = match module.binding(symbol) {
                Binding::Local | Binding::Appending => continue,
                Binding::Strong => Strength::Strong,
                Binding::Weak => Strength::Weak,
                Binding::Odr => Strength::Odr,
            };
            if !module.is_defined(symbol) {
                let is_needed = !name.starts_with("llvm.") && !users.uses(symbol).is_empty();
                summary.needs.extend(is_needed.then(|| name.to_owned()));
                continue;
            }
            let is_entry = |key| source.has(symbol, key);
            let kind = match module.kind(symbol) {
                SymbolKind::Function if source.is_kernel(symbol) => DefinitionKind::Kernel,
                SymbolKind::Function
                    if is_entry(Mark::ModuleId) || is_entry(Mark::IndirectlyCallable) =>
                {
                    DefinitionKind::EntryPoint
                }
                _ if source.storage(symbol).is_shared() => {
                    summary.ties.insert(Tie::Variable(name.to_owned()));
                    DefinitionKind::WritableVariable
                }
                _ => DefinitionKind::Other,
            };
            let (name, fingerprint) = (name.to_owned(), fingerprint(symbol));
            summary.defines.push(Definition { name, kind, strength, fingerprint });
        }
        Ok(summary)
    }
}

fn takes_part_in_indirect_calls(source: &Annotated, symbol: SymbolId) -> bool {
    [Mark::CallsIndirectly, Mark::IndirectlyCallable, Mark::ReferencedIndirectly]
        .into_iter()
        .any(|key| source.has(symbol, key))
        || source.module.handles_function_pointers(symbol)
}
