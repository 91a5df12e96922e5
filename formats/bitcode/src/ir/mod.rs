//! A module in memory: flat tables of records over one array of operands.
//!
//! Constants and metadata that the file keeps inside functions join the module's tables, so an
//! id means the same everywhere. Tables only grow: an id stays valid through every edit.

pub mod addresses;
pub mod attributes;
pub mod constants;
pub mod digest;
pub mod instructions;
pub mod layout;
mod loops;
pub mod metadata;
pub mod symbols;
pub mod traits;
pub mod types;

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::operand::{Class, Form, INDEX_LIMIT, Operand};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident),*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    TypeId,
    /// A function, variable or alias.
    SymbolId,
    /// Equal constants have equal ids.
    ConstantId,
    MetadataId,
    /// All attributes of a function and its parameters.
    AttributeListId,
    /// An argument of a function, or the result of one of its instructions.
    LocalId,
    /// A kind of attached metadata, such as `dbg`.
    KindId
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Value {
    Symbol(SymbolId),
    Constant(ConstantId),
    Local(LocalId),
    /// Only as an argument of an intrinsic.
    Metadata(MetadataId),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(range: Range<usize>) -> Self {
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline(always)]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub fn is_empty(self) -> bool {
        self.start == self.end
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Record {
    pub code: u8,
    /// For an instruction: whether it takes a value number.
    pub defines_value: bool,
    pub operands: Span,
}

/// The small tables of names that records refer to by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LabelTable {
    Section,
    Collector,
    Comdat,
    MetadataKind,
    SyncScope,
    BundleTag,
}

impl LabelTable {
    pub const COUNT: usize = 6;
}

pub(crate) struct Label {
    pub table: LabelTable,
    pub text: Box<[u8]>,
    pub comdat_selection: u64,
}

#[derive(Default)]
pub struct Module {
    pub(crate) producer: Vec<u8>,
    pub(crate) triple: String,
    pub(crate) data_layout: String,
    pub(crate) source_file: Vec<u8>,
    /// The code and text of records that every output repeats before its symbols.
    pub(crate) preamble: Vec<(u8, Vec<u8>)>,

    pub(crate) operands: Vec<Operand>,
    pub(crate) wide_numbers: Vec<u64>,
    pub(crate) wide_index: FxHashMap<u64, u32>,
    /// Of symbols and types.
    pub(crate) names: String,
    pub(crate) labels: Vec<Label>,
    pub(crate) types: Vec<types::TypeEntry>,
    pub(crate) attribute_groups: Vec<attributes::Group>,
    pub(crate) attribute_lists: Vec<Vec<u32>>,
    pub(crate) symbols: Vec<symbols::Symbol>,
    pub(crate) constants: Vec<constants::ConstantEntry>,
    pub(crate) constant_index: hashbrown::HashTable<ConstantId>,
    pub(crate) metadata: Vec<metadata::Node>,
    pub(crate) metadata_text: Vec<u8>,
    pub(crate) named_metadata: Vec<(String, Vec<MetadataId>)>,
    /// The records of all function bodies.
    pub(crate) body_records: Vec<Record>,
    /// Debug info does not keep a symbol alive; this poison stands in for a value that needs one
    /// which is gone.
    pub(crate) stand_ins: FxHashMap<Value, ConstantId>,
}

impl Module {
    pub fn triple(&self) -> &str {
        &self.triple
    }

    /// Who wrote the file, such as `LLVM21.1.0`.
    pub fn producer(&self) -> &[u8] {
        &self.producer
    }

    /// A module for the same target that holds nothing.
    pub fn emptied(&self) -> Self {
        Self {
            producer: self.producer.clone(),
            triple: self.triple.clone(),
            data_layout: self.data_layout.clone(),
            ..Self::default()
        }
    }

    #[inline(always)]
    pub(crate) fn operands(&self, record: Record) -> &[Operand] {
        &self.operands[record.operands.range()]
    }

    pub(crate) fn add_record(&mut self, code: u8, operands: &[Operand]) -> Record {
        let start = self.operands.len();
        self.operands.extend_from_slice(operands);
        Record { code, defines_value: false, operands: Span::new(start..self.operands.len()) }
    }

    pub(crate) fn add_name(&mut self, name: &str) -> Span {
        self.names.push_str(name);
        Span::new(self.names.len() - name.len()..self.names.len())
    }

    #[inline(always)]
    pub(crate) fn literal(&mut self, number: u64) -> Operand {
        if number < INDEX_LIMIT { Operand::small(number as u32) } else { self.wide_literal(number) }
    }

    fn wide_literal(&mut self, number: u64) -> Operand {
        let index = *self.wide_index.entry(number).or_insert_with(|| {
            self.wide_numbers.push(number);
            self.wide_numbers.len() as u32 - 1
        });
        Operand::new(Class::Wide, Form::Plain, index)
    }

    /// The number in a literal operand.
    #[inline]
    pub(crate) fn number(&self, operand: Operand) -> u64 {
        match operand.of_class(Class::Wide) {
            Some(index) => self.wide_numbers[index as usize],
            None => operand.index().into(),
        }
    }
}
