//! How big a function becomes when a back end unrolls the loops that ask for it.
//!
//! The front end leaves `#pragma unroll` to the back end, so a kernel of 700 instructions can turn
//! into 40,000. This is an estimate: it knows only counters that go from a start to a bound a fixed
//! way off, in fixed steps.

use std::ops::Range;

use rustc_hash::FxHashSet;

use super::instructions::{Listing, Statement};
use super::{MetadataId, Module, SymbolId, Value};
use crate::codes::function;
use crate::operand::Class;

/// Back ends leave a loop that would grow past this.
const MAX_UNROLLED: u64 = 1 << 16;
/// Each block is looked at once for each loop around it. Real code nests far less than this.
const MAX_MEAN_DEPTH: usize = 64;
/// Of a binary operator. The optimizer writes an addition that cannot carry as `or`.
const ADDITIONS: [u32; 2] = [0, 11];

struct Flow<'m> {
    module: &'m Module,
    listing: Listing,
    /// The statements of each basic block.
    blocks: Vec<Range<usize>>,
    predecessors: Vec<Vec<usize>>,
}

impl Module {
    pub fn unrolled_instruction_count(&self, function: SymbolId) -> u64 {
        let requests = self.unroll_requests(function);
        if requests.is_empty() {
            return self.instruction_count(function) as u64;
        }
        let flow = Flow::new(self, function);
        let (mut loops, mut allowed) = (Vec::new(), MAX_MEAN_DEPTH * flow.blocks.len());
        for (branch, count) in requests {
            let Some((header, latch)) = flow.back_edge(branch) else { continue };
            let Some(copies) = count.or_else(|| flow.trips(header, latch)) else { continue };
            let members = flow.members(header, latch);
            let Some(left) = allowed.checked_sub(members.len()) else { break };
            allowed = left;
            loops.push((members, copies));
        }
        // Inner loops come first.
        loops.sort_by_key(|(members, _)| members.len());
        let mut sizes = Vec::from_iter(flow.blocks.iter().map(|block| block.len() as u64));
        for (members, copies) in loops {
            let size: u64 = members.iter().map(|&block| sizes[block]).sum();
            if copies > 1 && size.saturating_mul(copies) <= MAX_UNROLLED {
                members.iter().for_each(|&block| sizes[block] *= copies);
            }
        }
        sizes.iter().sum()
    }

    /// The position of each branch that closes such a loop, and the number of copies if it is given.
    fn unroll_requests(&self, function: SymbolId) -> Vec<(usize, Option<u64>)> {
        let (Some(kind), Some(body)) =
            (self.metadata_kind("llvm.loop"), self.symbols[function.index()].body)
        else {
            return Vec::new();
        };
        let request = |property: MetadataId| {
            let parts = self.tuple(property);
            match self.metadata_string(*parts.first()?)? {
                b"llvm.loop.unroll.enable" | b"llvm.loop.unroll.full" => Some(None),
                b"llvm.loop.unroll.count" => {
                    Some(self.metadata_integer(*parts.get(1)?)?.try_into().ok())
                }
                _ => None,
            }
        };
        let of_record = |&record| {
            let (owner, pairs) = self.operands(record).split_first()?;
            let [_, node] = pairs
                .as_chunks()
                .0
                .iter()
                .find(|[own, _]| own.of_class(Class::Label) == Some(kind.0))?;
            Some((
                owner.index() as usize,
                self.tuple(node.metadata()?).into_iter().find_map(request)?,
            ))
        };
        self.body_records[body.attachments.range()].iter().filter_map(of_record).collect()
    }
}

impl<'m> Flow<'m> {
    fn new(module: &'m Module, function: SymbolId) -> Self {
        let listing = module.listing(function);
        let mut blocks = Vec::<Range<usize>>::new();
        for last in listing.statements.iter().filter(|statement| statement.ends_block()) {
            blocks.push(blocks.last().map_or(0, |block| block.end)..last.position + 1);
        }
        let mut flow = Self { module, listing, predecessors: Vec::new(), blocks };
        let mut predecessors = vec![Vec::new(); flow.blocks.len()];
        for block in 0..flow.blocks.len() {
            flow.successors(block).for_each(|next| predecessors[next].push(block));
        }
        flow.predecessors = predecessors;
        flow
    }

    fn terminator(&self, block: usize) -> &Statement {
        &self.listing.statements[self.blocks[block].end - 1]
    }

    fn numbers(&self, statement: &Statement) -> impl Iterator<Item = u32> + use<'m> {
        let operands = self.module.operands(statement.record).iter();
        operands.filter_map(|operand| operand.of_class(Class::Literal))
    }

    /// All that a terminator holds in plain numbers are blocks.
    fn successors(&self, block: usize) -> impl Iterator<Item = usize> {
        let targets = self.numbers(self.terminator(block)).map(|target| target as usize);
        targets.filter(|&target| target < self.blocks.len())
    }

    /// The header and the latch of the loop that the branch at `position` closes.
    fn back_edge(&self, position: usize) -> Option<(usize, usize)> {
        let latch = self.blocks.binary_search_by_key(&(position + 1), |block| block.end).ok()?;
        // An exit may also lie before the latch, but seldom starts with a phi.
        let starts_with_phi = |&block: &usize| {
            self.listing.statements[self.blocks[block].start].record.code == function::PHI
        };
        Some((
            self.successors(latch).filter(starts_with_phi).filter(|&block| block <= latch).max()?,
            latch,
        ))
    }

    /// The blocks that reach the latch without passing the header, and those two.
    fn members(&self, header: usize, latch: usize) -> FxHashSet<usize> {
        let (mut members, mut pending) = (FxHashSet::from_iter([header]), vec![latch]);
        while let Some(block) = pending.pop() {
            if members.insert(block) {
                pending.extend(&self.predecessors[block]);
            }
        }
        members
    }

    /// The loop's test is in its header, or in its latch once the optimizer has rotated it.
    fn trips(&self, header: usize, latch: usize) -> Option<u64> {
        [header, latch].into_iter().find_map(|block| {
            let condition = self.module.values_in(self.terminator(block)).next()?;
            let [tested, bound] = self.operands_of(condition, function::CMP2)?;
            let counter = self.split_sum(tested).0?;
            let [one, other] =
                self.operands_of(counter, function::PHI)?.map(|value| self.split_sum(value));
            let (start, next) = if other.0 == Some(counter) { (one, other) } else { (other, one) };
            let bound = self.split_sum(bound);
            if next.0 != Some(counter) || start.0 != bound.0 || next.1 == 0 {
                return None;
            }
            Some(bound.1.abs_diff(start.1).div_ceil(next.1.unsigned_abs()))
        })
    }

    /// If an instruction with this code and two operands defines `value`.
    fn operands_of(&self, value: Value, code: u8) -> Option<[Value; 2]> {
        let statement =
            self.listing.definition(value).filter(|statement| statement.record.code == code)?;
        Vec::from_iter(self.module.values_in(statement).take(3)).try_into().ok()
    }

    /// `value` as a variable, if it has one, plus a constant.
    fn split_sum(&self, value: Value) -> (Option<Value>, i64) {
        let sum = || {
            let [variable, constant] = self.operands_of(value, function::BINOP)?;
            let operator = self.numbers(self.listing.definition(value)?).next()?;
            if !ADDITIONS.contains(&operator) {
                return None;
            }
            Some((Some(variable), self.module.integer(constant)?))
        };
        self.module
            .integer(value)
            .map(|constant| (None, constant))
            .or_else(sum)
            .unwrap_or((Some(value), 0))
    }
}
