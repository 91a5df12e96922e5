//! Finds the calls that read a specialization constant, and what they read.

use fatlink_bitcode::{
    Attribute, AttributeSlot, Constant, Instruction, Listing, Module, Statement, SymbolId, Type,
    TypeId, Value,
};

use crate::Error;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Getter {
    Value,
    Alloca,
}

pub fn getter(module: &Module, symbol: SymbolId) -> Option<Getter> {
    let starts = |prefix| module.name(symbol).starts_with(prefix) && !module.is_defined(symbol);
    if starts("_Z37__sycl_getScalar2020SpecConstantValue")
        || starts("_Z40__sycl_getComposite2020SpecConstantValue")
    {
        return Some(Getter::Value);
    }
    starts("llvm.sycl.alloca").then_some(Getter::Alloca)
}

/// What the call does with the constant's value.
#[derive(Clone, Copy)]
pub enum Purpose {
    Return,
    /// The `sret` argument.
    StoreThrough(Value),
    Allocate {
        element: TypeId,
        alignment: u64,
    },
}

pub struct Site {
    pub call: Statement,
    pub name: String,
    /// In unoptimized code, the stores that carry the name to the call.
    pub name_stores: Vec<Statement>,
    /// The type of the constant. A `bool` is `i1` here, and a byte in memory.
    pub ty: TypeId,
    /// The `specialization_id`, whose first bytes are the default.
    pub initializer: Value,
    pub buffer: Value,
    pub purpose: Purpose,
}

pub fn untraceable() -> Error {
    Error::HandOver("reads a specialization constant in a way that fatlink cannot follow".into())
}

impl Site {
    pub fn all(module: &Module, listing: &Listing) -> Result<Vec<Self>, Error> {
        let as_getter = |value| getter(module, module.addressed_symbol(value)?);
        let calls = listing.statements().iter().filter(|statement| {
            module.values_in(statement).any(|value| as_getter(value).is_some())
        });
        calls.map(|call| Self::new(module, listing, call).ok_or_else(untraceable)).collect()
    }

    fn new(module: &Module, listing: &Listing, call: &Statement) -> Option<Self> {
        let Instruction::Call { signature, callee: Value::Symbol(callee), arguments } =
            module.instruction(call)?
        else {
            return None;
        };
        let Type::Function { result, parameters } = module.ty(signature) else { return None };
        let returned =
            module.type_attribute(callee, AttributeSlot::Parameter(0), Attribute::STRUCT_RETURN);
        let skipped = usize::from(returned.is_some());
        let &[name, variable, buffer, ..] = arguments.get(skipped..)? else { return None };
        let initializer =
            module.initializer(traced_symbol(module, listing, variable, &mut Vec::new())?)?;

        let (ty, purpose) = match (getter(module, callee)?, returned) {
            (Getter::Value, None) => (result, Purpose::Return),
            (Getter::Value, Some(ty)) => (ty, Purpose::StoreThrough(arguments[0])),
            (Getter::Alloca, _) => {
                let purpose = Purpose::Allocate {
                    element: *parameters.get(3)?,
                    alignment: module.unsigned(*arguments.get(4)?)?,
                };
                (innermost_field(module, initializer)?, purpose)
            }
        };
        let mut name_stores = Vec::new();
        let name = text_of(module, traced_symbol(module, listing, name, &mut name_stores)?)?;
        Some(Self { call: *call, name, name_stores, ty, initializer, buffer, purpose })
    }
}

/// Follows casts and, as unoptimized code has it, a local that is stored to once and then loaded.
fn traced_symbol(
    module: &Module,
    listing: &Listing,
    mut value: Value,
    stores: &mut Vec<Statement>,
) -> Option<SymbolId> {
    const MAX_STEPS: usize = 64;
    let step = |value| module.instruction(listing.definition(value)?);
    let uncast = |value| {
        let inner = |&value: &Value| match step(value)? {
            Instruction::Cast { value, .. } => Some(value),
            Instruction::Gep { base, indices, .. } => {
                indices.iter().all(|&index| module.integer(index) == Some(0)).then_some(base)
            }
            _ => None,
        };
        std::iter::successors(Some(value), inner).take(MAX_STEPS).last().unwrap_or(value)
    };
    for _ in 0..MAX_STEPS {
        value = uncast(value);
        let Some(Instruction::Load { pointer, .. }) = step(value) else {
            return module.addressed_symbol(value);
        };
        let local = Some(uncast(pointer))
            .filter(|&local| matches!(step(local), Some(Instruction::Alloca { .. })))?;
        let mut stored = listing.statements().iter().filter_map(|statement| {
            match module.instruction(statement)? {
                Instruction::Store { pointer, value, .. } if uncast(pointer) == local => {
                    stores.push(*statement);
                    Some(value)
                }
                _ => None,
            }
        });
        value = stored.next().filter(|&first| stored.all(|other| other == first))?;
    }
    None
}

fn text_of(module: &Module, variable: SymbolId) -> Option<String> {
    let Value::Constant(initializer) = module.initializer(variable)? else { return None };
    let Constant::Data(characters) = module.constant(initializer) else { return None };
    String::from_utf8(
        characters
            .into_iter()
            .map(|character| character as u8)
            .take_while(|&byte| byte != 0)
            .collect(),
    )
    .ok()
}

/// The integer type in a `specialization_id<T>`.
fn innermost_field(module: &Module, initializer: Value) -> Option<TypeId> {
    let Value::Constant(initializer) = initializer else { return None };
    let first_field = |&ty: &TypeId| match module.ty(ty) {
        Type::Struct { fields, .. } => fields.first().copied(),
        _ => None,
    };
    let innermost =
        std::iter::successors(Some(module.constant_type(initializer)), first_field).last()?;
    matches!(module.ty(innermost), Type::Integer { .. }).then_some(innermost)
}
