//! Hashes of what each symbol holds, which are equal across modules for equal code.
//!
//! Attributes, metadata and the names of types and the suffixes of local names are left out. They differ
//! between two source files that compile one template to the same instructions.

use super::{Module, Record, SymbolId};
use crate::Linkage;
use crate::codes::function;
use crate::operand::{Class, Operand};
use crate::write::names::without_suffixes;

struct Digester<'m> {
    module: &'m Module,
    types: Vec<u64>,
    constants: Vec<u64>,
    names: Vec<u64>,
    buffer: Vec<u8>,
    counts_hints: bool,
}

/// The same on every machine and in every release.
pub fn digest(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(blake3::hash(bytes).as_bytes().as_chunks().0[0])
}

impl Module {
    /// For each symbol, in order. What a symbol uses counts by its name alone: add the digests of
    /// what it reaches to cover their contents.
    pub fn digests(&self) -> Vec<u64> {
        self.digests_with(true)
    }

    /// As [`Self::digests`], without what instructions tell the optimizer, such as `nsw`, fast-math
    /// flags and alignments. A compiler's options change those and leave the computation alone.
    pub fn digests_without_hints(&self) -> Vec<u64> {
        self.digests_with(false)
    }

    fn digests_with(&self, counts_hints: bool) -> Vec<u64> {
        let name = |symbol| match self.linkage(symbol) {
            Linkage::Local => digest(without_suffixes(self.name(symbol)).as_bytes()),
            _ => digest(self.name(symbol).as_bytes()),
        };
        let mut digester = Digester {
            module: self,
            types: Vec::new(),
            constants: Vec::new(),
            names: self.symbols().map(name).collect(),
            buffer: Vec::new(),
            counts_hints,
        };
        for entry in &self.types {
            digester.record(entry.record);
            let digest = digester.finish();
            digester.types.push(digest);
        }
        for entry in &self.constants {
            digester.operand(Operand::of_type(entry.ty));
            digester.record(entry.record);
            let digest = digester.finish();
            digester.constants.push(digest);
        }
        self.symbols().map(|symbol| digester.symbol(symbol)).collect()
    }
}

impl Digester<'_> {
    fn symbol(&mut self, symbol: SymbolId) -> u64 {
        let module = self.module;
        self.operand(Operand::of_type(module.symbol_type(symbol)));
        self.operand(module.symbol_field(symbol, |fields| fields.initializer));
        module.instruction_records(symbol).for_each(|record| self.instruction(record));
        self.finish()
    }

    fn instruction(&mut self, record: Record) {
        use function::{ALLOCA, BINOP, CALL, CAST, CMP2, GEP, LOAD, STORE, UNOP, VSELECT};
        // An operator's code or a predicate is the first number, and hints are the others.
        let mut numbers_left = match record.code {
            _ if self.counts_hints => return self.record(record),
            BINOP | UNOP | CAST | CMP2 => 1,
            ALLOCA | CALL | GEP | LOAD | STORE | VSELECT => 0,
            _ => return self.record(record),
        };
        self.buffer.push(record.code);
        for &operand in self.module.operands(record) {
            if operand.class() == Class::Literal {
                if numbers_left == 0 {
                    continue;
                }
                numbers_left -= 1;
            }
            self.operand(operand);
        }
    }

    fn record(&mut self, record: Record) {
        let operands = self.module.operands(record);
        self.buffer.push(record.code);
        self.buffer.extend((operands.len() as u32).to_le_bytes());
        operands.iter().for_each(|&operand| self.operand(operand));
    }

    fn operand(&mut self, operand: Operand) {
        let index = operand.index() as usize;
        let number = match operand.class() {
            Class::Literal | Class::Wide | Class::Local | Class::Instruction => {
                self.module.number(operand)
            }
            Class::Type | Class::ForwardType => self.types[index],
            Class::Constant => self.constants[index],
            Class::Symbol => self.names[index],
            Class::Label => digest(&self.module.labels[index].text),
            Class::Metadata | Class::Attributes => return self.operand(Operand::ZERO),
        };
        self.buffer.push(operand.class() as u8);
        self.buffer.extend(number.to_le_bytes());
    }

    fn finish(&mut self) -> u64 {
        let digest = digest(&self.buffer);
        self.buffer.clear();
        digest
    }
}
