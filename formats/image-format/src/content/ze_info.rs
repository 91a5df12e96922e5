//! `.ze_info`, in which Intel's GPU compiler describes each kernel to the driver. It is YAML in a
//! fixed layout, and most of it lists arguments, so only the start of each kernel's item is read.

use memchr::memmem;

use super::kernels::Resources;
use crate::elf::Elf;

const ITEM: &[u8] = b"\n  - name:";
/// The driver's default, where the compiler states none.
const USUAL_REGISTERS: u32 = 128;

pub(super) struct KernelInfo<'a> {
    pub name: &'a [u8],
    pub resources: Resources,
    /// Empty if it requires none.
    pub work_group_size: Vec<u64>,
}

/// `None` if the file has no such section.
pub(super) fn kernels<'a>(file: &Elf<'a>) -> Option<Vec<KernelInfo<'a>>> {
    let text = file.data(file.section(".ze_info")?).ok()?;
    let list = &text[memmem::find(text, b"\nkernels:")?..];
    let mut starts = memmem::find_iter(list, ITEM).peekable();
    let items = std::iter::from_fn(|| {
        let start = starts.next()? + ITEM.len();
        Some(&list[start..starts.peek().copied().unwrap_or(list.len())])
    });
    Some(items.filter_map(kernel).collect())
}

/// `None` for an item of the later lists, which also go by kernels' names.
fn kernel(item: &[u8]) -> Option<KernelInfo<'_>> {
    let (name, rest) = item.split_at(memchr::memchr(b'\n', item)?);
    let lines = rest.split(|&byte| byte == b'\n');
    let mut lines = lines.skip_while(|line| *line != b"    execution_env:");
    lines.next()?;
    let resources = Resources { registers: USUAL_REGISTERS, ..Resources::default() };
    let mut info = KernelInfo { name: name.trim_ascii(), resources, work_group_size: Vec::new() };
    for line in lines.map_while(|line| str::from_utf8(line.strip_prefix(b"      ")?).ok()) {
        let Some((key, value)) = line.split_once(':') else { continue };
        let mut numbers =
            value.split([' ', ',', '[', ']']).filter_map(|word| word.parse::<u32>().ok());
        match key {
            "grf_count" => info.resources.registers = numbers.next()?,
            "spill_size" => info.resources.spilled_bytes = numbers.next()?,
            "required_work_group_size" => info.work_group_size = numbers.map(u64::from).collect(),
            _ => {}
        }
    }
    Some(info)
}
