//! Metadata: strings, wrapped values, tuples and debug info.

use super::{ConstantId, KindId, LabelTable, MetadataId, Module, Record, Span, SymbolId, Value};
use crate::codes::metadata;
use crate::operand::{Class, Form, Operand};

#[derive(Clone, Copy)]
pub(crate) struct Node {
    pub role: Role,
    /// For a string, the span is in [`Module::metadata_text`].
    pub record: Record,
}

/// The file lists metadata in this order, which spares LLVM's reader most forward references.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    String,
    Constant,
    Distinct,
    Uniqued,
    /// A local value or a list of values, which lives in its function's block.
    FunctionLocal,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Metadata<'a> {
    String(&'a [u8]),
    Value(Value),
    /// Null items are left out.
    Tuple(Vec<MetadataId>),
    DebugInfo,
}

impl Module {
    pub fn metadata(&self, id: MetadataId) -> Metadata<'_> {
        let record = self.metadata[id.index()].record;
        match record.code {
            metadata::STRINGS => Metadata::String(&self.metadata_text[record.operands.range()]),
            metadata::VALUE => {
                self.operands(record)[1].value().map_or(Metadata::DebugInfo, Metadata::Value)
            }
            metadata::NODE | metadata::DISTINCT_NODE => Metadata::Tuple(
                self.operands(record).iter().filter_map(|item| item.metadata()).collect(),
            ),
            _ => Metadata::DebugInfo,
        }
    }

    /// Empty unless it is a tuple.
    pub fn tuple(&self, id: MetadataId) -> Vec<MetadataId> {
        match self.metadata(id) {
            Metadata::Tuple(items) => items,
            _ => Vec::new(),
        }
    }

    pub fn metadata_string(&self, id: MetadataId) -> Option<&[u8]> {
        match self.metadata(id) {
            Metadata::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn metadata_integer(&self, id: MetadataId) -> Option<i64> {
        match self.metadata(id) {
            Metadata::Value(value) => self.integer(value),
            _ => None,
        }
    }

    pub fn named_metadata(&self, name: &str) -> Option<&[MetadataId]> {
        self.named_metadata.iter().find(|(own, _)| own == name).map(|(_, nodes)| nodes.as_slice())
    }

    pub fn set_named_metadata(&mut self, name: &str, nodes: Vec<MetadataId>) {
        match self.named_metadata.iter_mut().find(|(own, _)| own == name) {
            Some((_, old)) => *old = nodes,
            None => self.named_metadata.push((name.to_owned(), nodes)),
        }
    }

    pub fn metadata_kind(&self, name: &str) -> Option<KindId> {
        let is_it = |label: &super::Label| {
            label.table == LabelTable::MetadataKind && *label.text == *name.as_bytes()
        };
        self.labels.iter().position(is_it).map(|index| KindId(index as u32))
    }

    pub fn attachment(&self, symbol: SymbolId, kind: KindId) -> Option<MetadataId> {
        let pairs =
            self.operands[self.symbols[symbol.index()].attachments.range()].as_chunks::<2>().0;
        pairs.iter().find(|[own, _]| own.of_class(Class::Label) == Some(kind.0))?[1].metadata()
    }

    pub fn add_metadata_string(&mut self, text: &[u8]) -> MetadataId {
        let start = self.metadata_text.len();
        self.metadata_text.extend_from_slice(text);
        let operands = Span::new(start..self.metadata_text.len());
        self.add_node(
            Role::String,
            Record { code: metadata::STRINGS, defines_value: false, operands },
        )
    }

    /// # Panics
    /// If `constant` is not a constant of its own, free of symbols.
    pub fn add_metadata_constant(&mut self, constant: Value) -> MetadataId {
        let operand = Operand::of_value(constant, Form::Plain);
        assert!(operand.class() == Class::Constant && !self.mentions_symbols(operand));
        let ty = Operand::of_type(self.constant_type(ConstantId(operand.index())));
        let record = self.add_record(metadata::VALUE, &[ty, operand]);
        self.add_node(Role::Constant, record)
    }

    pub fn add_metadata_tuple(&mut self, items: &[MetadataId]) -> MetadataId {
        let operands: Vec<_> =
            items.iter().map(|item| Operand::new(Class::Metadata, Form::PlusOne, item.0)).collect();
        let record = self.add_record(metadata::NODE, &operands);
        self.add_node(Role::Uniqued, record)
    }

    /// DWARF 5 has one for each source file, which any edit to the file changes. They are optional.
    pub fn drop_source_checksums(&mut self) {
        const KIND_AND_VALUE: std::ops::Range<usize> = 3..5;
        for node in self.metadata.iter().filter(|node| node.record.code == metadata::FILE) {
            if let Some(fields) =
                self.operands[node.record.operands.range()].get_mut(KIND_AND_VALUE)
            {
                fields.fill(Operand::ZERO);
            }
        }
    }

    pub(crate) fn add_node(&mut self, role: Role, record: Record) -> MetadataId {
        self.metadata.push(Node { role, record });
        MetadataId(self.metadata.len() as u32 - 1)
    }

    /// Operand `index` of the node, if the node has this code and the operand is not null.
    pub(crate) fn node_field(&self, id: MetadataId, code: u8, index: usize) -> Option<MetadataId> {
        let record = Some(self.metadata[id.index()].record).filter(|record| record.code == code)?;
        self.operands(record).get(index)?.metadata()
    }
}
