//! Questions about a symbol that decide where it may go: who can change it, what it weighs, and
//! how its code treats functions and numbers.

use super::instructions::{Statement, is_instruction};
use super::{Module, Record, SymbolId, Value};
use crate::codes::function;
use crate::{Constant, SymbolKind};

/// Fields of a variable's record.
const FLAGS: usize = 1;
const EXTERNALLY_INITIALIZED: usize = 9;
/// A field of a function's record.
const UNNAMED_ADDRESS: usize = 9;

/// What a linker does when another module has a symbol of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binding {
    /// A second strong definition is an error.
    Strong,
    /// It yields to a strong definition, which may differ. A weak declaration may stay undefined.
    Weak,
    /// All definitions are equivalent, so any one serves.
    Odr,
    /// The linker joins the arrays.
    Appending,
    Local,
}

impl Module {
    pub fn binding(&self, symbol: SymbolId) -> Binding {
        match self.symbol_field(symbol, |fields| fields.linkage).index() {
            2 => Binding::Appending,
            3 | 9 | 13 | 14 => Binding::Local,
            1 | 4 | 7 | 8 | 16 | 18 => Binding::Weak,
            10 | 11 | 12 | 17 | 19 => Binding::Odr,
            _ => Binding::Strong,
        }
    }

    /// Whether it is a variable that code or the host may change.
    pub fn is_writable(&self, symbol: SymbolId) -> bool {
        let field = |at| self.number(self.symbol_field(symbol, |_| at));
        self.kind(symbol) == SymbolKind::Variable
            && (field(FLAGS) & 1 == 0 || field(EXTERNALLY_INITIALIZED) != 0)
    }

    /// The optimizer marks each function so whose address its module does not compare.
    pub fn has_unnamed_address(&self, function: SymbolId) -> bool {
        self.number(self.symbol_field(function, |_| UNNAMED_ADDRESS)) != 0
    }

    /// Without debug records. Empty for anything but a defined function.
    pub(crate) fn instruction_records(&self, symbol: SymbolId) -> impl Iterator<Item = Record> {
        let body = self.symbols[symbol.index()].body.unwrap_or_default();
        let records = self.body_records[body.instructions.range()].iter().copied();
        records.filter(|record| is_instruction(record.code))
    }

    pub fn instruction_count(&self, symbol: SymbolId) -> usize {
        self.instruction_records(symbol).count()
    }

    /// Whether its code calls through a pointer, or takes the address of a function.
    pub fn handles_function_pointers(&self, symbol: SymbolId) -> bool {
        let is_function = |value| {
            self.addressed_symbol(value)
                .is_some_and(|symbol| self.kind(symbol) == SymbolKind::Function)
        };
        self.instruction_records(symbol).any(|record| {
            let mut operands = self.operands(record).iter().copied();
            let callee = (record.code == function::CALL)
                .then(|| operands.find_map(|operand| operand.value()))
                .flatten();
            callee.is_some_and(|callee| self.is_function_pointer(callee))
                || operands
                    .filter(|&operand| self.mentions_symbols(operand))
                    .any(|operand| operand.value().is_some_and(is_function))
        })
    }

    /// The vector or aggregate whose elements the statement picks or rearranges.
    pub fn extracted_from(&self, statement: &Statement) -> Option<Value> {
        use function::{EXTRACTELT, EXTRACTVAL, SHUFFLEVEC};
        let picks = matches!(statement.record.code, EXTRACTELT | EXTRACTVAL | SHUFFLEVEC);
        if picks { self.values_in(statement).next() } else { None }
    }

    /// Whether a call of `callee` is indirect.
    pub fn is_function_pointer(&self, callee: Value) -> bool {
        self.addressed_symbol(callee).is_none()
            && !matches!(callee, Value::Constant(id) if self.constant(id) == Constant::InlineAssembly)
    }
}

impl Statement {
    /// An operator or an atomic update, as opposed to a move, a comparison or a conversion.
    pub fn is_arithmetic(&self) -> bool {
        use function::{ATOMICRMW, BINOP, UNOP};
        matches!(self.record.code, BINOP | UNOP | ATOMICRMW)
    }
}
