//! Why a kernel needs an aspect: the shortest chain of calls to the code that brings it in.

use std::collections::{BTreeSet, VecDeque};

use fatlink_bitcode::{SourceLine, SymbolId};
use fatlink_image_format::AspectId;
use rustc_hash::FxHashMap;

use crate::Program;
use crate::annotations::Note;
use crate::infer::Feature;

pub struct Explanation {
    pub aspect: AspectId,
    /// The kernel, then each function on the way to the cause.
    pub chain: Vec<String>,
    pub cause: AspectOrigin,
}

#[derive(Clone)]
pub enum AspectOrigin {
    /// The last function computes with it. Under `-g`: where, then each place that was inlined to.
    Code(Vec<SourceLine>),
    /// `[[sycl::device_has]]`.
    Declared,
    /// The front end saw a use that the code no longer shows, such as a type that it names.
    Marked,
}

impl Program {
    /// For every kernel, in the module's order, and each aspect that it needs and `wanted` accepts.
    pub fn explain(&self, wanted: impl Fn(AspectId) -> bool) -> Vec<Explanation> {
        let mut walker = self.graph.walker();
        let mut in_code = FxHashMap::default();
        let mut explanations = Vec::new();
        for kernel in self.kernels() {
            let reached = walker.reach([kernel], |symbol| self.graph.uses(symbol).iter().copied());
            let aspects: BTreeSet<_> =
                reached.iter().flat_map(|&symbol| self.aspects_by_name(symbol)).collect();
            for aspect in aspects.into_iter().filter(|&aspect| wanted(aspect)) {
                let code = reached.iter().find_map(|&symbol| {
                    let cause = in_code
                        .entry((symbol, aspect))
                        .or_insert_with(|| self.use_in_code(symbol, aspect));
                    Some((symbol, cause.clone()?))
                });
                let (origin, cause) =
                    code.unwrap_or_else(|| self.annotated_origin(&reached, aspect));
                explanations.push(Explanation { aspect, chain: self.chain(kernel, origin), cause });
            }
        }
        explanations
    }

    fn use_in_code(&self, function: SymbolId, aspect: AspectId) -> Option<AspectOrigin> {
        let module = self.module();
        let feature = Feature::ALL.into_iter().find(|feature| feature.aspect() == aspect)?;
        let listing = module.listing(function);
        let uses = listing
            .statements()
            .iter()
            .filter(|statement| feature.is_used_by(module, &listing, statement));
        let mut places = uses.map(|statement| module.source_lines(statement)).peekable();
        let is_used = places.peek().is_some() || feature.is_in_signature(module, function);
        // The optimizer gives line 0 to code that it merged.
        is_used.then(|| {
            AspectOrigin::Code(
                places
                    .find(|lines| lines.first().is_some_and(|place| place.line > 0))
                    .unwrap_or_default(),
            )
        })
    }

    /// The front end copies marks up to the kernel, so the farthest one is the source.
    fn annotated_origin(&self, reached: &[SymbolId], aspect: AspectId) -> (SymbolId, AspectOrigin) {
        let is_marked =
            |&&symbol: &&SymbolId| self.aspects_by_name(symbol).any(|own| own == aspect);
        let origin = *reached.iter().rfind(is_marked).unwrap_or(&reached[0]);
        let is_declared = self
            .source
            .aspects(origin, Note::DeclaredAspects)
            .any(|own| own.by_name() == Some(aspect));
        (origin, if is_declared { AspectOrigin::Declared } else { AspectOrigin::Marked })
    }

    fn chain(&self, kernel: SymbolId, origin: SymbolId) -> Vec<String> {
        let mut reached_from = FxHashMap::from_iter([(kernel, None)]);
        let mut queue = VecDeque::from([kernel]);
        while !reached_from.contains_key(&origin)
            && let Some(user) = queue.pop_front()
        {
            for &used in self.graph.uses(user) {
                reached_from.entry(used).or_insert_with(|| {
                    queue.push_back(used);
                    Some(user)
                });
            }
        }
        let backwards = std::iter::successors(Some(origin), |symbol| reached_from[symbol]);
        let mut chain: Vec<_> =
            backwards.map(|symbol| self.module().name(symbol).to_owned()).collect();
        chain.reverse();
        chain
    }
}
