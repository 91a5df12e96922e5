//! Gives a SPIR-V module the functions that it imports from another.
//!
//! The importing module keeps its ids, so it may hold instructions that we do not know. What it
//! reaches of the library gets new ids, and loses its names, debug info and alias hints.

use std::collections::BTreeMap;

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, LinkageType, MemoryAccess, Op};

use super::fingerprint::{Operand, ends_in_literal, operands};
use super::{HEADER_BYTES, Instruction, instructions, is_debug_set};

const VERSION: usize = 1;
const BOUND: usize = 3;

/// The sections of a module, in their order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Section {
    Capabilities,
    Extensions,
    InstructionSets,
    /// The memory model, entry points, names and decorations.
    Annotations,
    /// Types, constants and variables.
    Globals,
    Declarations,
    Definitions,
}

/// An instruction's opcode, and then its operands.
type Words = Vec<u32>;

/// A function, or one instruction outside any.
struct Item<'a> {
    section: Section,
    instructions: Vec<Instruction<'a>>,
}

struct Module<'a> {
    header: Vec<u32>,
    items: Vec<Item<'a>>,
    /// For each id, the words of its decorations, from the opcode on.
    decorations: FxHashMap<u32, Vec<Words>>,
    /// For each id that other modules can see, its name and whether it is only declared.
    linked: FxHashMap<u32, (String, bool)>,
}

/// `None` if `library` defines nothing that `module` imports, if the two disagree on a type, or if
/// what would be copied has an instruction that we cannot renumber with certainty.
pub fn spirv_link(module: &[u8], library: &[u8]) -> Option<Vec<u8>> {
    let (module, library) = (Module::parse(module)?, Module::parse(library)?);
    let by_name: FxHashMap<_, _> =
        module.linked.iter().map(|(&id, (name, is_import))| (name, (id, *is_import))).collect();
    // Of the library's ids, those that the module has too, and the functions that it lacks.
    let (mut shared, mut wanted) = (FxHashMap::default(), BTreeMap::new());
    for (&id, (name, is_import)) in &library.linked {
        match by_name.get(name) {
            Some(&(own, true)) if !is_import => wanted.insert(id, own),
            Some(&(own, _)) => shared.insert(id, own),
            None => None,
        };
    }
    if wanted.is_empty() {
        return None;
    }
    let copies = library.reached(wanted.keys().copied().collect(), &shared)?;

    let mut linker = Linker::new(&module, shared.clone());
    for item in library.items.iter().filter(|item| item.section < Section::InstructionSets) {
        linker.require(item);
    }
    for (item, copy) in copies {
        linker.copy(&library, item, copy, shared.contains_key(&item.id()?))?;
    }
    for (&function, &declared) in &wanted {
        // Two modules that share a variable need a real linker.
        linker.forward(module.function(declared)?, library.function(function)?)?;
    }
    let version = module.header[VERSION].max(library.header[VERSION]);
    Some(linker.finish(version, &wanted.into_values().collect()))
}

fn words(instruction: &Instruction) -> Words {
    [instruction.opcode.into()].into_iter().chain(instruction.words()).collect()
}

fn result_place(op: Op) -> Option<usize> {
    Some(1 + operands(op).iter().position(|&operand| operand == Operand::ResultId)?)
}

fn result(instruction: &Instruction) -> Option<u32> {
    instruction.word(result_place(instruction.op()?)? - 1).ok()
}

impl Item<'_> {
    fn id(&self) -> Option<u32> {
        result(&self.instructions[0])
    }
}

impl<'a> Module<'a> {
    fn parse(code: &'a [u8]) -> Option<Self> {
        let header = code.get(..HEADER_BYTES as usize)?.as_chunks().0;
        let header = header.iter().map(|word| u32::from_le_bytes(*word)).collect();
        let (items, decorations, linked) = Default::default();
        let mut module = Self { header, items, decorations, linked };
        let (mut section, mut is_in_function) = (Section::Capabilities, false);
        for instruction in instructions(code).ok()? {
            let instruction = instruction.ok()?;
            if is_in_function {
                is_in_function = instruction.op() != Some(Op::FunctionEnd);
                let function = module.items.last_mut()?;
                if instruction.op() == Some(Op::Label) {
                    function.section = Section::Definitions;
                }
                function.instructions.push(instruction);
                continue;
            }
            section = section.max(match instruction.op() {
                Some(Op::Extension) => Section::Extensions,
                Some(Op::ExtInstImport) => Section::InstructionSets,
                Some(Op::MemoryModel) => Section::Annotations,
                Some(op) if op.is_type() || op == Op::TypeForwardPointer => Section::Globals,
                _ => section,
            });
            match instruction.op() {
                Some(Op::Decorate | Op::MemberDecorate) => module.decorate(&instruction)?,
                Some(Op::DecorationGroup) => return None,
                _ => {}
            }
            is_in_function = instruction.op() == Some(Op::Function);
            let section = if is_in_function { Section::Declarations } else { section };
            module.items.push(Item { section, instructions: vec![instruction] });
        }
        if is_in_function { None } else { Some(module) }
    }

    fn decorate(&mut self, instruction: &Instruction) -> Option<()> {
        let (target, kind) = (instruction.word(0).ok()?, instruction.word(1).ok()?);
        if instruction.op() == Some(Op::Decorate) && kind == Decoration::LinkageAttributes as u32 {
            let is_import = instruction.words().next_back() == Some(LinkageType::Import as u32);
            self.linked.insert(target, (instruction.string(2).ok()?.into(), is_import));
        }
        self.decorations.entry(target).or_default().push(words(instruction));
        Some(())
    }

    fn function(&self, id: u32) -> Option<&Item<'a>> {
        self.items
            .iter()
            .find(|item| item.section >= Section::Declarations && item.id() == Some(id))
    }

    /// What the `roots` need, in order. Of a `shared` item only the first instruction counts, which
    /// has its type.
    fn reached(
        &self,
        roots: Vec<u32>,
        shared: &FxHashMap<u32, u32>,
    ) -> Option<Vec<(&Item<'a>, Vec<Renumberable>)>> {
        let numbered = self.items.iter().enumerate();
        let by_id: FxHashMap<_, _> =
            numbered.filter_map(|(number, item)| Some((item.id()?, number))).collect();
        let is_debug_info = |instruction: &Instruction| match instruction.op() {
            Some(Op::ExtInst) => {
                let set = instruction.word(2).ok().and_then(|set| by_id.get(&set));
                let name = set.and_then(|&set| self.items[set].instructions[0].string(1).ok());
                name.is_some_and(|name| is_debug_set(&name))
            }
            op => matches!(op, Some(Op::Line | Op::NoLine)),
        };
        let mut copies = BTreeMap::new();
        let mut pending = roots;
        while let Some(id) = pending.pop() {
            let Some(&number) = by_id.get(&id).filter(|number| !copies.contains_key(*number))
            else {
                continue;
            };
            let item = &self.items[number];
            let all = &item.instructions
                [..if shared.contains_key(&id) { 1 } else { item.instructions.len() }];
            let labels = all.iter().filter(|own| own.op() == Some(Op::Label)).filter_map(result);
            let labels = labels.collect();
            let kept = all.iter().filter(|instruction| !is_debug_info(instruction));
            let copy: Vec<_> =
                kept.map(|own| Renumberable::of(own, &labels)).collect::<Option<_>>()?;
            pending.extend(copy.iter().flat_map(|own| own.ids.iter().map(|&at| own.words[at])));
            copies.insert(number, (item, copy));
        }
        Some(copies.into_values().collect())
    }
}

/// An instruction, with the places of its ids.
struct Renumberable {
    op: Op,
    words: Words,
    ids: Vec<usize>,
}

impl Renumberable {
    fn of(instruction: &Instruction, labels: &FxHashSet<u32>) -> Option<Self> {
        let (op, mut words, mut ids) = (instruction.op()?, words(instruction), Vec::new());
        let grammar = operands(op);
        let mut has_open_end = false;
        for (at, operand) in (1..words.len()).zip(grammar) {
            let rest = at..words.len();
            has_open_end = !matches!(operand, Operand::ResultId | Operand::Id | Operand::Literal);
            match operand {
                Operand::ResultId | Operand::Id => ids.push(at),
                Operand::Ids => ids.extend(rest),
                Operand::SwitchCases => {
                    // A case's value takes one word or two before its label.
                    let fits = |length: &usize| {
                        let mut cases = words[at..].chunks(*length);
                        cases
                            .all(|case| case.len() == *length && labels.contains(&case[length - 1]))
                    };
                    let [length] = Vec::from_iter([2, 3].into_iter().filter(fits))[..] else {
                        return None;
                    };
                    ids.extend(rest.skip(length - 1).step_by(length));
                }
                Operand::Opcode => {
                    let inner = operands(Op::from_u32(words[at])?);
                    if inner.contains(&Operand::Literal) {
                        return None;
                    }
                    ids.extend(rest.skip(1));
                }
                Operand::AccessMask => {
                    simplify_access(op, &mut words, at)?;
                    break;
                }
                Operand::Text => break,
                Operand::Literal => {}
            }
        }
        // Elsewhere, words past the grammar are the parameters of a flag, and may be ids.
        let ends_in_numbers = matches!(
            op,
            Op::Constant
                | Op::SpecConstant
                | Op::CompositeExtract
                | Op::CompositeInsert
                | Op::VectorShuffle
                | Op::BranchConditional
        ) || op == Op::LoopMerge && words.get(3) < Some(&(1 << 16));
        if words.len() > 1 + grammar.len() && !has_open_end && !ends_in_numbers {
            return None;
        }
        if op == Op::ExtInst && ends_in_literal(*words.get(4)?) {
            ids.pop();
        }
        Some(Self { op, words, ids })
    }
}

/// Leaves only numbers in the memory operands that start at `at`.
fn simplify_access(op: Op, words: &mut Words, at: usize) -> Option<()> {
    let hints = MemoryAccess::ALIAS_SCOPE_INTEL_MASK | MemoryAccess::NO_ALIAS_INTEL_MASK;
    let plain = MemoryAccess::VOLATILE | MemoryAccess::ALIGNED | MemoryAccess::NONTEMPORAL;
    let mask = MemoryAccess::from_bits(words[at])? - hints;
    let is_copy = matches!(op, Op::CopyMemory | Op::CopyMemorySized);
    if !plain.contains(mask)
        || !is_copy && !matches!(op, Op::Load | Op::Store)
        || is_copy && mask.contains(MemoryAccess::VOLATILE)
    {
        return None;
    }
    words[at] = mask.bits();
    // A copy's first alignment would count for its source too, without the second.
    words.truncate(if is_copy {
        at
    } else {
        at + 1 + usize::from(mask.contains(MemoryAccess::ALIGNED))
    });
    Some(())
}

struct Linker<'m, 'a> {
    module: &'m Module<'a>,
    /// The module's id for each of the library's.
    ids: FxHashMap<u32, u32>,
    bound: u32,
    /// The module's types and constants, by what they say.
    known: FxHashMap<Vec<Words>, u32>,
    /// The first instruction of each item that has a name for other modules.
    heads: FxHashMap<u32, Words>,
    names: FxHashSet<&'m String>,
    added: Vec<(Section, Words)>,
}

/// What makes a type or a constant the same as another: its words and decorations, without its id.
fn identity(op: Op, words: &Words, decorations: Option<&Vec<Words>>) -> Option<Vec<Words>> {
    if !op.is_type() && !op.is_constant() && op != Op::ExtInstImport {
        return None;
    }
    let mut all = decorations.cloned().unwrap_or_default();
    all.iter_mut().for_each(|decoration| decoration[1] = 0);
    all.push(words.clone());
    *all.last_mut()?.get_mut(result_place(op)?)? = 0;
    Some(all)
}

impl<'m, 'a> Linker<'m, 'a> {
    fn new(module: &'m Module<'a>, ids: FxHashMap<u32, u32>) -> Self {
        let (mut known, mut heads) = (FxHashMap::default(), FxHashMap::default());
        for item in &module.items {
            let first = &item.instructions[0];
            let Some((id, op)) = item.id().zip(first.op()) else { continue };
            if let Some(identity) = identity(op, &words(first), module.decorations.get(&id)) {
                known.entry(identity).or_insert(id);
            } else if module.linked.contains_key(&id) {
                heads.insert(id, words(first));
            }
        }
        let names = module.linked.values().map(|(name, _)| name).collect();
        Self { module, ids, bound: module.header[BOUND], known, heads, names, added: Vec::new() }
    }

    fn require(&mut self, item: &Item) {
        let required = words(&item.instructions[0]);
        let mut own = self.module.items.iter().take_while(|own| own.section <= item.section);
        if !own.any(|own| words(&own.instructions[0]) == required) {
            self.added.push((item.section, required));
        }
    }

    fn fresh(&mut self) -> Option<u32> {
        self.bound = self.bound.checked_add(1)?;
        Some(self.bound - 1)
    }

    fn id(&mut self, old: u32) -> Option<u32> {
        if !self.ids.contains_key(&old) {
            let new = self.fresh()?;
            self.ids.insert(old, new);
        }
        Some(self.ids[&old])
    }

    fn copy(
        &mut self,
        library: &Module,
        item: &Item,
        instructions: Vec<Renumberable>,
        is_shared: bool,
    ) -> Option<()> {
        for (number, Renumberable { op, mut words, ids }) in instructions.into_iter().enumerate() {
            let place = result_place(op).filter(|&place| place < words.len());
            let old = place.map(|place| words[place]);
            for at in ids.into_iter().filter(|&at| Some(at) != place) {
                // Only a type that refers to itself is used before it is defined.
                if op.is_type() && !self.ids.contains_key(&words[at]) {
                    return None;
                }
                words[at] = self.id(words[at])?;
            }
            let Some((place, old)) = place.zip(old) else {
                self.added.push((item.section, words));
                continue;
            };
            let decorations = library.decorations.get(&old);
            if let Some(identity) = identity(op, &words, decorations) {
                if let Some(&same) = self.known.get(&identity) {
                    self.ids.insert(old, same);
                    continue;
                }
                let new = self.id(old)?;
                self.known.insert(identity, new);
            }
            let new = self.id(old)?;
            words[place] = new;
            if number == 0
                && let Some(head) = self.heads.get(&new)
            {
                // After the opcode comes the type; for a function, the last word is its signature.
                if head[..2] != words[..2] || op == Op::Function && head.last() != words.last() {
                    return None;
                }
            }
            if is_shared {
                return Some(());
            }
            for mut decoration in decorations.into_iter().flatten().cloned() {
                decoration[1] = new;
                let is_hint = [Decoration::AliasScopeINTEL, Decoration::NoAliasINTEL]
                    .iter()
                    .any(|&hint| hint as u32 == decoration[2]);
                // A wanted function's name stays with the module's own declaration of it.
                let is_taken = decoration[2] == Decoration::LinkageAttributes as u32
                    && library.linked.get(&old).is_some_and(|(name, _)| self.names.contains(name));
                if !is_hint && !is_taken {
                    self.added.push((Section::Annotations, decoration));
                }
            }
            self.added.push((item.section, words));
        }
        Some(())
    }

    /// Gives the module's `declaration` a body that calls the copy of the library's `function`.
    /// Each module guesses by itself what a pointer points at, so the body casts those that differ.
    fn forward(&mut self, declaration: &Item, function: &Item) -> Option<()> {
        // The type and the id of the result, and then of each parameter.
        let signature = |item: &Item| {
            let is_head =
                |own: &&Instruction| matches!(own.op(), Some(Op::Function | Op::FunctionParameter));
            let head = item.instructions.iter().filter(is_head);
            head.map(|own| own.word(0).ok().zip(own.word(1).ok())).collect::<Option<Vec<_>>>()
        };
        let (ours, theirs) = (signature(declaration)?, signature(function)?);
        if ours.len() != theirs.len() || declaration.section != Section::Declarations {
            return None;
        }
        let (end, head) = declaration.instructions.split_last()?;
        self.added.extend(head.iter().map(|own| (Section::Definitions, words(own))));
        let label = self.fresh()?;
        self.added.push((Section::Definitions, vec![Op::Label as u32, label]));

        let (returned, value) = (*self.ids.get(&theirs[0].0)?, self.fresh()?);
        let mut call = vec![Op::FunctionCall as u32, returned, value, *self.ids.get(&theirs[0].1)?];
        for (&(own, parameter), (expected, _)) in ours.iter().zip(&theirs).skip(1) {
            call.push(self.cast(parameter, own, *self.ids.get(expected)?)?);
        }
        self.added.push((Section::Definitions, call));
        let value = self.cast(value, returned, ours[0].0)?;
        let is_void = self.known.get(&vec![vec![Op::TypeVoid as u32, 0]]) == Some(&returned);
        let last =
            if is_void { vec![Op::Return as u32] } else { vec![Op::ReturnValue as u32, value] };
        self.added.extend([last, words(end)].map(|own| (Section::Definitions, own)));
        Some(())
    }

    /// `None` unless the types are the same, or pointers into the same storage.
    fn cast(&mut self, value: u32, from: u32, to: u32) -> Option<u32> {
        if from == to {
            return Some(value);
        }
        let storage = |id| {
            let own = self.module.items.iter().map(|item| words(&item.instructions[0]));
            let mut all = own.chain(self.added.iter().map(|(_, words)| words.clone()));
            all.find(|words| words.starts_with(&[Op::TypePointer as u32, id]))?.get(2).copied()
        };
        if storage(from)? != storage(to)? {
            return None;
        }
        let cast = self.fresh()?;
        self.added.push((Section::Definitions, vec![Op::Bitcast as u32, to, cast, value]));
        Some(cast)
    }

    /// The `defined` functions lose their old declarations, and are exported.
    fn finish(self, version: u32, defined: &FxHashSet<u32>) -> Vec<u8> {
        let is_kept = |item: &&Item| item.id().is_none_or(|id| !defined.contains(&id));
        let exported = |mut words: Words| {
            if let [op, target, kind, .., linkage] = &mut words[..]
                && [*op, *kind] == [Op::Decorate as u32, Decoration::LinkageAttributes as u32]
                && defined.contains(target)
            {
                *linkage = LinkageType::Export as u32;
            }
            words
        };
        let kept = self.module.items.iter().filter(is_kept).flat_map(|item| {
            item.instructions.iter().map(|instruction| (item.section, exported(words(instruction))))
        });
        let mut all: Vec<_> = kept.chain(self.added).collect();
        all.sort_by_key(|(section, _)| *section);

        let mut module = self.module.header.clone();
        (module[VERSION], module[BOUND]) = (version, self.bound);
        for (_, mut instruction) in all {
            instruction[0] |= (instruction.len() as u32) << 16;
            module.extend(instruction);
        }
        module.into_iter().flat_map(u32::to_le_bytes).collect()
    }
}
