use super::{Reader, unknown_record};
use crate::codes::{block, function, symtab, ty};
use crate::ir::instructions::is_instruction;
use crate::ir::symbols::Body;
use crate::ir::{Record, Span};
use crate::operand::{Class, Form, Operand};
use crate::schema::Shape;
use crate::stream::{Block, Entry};
use crate::{Error, Result, SymbolId, schema};

/// The parts of a function's block, in the order that LLVM writes them.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Part {
    Start,
    Constants,
    Metadata,
    Instructions,
    Names,
    Attachments,
}

impl Reader<'_> {
    pub(super) fn function(&mut self, mut block: Block) -> Result<()> {
        let id = self
            .awaiting_body
            .pop_front()
            .ok_or_else(|| Error::damaged("a body for no function"))?;
        let module_values = self.scope.values.len();
        let mut body = Body { argument_count: self.enter_function(id)?, ..Body::default() };
        let mut instruction_count = 0;
        let mut current = Part::Start;
        let mut advance = |part| {
            let in_order = part > current || (part == current && part == Part::Instructions);
            current = part;
            if in_order {
                Ok(())
            } else {
                Err(Error::unsupported("a function's parts in an unknown order"))
            }
        };
        body.instructions = self.records_from(self.module.body_records.len());
        while let Some(entry) = self.stream.next(&mut block)? {
            match entry {
                Entry::Record(function::DECLAREBLOCKS) => {
                    body.block_count = self.stream.operands.first().copied().unwrap_or(0);
                }
                Entry::Record(code) => {
                    advance(Part::Instructions)?;
                    self.instruction(code)?;
                    body.instructions.end += 1;
                    instruction_count += u32::from(is_instruction(code));
                }
                Entry::Block(inner) => match inner.id {
                    block::CONSTANTS => {
                        advance(Part::Constants).and_then(|()| self.constants(inner))?
                    }
                    block::METADATA => {
                        body.metadata =
                            advance(Part::Metadata).and_then(|()| self.metadata(inner))?
                    }
                    block::VALUE_SYMTAB => {
                        body.value_names =
                            advance(Part::Names).and_then(|()| self.value_names(inner))?;
                    }
                    block::METADATA_ATTACHMENT => {
                        advance(Part::Attachments)?;
                        body.attachments =
                            self.function_attachments(inner, id, instruction_count)?;
                    }
                    block::USELIST => self.stream.skip(inner),
                    other => return Err(Error::unsupported(format!("unknown block {other}"))),
                },
            }
        }
        let results = self.scope.next_value - self.scope.values.len() as u32;
        if self.scope.locals_needed > body.argument_count + results {
            return Err(Error::damaged("a function refers to an undefined value"));
        }
        self.check_metadata_references()?;
        self.check_not_function_local(self.module.symbols[id.index()].attachments)?;
        self.scope.values.truncate(module_values);
        self.scope.argument_count = 0;
        self.module.symbols[id.index()].body = Some(body);
        Ok(())
    }

    /// Returns the number of arguments.
    fn enter_function(&mut self, id: SymbolId) -> Result<u32> {
        let signature = self.module.types[self.module.symbol_type(id).index()].record;
        if signature.code != ty::FUNCTION {
            return Err(Error::damaged("a function's type is not a function type"));
        }
        let count = self.module.operands(signature).len() as u32 - 2;
        self.stream.charge(count as usize)?;
        let scope = &mut self.scope;
        scope.values.extend((0..count).map(|index| Operand::new(Class::Local, Form::Plain, index)));
        scope.argument_count = count;
        scope.next_value = scope.values.len() as u32;
        scope.locals_needed = 0;
        let all_metadata = self.module.metadata.len() as u64;
        scope.metadata_shift = all_metadata - *scope.module_metadata.get_or_insert(all_metadata);
        Ok(count)
    }

    fn records_from(&self, start: usize) -> Span {
        Span::new(start..self.module.body_records.len())
    }

    #[inline]
    fn instruction(&mut self, code: u8) -> Result<()> {
        use function::*;
        macro_rules! decode {
            ($($common:ident)*) => {
                match code {
                    $($common => self.decode_inline(code, self.instruction_shape($common)?),)*
                    _ => self.decode(code, self.instruction_shape(code)?, 0),
                }
            };
        }
        let record = decode!(BINOP CMP2 CAST BR PHI GEP LOAD STORE DEBUG_LOC)?;
        let defines_value = match code {
            CALL => self.call_has_result(record),
            RET | BR | SWITCH | UNREACHABLE | STORE | STOREATOMIC | FENCE => false,
            DEBUG_VALUE_SIMPLE => {
                self.note_weak_use(self.module.operands(record)[3]);
                false
            }
            _ => is_instruction(code),
        };
        self.scope.next_value += u32::from(defines_value);
        self.module.body_records.push(Record { defines_value, ..record });
        Ok(())
    }

    #[inline(always)]
    fn instruction_shape(&self, code: u8) -> Result<&'static Shape> {
        schema::of_instruction(code, &self.stream.operands)
            .ok_or_else(|| unknown_record(code, "instruction"))
    }

    fn call_has_result(&self, call: Record) -> bool {
        let module = &self.module;
        let signature = module.operands(call).iter().find_map(|operand| operand.ty());
        let result = signature
            .and_then(|signature| module.operands(module.types[signature.index()].record)[1].ty());
        result.is_some_and(|result| module.types[result.index()].record.code != ty::VOID)
    }

    fn value_names(&mut self, mut block: Block) -> Result<Span> {
        let start = self.module.body_records.len();
        while let Some(code) = self.stream.next_record(&mut block)? {
            let record = match code {
                symtab::ENTRY => self.decode(code, schema::VALUE_NAME, 0)?,
                symtab::BBENTRY => self.decode(code, schema::BLOCK_NAME, 0)?,
                _ => return Err(unknown_record(code, "name")),
            };
            if matches!(self.module.operands(record)[0].class(), Class::Symbol | Class::Constant) {
                return Err(Error::damaged("a function names a value that is not its own"));
            }
            self.module.body_records.push(record);
        }
        Ok(self.records_from(start))
    }

    /// A record with an even number of operands is about the function itself.
    fn function_attachments(
        &mut self,
        mut block: Block,
        id: SymbolId,
        instruction_count: u32,
    ) -> Result<Span> {
        let start = self.module.body_records.len();
        while let Some(code) = self.stream.next_record(&mut block)? {
            if code != crate::codes::metadata::ATTACHMENT {
                return Err(unknown_record(code, "attachment"));
            }
            if self.stream.operands.len().is_multiple_of(2) {
                self.module.symbols[id.index()].attachments = self.attachments(0)?;
                continue;
            }
            let record = self.decode_inline(code, schema::INSTRUCTION_ATTACHMENTS)?;
            if self.module.operands(record)[0].index() >= instruction_count {
                return Err(Error::damaged("metadata is attached to an undefined instruction"));
            }
            self.sort_attachments(Span { start: record.operands.start + 1, ..record.operands });
            self.module.body_records.push(record);
        }
        Ok(self.records_from(start))
    }
}
