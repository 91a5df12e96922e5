//! One operand in memory: what it refers to, and how the file spells the reference.

use crate::{ConstantId, LocalId, MetadataId, SymbolId, TypeId, Value};

/// Every table of a module has fewer entries than this.
pub const INDEX_LIMIT: u64 = 1 << 26;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// The index is the number itself.
    Literal,
    /// A number too big for the index, kept in a side table.
    Wide,
    Type,
    /// The type of the operand before it, which is defined later in the function.
    ForwardType,
    Symbol,
    Constant,
    Local,
    Metadata,
    Attributes,
    Label,
    /// A position among a function's instructions.
    Instruction,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Plain,
    /// Zero means none.
    PlusOne,
    /// Counted back from the next value, modulo 2^32.
    Relative,
    /// Counted back from the next value, with a sign bit.
    Signed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand(u32);

impl Operand {
    pub const ZERO: Self = Self::small(0);

    #[inline(always)]
    pub const fn new(class: Class, form: Form, index: u32) -> Self {
        Self(index << 6 | (form as u32) << 4 | class as u32)
    }

    pub const fn small(number: u32) -> Self {
        Self::new(Class::Literal, Form::Plain, number)
    }

    pub fn of_type(ty: TypeId) -> Self {
        Self::new(Class::Type, Form::Plain, ty.0)
    }

    pub fn of_value(value: Value, form: Form) -> Self {
        match value {
            Value::Symbol(id) => Self::new(Class::Symbol, form, id.0),
            Value::Constant(id) => Self::new(Class::Constant, form, id.0),
            Value::Local(id) => Self::new(Class::Local, form, id.0),
            Value::Metadata(id) => Self::new(Class::Metadata, form, id.0),
        }
    }

    #[inline(always)]
    pub fn class(self) -> Class {
        match self.0 & 15 {
            0 => Class::Literal,
            1 => Class::Wide,
            2 => Class::Type,
            3 => Class::ForwardType,
            4 => Class::Symbol,
            5 => Class::Constant,
            6 => Class::Local,
            7 => Class::Metadata,
            8 => Class::Attributes,
            9 => Class::Label,
            _ => Class::Instruction,
        }
    }

    #[inline(always)]
    pub fn form(self) -> Form {
        match self.0 >> 4 & 3 {
            0 => Form::Plain,
            1 => Form::PlusOne,
            2 => Form::Relative,
            _ => Form::Signed,
        }
    }

    #[inline(always)]
    pub fn index(self) -> u32 {
        self.0 >> 6
    }

    #[inline(always)]
    pub fn with_form(self, form: Form) -> Self {
        Self(self.0 & !0x30 | (form as u32) << 4)
    }

    /// The index, if the operand is of this class.
    #[inline(always)]
    pub fn of_class(self, class: Class) -> Option<u32> {
        (self.0 & 15 == class as u32).then_some(self.index())
    }

    pub fn ty(self) -> Option<TypeId> {
        self.of_class(Class::Type).map(TypeId)
    }

    pub fn metadata(self) -> Option<MetadataId> {
        self.of_class(Class::Metadata).map(MetadataId)
    }

    #[inline]
    pub fn value(self) -> Option<Value> {
        match self.class() {
            Class::Symbol => Some(Value::Symbol(SymbolId(self.index()))),
            Class::Constant => Some(Value::Constant(ConstantId(self.index()))),
            Class::Local => Some(Value::Local(LocalId(self.index()))),
            Class::Metadata => Some(Value::Metadata(MetadataId(self.index()))),
            _ => None,
        }
    }
}
