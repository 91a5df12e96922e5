//! Finds everything that a subset uses, and gives each thing its number in the output.

mod nodes;
mod table;

use rustc_hash::{FxHashMap, FxHashSet};

use super::debug_lists::{LIST_FIELDS, UNIT_LIST_NAME};
use super::{DebugInfo, Keep, Slicer, Subset};
use crate::codes::function;
use crate::ir::metadata::Role;
use crate::ir::symbols::{Body, EXTERNAL_LINKAGE, Fields, INTERNAL_LINKAGE};
use crate::ir::{LabelTable, Record, Span};
use crate::operand::{Class, Form, Operand};
use crate::{
    Attribute, AttributeListId, CallingConvention, ConstantId, MetadataId, Module, SymbolId, Value,
};
use table::Table;

/// A symbol as the output has it.
pub struct KeptSymbol {
    pub code: u8,
    /// In [`Numbering::symbol_operands`].
    pub operands: Span,
    pub attachments: Span,
    pub body: Option<Body>,
    pub is_made_external: bool,
}

/// A compile unit whose lists are rebuilt for this output.
pub struct Unit {
    pub node: MetadataId,
    pub lists: [Vec<MetadataId>; LIST_FIELDS.len()],
}

pub struct Numbering<'m> {
    pub module: &'m Module,
    pub slicer: &'m Slicer<'m>,
    debug_info: DebugInfo,

    pub types: Table,
    pub symbols: Table,
    pub constants: Table,
    pub attribute_groups: Table,
    pub attribute_lists: Table,
    pub metadata: Table,
    pub labels: Table,
    pub labels_by_table: [Vec<u32>; LabelTable::COUNT],
    /// By [`Role`], each in the order of the output.
    pub nodes: [Vec<u32>; 4],
    pub kept: Vec<KeptSymbol>,
    /// The symbols that are kept as [`Keep::Callee`].
    pub callees: FxHashSet<SymbolId>,
    pub symbol_operands: Vec<Operand>,
    pub named_lists: Vec<(&'m str, Vec<MetadataId>)>,
    pub units: Vec<Unit>,
    pub unit_positions: FxHashMap<MetadataId, usize>,

    constants_visited: usize,
    distinct_visited: usize,
    /// Each an id and the position of its next operand.
    type_stack: Vec<(u32, u32)>,
    node_stack: Vec<(u32, u32)>,
}

impl<'m> Numbering<'m> {
    pub fn new(slicer: &'m Slicer<'m>) -> Self {
        let module = slicer.module;
        Self {
            module,
            slicer,
            debug_info: DebugInfo::Used,
            types: Table::new(module.types.len()),
            symbols: Table::new(module.symbols.len()),
            constants: Table::new(module.constants.len()),
            attribute_groups: Table::new(module.attribute_groups.len()),
            attribute_lists: Table::new(module.attribute_lists.len()),
            metadata: Table::new(module.metadata.len()),
            labels: Table::new(module.labels.len()),
            labels_by_table: Default::default(),
            nodes: Default::default(),
            kept: Vec::new(),
            callees: FxHashSet::default(),
            symbol_operands: Vec::new(),
            named_lists: Vec::new(),
            units: Vec::new(),
            unit_positions: FxHashMap::default(),
            constants_visited: 0,
            distinct_visited: 0,
            type_stack: Vec::new(),
            node_stack: Vec::new(),
        }
    }

    pub fn reset(&mut self) {
        let Self {
            types,
            symbols,
            constants,
            attribute_groups,
            attribute_lists,
            metadata,
            labels,
            ..
        } = self;
        [types, symbols, constants, attribute_groups, attribute_lists, metadata, labels]
            .into_iter()
            .for_each(Table::clear);
        self.labels_by_table.iter_mut().chain(&mut self.nodes).for_each(Vec::clear);
        self.kept.clear();
        self.callees.clear();
        self.symbol_operands.clear();
        self.units.clear();
        self.unit_positions.clear();
        (self.constants_visited, self.distinct_visited) = (0, 0);
    }

    pub fn collect(&mut self, subset: &Subset) {
        self.debug_info = subset.debug_info;
        self.slicer.fixed_scopes.iter().for_each(|&label| self.add_label(label));
        for &(symbol, _) in &subset.symbols {
            assert!(
                self.symbols.add(symbol.0),
                "the subset lists {} twice",
                self.module.name(symbol)
            );
        }
        for &(symbol, keep) in &subset.symbols {
            let replaced = subset.attributes.binary_search_by_key(&symbol, |&(owner, _)| owner);
            let attributes = replaced.ok().map(|at| subset.attributes[at].1);
            let initializer =
                subset.initializer.filter(|given| given.0 == symbol).map(|given| given.1);
            self.add_symbol(symbol, keep, attributes, initializer);
        }
        let mut lists = self.slicer.named_lists.select(self.module, subset);
        let rebuilt = |name: &str| name == UNIT_LIST_NAME && subset.debug_info == DebugInfo::Used;
        for entry in
            lists.iter().filter(|(name, _)| !rebuilt(name)).flat_map(|(_, entries)| entries)
        {
            self.add_metadata(entry.0, Form::Plain);
        }
        self.visit_distinct_nodes();
        if let Some(at) = lists.iter().position(|(name, _)| rebuilt(name)) {
            self.fill_unit_lists();
            lists[at].1 = self.units.iter().map(|unit| unit.node).collect();
            if self.units.is_empty() {
                lists.remove(at);
            }
        }
        self.named_lists = lists;
        self.visit_constants();
        for (number, &node) in (0..).zip(self.nodes.iter().flatten()) {
            self.metadata.renumber(node, number);
        }
    }

    fn add_symbol(
        &mut self,
        id: SymbolId,
        keep: Keep,
        attributes: Option<AttributeListId>,
        initializer: Option<ConstantId>,
    ) {
        let module = self.module;
        let symbol = &module.symbols[id.index()];
        let start = self.symbol_operands.len();
        self.symbol_operands.extend_from_slice(module.operands(symbol.record));
        let fields = Fields::of(symbol.record.code);
        adjust(&mut self.symbol_operands[start..], fields, keep);
        if let Some(list) = attributes {
            self.symbol_operands[start..][fields.attributes] =
                Operand::new(Class::Attributes, Form::PlusOne, list.0);
        }
        if let Some(constant) = initializer {
            let operands = &mut self.symbol_operands[start..];
            operands[0] = Operand::of_type(module.constant_type(constant));
            operands[fields.initializer] =
                Operand::of_value(Value::Constant(constant), Form::PlusOne);
        }
        let operands = Span::new(start..self.symbol_operands.len());
        operands.range().for_each(|at| self.add(self.symbol_operands[at]));

        let (attachments, body) = match keep {
            Keep::Declaration => (Span::default(), None),
            Keep::Callee => {
                self.callees.insert(id);
                (debug_attachment(module, symbol.attachments), symbol.body)
            }
            Keep::AsIs | Keep::Internal | Keep::External => (symbol.attachments, symbol.body),
        };
        self.add_all(attachments);
        let is_made_external = matches!(keep, Keep::External | Keep::Declaration);
        let code = symbol.record.code;
        self.kept.push(KeptSymbol { code, operands, attachments, body, is_made_external });
        body.into_iter().for_each(|body| self.add_body(body));
    }

    #[inline(never)]
    fn add_body(&mut self, body: Body) {
        let module = self.module;
        for node in module.metadata[body.metadata.range()]
            .iter()
            .filter(|node| node.role == Role::FunctionLocal)
        {
            self.add_all(node.record.operands);
        }
        for part in [body.instructions, body.attachments] {
            for record in &module.body_records[part.range()] {
                if record.code == function::DEBUG_VALUE_SIMPLE {
                    self.add_weakly(*record);
                } else {
                    self.add_all(record.operands);
                }
            }
        }
    }

    #[inline(always)]
    fn add_all(&mut self, operands: Span) {
        let module = self.module;
        for &operand in &module.operands[operands.range()] {
            // Most operands are of these classes, and a test costs less than the jump in `add`.
            if operand.of_class(Class::Literal).or(operand.of_class(Class::Local)).is_none() {
                self.add(operand);
            }
        }
    }

    fn add_weakly(&mut self, record: Record) {
        let module = self.module;
        module.operands(record).iter().for_each(|&operand| self.add(self.weak(operand)));
    }

    #[inline(always)]
    fn add(&mut self, operand: Operand) {
        let id = operand.index();
        match operand.class() {
            Class::Literal | Class::Wide | Class::Local | Class::Instruction => {}
            Class::Type | Class::ForwardType => self.add_type(id),
            Class::Symbol => {
                assert!(self.symbols.has(id), "the subset lacks {}", self.module.name(SymbolId(id)))
            }
            Class::Constant => drop(self.constants.add(id)),
            Class::Metadata => self.add_metadata(id, operand.form()),
            Class::Attributes => self.add_attributes(id),
            Class::Label => self.add_label(id),
        }
    }

    /// The operand, or poison if it needs a symbol that the output lacks.
    #[inline]
    pub fn weak(&self, operand: Operand) -> Operand {
        if !self.module.mentions_symbols(operand) || self.has_symbols_of(operand) {
            return operand;
        }
        let stand_in = self.module.stand_ins[&operand.value().expect("it mentions a symbol")];
        Operand::of_value(Value::Constant(stand_in), operand.form())
    }

    fn has_symbols_of(&self, operand: Operand) -> bool {
        let module = self.module;
        let (mut pending, mut seen) = (vec![operand], FxHashSet::default());
        while let Some(operand) = pending.pop() {
            match operand.class() {
                Class::Symbol if !self.symbols.has(operand.index()) => return false,
                Class::Constant
                    if module.mentions_symbols(operand) && seen.insert(operand.index()) =>
                {
                    pending
                        .extend(module.operands(module.constants[operand.index() as usize].record));
                }
                _ => {}
            }
        }
        true
    }

    #[inline]
    pub fn add_label(&mut self, id: u32) {
        if self.labels.add(id) {
            let siblings =
                &mut self.labels_by_table[self.module.labels[id as usize].table as usize];
            siblings.push(id);
            self.labels.renumber(id, siblings.len() as u32 - 1);
        }
    }

    #[inline]
    fn add_attributes(&mut self, list: u32) {
        if !self.attribute_lists.add(list) {
            return;
        }
        let module = self.module;
        for &group in &module.attribute_lists[list as usize] {
            if self.attribute_groups.add(group) {
                for attribute in &module.attribute_groups[group as usize].attributes {
                    if let Attribute::Type { ty, .. } = attribute {
                        self.add_type(ty.0);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn add_type(&mut self, id: u32) {
        if !self.types.has(id) {
            self.add_new_type(id);
        }
    }

    /// A type comes after its parts.
    fn add_new_type(&mut self, id: u32) {
        let module = self.module;
        self.type_stack.push((id, 0));
        while let Some((id, next)) = self.type_stack.pop() {
            let operands = module.operands(module.types[id as usize].record);
            let is_missing = |part: &Operand| part.ty().is_some_and(|part| !self.types.has(part.0));
            match operands[next as usize..]
                .iter()
                .position(is_missing)
                .map(|skipped| next + skipped as u32)
            {
                Some(at) => {
                    self.type_stack.extend([(id, at + 1), (operands[at as usize].index(), 0)])
                }
                None => drop(self.types.add(id)),
            }
        }
    }

    fn visit_constants(&mut self) {
        while let Some(&id) = self.constants.order.get(self.constants_visited) {
            self.constants_visited += 1;
            let entry = &self.module.constants[id as usize];
            self.add_type(entry.ty.0);
            self.add_all(entry.record.operands);
        }
    }
}

/// The `!dbg` pair among a symbol's attachments.
fn debug_attachment(module: &Module, attachments: Span) -> Span {
    let is_it = |&at: &usize| *module.labels[module.operands[at].index() as usize].text == *b"dbg";
    attachments.range().step_by(2).find(is_it).map(|at| Span::new(at..at + 2)).unwrap_or_default()
}

fn adjust(operands: &mut [Operand], fields: &Fields, keep: Keep) {
    let changes: &[(usize, u32)] = match keep {
        Keep::AsIs => &[],
        Keep::External => &[(fields.linkage, EXTERNAL_LINKAGE)],
        Keep::Internal | Keep::Callee => &[
            (fields.linkage, INTERNAL_LINKAGE),
            (fields.visibility, 0),
            (fields.dll_storage, 0),
            (fields.comdat, 0),
            (fields.dso_local, 1),
        ],
        Keep::Declaration => {
            &[(fields.linkage, EXTERNAL_LINKAGE), (fields.comdat, 0), (fields.is_declaration, 1)]
        }
    };
    for &(field, number) in changes {
        if let Some(operand) = operands.get_mut(field) {
            *operand = Operand::small(number);
        }
    }
    if keep == Keep::Callee {
        operands[fields.convention] = Operand::small(CallingConvention::SPIR_FUNCTION.0);
    }
    if keep == Keep::Declaration {
        // A personality or prefix goes with the body.
        operands
            .iter_mut()
            .filter(|operand| operand.value().is_some())
            .for_each(|operand| *operand = Operand::ZERO);
    }
}
