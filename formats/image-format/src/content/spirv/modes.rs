//! The execution modes of a SPIR-V module's kernels. They precede its names, so little is read.

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use spirv::{ExecutionMode, Op};

use super::instructions;
use crate::content::StatedSizes;
use crate::error::Result;

pub(in crate::content) fn execution_modes(code: &[u8]) -> Result<Vec<StatedSizes<'_>>> {
    let mut kernels = IndexMap::<u32, StatedSizes, FxBuildHasher>::default();
    for instruction in instructions(code)? {
        let instruction = instruction?;
        match instruction.op() {
            Some(Op::EntryPoint) => {
                let sizes =
                    StatedSizes { kernel: instruction.string(2)?, ..StatedSizes::default() };
                kernels.insert(instruction.word(1)?, sizes);
            }
            Some(Op::ExecutionMode) => {
                let Some(sizes) = kernels.get_mut(&instruction.word(0)?) else { continue };
                let mut values = instruction.words().skip(2);
                match ExecutionMode::from_u32(instruction.word(1)?) {
                    Some(ExecutionMode::LocalSize) => {
                        sizes.work_group = values.map(u64::from).collect()
                    }
                    // Vector-compute kernels state 1, and a named size is negative.
                    Some(ExecutionMode::SubgroupSize) => {
                        sizes.sub_group = values.next().filter(|&size| size as i32 > 1)
                    }
                    _ => {}
                }
            }
            Some(
                Op::String | Op::Source | Op::Name | Op::Decorate | Op::TypeVoid | Op::TypeInt,
            ) => break,
            _ => {}
        }
    }
    Ok(kernels.into_values().collect())
}
