//! Functions, variables and aliases.

use super::{Module, Record, Span, SymbolId, TypeId, Value};
use crate::codes::module;
use crate::operand::{Form, Operand};

pub(crate) struct Symbol {
    pub name: Span,
    pub record: Record,
    /// Operands: pairs of a kind and a node.
    pub attachments: Span,
    pub body: Option<Body>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Body {
    pub block_count: u64,
    pub argument_count: u32,
    /// The metadata nodes that came with this function; those that name its values stay in it.
    pub metadata: Span,
    pub instructions: Span,
    pub value_names: Span,
    pub attachments: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Variable,
    Alias,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// Another module may rely on it: external, weak, common or appending.
    Retained,
    /// May go if unused here: `linkonce` or `available_externally`.
    Discardable,
    /// Internal or private.
    Local,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CallingConvention(pub(crate) u32);

impl CallingConvention {
    const PTX_KERNEL: Self = Self(71);
    pub const SPIR_FUNCTION: Self = Self(75);
    pub const SPIR_KERNEL: Self = Self(76);
    const AMDGPU_KERNEL: Self = Self(91);

    pub fn is_kernel(self) -> bool {
        matches!(self, Self::SPIR_KERNEL | Self::PTX_KERNEL | Self::AMDGPU_KERNEL)
    }
}

/// Where the fields of a symbol's record are. Absent ones read as zero.
pub(crate) struct Fields {
    pub linkage: usize,
    pub visibility: usize,
    pub dll_storage: usize,
    pub comdat: usize,
    pub attributes: usize,
    pub dso_local: usize,
    /// A variable's initializer, or what an alias stands for.
    pub initializer: usize,
    pub convention: usize,
    pub is_declaration: usize,
}

pub(crate) const EXTERNAL_LINKAGE: u32 = 0;
pub(crate) const INTERNAL_LINKAGE: u32 = 3;
const LINKONCE_LINKAGE: u32 = 18;
const ABSENT: usize = usize::MAX;
const FUNCTION_FIELDS: Fields = Fields {
    convention: 1,
    is_declaration: 2,
    linkage: 3,
    attributes: 4,
    visibility: 7,
    dll_storage: 11,
    comdat: 12,
    dso_local: 15,
    initializer: ABSENT,
};
const FUNCTION_ADDRESS_SPACE: usize = 16;
const VARIABLE_FIELDS: Fields = Fields {
    initializer: 2,
    linkage: 3,
    visibility: 6,
    dll_storage: 10,
    comdat: 11,
    attributes: 12,
    dso_local: 13,
    convention: ABSENT,
    is_declaration: ABSENT,
};
const ALIAS_FIELDS: Fields = Fields {
    initializer: 2,
    linkage: 3,
    visibility: 4,
    dll_storage: 5,
    dso_local: 8,
    comdat: ABSENT,
    attributes: ABSENT,
    convention: ABSENT,
    is_declaration: ABSENT,
};

impl Fields {
    pub fn of(code: u8) -> &'static Self {
        match code {
            module::FUNCTION => &FUNCTION_FIELDS,
            module::GLOBALVAR => &VARIABLE_FIELDS,
            _ => &ALIAS_FIELDS,
        }
    }
}

impl Module {
    /// In the order of the file.
    pub fn symbols(&self) -> impl ExactSizeIterator<Item = SymbolId> + Clone + use<> {
        (0..self.symbols.len() as u32).map(SymbolId)
    }

    pub fn name(&self, symbol: SymbolId) -> &str {
        &self.names[self.symbols[symbol.index()].name.range()]
    }

    /// Searches all symbols.
    pub fn find_symbol(&self, name: &str) -> Option<SymbolId> {
        self.symbols().find(|&symbol| self.name(symbol) == name)
    }

    pub fn kind(&self, symbol: SymbolId) -> SymbolKind {
        match self.symbols[symbol.index()].record.code {
            module::FUNCTION => SymbolKind::Function,
            module::GLOBALVAR => SymbolKind::Variable,
            _ => SymbolKind::Alias,
        }
    }

    /// A function's signature, or the type of what a variable holds.
    pub fn symbol_type(&self, symbol: SymbolId) -> TypeId {
        TypeId(self.symbol_field(symbol, |_| 0).index())
    }

    pub fn address_space(&self, symbol: SymbolId) -> u32 {
        let field = |at| self.number(self.symbol_field(symbol, |_| at)) as u32;
        match self.kind(symbol) {
            SymbolKind::Function => field(FUNCTION_ADDRESS_SPACE),
            SymbolKind::Variable => field(1) >> 2,
            SymbolKind::Alias => field(1),
        }
    }

    pub fn is_defined(&self, symbol: SymbolId) -> bool {
        self.symbols[symbol.index()].body.is_some() || self.initializer(symbol).is_some()
    }

    pub fn linkage(&self, symbol: SymbolId) -> Linkage {
        match self.symbol_field(symbol, |fields| fields.linkage).index() {
            INTERNAL_LINKAGE | 9 | 13 | 14 => Linkage::Local,
            4 | 11 | 12 | 18 | 19 => Linkage::Discardable,
            _ => Linkage::Retained,
        }
    }

    pub fn convention(&self, function: SymbolId) -> CallingConvention {
        CallingConvention(self.symbol_field(function, |fields| fields.convention).index())
    }

    /// A variable's initializer, or what an alias stands for.
    pub fn initializer(&self, symbol: SymbolId) -> Option<Value> {
        self.symbol_field(symbol, |fields| fields.initializer).value()
    }

    pub fn set_initializer(&mut self, variable: SymbolId, ty: TypeId, initializer: Value) {
        assert_eq!(self.kind(variable), SymbolKind::Variable);
        self.set_symbol_field(variable, |_| 0, Operand::of_type(ty));
        let initializer = Operand::of_value(initializer, Form::PlusOne);
        self.set_symbol_field(variable, |fields| fields.initializer, initializer);
    }

    /// Gives a definition `linkonce` linkage, so that a linker keeps any earlier one of its name.
    pub fn make_yielding(&mut self, symbol: SymbolId) {
        self.set_symbol_field(symbol, |fields| fields.linkage, Operand::small(LINKONCE_LINKAGE));
        if self.symbol_field(symbol, |fields| fields.comdat).index() != 0 {
            self.set_symbol_field(symbol, |fields| fields.comdat, Operand::small(0));
        }
    }

    /// Makes code and initializers that use an alias of a whole symbol use that symbol instead.
    pub fn bypass_aliases(&mut self) {
        const MAX_CHAIN: usize = 64;
        let is_alias = |symbol| self.kind(symbol) == SymbolKind::Alias;
        let step = |&symbol: &SymbolId| match self.initializer(symbol) {
            Some(Value::Symbol(next)) if is_alias(symbol) => Some(next),
            _ => None,
        };
        let target = |alias| {
            std::iter::successors(Some(alias), step).take(MAX_CHAIN).find(|&end| !is_alias(end))
        };
        let aliases = self.symbols().filter(|&symbol| is_alias(symbol));
        let targets: rustc_hash::FxHashMap<_, _> =
            aliases.filter_map(|alias| Some((alias, target(alias)?))).collect();
        if targets.is_empty() {
            return;
        }
        for operand in &mut self.operands {
            if let Some(Value::Symbol(alias)) = operand.value()
                && let Some(&target) = targets.get(&alias)
            {
                *operand = Operand::of_value(Value::Symbol(target), operand.form());
            }
        }
        for (alias, target) in targets {
            if let Some(&poison) = self.stand_ins.get(&Value::Symbol(alias)) {
                self.stand_ins.entry(Value::Symbol(target)).or_insert(poison);
            }
        }
    }

    /// Adds an external function. The caller sees to it that the name is new.
    pub fn declare_function(
        &mut self,
        name: &str,
        signature: TypeId,
        convention: CallingConvention,
    ) -> SymbolId {
        let mut operands = [Operand::ZERO; FUNCTION_ADDRESS_SPACE + 1];
        operands[0] = Operand::of_type(signature);
        operands[FUNCTION_FIELDS.convention] = Operand::small(convention.0);
        operands[FUNCTION_FIELDS.is_declaration] = Operand::small(1);
        let (name, record) = (self.add_name(name), self.add_record(module::FUNCTION, &operands));
        self.symbols.push(Symbol { name, record, attachments: Span::default(), body: None });
        SymbolId(self.symbols.len() as u32 - 1)
    }

    pub(crate) fn symbol_field(
        &self,
        symbol: SymbolId,
        field: impl Fn(&Fields) -> usize,
    ) -> Operand {
        let record = self.symbols[symbol.index()].record;
        self.operands(record).get(field(Fields::of(record.code))).copied().unwrap_or(Operand::ZERO)
    }

    pub(crate) fn set_symbol_field(
        &mut self,
        symbol: SymbolId,
        field: impl Fn(&Fields) -> usize,
        to: Operand,
    ) {
        let record = self.symbols[symbol.index()].record;
        self.operands[record.operands.range()][field(Fields::of(record.code))] = to;
    }
}
