//! The sizes that each kernel's own code requires. An image's properties hold one size for all its
//! kernels, or none if they differ.

use std::borrow::Cow;

use super::{intel_gpu_members, spirv, ze_info};
use crate::elf::Elf;
use crate::error::text;

#[derive(Default)]
pub struct StatedSizes<'a> {
    pub kernel: Cow<'a, str>,
    /// As x, y, z; empty if it requires none.
    pub work_group: Vec<u64>,
    pub sub_group: Option<u32>,
}

/// One item for each kernel. `None` if the code does not tell, or is damaged.
pub fn stated_sizes(code: &[u8]) -> Option<Vec<StatedSizes<'_>>> {
    if code.starts_with(spirv::MAGIC) {
        return spirv::execution_modes(code).ok();
    }
    let members = intel_gpu_members(code).ok()?;
    if let Some(module) = members.iter().find_map(|member| member.spirv) {
        return spirv::execution_modes(module).ok();
    }
    let kernels = ze_info::kernels(&Elf::parse(members.first()?.bytes).ok()?)?;
    let sizes = kernels.into_iter().map(|info| StatedSizes {
        kernel: text(info.name),
        work_group: info.work_group_size,
        sub_group: None,
    });
    Some(sizes.collect())
}
