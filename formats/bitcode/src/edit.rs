//! Changing a function: insert instructions, remove them, and redirect the uses of their results.

use rustc_hash::FxHashMap;

use crate::codes::{call_flag, function};
use crate::ir::instructions::is_debug_record;
use crate::ir::metadata::Role;
use crate::ir::{Record, Span};
use crate::operand::{Class, Form, Operand};
use crate::{Error, Instruction, Listing, LocalId, Module, Result, Statement, Type, TypeId, Value};

/// Changes to one function, which take effect together in [`Module::apply`].
pub struct BodyEdit<'l> {
    listing: &'l Listing,
    local_count: u32,
    /// By the position of the statement that they precede.
    inserted: FxHashMap<usize, Vec<(Instruction, Option<LocalId>)>>,
    removed: FxHashMap<usize, Option<Value>>,
    substituted: FxHashMap<usize, (Value, Value)>,
}

impl<'l> BodyEdit<'l> {
    pub fn new(listing: &'l Listing) -> Self {
        let local_count = (listing.argument_count + listing.definitions.len()) as u32;
        Self {
            listing,
            local_count,
            inserted: FxHashMap::default(),
            removed: FxHashMap::default(),
            substituted: FxHashMap::default(),
        }
    }

    /// Puts an instruction that has a result before `place`, with the same source location.
    pub fn compute(&mut self, place: &Statement, instruction: Instruction) -> Value {
        let result = LocalId(self.local_count);
        self.local_count += 1;
        self.inserted.entry(place.position).or_default().push((instruction, Some(result)));
        Value::Local(result)
    }

    /// As [`Self::compute`], for an instruction without a result.
    pub fn perform(&mut self, place: &Statement, instruction: Instruction) {
        self.inserted.entry(place.position).or_default().push((instruction, None));
    }

    /// Removes an instruction other than a terminator. If it has a result, `replacement` takes
    /// over: a constant, or a value of the same type that is defined earlier.
    pub fn remove(&mut self, statement: &Statement, replacement: Option<Value>) {
        self.removed.insert(statement.position, replacement);
    }

    /// Makes one statement use `new`, which is defined before it, where it used `old`.
    pub fn substitute(&mut self, statement: &Statement, old: Value, new: Value) {
        self.substituted.insert(statement.position, (old, new));
    }

    /// What each local, old or new, becomes; and the new position of each statement that stays.
    fn renumbering(&self) -> Result<(Vec<Value>, Vec<Option<u32>>)> {
        let arguments = self.listing.argument_count as u32;
        let mut locals: Vec<_> = (0..self.local_count)
            .map(|id| (id < arguments).then_some(Value::Local(LocalId(id))))
            .collect();
        let mut fresh = (arguments..).map(|id| Value::Local(LocalId(id)));
        let (mut positions, mut position) = (Vec::new(), 0);
        for statement in &self.listing.statements {
            for (_, result) in self.inserted.get(&statement.position).into_iter().flatten() {
                position += 1;
                if let Some(result) = result {
                    locals[result.index()] = fresh.next();
                }
            }
            let removal = self.removed.get(&statement.position);
            positions.push(removal.is_none().then_some(position));
            position += u32::from(removal.is_none());
            if let Some(Value::Local(result)) = statement.result {
                locals[result.index()] = match removal {
                    None => fresh.next(),
                    Some(Some(Value::Local(earlier))) => locals[earlier.index()],
                    Some(constant) => *constant,
                };
            }
        }
        let locals = locals.into_iter().collect::<Option<_>>();
        Ok((
            locals.ok_or_else(|| {
                Error::unsupported("an edit that replaces a value by a later one")
            })?,
            positions,
        ))
    }
}

/// The new body, as it is appended to the module's records.
struct Rewriter<'a> {
    module: &'a mut Module,
    listing: &'a Listing,
    locals: Vec<Value>,
    next_local: u32,
    new_types: FxHashMap<LocalId, TypeId>,
}

impl Module {
    pub fn apply(&mut self, edit: BodyEdit) -> Result<()> {
        let listing = edit.listing;
        let Some(mut body) = self.symbols[listing.function.index()].body else { return Ok(()) };
        let (locals, positions) = edit.renumbering()?;
        let mut rewriter = Rewriter {
            module: self,
            listing,
            locals,
            next_local: body.argument_count,
            new_types: FxHashMap::default(),
        };
        body.instructions = rewriter.instructions(&edit)?;
        body.value_names = rewriter.value_names(&edit, body.value_names);
        body.attachments = rewriter.attachments(body.attachments, &positions);
        rewriter.local_metadata(body.metadata);
        self.symbols[listing.function.index()].body = Some(body);
        Ok(())
    }
}

impl Rewriter<'_> {
    fn records(&self, span: Span) -> Vec<Record> {
        self.module.body_records[span.range()].to_vec()
    }

    fn appended_since(&self, start: usize) -> Span {
        Span::new(start..self.module.body_records.len())
    }

    fn renumbered(&self, operand: Operand) -> Operand {
        match operand.of_class(Class::Local) {
            Some(local) => Operand::of_value(self.locals[local as usize], operand.form()),
            None => operand,
        }
    }

    fn is_forward(&self, renumbered: Operand) -> bool {
        renumbered.of_class(Class::Local).is_some_and(|local| local >= self.next_local)
    }

    fn append(&mut self, code: u8, operands: &[Operand], defines_value: bool) {
        let mut kept: Vec<Operand> = Vec::with_capacity(operands.len());
        for &operand in operands {
            let needless_type = operand.class() == Class::ForwardType
                && !kept.last().is_some_and(|&value| self.is_forward(value));
            if !needless_type {
                kept.push(self.renumbered(operand));
            }
        }
        let record = self.module.add_record(code, &kept);
        self.module.body_records.push(Record { defines_value, ..record });
        self.next_local += u32::from(defines_value);
    }

    fn copy(&mut self, record: Record) {
        let operands = self.module.operands(record).to_vec();
        self.append(record.code, &operands, record.defines_value);
    }

    fn instructions(&mut self, edit: &BodyEdit) -> Result<Span> {
        let start = self.module.body_records.len();
        // They describe the point before their instruction, so they outlive its removal.
        let mut debug_records = Vec::new();
        for statement in &self.listing.statements {
            for (instruction, result) in
                edit.inserted.get(&statement.position).into_iter().flatten()
            {
                let (code, operands) = self.encode(instruction)?;
                self.append(code, &operands, result.is_some());
                self.new_types.extend(result.zip(self.result_type(instruction)));
                self.module.body_records.extend(statement.location);
            }
            let records = self.records(statement.records);
            debug_records.extend(records.iter().filter(|record| is_debug_record(record.code)));
            if !edit.removed.contains_key(&statement.position) {
                let bundles =
                    records.into_iter().filter(|record| record.code == function::OPERAND_BUNDLE);
                bundles.for_each(|record| self.copy(record));
                let mut operands = self.module.operands(statement.record).to_vec();
                if let Some(&(old, new)) = edit.substituted.get(&statement.position) {
                    for operand in
                        operands.iter_mut().filter(|operand| operand.value() == Some(old))
                    {
                        *operand = Operand::of_value(new, operand.form());
                    }
                }
                self.append(statement.record.code, &operands, statement.record.defines_value);
                self.module.body_records.extend(statement.location);
                debug_records.drain(..).for_each(|record| self.copy(record));
            }
        }
        Ok(self.appended_since(start))
    }

    fn value_names(&mut self, edit: &BodyEdit, names: Span) -> Span {
        let start = self.module.body_records.len();
        for record in self.records(names) {
            let definition = self.module.operands(record)[0]
                .value()
                .and_then(|value| self.listing.definition(value));
            if definition.is_none_or(|statement| !edit.removed.contains_key(&statement.position)) {
                self.copy(record);
            }
        }
        self.appended_since(start)
    }

    fn attachments(&mut self, attachments: Span, positions: &[Option<u32>]) -> Span {
        let start = self.module.body_records.len();
        for record in self.records(attachments) {
            let mut operands = self.module.operands(record).to_vec();
            if let Some(position) = positions[operands[0].index() as usize] {
                operands[0] = Operand::new(Class::Instruction, Form::Plain, position);
                self.append(record.code, &operands, false);
            }
        }
        self.appended_since(start)
    }

    fn local_metadata(&mut self, nodes: Span) {
        for id in nodes.range() {
            let node = self.module.metadata[id];
            if node.role == Role::FunctionLocal {
                node.record.operands.range().for_each(|at| {
                    self.module.operands[at] = self.renumbered(self.module.operands[at])
                });
            }
        }
    }

    /// A value, with its type if the function defines it later.
    fn typed(&self, value: Value) -> Result<Vec<Operand>> {
        let operand = Operand::of_value(value, Form::Relative);
        if !self.is_forward(self.renumbered(operand)) {
            return Ok(vec![operand]);
        }
        Ok(vec![operand, Operand::new(Class::ForwardType, Form::Plain, self.type_of(value)?.0)])
    }

    fn type_of(&self, value: Value) -> Result<TypeId> {
        let new_type = match value {
            Value::Local(local) => self.new_types.get(&local).copied(),
            _ => None,
        };
        let ty = new_type.or_else(|| self.module.type_of(self.listing, value));
        ty.ok_or_else(|| Error::unsupported("an edit that needs the type of a computed value"))
    }

    fn encode(&self, instruction: &Instruction) -> Result<(u8, Vec<Operand>)> {
        const EXPLICIT_TYPE: u32 = 1 << 6;
        let exponent = |alignment: u64| u64::BITS - alignment.leading_zeros();
        let (ty_of, number) = (Operand::of_type, Operand::small);
        Ok(match *instruction {
            Instruction::Alloca { ty, count, alignment } => {
                let packed =
                    exponent(alignment) & 31 | EXPLICIT_TYPE | exponent(alignment) >> 5 << 8;
                let count = [ty_of(self.type_of(count)?), Operand::of_value(count, Form::Plain)];
                (function::ALLOCA, vec![ty_of(ty), count[0], count[1], number(packed)])
            }
            Instruction::Load { ty, pointer, alignment } => (
                function::LOAD,
                [self.typed(pointer)?, vec![ty_of(ty), number(exponent(alignment)), number(0)]]
                    .concat(),
            ),
            Instruction::Store { pointer, value, alignment } => {
                let flags = vec![number(exponent(alignment)), number(0)];
                (function::STORE, [self.typed(pointer)?, self.typed(value)?, flags].concat())
            }
            Instruction::Cast { kind, value, ty } => {
                (function::CAST, [self.typed(value)?, vec![ty_of(ty), number(kind.0)]].concat())
            }
            Instruction::Gep { flags, source, base, ref indices } => {
                let mut operands = vec![number(flags), ty_of(source)];
                for &value in [base].iter().chain(indices) {
                    operands.extend(self.typed(value)?);
                }
                (function::GEP, operands)
            }
            Instruction::Call { signature, callee, ref arguments } => {
                let convention = self
                    .module
                    .addressed_symbol(callee)
                    .map_or(0, |callee| self.module.convention(callee).0);
                let flags =
                    convention << call_flag::CONVENTION_SHIFT | call_flag::EXPLICIT_TYPE as u32;
                let mut operands =
                    [vec![Operand::ZERO, number(flags), ty_of(signature)], self.typed(callee)?]
                        .concat();
                operands.extend(
                    arguments.iter().map(|&argument| Operand::of_value(argument, Form::Relative)),
                );
                (function::CALL, operands)
            }
        })
    }

    fn result_type(&self, instruction: &Instruction) -> Option<TypeId> {
        match *instruction {
            Instruction::Load { ty, .. } | Instruction::Cast { ty, .. } => Some(ty),
            Instruction::Call { signature, .. } => match self.module.ty(signature) {
                Type::Function { result, .. } => Some(result),
                _ => None,
            },
            _ => None,
        }
    }
}
