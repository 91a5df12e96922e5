use super::{Reader, text, unknown_record};
use crate::codes::metadata;
use crate::ir::metadata::Role;
use crate::ir::{Record, Span};
use crate::operand::Class;
use crate::schema::{self, Shape};
use crate::stream::Block;
use crate::{Error, Result};

impl Reader<'_> {
    pub(super) fn module_metadata(&mut self, block: Block) -> Result<()> {
        if self.scope.module_metadata.is_some() {
            return Err(Error::unsupported("module metadata after a function"));
        }
        let nodes = self.metadata(block)?;
        // Each of the two would need a function to live in.
        if self.module.metadata[nodes.range()].iter().any(|node| node.role == Role::FunctionLocal) {
            return Err(Error::unsupported("a function's own metadata outside the function"));
        }
        Ok(())
    }

    /// Returns the nodes that the block defines.
    pub(super) fn metadata(&mut self, mut block: Block) -> Result<Span> {
        let first = self.module.metadata.len();
        let mut list_name = None;
        while let Some(code) = self.stream.next_record(&mut block)? {
            let in_module = self.scope.module_metadata.is_none();
            match code {
                metadata::STRINGS => self
                    .stream
                    .metadata_strings(|string| _ = self.module.add_metadata_string(string))?,
                metadata::INDEX_OFFSET | metadata::INDEX => {}
                metadata::NAME if in_module => list_name = Some(text(&self.stream.operands)?),
                metadata::NAMED_NODE if in_module => {
                    let name = list_name
                        .take()
                        .ok_or_else(|| Error::damaged("named metadata has no name"))?;
                    let record = self.decode(code, schema::NAMED_METADATA, 0)?;
                    let nodes = self
                        .module
                        .operands(record)
                        .iter()
                        .filter_map(|node| node.metadata())
                        .collect();
                    self.module.named_metadata.push((name, nodes));
                }
                metadata::GLOBAL_DECL_ATTACHMENT if in_module => {
                    let owner = self
                        .stream
                        .operands
                        .first()
                        .and_then(|&number| self.scope.values.get(number as usize));
                    let owner = owner.and_then(|owner| owner.of_class(Class::Symbol));
                    let owner = owner.ok_or_else(|| {
                        Error::damaged("metadata is attached to an undefined symbol")
                    })?;
                    self.module.symbols[owner as usize].attachments = self.attachments(1)?;
                }
                _ => self.metadata_node(code)?,
            }
        }
        self.check_metadata_references()?;
        let nodes = Span::new(first..self.module.metadata.len());
        if self.scope.module_metadata.is_none() {
            return Ok(nodes);
        }
        let shared = self.module.metadata[nodes.range()]
            .iter()
            .filter(|node| matches!(node.role, Role::Distinct | Role::Uniqued));
        for node in shared {
            self.check_not_function_local(node.record.operands)?;
        }
        Ok(nodes)
    }

    pub(super) fn check_metadata_references(&self) -> Result<()> {
        if self.scope.metadata_needed > self.module.metadata.len() as u64 {
            return Err(Error::damaged("undefined metadata"));
        }
        Ok(())
    }

    pub(super) fn check_not_function_local(&self, operands: Span) -> Result<()> {
        let mut nodes =
            self.module.operands[operands.range()].iter().filter_map(|operand| operand.metadata());
        if nodes.any(|node| self.module.metadata[node.index()].role == Role::FunctionLocal) {
            return Err(Error::damaged("shared metadata refers to a function's own value"));
        }
        Ok(())
    }

    /// Decodes the current record, less its first `skipped` operands.
    #[inline(never)]
    pub(super) fn decode(&mut self, code: u8, shape: &Shape, skipped: usize) -> Result<Record> {
        self.scope.decode(&mut self.module, code, shape, &self.stream.operands[skipped..])
    }

    /// For the commonest records: given a constant shape, this compiles to code for that shape.
    #[inline(always)]
    pub(super) fn decode_inline(&mut self, code: u8, shape: &Shape) -> Result<Record> {
        self.scope.decode(&mut self.module, code, shape, &self.stream.operands)
    }

    pub(super) fn attachments(&mut self, skipped: usize) -> Result<Span> {
        let pairs =
            self.decode(metadata::ATTACHMENT, schema::SYMBOL_ATTACHMENTS, skipped)?.operands;
        self.sort_attachments(pairs);
        Ok(pairs)
    }

    /// The file orders them by kind number, which depends on the rest of the module; names do not.
    pub(super) fn sort_attachments(&mut self, pairs: Span) {
        let labels = &self.module.labels;
        let pairs = self.module.operands[pairs.range()].as_chunks_mut::<2>().0;
        pairs.sort_by_key(|[kind, _]| &labels[kind.index() as usize].text);
    }

    fn metadata_node(&mut self, code: u8) -> Result<()> {
        let record = if matches!(code, metadata::NODE | metadata::DISTINCT_NODE) {
            self.decode_inline(code, schema::TUPLE)?
        } else {
            let shape = schema::of_metadata(code, &self.stream.operands);
            self.decode(code, shape.ok_or_else(|| unknown_record(code, "metadata"))?, 0)?
        };
        let role = match (code, self.module.operands(record)) {
            (metadata::VALUE, [_, value]) if value.class() == Class::Local => Role::FunctionLocal,
            (metadata::VALUE, &[_, value]) => {
                self.note_weak_use(value);
                Role::Constant
            }
            (metadata::ARG_LIST, _) => Role::FunctionLocal,
            (metadata::NODE, _) => Role::Uniqued,
            (metadata::DISTINCT_NODE, _) => Role::Distinct,
            _ if self.stream.operands[0] & 1 == 1 => Role::Distinct,
            _ => Role::Uniqued,
        };
        self.module.add_node(role, record);
        Ok(())
    }
}
