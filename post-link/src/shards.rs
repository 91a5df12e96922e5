//! Cuts a big group into several images, so that back ends run in parallel and an edit compiles
//! little again.
//!
//! The kernels are put in the order of their names, which keeps the instances of a template, and
//! so most shared code, together. Each gap is ranked by a hash of the name after it. A run is cut
//! at the best-ranked gap that leaves enough work on both sides and copies little, and each side
//! is then treated the same way. Ranks never change, so an edit moves only cuts near it.

use fatlink_bitcode::{SymbolId, SymbolKind, digest};

use crate::annotations::{Storage, attribute};
use crate::groups::Group;
use crate::reach::Reach;

/// Weights are in instructions. A shard weighs between this and about twice this, for which
/// `ocloc` takes several times as long as it does to start.
const LEAST_WEIGHT: u64 = 2000;
/// What a back end spends on a kernel however small.
const KERNEL_WEIGHT: u64 = 60;
/// About what an instruction comes to in a back end's output.
const BYTES_PER_INSTRUCTION: u64 = 64;
/// What both sides of a cut need may be this part of the smaller side.
const COPIED_PART: u64 = 20;

pub struct Cutter<'r> {
    reach: &'r Reach<'r>,
    weights: Vec<u64>,
    /// Whether each symbol reaches something that works only within one image.
    is_bound: Vec<bool>,
    /// For each symbol, the last scan that saw it.
    seen_in: Vec<u32>,
    scan: u32,
}

impl<'r> Cutter<'r> {
    pub fn new(reach: &'r Reach<'r>) -> Self {
        let (program, module) = (reach.program, reach.program.module());
        let weight = |symbol| match module.kind(symbol) {
            SymbolKind::Function => {
                module.instruction_count(symbol) as u64
                    + KERNEL_WEIGHT * u64::from(reach.role(symbol).is_kernel)
            }
            _ if module.is_writable(symbol) || !module.is_defined(symbol) => 0,
            _ => {
                let bytes = program.layout.size(module.symbol_type(symbol)).unwrap_or(0);
                bytes.min(u32::MAX.into()) / BYTES_PER_INSTRUCTION
            }
        };
        // A function's address means nothing to the code of another image.
        let binds = |&symbol: &SymbolId| match module.kind(symbol) {
            SymbolKind::Function => {
                module.handles_function_pointers(symbol)
                    || program.source.has(symbol, attribute::CALLS_INDIRECTLY)
            }
            _ => {
                program.source.storage(symbol) == Storage::LibraryState
                    || reach.uses(symbol).any(|used| program.is_function(used))
            }
        };
        let mut is_bound = vec![false; module.symbols().len()];
        for symbol in reach.to(module.symbols().filter(binds)) {
            is_bound[symbol.index()] = true;
        }
        let weights = module.symbols().map(weight).collect();
        Self { reach, weights, seen_in: vec![0; is_bound.len()], is_bound, scan: 0 }
    }

    /// Each of `units` stays whole.
    pub fn cut(&mut self, units: Vec<Group>) -> Vec<Group> {
        let reach = self.reach;
        // Calls between the functions of an exporting image must not turn into imports.
        if units.iter().flat_map(|unit| &unit.entries).any(|&it| reach.role(it).is_exported()) {
            return vec![Group::of(units)];
        }
        let name = |entry: &SymbolId| reach.program.module().name(*entry);
        let first_name = |unit: &Group| unit.entries.iter().map(name).min();
        let (bound, mut units): (Vec<_>, Vec<_>) =
            units.into_iter().partition(|unit| unit.roots().any(|it| self.is_bound[it.index()]));
        units.extend((!bound.is_empty()).then(|| Group::of(bound)));
        units.sort_by_cached_key(first_name);
        let ranks: Vec<_> =
            units.iter().map(|it| digest(first_name(it).unwrap_or_default().as_bytes())).collect();

        let (mut pending, mut lengths) = (vec![(0, units.len())], Vec::new());
        while let Some((start, end)) = pending.pop() {
            match self.best_gap(&units[start..end], &ranks[start..end]) {
                Some(gap) => pending.extend([(start + gap, end), (start, start + gap)]),
                None => lengths.push(end - start),
            }
        }
        let mut units = units.into_iter();
        let mut shards: Vec<_> =
            lengths.into_iter().map(|length| Group::of(units.by_ref().take(length))).collect();
        // The module's order can change with the code that launches other kernels.
        if shards.len() > 1 {
            shards.iter_mut().for_each(|shard| shard.entries.sort_by_key(name));
        }
        shards
    }

    fn best_gap(&mut self, units: &[Group], ranks: &[u64]) -> Option<usize> {
        let from_start = self.running_weights(units.iter());
        let from_end = self.running_weights(units.iter().rev());
        let is_worth_it = |&gap: &usize| {
            let (before, after) = (from_start[gap], from_end[units.len() - gap]);
            let copied = before + after - from_start[units.len()];
            before.min(after) >= LEAST_WEIGHT.max(copied * COPIED_PART)
        };
        (1..units.len()).filter(is_worth_it).min_by_key(|&gap| ranks[gap])
    }

    /// The weight of an image of none of the units, of the first, of the first two, and so on.
    fn running_weights<'u>(&mut self, units: impl Iterator<Item = &'u Group>) -> Vec<u64> {
        self.scan += 1;
        let (mut totals, mut total, mut pending) = (vec![0], 0, Vec::new());
        for unit in units {
            pending.extend(unit.roots());
            while let Some(symbol) = pending.pop() {
                if std::mem::replace(&mut self.seen_in[symbol.index()], self.scan) != self.scan {
                    total += self.weights[symbol.index()];
                    let is_copied = |&used: &SymbolId| !self.reach.role(used).is_exported();
                    pending.extend(self.reach.uses(symbol).filter(is_copied));
                }
            }
            totals.push(total);
        }
        totals
    }
}
