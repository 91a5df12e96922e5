//! Constants, each stored once and after its parts.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use super::types::Type;
use super::{ConstantId, Module, Record, SymbolId, TypeId, Value};
use crate::codes::constant;
use crate::operand::{Class, Form, Operand};
use crate::stream::{decode_signed, encode_signed};

/// One number of vector type stands for that many copies of itself.
const MAX_LANES: u64 = 1 << 16;

pub(crate) struct ConstantEntry {
    pub ty: TypeId,
    pub record: Record,
    pub mentions_symbols: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Constant {
    /// All bytes zero.
    Null,
    /// `undef` or `poison`.
    Undefined,
    /// Sign-extended.
    Integer(i64),
    Float {
        bits: u64,
    },
    Aggregate(Vec<Value>),
    /// An array or vector of numbers, as their bits.
    Data(Vec<u64>),
    /// A cast, or a `getelementptr` that adds nothing.
    SameAddress(Value),
    InlineAssembly,
    Other,
}

impl Module {
    pub fn constant(&self, id: ConstantId) -> Constant {
        let record = self.constants[id.index()].record;
        let operands = self.operands(record);
        let numbers = operands.iter().map(|&operand| self.number(operand));
        let mut values = operands.iter().filter_map(|operand| operand.value());
        if let (constant::INTEGER | constant::FLOAT, Type::Vector { length, element }) =
            (record.code, self.ty(self.constant_type(id)))
        {
            let lane = match (self.ty(element), operands) {
                (Type::Integer { bits: bits @ 1..=64 }, &[number]) => {
                    decode_signed(self.number(number)) as u64 & u64::MAX >> (64 - bits)
                }
                (_, &[bits]) if record.code == constant::FLOAT => self.number(bits),
                _ => return Constant::Other,
            };
            return match length {
                ..=MAX_LANES => Constant::Data(vec![lane; length as usize]),
                _ => Constant::Other,
            };
        }
        match record.code {
            constant::NULL => Constant::Null,
            constant::UNDEF | constant::POISON => Constant::Undefined,
            constant::INTEGER => Constant::Integer(decode_signed(self.number(operands[0]))),
            constant::FLOAT if operands.len() == 1 => {
                Constant::Float { bits: self.number(operands[0]) }
            }
            constant::AGGREGATE => Constant::Aggregate(values.collect()),
            constant::STRING | constant::DATA => Constant::Data(numbers.collect()),
            constant::CSTRING => Constant::Data(numbers.chain([0]).collect()),
            constant::CAST | constant::GEP | constant::GEP_OLD | constant::INBOUNDS_GEP => {
                match values.next() {
                    Some(base) if values.all(|index| self.integer(index) == Some(0)) => {
                        Constant::SameAddress(base)
                    }
                    _ => Constant::Other,
                }
            }
            constant::INLINEASM => Constant::InlineAssembly,
            _ => Constant::Other,
        }
    }

    pub fn has_inline_assembly(&self) -> bool {
        self.constants.iter().any(|constant| constant.record.code == constant::INLINEASM)
    }

    pub fn constant_type(&self, id: ConstantId) -> TypeId {
        self.constants[id.index()].ty
    }

    /// Sign-extended, so `i1 true` is -1.
    pub fn integer(&self, value: Value) -> Option<i64> {
        let Value::Constant(id) = value else { return None };
        let entry = &self.constants[id.index()];
        match entry.record.code {
            constant::INTEGER => Some(decode_signed(self.number(self.operands(entry.record)[0]))),
            constant::NULL if matches!(self.ty(entry.ty), Type::Integer { .. }) => Some(0),
            _ => None,
        }
    }

    pub fn unsigned(&self, value: Value) -> Option<u64> {
        let Value::Constant(id) = value else { return None };
        let Type::Integer { bits } = self.ty(self.constant_type(id)) else { return None };
        Some(self.integer(value)? as u64 & u64::MAX >> (64 - bits.clamp(1, 64)))
    }

    /// The symbol whose address this constant is, behind any casts.
    pub fn addressed_symbol(&self, mut value: Value) -> Option<SymbolId> {
        loop {
            value = match value {
                Value::Symbol(symbol) => return Some(symbol),
                Value::Constant(id) => match self.constant(id) {
                    Constant::SameAddress(inner) => inner,
                    _ => return None,
                },
                _ => return None,
            };
        }
    }

    /// An integer or floating-point number of up to 64 bits.
    pub fn scalar_constant(&mut self, ty: TypeId, bits: u64) -> Value {
        let (code, number) = match self.ty(ty) {
            Type::Integer { bits: width } => {
                let unused = 64 - width.clamp(1, 64);
                (constant::INTEGER, encode_signed((bits << unused) as i64 >> unused))
            }
            _ => (constant::FLOAT, bits),
        };
        let operand = self.literal(number);
        Value::Constant(match number {
            0 => self.intern_constant(ty, constant::NULL, &[]),
            _ => self.intern_constant(ty, code, &[operand]),
        })
    }

    pub fn integer_constant(&mut self, width: u32, bits: u64) -> Value {
        let ty = self.integer_type(width);
        self.scalar_constant(ty, bits)
    }

    pub fn undefined_constant(&mut self, ty: TypeId) -> Value {
        Value::Constant(self.intern_constant(ty, constant::UNDEF, &[]))
    }

    /// `parts` are constants or symbols.
    pub fn aggregate_constant(&mut self, ty: TypeId, parts: &[Value]) -> Value {
        let operands: Vec<_> =
            parts.iter().map(|&part| Operand::of_value(part, Form::Plain)).collect();
        let code = if parts.is_empty() { constant::NULL } else { constant::AGGREGATE };
        Value::Constant(self.intern_constant(ty, code, &operands))
    }

    #[inline]
    pub(crate) fn mentions_symbols(&self, operand: Operand) -> bool {
        match operand.class() {
            Class::Symbol => true,
            Class::Constant => self.constants[operand.index() as usize].mentions_symbols,
            _ => false,
        }
    }

    pub(crate) fn intern_constant(
        &mut self,
        ty: TypeId,
        code: u8,
        operands: &[Operand],
    ) -> ConstantId {
        let hash = FxBuildHasher.hash_one((ty, code, operands));
        let same = |id: &ConstantId| {
            let entry = &self.constants[id.index()];
            (entry.ty, entry.record.code, self.operands(entry.record)) == (ty, code, operands)
        };
        if let Some(&id) = self.constant_index.find(hash, same) {
            return id;
        }
        let id = ConstantId(self.constants.len() as u32);
        let mentions_symbols = operands.iter().any(|&operand| self.mentions_symbols(operand));
        let record = self.add_record(code, operands);
        self.constants.push(ConstantEntry { ty, record, mentions_symbols });
        self.constant_index.insert_unique(hash, id, |id| {
            let entry = &self.constants[id.index()];
            FxBuildHasher.hash_one((
                entry.ty,
                entry.record.code,
                &self.operands[entry.record.operands.range()],
            ))
        });
        id
    }
}
