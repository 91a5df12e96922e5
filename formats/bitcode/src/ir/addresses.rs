//! What a function does with the addresses that it is given.

use rustc_hash::FxHashSet;

use super::instructions::{Instruction, Statement};
use super::{LocalId, Module, SymbolId, Value};
use crate::codes::function;
use crate::{Type, TypeId};

/// How a statement uses one of its values, if that is an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressUse {
    /// The statement's result is an address in the same object.
    Derives(Value),
    /// The callee gets it as `parameter`. `result` is the call's, if that is an address.
    Passes { callee: SymbolId, parameter: Value, result: Option<Value> },
    /// It is stored, returned, or turned into a number.
    Escapes,
}

impl Module {
    /// Leaves out loads and stores through an address, and comparisons, which keep nothing of it.
    pub fn address_uses(&self, statement: &Statement) -> Vec<(Value, AddressUse)> {
        let is_pointer = |ty: TypeId| matches!(self.ty(ty), Type::Pointer { .. });
        let of_all = |usage| self.values_in(statement).map(|value| (value, usage)).collect();
        let derived = || statement.result.map_or(AddressUse::Escapes, AddressUse::Derives);
        match self.instruction(statement) {
            Some(Instruction::Load { .. } | Instruction::Alloca { .. }) => Vec::new(),
            Some(Instruction::Store { value, .. }) => vec![(value, AddressUse::Escapes)],
            Some(Instruction::Gep { .. }) => of_all(derived()),
            Some(Instruction::Cast { ty, .. }) if is_pointer(ty) => of_all(derived()),
            Some(Instruction::Call { signature, callee, arguments }) => {
                let returns_address = matches!(self.ty(signature), Type::Function { result, .. } if is_pointer(result));
                let result = if returns_address { statement.result } else { None };
                let usage = |position| match self.addressed_symbol(callee) {
                    Some(callee) => AddressUse::Passes {
                        callee,
                        parameter: Value::Local(LocalId(position)),
                        result,
                    },
                    None => AddressUse::Escapes,
                };
                arguments.into_iter().zip((0..).map(usage)).collect()
            }
            _ => match statement.record.code {
                function::CMP2 | function::LOADATOMIC => Vec::new(),
                function::PHI | function::VSELECT | function::FREEZE => of_all(derived()),
                _ => of_all(AddressUse::Escapes),
            },
        }
    }

    /// The symbols that `value` is, or that a constant is computed from.
    pub fn symbols_in(&self, value: Value) -> Vec<SymbolId> {
        let (mut symbols, mut pending, mut seen) = (Vec::new(), vec![value], FxHashSet::default());
        while let Some(value) = pending.pop() {
            match value {
                Value::Symbol(symbol) => symbols.push(symbol),
                Value::Constant(id) => {
                    let entry = &self.constants[id.index()];
                    if entry.mentions_symbols && seen.insert(id) {
                        let parts = self.operands(entry.record).iter();
                        pending.extend(parts.filter_map(|operand| operand.value()));
                    }
                }
                _ => {}
            }
        }
        symbols
    }
}
