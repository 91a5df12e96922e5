//! Cuts a big group into several images, so that back ends run in parallel and an edit compiles
//! little again.
//!
//! The kernels are put in the order of their names, which keeps the instances of a template, and
//! so most shared code, together. Each gap is ranked by a hash of the name after it, and has two
//! sides that end at the nearest better-ranked gaps. It is a cut if both sides are heavy enough and
//! share little. That does not depend on which other gaps are cuts, so a change does not spread.

use std::collections::BTreeSet;

use fatlink_bitcode::{Module, SymbolId, SymbolKind, digest};
use indexmap::IndexMap;

use crate::annotations::{Mark, Storage};
use crate::groups::Group;
use crate::reach::Reach;

/// Weights are in instructions. The average shard weighs twice this, for which `ocloc` takes
/// several times as long as it does to start.
const LEAST_WEIGHT: u64 = 1300;
/// What a back end spends on a kernel however small.
const KERNEL_WEIGHT: u64 = 60;
/// About what an instruction comes to in a back end's output.
const BYTES_PER_INSTRUCTION: u64 = 64;
/// What both sides of a cut need may be this part of the smaller side.
const COPIED_PART: u64 = 13;

/// This many instructions that unrolling adds cost a back end as much as one original instruction.
const COPIES_PER_INSTRUCTION: u64 = 4;

/// What the loops of `function` that a back end will unroll add to its weight.
pub fn unrolling_weight(module: &Module, function: SymbolId) -> u64 {
    let plain = module.instruction_count(function) as u64;
    module.unrolled_instruction_count(function).saturating_sub(plain) / COPIES_PER_INSTRUCTION
}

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
                    + unrolling_weight(module, symbol)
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
                    || program.source.has(symbol, Mark::CallsIndirectly)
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
        if units.iter().flat_map(|unit| &unit.entries).any(|&entry| reach.role(entry).is_exported())
        {
            return vec![Group::of(units)];
        }
        let name = |entry: &SymbolId| reach.program.module().name(*entry);
        let first_name = |unit: &Group| unit.entries.iter().map(name).min();
        let (bound, mut units): (Vec<_>, Vec<_>) = units
            .into_iter()
            .partition(|unit| unit.roots().any(|root| self.is_bound[root.index()]));
        units.extend((!bound.is_empty()).then(|| Group::of(bound)));
        units.sort_by_cached_key(first_name);
        if !reach.options.classes.is_empty() {
            let mut shards = IndexMap::<_, Vec<_>>::new();
            for unit in units {
                let classes =
                    unit.entries.iter().map(|entry| reach.options.classes.get(name(entry)));
                shards.entry(BTreeSet::from_iter(classes)).or_default().push(unit);
            }
            let mut shards: Vec<_> = shards.into_values().map(Group::of).collect();
            shards.iter_mut().for_each(|shard| shard.entries.sort_by_key(name));
            return shards;
        }
        let ranks: Vec<_> = units
            .iter()
            .map(|unit| digest(first_name(unit).unwrap_or_default().as_bytes()))
            .collect();

        let cuts = self.cuts(&units, &ranks);
        let mut units = units.into_iter();
        let shard = |ends: &[usize]| Group::of(units.by_ref().take(ends[1] - ends[0]));
        let mut shards: Vec<_> = cuts.windows(2).map(shard).collect();
        // The module's order can change with the code that launches other kernels.
        if shards.len() > 1 {
            shards.iter_mut().for_each(|shard| shard.entries.sort_by_key(name));
        }
        shards
    }

    /// Ascending, with both ends. The sides of a run's best gap are the two parts of the run.
    fn cuts(&mut self, units: &[Group], ranks: &[u64]) -> Vec<usize> {
        let (mut cuts, mut runs) = (vec![0, units.len()], vec![(0, units.len())]);
        while let Some((start, end)) = runs.pop() {
            let Some(gap) = (start + 1..end).min_by_key(|&gap| ranks[gap]) else { continue };
            let from_start = self.running_weights(units[start..end].iter());
            let (first, before, whole) =
                (from_start[1], from_start[gap - start], from_start[end - start]);
            // Too little is left to make a shard of.
            if whole - first < LEAST_WEIGHT / 2 {
                continue;
            }
            let after = self.running_weights(units[gap..end].iter())[end - gap];
            let copied = before + after - whole;
            if before.min(after) >= LEAST_WEIGHT.max(copied * COPIED_PART) {
                cuts.push(gap);
            }
            runs.extend([(start, gap), (gap, end)]);
        }
        cuts.sort_unstable();
        cuts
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
