//! Reads a block of constants, and interns each after its parts.

use super::operands::checked;
use super::{Reader, unknown_record};
use crate::codes::constant;
use crate::ir::Span;
use crate::operand::{Class, Form, Operand};
use crate::stream::Block;
use crate::{ConstantId, Error, Module, Result, TypeId, Value, schema};

/// One block's constants, in which a [`Class::Local`] refers to another of the same block. Kept
/// between blocks for its buffers.
#[derive(Default)]
pub struct Pending {
    constants: Vec<PendingConstant>,
    operands: Vec<Operand>,
    stack: Vec<usize>,
}

struct PendingConstant {
    ty: TypeId,
    code: u8,
    operands: Span,
    state: State,
}

#[derive(Clone, Copy)]
enum State {
    Waiting,
    /// Operands before this position are resolved.
    Resolving(usize),
    Interned(ConstantId),
}

impl Reader<'_> {
    pub(super) fn constants(&mut self, mut block: Block) -> Result<()> {
        let Self { module, scope, stream, pending_constants: pending, .. } = self;
        pending.constants.clear();
        pending.operands.clear();
        let locals_needed = scope.locals_needed;
        let mut current_type = None;
        while let Some(code) = stream.next_record(&mut block)? {
            let numbers = stream.operands.as_slice();
            if let (constant::SETTYPE, &[ty]) = (code, numbers) {
                current_type = Some(TypeId(checked(ty, module.types.len(), "an undefined type")?));
                continue;
            }
            let shape = schema::of_constant(code, numbers)
                .ok_or_else(|| unknown_record(code, "constant"))?;
            let ty = *current_type.get_or_insert_with(|| module.integer_type(32));
            let record = scope.decode(module, code, shape, numbers)?;
            let start = pending.operands.len();
            pending.operands.extend(module.operands.drain(record.operands.range()));
            let operands = Span::new(start..pending.operands.len());
            pending.constants.push(PendingConstant { ty, code, operands, state: State::Waiting });
        }
        scope.locals_needed = locals_needed;
        for index in 0..pending.constants.len() {
            let id = pending.intern(module, index, scope.argument_count)?;
            scope.values.push(Operand::of_value(Value::Constant(id), Form::Plain));
        }
        scope.next_value = scope.values.len() as u32;
        Ok(())
    }
}

impl Pending {
    fn intern(&mut self, module: &mut Module, root: usize, first_local: u32) -> Result<ConstantId> {
        self.stack.clear();
        let mut current = root;
        loop {
            let PendingConstant { ty, code, operands, state } = self.constants[current];
            let from = match state {
                State::Waiting => operands.start as usize,
                State::Resolving(position) => position,
                State::Interned(id) => match self.stack.pop() {
                    Some(user) => {
                        current = user;
                        continue;
                    }
                    None => return Ok(id),
                },
            };
            let Some(at) =
                (from..operands.end as usize).find(|&at| self.operands[at].class() == Class::Local)
            else {
                let id = module.intern_constant(ty, code, &self.operands[operands.range()]);
                self.constants[current].state = State::Interned(id);
                continue;
            };
            self.constants[current].state = State::Resolving(at);
            let part = self.operands[at].index().wrapping_sub(first_local) as usize;
            match self.constants.get(part).map(|part| part.state) {
                Some(State::Interned(id)) => {
                    self.operands[at] = Operand::of_value(Value::Constant(id), Form::Plain)
                }
                Some(State::Waiting) => self.stack.push(std::mem::replace(&mut current, part)),
                Some(State::Resolving(_)) => {
                    return Err(Error::damaged("a constant contains itself"));
                }
                None => return Err(Error::damaged("a constant refers to an undefined value")),
            }
        }
    }
}
