//! Named metadata, indexed so that an entry about a symbol goes only where that symbol goes.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Subset;
use crate::{Metadata, MetadataId, Module, SymbolId};

/// Linking adds the same entry to these for every source file.
const REPETITIVE: [&str; 8] = [
    "llvm.ident",
    "nvvmir.version",
    "opencl.compiler.options",
    "opencl.ocl.version",
    "opencl.spir.version",
    "opencl.used.extensions",
    "opencl.used.optional.core.features",
    "spirv.Source",
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    list: usize,
    position: usize,
}

#[derive(Default)]
pub struct NamedLists {
    general: Vec<Place>,
    about_symbol: FxHashMap<SymbolId, Vec<Place>>,
}

impl NamedLists {
    pub fn new(module: &Module) -> Self {
        let mut lists = Self::default();
        for (list, (_, entries)) in module.named_metadata.iter().enumerate() {
            for (position, &entry) in entries.iter().enumerate() {
                let subject =
                    module.tuple(entry).into_iter().find_map(|item| match module.metadata(item) {
                        Metadata::Value(value) => module.addressed_symbol(value),
                        _ => None,
                    });
                match subject {
                    Some(symbol) => lists.about_symbol.entry(symbol).or_default(),
                    None => &mut lists.general,
                }
                .push(Place { list, position });
            }
        }
        lists
    }

    pub fn drop_repetitions(&mut self, module: &Module) {
        let mut seen = FxHashSet::default();
        self.general.retain(|&Place { list, position }| {
            let (name, entries) = &module.named_metadata[list];
            !REPETITIVE.contains(&name.as_str()) || seen.insert((list, entries[position]))
        });
    }

    pub fn mention(&self, symbol: SymbolId) -> bool {
        self.about_symbol.contains_key(&symbol)
    }

    pub fn select<'m>(
        &self,
        module: &'m Module,
        subset: &Subset,
    ) -> Vec<(&'m str, Vec<MetadataId>)> {
        let mut places = self.general.clone();
        places.extend(
            subset.symbols.iter().filter_map(|(symbol, _)| self.about_symbol.get(symbol)).flatten(),
        );
        places.sort_unstable();
        let mut lists: Vec<_> =
            module.named_metadata.iter().map(|(name, _)| (name.as_str(), Vec::new())).collect();
        for Place { list, position } in places {
            lists[list].1.push(module.named_metadata[list].1[position]);
        }
        for (name, entries) in &subset.named_metadata {
            match lists.iter_mut().find(|(own, _)| own == name) {
                Some(list) => list.1.clone_from(entries),
                None => lists.push((name, entries.clone())),
            }
        }
        lists
    }
}
