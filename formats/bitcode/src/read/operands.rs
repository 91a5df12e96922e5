//! Applies the schema: turns a record's numbers into tagged, checked operands.

use crate::codes::ty;
use crate::ir::{LabelTable, Record, Span};
use crate::operand::{Class, Form, INDEX_LIMIT, Operand};
use crate::schema::{Shape, Slot};
use crate::stream::decode_signed;
use crate::{Error, Module, Result};

/// What the file's numbers mean at the current position.
#[derive(Default)]
pub struct Scope {
    /// By value number: symbols and constants; in a function also its arguments and constants.
    /// Every higher number is the result of an instruction.
    pub values: Vec<Operand>,
    pub argument_count: u32,
    /// The number that the next instruction's result gets.
    pub next_value: u32,
    /// One more than the highest local referred to, for checking at the end of the function.
    pub locals_needed: u32,
    /// Each function numbers its own metadata from here on; `None` before the first function.
    pub module_metadata: Option<u64>,
    /// From a function's metadata numbers to ids.
    pub metadata_shift: u64,
    pub metadata_needed: u64,
    /// For each [`LabelTable`]: from position to label.
    pub labels: [Vec<u32>; LabelTable::COUNT],
}

struct Decoder<'a> {
    module: &'a mut Module,
    scope: &'a mut Scope,
    numbers: std::slice::Iter<'a, u64>,
}

impl Scope {
    /// Appends the operands to the module's array.
    #[inline(always)]
    pub fn decode(
        &mut self,
        module: &mut Module,
        code: u8,
        shape: &Shape,
        numbers: &[u64],
    ) -> Result<Record> {
        let start = module.operands.len();
        let mut decoder = Decoder { module, scope: self, numbers: numbers.iter() };
        for &slot in shape.required {
            decoder.slot(slot)?;
        }
        for &slot in shape.optional {
            if decoder.numbers.len() == 0 {
                break;
            }
            decoder.slot(slot)?;
        }
        // Text is long, and its characters need no checks.
        if let [Slot::Literal] = shape.repeated
            && decoder.numbers.as_slice().iter().all(|&number| number < INDEX_LIMIT)
        {
            let text = std::mem::take(&mut decoder.numbers);
            decoder.module.operands.extend(text.map(|&number| Operand::small(number as u32)));
        }
        while decoder.numbers.len() > 0 {
            let slots = match (shape.repeated, decoder.numbers.len()) {
                ([], _) => {
                    return Err(unknown_operand(code, shape));
                }
                (_, 1) if shape.trailing_flags => &[Slot::Literal],
                (repeated, _) => repeated,
            };
            for &slot in slots {
                decoder.slot(slot)?;
            }
        }
        Ok(Record { code, defines_value: false, operands: Span::new(start..module.operands.len()) })
    }
}

#[cold]
fn unknown_operand(code: u8, shape: &Shape) -> Error {
    let place = shape.names.last().map(|last| format!(" after `{last}`")).unwrap_or_default();
    Error::unsupported(format!("an unknown operand{place} at the end of record {code}"))
}

impl Decoder<'_> {
    #[inline(always)]
    fn next(&mut self) -> Result<u64> {
        self.numbers.next().copied().ok_or_else(|| Error::damaged("a record has too few operands"))
    }

    #[inline(always)]
    fn slot(&mut self, slot: Slot) -> Result<()> {
        let number = self.next()?;
        let operand = match slot {
            Slot::Literal => self.module.literal(number),
            Slot::Zero if number != 0 => {
                return Err(Error::unsupported("an operand of unknown meaning"));
            }
            Slot::Zero | Slot::Unused => Operand::ZERO,
            Slot::Value(Form::PlusOne)
            | Slot::Metadata(Form::PlusOne)
            | Slot::Label(_, Form::PlusOne)
            | Slot::Attributes
                if number == 0 =>
            {
                Operand::ZERO
            }
            Slot::Type => self.ty(number, Class::Type)?,
            Slot::Value(form) => self.value(number, form)?,
            Slot::TypedValue => return self.typed_value(number),
            Slot::Metadata(form) => self.metadata(number, form)?,
            Slot::Attributes => {
                let list = checked(
                    number - 1,
                    self.module.attribute_lists.len(),
                    "an undefined attribute list",
                )?;
                Operand::new(Class::Attributes, Form::PlusOne, list)
            }
            Slot::Label(table, form) => {
                let label =
                    self.scope.labels[table as usize].get(self.absolute(number, form) as usize);
                Operand::new(
                    Class::Label,
                    form,
                    *label.ok_or_else(|| Error::damaged("an undefined name"))?,
                )
            }
            Slot::Instruction => {
                let position = checked(number, INDEX_LIMIT as usize, "an undefined instruction")?;
                Operand::new(Class::Instruction, Form::Plain, position)
            }
            Slot::CalleeAndArguments => return self.callee_and_arguments(number),
        };
        self.module.operands.push(operand);
        Ok(())
    }

    #[inline(always)]
    fn absolute(&self, number: u64, form: Form) -> u64 {
        match form {
            Form::Plain => number,
            Form::PlusOne => number - 1,
            Form::Relative => self.scope.next_value.wrapping_sub(number as u32).into(),
            Form::Signed => {
                i64::from(self.scope.next_value).wrapping_sub(decode_signed(number)) as u64
            }
        }
    }

    #[inline(always)]
    fn ty(&self, number: u64, class: Class) -> Result<Operand> {
        Ok(Operand::new(
            class,
            Form::Plain,
            checked(number, self.module.types.len(), "an undefined type")?,
        ))
    }

    #[inline(always)]
    fn value(&mut self, number: u64, form: Form) -> Result<Operand> {
        let number = self.absolute(number, form);
        let scope = &mut *self.scope;
        if let Some(known) = scope.values.get(number as usize) {
            return Ok(known.with_form(form));
        }
        let local =
            (number - scope.values.len() as u64).saturating_add(scope.argument_count.into());
        let local = checked(local, INDEX_LIMIT as usize / 2, "an undefined value")?;
        scope.locals_needed = scope.locals_needed.max(local + 1);
        Ok(Operand::new(Class::Local, form, local))
    }

    #[inline(always)]
    fn typed_value(&mut self, number: u64) -> Result<()> {
        let value = self.value(number, Form::Relative)?;
        self.module.operands.push(value);
        if self.absolute(number, Form::Relative) >= self.scope.next_value.into() {
            let number = self.next()?;
            let ty = self.ty(number, Class::ForwardType)?;
            self.module.operands.push(ty);
        }
        Ok(())
    }

    #[inline(always)]
    fn metadata(&mut self, number: u64, form: Form) -> Result<Operand> {
        let mut id = self.absolute(number, form);
        if self.scope.module_metadata.is_some_and(|count| id >= count) {
            id = id.saturating_add(self.scope.metadata_shift);
        }
        let index = checked(id, INDEX_LIMIT as usize, "undefined metadata")?;
        self.scope.metadata_needed = self.scope.metadata_needed.max(id + 1);
        Ok(Operand::new(Class::Metadata, form, index))
    }

    fn callee_and_arguments(&mut self, callee: u64) -> Result<()> {
        let signature = self.module.operands.last().expect("the type precedes the callee").index();
        let signature = self.module.types[signature as usize].record;
        if signature.code != ty::FUNCTION {
            return Err(Error::damaged("a call's type is not a function type"));
        }
        self.typed_value(callee)?;
        for at in signature.operands.range().skip(2) {
            let number = self.next()?;
            let argument =
                match self.module.types[self.module.operands[at].index() as usize].record.code {
                    ty::METADATA => self.metadata(number, Form::Relative)?,
                    ty::LABEL => return Err(Error::unsupported("a basic block as an argument")),
                    _ => self.value(number, Form::Relative)?,
                };
            self.module.operands.push(argument);
        }
        let variadic = self.module.operands(signature)[0] != Operand::ZERO;
        while variadic && let Some(&number) = self.numbers.next() {
            self.typed_value(number)?;
        }
        Ok(())
    }
}

#[inline(always)]
pub fn checked(index: u64, count: usize, otherwise: &'static str) -> Result<u32> {
    if index < count as u64 { Ok(index as u32) } else { Err(Error::damaged(otherwise)) }
}
