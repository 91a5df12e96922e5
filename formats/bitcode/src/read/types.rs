use super::{Reader, text, unknown_record};
use crate::codes::ty;
use crate::ir::Span;
use crate::ir::types::TypeEntry;
use crate::stream::Block;
use crate::{Result, schema};

impl Reader<'_> {
    pub(super) fn types(&mut self, mut block: Block) -> Result<()> {
        let mut next_name = Span::default();
        while let Some(code) = self.stream.next_record(&mut block)? {
            let numbers = &self.stream.operands;
            let shape = match code {
                ty::NUMENTRY => continue,
                ty::STRUCT_NAME => {
                    next_name = self.module.add_name(&text(numbers)?);
                    continue;
                }
                ty::TARGET_TYPE => numbers.first().and_then(|&count| schema::of_target_type(count)),
                _ => schema::of_type(code),
            };
            let shape = shape.ok_or_else(|| unknown_record(code, "type"))?;
            let record = self.scope.decode(&mut self.module, code, shape, numbers)?;
            let is_named = matches!(code, ty::STRUCT_NAMED | ty::OPAQUE | ty::TARGET_TYPE);
            let name = if is_named { std::mem::take(&mut next_name) } else { Span::default() };
            self.module.types.push(TypeEntry { record, name });
        }
        Ok(())
    }
}
