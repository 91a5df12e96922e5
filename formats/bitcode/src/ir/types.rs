//! Types. Each refers only to earlier ones.

use super::{Module, Record, Span, TypeId};
use crate::codes::ty;
use crate::operand::Operand;

pub(crate) struct TypeEntry {
    pub record: Record,
    pub name: Span,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    Void,
    Integer {
        bits: u32,
    },
    /// Raw memory, such as `b8`.
    Byte {
        bits: u32,
    },
    Half,
    BFloat,
    Float,
    Double,
    Pointer {
        address_space: u32,
    },
    Array {
        length: u64,
        element: TypeId,
    },
    Vector {
        length: u64,
        element: TypeId,
    },
    Struct {
        packed: bool,
        fields: Vec<TypeId>,
    },
    Function {
        result: TypeId,
        parameters: Vec<TypeId>,
    },
    /// `target("name", ...)`; [`Module::type_name`] has the name.
    Target,
    Other,
}

impl Module {
    pub fn types(&self) -> impl Iterator<Item = TypeId> + use<> {
        (0..self.types.len() as u32).map(TypeId)
    }

    pub fn ty(&self, id: TypeId) -> Type {
        let record = self.types[id.index()].record;
        let operands = self.operands(record);
        let number = || self.number(operands[0]);
        let part = || TypeId(operands[1].index());
        let parts = |from: usize| operands[from..].iter().filter_map(|part| part.ty()).collect();
        match record.code {
            ty::VOID => Type::Void,
            ty::INTEGER => Type::Integer { bits: number() as u32 },
            ty::BYTE => Type::Byte { bits: number() as u32 },
            ty::HALF => Type::Half,
            ty::BFLOAT => Type::BFloat,
            ty::FLOAT => Type::Float,
            ty::DOUBLE => Type::Double,
            ty::OPAQUE_POINTER => Type::Pointer { address_space: number() as u32 },
            ty::ARRAY => Type::Array { length: number(), element: part() },
            ty::VECTOR => Type::Vector { length: number(), element: part() },
            ty::STRUCT_ANON | ty::STRUCT_NAMED => {
                Type::Struct { packed: number() != 0, fields: parts(1) }
            }
            ty::FUNCTION => Type::Function { result: part(), parameters: parts(2) },
            ty::TARGET_TYPE => Type::Target,
            _ => Type::Other,
        }
    }

    /// Empty unless it is a named struct or a target type.
    pub fn type_name(&self, id: TypeId) -> &str {
        &self.names[self.types[id.index()].name.range()]
    }

    pub fn integer_type(&mut self, bits: u32) -> TypeId {
        self.intern_type(ty::INTEGER, &[Operand::small(bits)])
    }

    pub fn pointer_type(&mut self, address_space: u32) -> TypeId {
        let address_space = self.literal(address_space.into());
        self.intern_type(ty::OPAQUE_POINTER, &[address_space])
    }

    pub fn array_type(&mut self, length: u64, element: TypeId) -> TypeId {
        let length = self.literal(length);
        self.intern_type(ty::ARRAY, &[length, Operand::of_type(element)])
    }

    pub fn function_type(&mut self, result: TypeId, parameters: &[TypeId]) -> TypeId {
        let mut operands = vec![Operand::ZERO, Operand::of_type(result)];
        operands.extend(parameters.iter().copied().map(Operand::of_type));
        self.intern_type(ty::FUNCTION, &operands)
    }

    pub(crate) fn find_type(&self, code: u8, operands: &[Operand]) -> Option<TypeId> {
        let same = |entry: &TypeEntry| {
            entry.record.code == code && self.operands(entry.record) == operands
        };
        self.types.iter().position(same).map(|index| TypeId(index as u32))
    }

    fn intern_type(&mut self, code: u8, operands: &[Operand]) -> TypeId {
        self.find_type(code, operands).unwrap_or_else(|| {
            let record = self.add_record(code, operands);
            self.types.push(TypeEntry { record, name: Span::default() });
            TypeId(self.types.len() as u32 - 1)
        })
    }
}
