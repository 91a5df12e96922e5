//! The names in one output.
//!
//! LLVM keeps names apart by appending `.N`, with N counted over the whole module. Left alone,
//! an edit to one kernel would rename the types and strings of the others.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::Slicer;
use super::numbering::Numbering;
use crate::codes::ty;
use crate::operand::Operand;
use crate::{Linkage, SymbolId, SymbolKind, TypeId};

/// In the order of their numbers in the output.
pub struct Names<'m> {
    pub types: Vec<Cow<'m, str>>,
    pub symbols: Vec<Cow<'m, str>>,
}

impl<'m> Names<'m> {
    pub fn unchanged(numbering: &Numbering<'m>) -> Self {
        let module = numbering.module;
        Self {
            types: numbering
                .types
                .order
                .iter()
                .map(|&id| module.type_name(TypeId(id)).into())
                .collect(),
            symbols: numbering
                .symbols
                .order
                .iter()
                .map(|&id| module.name(SymbolId(id)).into())
                .collect(),
        }
    }

    pub fn tidied(numbering: &Numbering<'m>) -> Self {
        let module = numbering.module;
        let mut names = Self::unchanged(numbering);
        tidy(&mut names.types, |at| {
            module.types[numbering.types.order[at] as usize].record.code == ty::STRUCT_NAMED
        });
        tidy(&mut names.symbols, |at| {
            // The output may export, or import, what the module kept to itself.
            !numbering.kept[at].is_made_external
                && name_is_meaningless(numbering.slicer, SymbolId(numbering.symbols.order[at]))
        });
        names
    }
}

/// Whether nothing outside the module can find the symbol by its name.
fn name_is_meaningless(slicer: &Slicer, symbol: SymbolId) -> bool {
    let module = slicer.module;
    let is_plain = match module.kind(symbol) {
        SymbolKind::Variable => {
            module.symbol_field(symbol, |fields| fields.attributes) == Operand::ZERO
        }
        SymbolKind::Function => !module.convention(symbol).is_kernel(),
        SymbolKind::Alias => false,
    };
    is_plain
        && module.linkage(symbol) == Linkage::Local
        && module.symbol_field(symbol, |fields| fields.comdat) == Operand::ZERO
        && module.preamble.iter().all(|record| record.0 != crate::codes::module::ASM)
        && !slicer.named_lists.mention(symbol)
}

pub fn without_suffixes(mut name: &str) -> &str {
    loop {
        let digits_cut = name.trim_end_matches(|character: char| character.is_ascii_digit());
        match digits_cut.strip_suffix('.') {
            Some(stem) if digits_cut.len() < name.len() && !stem.is_empty() => name = stem,
            _ => return name,
        }
    }
}

fn tidy(names: &mut [Cow<str>], may_rename: impl Fn(usize) -> bool) {
    let (renamed, kept): (Vec<_>, Vec<_>) = (0..names.len())
        .partition(|&at| without_suffixes(&names[at]).len() < names[at].len() && may_rename(at));
    if renamed.is_empty() {
        return;
    }
    let taken: FxHashSet<&str> = kept.iter().map(|&at| &*names[at]).collect();
    let mut next_suffix: FxHashMap<&str, u32> = FxHashMap::default();
    let mut new_names = Vec::with_capacity(renamed.len());
    for &at in &renamed {
        let stem = without_suffixes(&names[at]);
        let suffix = next_suffix.entry(stem).or_default();
        new_names.push(loop {
            let candidate = if *suffix == 0 { stem.to_owned() } else { format!("{stem}.{suffix}") };
            *suffix += 1;
            if !taken.contains(candidate.as_str()) {
                break candidate;
            }
        });
    }
    for (at, name) in renamed.into_iter().zip(new_names) {
        names[at] = name.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suffixes_are_counted_anew_without_taking_a_kept_name() {
        let mut names = [".str.7", ".str", "a.3.9", "a.1", "a.12", "v2", ".5"].map(Cow::from);
        tidy(&mut names, |at| at != 3);
        assert_eq!(names, [".str.1", ".str", "a", "a.1", "a.2", "v2", ".5"]);
    }
}
