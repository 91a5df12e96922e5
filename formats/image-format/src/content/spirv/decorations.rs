//! What a SPIR-V module's decorations tell. They precede its types, so no code is read.

use spirv::{Decoration, LinkageType, Op};

use super::{Instruction, instructions};
use crate::error::Result;

fn decorations(code: &[u8], kind: Decoration) -> Result<Vec<Instruction<'_>>> {
    let mut found = Vec::new();
    for instruction in instructions(code)? {
        let instruction = instruction?;
        match instruction.op {
            Some(Op::Decorate) if instruction.word(1)? == kind as u32 => found.push(instruction),
            Some(Op::TypeVoid | Op::TypeInt | Op::Function) => break,
            _ => {}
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
pub fn spirv_undefined_symbols(code: &[u8]) -> Result<Vec<String>> {
    let linked = decorations(code, Decoration::LinkageAttributes)?;
    let is_import = |decoration: &&Instruction| {
        decoration.words().next_back() == Some(LinkageType::Import as u32)
    };
    linked.iter().filter(is_import).map(|import| Ok(import.string(2)?.into_owned())).collect()
}
