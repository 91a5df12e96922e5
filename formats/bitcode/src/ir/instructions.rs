//! A function's instructions, for the few passes that need to look at them.

use super::types::Type;
use super::{LocalId, MetadataId, Module, Record, Span, SymbolId, TypeId, Value};
use crate::codes::{function, metadata, ty};
use crate::operand::{Class, Operand};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CastKind(pub(crate) u32);

impl CastKind {
    pub const TRUNCATE: Self = Self(0);
}

/// Alignments are in bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Instruction {
    Alloca { ty: TypeId, count: Value, alignment: u64 },
    Load { ty: TypeId, pointer: Value, alignment: u64 },
    Store { pointer: Value, value: Value, alignment: u64 },
    Cast { kind: CastKind, value: Value, ty: TypeId },
    Gep { flags: u32, source: TypeId, base: Value, indices: Vec<Value> },
    Call { signature: TypeId, callee: Value, arguments: Vec<Value> },
}

/// One instruction, with the records that belong to it.
#[derive(Clone, Copy, Debug)]
pub struct Statement {
    pub result: Option<Value>,
    pub(crate) position: usize,
    pub(crate) record: Record,
    pub(crate) location: Option<Record>,
    /// Operand bundles, the instruction, its location and its debug records.
    pub(crate) records: Span,
}

#[derive(Clone, Debug)]
pub struct SourceLine {
    pub file: String,
    pub line: u64,
}

/// A function's statements, and which of them defines each value.
pub struct Listing {
    pub(crate) function: SymbolId,
    pub(crate) argument_count: usize,
    pub(crate) statements: Vec<Statement>,
    pub(crate) definitions: Vec<usize>,
}

pub(crate) fn is_debug_record(code: u8) -> bool {
    (function::DEBUG_VALUE..=function::DEBUG_DECLARE_VALUE).contains(&code)
}

pub(crate) fn is_instruction(code: u8) -> bool {
    !is_debug_record(code)
        && !matches!(
            code,
            function::DEBUG_LOC | function::DEBUG_LOC_AGAIN | function::OPERAND_BUNDLE
        )
}

impl Statement {
    pub(crate) fn ends_block(&self) -> bool {
        matches!(
            self.record.code,
            function::RET | function::BR | function::SWITCH | function::UNREACHABLE
        )
    }
}

impl Listing {
    /// The statements before this one in its basic block, nearest first.
    pub fn preceding(&self, statement: &Statement) -> impl Iterator<Item = &Statement> + use<'_> {
        self.statements[..statement.position]
            .iter()
            .rev()
            .take_while(|earlier| !earlier.ends_block())
    }

    pub fn statements(&self) -> &[Statement] {
        &self.statements
    }

    /// `None` for anything but an instruction's result.
    pub fn definition(&self, value: Value) -> Option<&Statement> {
        let Value::Local(local) = value else { return None };
        Some(
            &self.statements
                [*self.definitions.get(local.index().checked_sub(self.argument_count)?)?],
        )
    }
}

impl Module {
    /// Empty for a declaration.
    pub fn listing(&self, function: SymbolId) -> Listing {
        let body = self.symbols[function.index()].body.unwrap_or_default();
        let argument_count = body.argument_count as usize;
        let (mut statements, mut definitions) = (Vec::<Statement>::new(), Vec::new());
        let mut last_location = None;
        let mut start = body.instructions.start as usize;
        for at in body.instructions.range() {
            let record = self.body_records[at];
            if record.code == function::OPERAND_BUNDLE {
                continue;
            }
            if is_instruction(record.code) {
                let position = statements.len();
                let local = LocalId((argument_count + definitions.len()) as u32);
                let result = record.defines_value.then_some(Value::Local(local));
                definitions.extend(result.map(|_| position));
                statements.push(Statement {
                    result,
                    position,
                    record,
                    location: None,
                    records: Span::new(start..at),
                });
            }
            start = at + 1;
            let Some(statement) = statements.last_mut() else { continue };
            statement.records.end = start as u32;
            if record.code == function::DEBUG_LOC {
                last_location = Some(record);
            }
            if matches!(record.code, function::DEBUG_LOC | function::DEBUG_LOC_AGAIN) {
                statement.location = last_location;
            }
        }
        Listing { function, argument_count, statements, definitions }
    }

    /// `None` for the instructions that [`Instruction`] does not describe.
    pub fn instruction(&self, statement: &Statement) -> Option<Instruction> {
        let operands = self.operands(statement.record);
        let mut values = self.values_in(statement);
        let ty = operands.iter().find_map(|operand| operand.ty());
        let mut numbers = operands.iter().filter_map(|operand| operand.of_class(Class::Literal));
        let alignment = |exponent: u32| 1u64.checked_shl(exponent).map(|power| power / 2);
        Some(match statement.record.code {
            function::ALLOCA => {
                let packed = numbers.next()?;
                let exponent = packed & 31 | (packed >> 8 & 7) << 5;
                Instruction::Alloca {
                    ty: ty?,
                    count: values.next()?,
                    alignment: alignment(exponent)?,
                }
            }
            function::LOAD => Instruction::Load {
                ty: ty?,
                pointer: values.next()?,
                alignment: alignment(numbers.next()?)?,
            },
            function::STORE => Instruction::Store {
                pointer: values.next()?,
                value: values.next()?,
                alignment: alignment(numbers.next()?)?,
            },
            function::CAST => Instruction::Cast {
                kind: CastKind(numbers.next()?),
                value: values.next()?,
                ty: ty?,
            },
            function::GEP => Instruction::Gep {
                flags: numbers.next()?,
                source: ty?,
                base: values.next()?,
                indices: values.collect(),
            },
            function::CALL => Instruction::Call {
                signature: ty?,
                callee: values.next()?,
                arguments: values.collect(),
            },
            _ => return None,
        })
    }

    pub fn values_in(&self, statement: &Statement) -> impl Iterator<Item = Value> + use<'_> {
        self.operands(statement.record).iter().filter_map(|operand| operand.value())
    }

    /// The types that the instruction names, and those of its constants.
    pub fn types_in(&self, statement: &Statement) -> impl Iterator<Item = TypeId> + use<'_> {
        self.operands(statement.record).iter().filter_map(|operand| match operand.value() {
            Some(Value::Constant(id)) => Some(self.constant_type(id)),
            _ => operand.ty(),
        })
    }

    /// For an atomic instruction, the value that it reads or writes.
    pub fn atomic_value(&self, statement: &Statement) -> Option<Value> {
        match statement.record.code {
            function::LOADATOMIC => statement.result,
            function::STOREATOMIC | function::CMPXCHG | function::ATOMICRMW => {
                self.values_in(statement).nth(1)
            }
            _ => None,
        }
    }

    /// `None` where the records do not say, as for a comparison or an extracted element.
    pub fn type_of(&self, listing: &Listing, mut value: Value) -> Option<TypeId> {
        let pointer = |space| self.find_type(ty::OPAQUE_POINTER, &[Operand::small(space)]);
        // Unreachable code may define a value by itself.
        for _ in 0..=listing.statements.len() {
            let statement = match (value, listing.definition(value)) {
                (_, Some(statement)) => statement,
                (Value::Constant(id), _) => return Some(self.constant_type(id)),
                (Value::Symbol(id), _) => return pointer(self.address_space(id)),
                (Value::Local(argument), _) => match self.ty(self.symbol_type(listing.function)) {
                    Type::Function { parameters, .. } => {
                        return parameters.get(argument.index()).copied();
                    }
                    _ => return None,
                },
                (Value::Metadata(_), _) => return None,
            };
            let operands = self.operands(statement.record);
            let named = || operands.iter().find_map(|operand| operand.ty());
            use function::*;
            value = match statement.record.code {
                CAST | LOAD | LOADATOMIC | PHI => return named(),
                ALLOCA => {
                    return pointer(
                        operands.get(4).map_or(self.stack_address_space(), |space| space.index()),
                    );
                }
                CALL => return self.operands(self.types[named()?.index()].record)[1].ty(),
                BINOP | UNOP | FREEZE | VSELECT | INSERTELT | INSERTVAL | GEP => {
                    self.values_in(statement).next()?
                }
                ATOMICRMW => self.atomic_value(statement)?,
                _ => return None,
            };
        }
        None
    }

    fn stack_address_space(&self) -> u32 {
        self.data_layout
            .split('-')
            .find_map(|entry| entry.strip_prefix('A')?.parse().ok())
            .unwrap_or(0)
    }

    /// Where the statement was written, then each place where that was inlined.
    pub fn source_lines(&self, statement: &Statement) -> Vec<SourceLine> {
        const MAX_INLINING_DEPTH: usize = 256;
        let mut lines = Vec::new();
        // An instruction's location and a location node both hold: line, column, scope, inlined-at.
        let mut next = statement.location.map(|record| self.operands(record));
        while let Some(&[line, _, scope, inlined_at, ..]) = next
            && lines.len() < MAX_INLINING_DEPTH
        {
            let file =
                scope.metadata().and_then(|scope| self.file_of_scope(scope)).unwrap_or_default();
            lines.push(SourceLine {
                file: String::from_utf8_lossy(file).into_owned(),
                line: self.number(line),
            });
            let outer = inlined_at.metadata().map(|id| self.metadata[id.index()].record);
            next = outer
                .filter(|record| record.code == metadata::LOCATION)
                .map(|record| &self.operands(record)[1..]);
        }
        lines
    }

    fn file_of_scope(&self, scope: MetadataId) -> Option<&[u8]> {
        let fields = [
            (metadata::SUBPROGRAM, 4),
            (metadata::LEXICAL_BLOCK, 2),
            (metadata::LEXICAL_BLOCK_FILE, 2),
        ];
        let file =
            fields.into_iter().find_map(|(code, index)| self.node_field(scope, code, index))?;
        self.metadata_string(self.node_field(file, metadata::FILE, 1)?)
    }
}
