//! The specialization constants that a SPIR-V module has.

use spirv::{Decoration, Op};

use super::instructions;
use crate::error::Result;

/// Every `SpecId` of the module.
pub fn spirv_constant_ids(code: &[u8]) -> Result<Vec<u32>> {
    let mut ids = Vec::new();
    for instruction in instructions(code)? {
        let instruction = instruction?;
        match instruction.op {
            Some(Op::Decorate) if instruction.word(1)? == Decoration::SpecId as u32 => {
                ids.push(instruction.word(2)?);
            }
            Some(Op::Function) => break,
            _ => {}
        }
    }
    Ok(ids)
}
