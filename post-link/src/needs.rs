//! What each entry point needs because of the code that it reaches.
//!
//! The front end passes needs up to callers only within a source file. Sub-group and work-group
//! sizes are not here: they bind the entry point that states them, and none of its callers.

use std::collections::BTreeMap;

use fatlink_bitcode::SymbolId;
use rustc_hash::FxHashMap;

use crate::SplitMode;
use crate::annotations::Note;
use crate::reach::Reach;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Need<'p> {
    /// By the module's own number. The front end's negative ones split images too.
    Aspect(u32),
    Matrix(&'p str),
    MatrixMultiplyAdd(&'p str),
    /// A symbol that nothing defines, without which no kernel of the image runs.
    Undefined,
}

pub struct Needs<'p>(FxHashMap<SymbolId, Vec<Need<'p>>>);

impl<'p> Needs<'p> {
    /// Walks back from the code that has each need, so the cost does not grow with the kernels.
    pub fn new(reach: &Reach<'p>, undefined: &[SymbolId]) -> Self {
        let (program, options) = (reach.program, reach.options);
        let (module, source) = (program.module(), &program.source);
        if options.split == SplitMode::Off {
            return Self(FxHashMap::default());
        }
        let mut origins = BTreeMap::from([(Need::Undefined, undefined.to_vec())]);
        for symbol in module.symbols() {
            let marked =
                source.aspects(symbol, Note::UsedAspects).map(|aspect| aspect.number as u32);
            let inferred = program.inferred_aspects(symbol);
            let aspects =
                marked.chain(inferred.filter_map(|aspect| program.release.aspect_number(aspect)));
            let own = aspects
                .map(Need::Aspect)
                .chain(source.shapes(symbol, Note::Matrix).map(Need::Matrix))
                .chain(source.shapes(symbol, Note::MatrixMultiplyAdd).map(Need::MatrixMultiplyAdd));
            own.for_each(|need| origins.entry(need).or_default().push(symbol));
        }
        let mut needs = FxHashMap::<_, Vec<_>>::default();
        for (need, origins) in origins {
            for entry in reach.dependents(&origins) {
                needs.entry(entry).or_default().push(need);
            }
        }
        Self(needs)
    }

    /// Ascending.
    pub fn of(&self, entry: SymbolId) -> &[Need<'p>] {
        self.0.get(&entry).map_or(&[], Vec::as_slice)
    }
}
