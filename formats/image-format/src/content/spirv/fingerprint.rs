//! A hash of what one SPIR-V kernel does, whatever else its module holds.
//!
//! It covers the kernel and every function, type, constant, variable and decoration that it
//! reaches, with ids renumbered in the order met. Names, debug info and alias hints are left out.
//! Types of one shape count as one, since `llvm-link` merges such structs and fatlink does not.

use std::collections::HashMap;
use std::hash::{BuildHasher, DefaultHasher, Hasher};

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use spirv::{Decoration, LinkageType, MemoryAccess, Op, OpenclStd100Op};

use super::{Instruction, instructions, is_debug_set};
use crate::SpecConstant;
use crate::error::Result;

/// Words hashed for one module. Kernels share functions, so the work can be quadratic.
const MAX_WORDS: usize = 1 << 28;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Operand {
    ResultId,
    Id,
    /// All the words that are left.
    Ids,
    SwitchCases,
    /// Of `OpSpecConstantOp`; the operands of that opcode follow.
    Opcode,
    Text,
    AccessMask,
    Literal,
}

pub(super) fn operands(op: Op) -> &'static [Operand] {
    use Operand::*;
    let opcode = op as u32;
    include!(concat!(env!("OUT_DIR"), "/spirv_operands.rs"))
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Word {
    Id(u32),
    Literal(u32),
    /// An instruction whose operands we cannot tell apart.
    Opaque,
}

/// By kernel name. A kernel is missing if it uses an unknown instruction, or past the work limit.
/// The values may be compared within one process only.
pub fn spirv_fingerprints(code: &[u8]) -> Result<HashMap<String, u64>> {
    spirv_fingerprints_with(code, &[])
}

/// Also tells specialization constants apart: by name, since their numbers depend on neighbours.
pub fn spirv_fingerprints_with(
    code: &[u8],
    constants: &[SpecConstant],
) -> Result<HashMap<String, u64>> {
    let all = instructions(code)?.collect::<Result<Vec<_>>>()?;
    let mut module = Module::default();
    for constant in constants {
        let name = |offset| FxBuildHasher.hash_one((&constant.name, offset)) as u32;
        module.constants.extend(constant.leaves.iter().map(|leaf| (leaf.id, name(leaf.offset))));
    }
    let mut entry_points = Vec::new();
    for entry in all.iter().filter(|instruction| instruction.op() == Some(Op::EntryPoint)) {
        entry_points.push((entry.string(2)?.into_owned(), entry.word(1)?));
    }
    module.add_all(&all)?;
    let mut words_left = MAX_WORDS;
    let hashed = |(name, root)| Some((name, module.hash(root, &mut words_left)?));
    Ok(entry_points.into_iter().filter_map(hashed).collect())
}

#[derive(Default)]
pub(super) struct Module {
    labels: FxHashSet<u32>,
    debug_sets: FxHashSet<u32>,
    /// For each `SpecId`, a hash of what the source calls it.
    constants: FxHashMap<u32, u32>,
    /// For each id, its decorations, then its definition if that is outside any function.
    words: FxHashMap<u32, Vec<Word>>,
    /// The first type or constant with each definition.
    shapes: FxHashMap<Vec<Word>, u32>,
    /// For each later one, that first id.
    twins: FxHashMap<u32, u32>,
}

impl Module {
    pub fn add_all(&mut self, all: &[Instruction]) -> Result<()> {
        for instruction in all {
            match instruction.op() {
                Some(Op::Label) => self.labels.extend([instruction.word(0)?]),
                Some(Op::ExtInstImport) if is_debug_set(&instruction.string(1)?) => {
                    self.debug_sets.insert(instruction.word(0)?);
                }
                _ => {}
            }
        }
        let mut function = None;
        all.iter().for_each(|instruction| self.add(instruction, &mut function));
        Ok(())
    }

    /// The ids that `root` refers to, directly or through others.
    pub fn reach(&self, root: u32) -> Vec<u32> {
        let (mut seen, mut met, mut next) = (FxHashSet::from_iter([root]), vec![root], 0);
        while let Some(id) = met.get(next) {
            for word in self.words.get(id).into_iter().flatten() {
                match *word {
                    Word::Id(id) if seen.insert(id) => met.push(id),
                    _ => {}
                }
            }
            next += 1;
        }
        met
    }

    fn add(&mut self, instruction: &Instruction, function: &mut Option<u32>) {
        let Some(op) = instruction.op() else {
            if let Some(function) = function {
                self.words.entry(*function).or_default().push(Word::Opaque);
            }
            return;
        };
        let (mut words, grammar) = (Vec::from_iter(instruction.words()), operands(op));
        if let (Op::Decorate, [_, kind, id]) = (op, words.as_mut_slice())
            && *kind == Decoration::SpecId as u32
        {
            *id = self.constants.get(id).copied().unwrap_or_default();
        }
        let result = grammar.iter().position(|&operand| operand == Operand::ResultId);
        let result = result.and_then(|index| words.get(index).copied());
        let owner = match (op, words.as_slice()) {
            (Op::Line | Op::NoLine, _) => None,
            (Op::ExtInst, [_, _, set, ..]) if self.debug_sets.contains(set) => None,
            // This depends on what else the module holds.
            (Op::Decorate, [_, kind, .., linkage])
                if *kind == Decoration::LinkageAttributes as u32
                    && *linkage != LinkageType::Import as u32 =>
            {
                None
            }
            (Op::Decorate | Op::MemberDecorate | Op::ExecutionMode, _) => words.first().copied(),
            (Op::Function, _) => {
                *function = result;
                result
            }
            (Op::FunctionEnd, _) => function.take(),
            _ => function.or(result),
        };
        if let Some(owner) = owner {
            let typed = self.classify(op, grammar, &words);
            let head = Word::Literal((typed.len() as u32) << 16 | op as u32);
            self.words.entry(owner).or_default().extend([head].into_iter().chain(typed));
            if function.is_none() && is_known_by_shape(op) {
                self.merge_with_twin(owner);
            }
        }
    }

    fn first_twin(&self, id: u32) -> u32 {
        self.twins.get(&id).copied().unwrap_or(id)
    }

    /// SPIR-V defines before it uses, so the operands have been merged already.
    fn merge_with_twin(&mut self, id: u32) {
        let shape = self.words[&id].iter().map(|&word| match word {
            Word::Id(own) if own == id => Word::Id(0),
            Word::Id(other) => Word::Id(self.first_twin(other)),
            _ => word,
        });
        let shape = shape.collect();
        let first = *self.shapes.entry(shape).or_insert(id);
        if first != id {
            self.twins.insert(id, first);
        }
    }

    fn classify(&self, op: Op, grammar: &[Operand], words: &[u32]) -> Vec<Word> {
        use Operand::*;
        let mut typed: Vec<_> = words.iter().copied().map(Word::Literal).collect();
        for (at, operand) in grammar.iter().enumerate().take(words.len()) {
            let mut mark = |start: usize, count: usize, step: usize| {
                let places = (start..words.len()).step_by(step).take(count);
                places.for_each(|place| typed[place] = Word::Id(words[place]));
            };
            match operand {
                ResultId | Id => mark(at, 1, 1),
                Ids => mark(at, usize::MAX, 1),
                // The cases of a switch take one or two words each before their label.
                SwitchCases => {
                    let is_case = |case: &[u32]| case.len() == 2 && self.labels.contains(&case[1]);
                    let width = if words[at..].chunks(2).all(is_case) { 1 } else { 2 };
                    mark(at + width, usize::MAX, width + 1);
                }
                Opcode => match Op::from_u32(words[at]) {
                    Some(Op::CompositeExtract) => mark(at + 1, 1, 1),
                    Some(Op::CompositeInsert | Op::VectorShuffle) => mark(at + 1, 2, 1),
                    _ => mark(at + 1, usize::MAX, 1),
                },
                Text => break,
                AccessMask => {
                    drop_alias_hints(&mut typed, at, words[at]);
                    break;
                }
                Literal => {}
            }
        }
        if let (Op::ExtInst, [_, _, _, number, .., last]) = (op, words)
            && ends_in_literal(*number)
        {
            typed[words.len() - 1] = Word::Literal(*last);
        }
        typed
    }

    fn hash(&self, root: u32, words_left: &mut usize) -> Option<u64> {
        let (mut numbers, mut met) = (FxHashMap::from_iter([(root, 0)]), vec![root]);
        let mut hasher = DefaultHasher::new();
        let mut next = 0;
        while let Some(id) = met.get(next) {
            let words = self.words.get(id).map_or(&[][..], Vec::as_slice);
            *words_left = words_left.checked_sub(words.len())?;
            hasher.write_usize(words.len());
            for word in words {
                hasher.write_u32(match *word {
                    Word::Literal(literal) => literal,
                    Word::Id(id) => *numbers.entry(self.first_twin(id)).or_insert_with_key(|&id| {
                        met.push(id);
                        met.len() as u32 - 1
                    }),
                    Word::Opaque => return None,
                });
            }
            next += 1;
        }
        Some(hasher.finish())
    }
}

fn is_known_by_shape(op: Op) -> bool {
    use Op::*;
    matches!(
        op,
        TypeStruct
            | TypeArray
            | TypePointer
            | TypeFunction
            | Constant
            | ConstantNull
            | ConstantComposite
            | Undef
    )
}

/// Keeps the mask at `at` and its alignment.
fn drop_alias_hints(typed: &mut Vec<Word>, at: usize, mask: u32) {
    let hints = (MemoryAccess::ALIAS_SCOPE_INTEL_MASK | MemoryAccess::NO_ALIAS_INTEL_MASK).bits();
    if mask & hints != 0 {
        typed[at] = Word::Literal(mask & !hints);
        typed.truncate(at + 1 + usize::from(mask & MemoryAccess::ALIGNED.bits() != 0));
    }
}

/// OpenCL instructions whose last operand is a vector size or a rounding mode.
pub(super) fn ends_in_literal(number: u32) -> bool {
    use OpenclStd100Op::*;
    let all = [vloadn, vload_halfn, vloada_halfn, vstore_half_r, vstore_halfn_r, vstorea_halfn_r];
    all.into_iter().any(|op| op as u32 == number)
}
