//! What a SPIR-V module's decorations tell. They precede its types, so no code is read.

use std::borrow::Cow;

use spirv::{Decoration, LinkageType, Op};

use super::{Instruction, instructions};
use crate::error::Result;

fn decorations(code: &[u8], kind: Decoration) -> Result<Vec<Instruction<'_>>> {
    let mut found = Vec::new();
    for instruction in instructions(code)? {
        let instruction = instruction?;
        if instruction.is(Op::Decorate) && instruction.word(1)? == kind as u32 {
            found.push(instruction);
        } else if [Op::TypeVoid, Op::TypeInt, Op::Function].into_iter().any(|op| instruction.is(op))
        {
            break;
        }
    }
    Ok(found)
}

/// Every `SpecId` of the module.
pub fn spirv_constant_ids(code: &[u8]) -> Result<Vec<u32>> {
    decorations(code, Decoration::SpecId)?.iter().map(|decoration| decoration.word(2)).collect()
}

/// The functions and variables that the module declares and does not define, the driver's
/// built-ins among them.
pub fn spirv_undefined_symbols(code: &[u8]) -> Result<Vec<Cow<'_, str>>> {
    let linked = decorations(code, Decoration::LinkageAttributes)?;
    let is_import = |decoration: &&Instruction| {
        decoration.words().next_back() == Some(LinkageType::Import as u32)
    };
    linked.iter().filter(is_import).map(|import| import.string(2)).collect()
}
