//! Replaces CUDA fatbins by larger ones, which go to a new section that their records then lead to.

use std::collections::BTreeMap;

use fatlink_image_format::elf::ElfLayout;
use fatlink_image_format::fatbin;
use fatlink_image_format::module::Module;

use super::editor::{Editor, Pointers};
use super::references;
use crate::error::Result;
use crate::modules::Pin;
use crate::output::{Extent, Extents};
use crate::source::Source;

const SECTION: &str = ".nv_fatbin";
const VACATED_SECTION: &str = ".vacated";

/// For each module, whether records lead to it, and nothing else.
pub fn movable(source: &Source, file: &ElfLayout, modules: &[Module]) -> Result<Vec<bool>> {
    let mut pins = vec![Pin::Free; modules.len()];
    references::pin(source, &Pointers::read(file)?, modules, &mut pins)?;
    let is_movable = |(module, pin): (&Module, Pin)| !module.records.is_empty() && pin == Pin::Free;
    Ok(modules.iter().zip(pins).map(is_movable).collect())
}

/// `new` has the replacements of some movable `modules`, by their positions. Returns the sections
/// that have given up modules.
pub fn replace<'a>(
    editor: &mut Editor<'_, 'a>,
    modules: &[Module<'a>],
    movable: &[bool],
    mut new: BTreeMap<usize, Extents<'a>>,
) -> Result<Vec<usize>> {
    if new.is_empty() {
        return Ok(Vec::new());
    }
    let file = editor.file;
    let mut by_section = BTreeMap::<_, Vec<_>>::new();
    for (number, module) in modules.iter().enumerate() {
        let is_ours = |&index: &usize| file.sections[index].name() == SECTION;
        if let Some(index) = file.section_at(module.offset).filter(is_ours) {
            by_section.entry(index).or_default().push(number);
        }
    }
    by_section.retain(|&index, _| editor.check_refillable(index).is_ok());
    // NVIDIA's tools read only the first section of that name, so all its fatbins move if they can.
    if by_section.values().flatten().all(|&number| movable[number]) {
        for &number in by_section.values().flatten() {
            new.entry(number).or_insert_with(|| Extent::Input(modules[number].bytes()).into());
        }
    }
    let (mut content, mut starts) = (Extents::default(), BTreeMap::new());
    for (number, fatbin) in new {
        content.pad_to(content.len().next_multiple_of(fatbin::ALIGNMENT));
        starts.insert(number, content.len());
        content.append(fatbin);
    }
    let address = editor.append(SECTION, content);
    for (&number, start) in &starts {
        modules[number].records.iter().for_each(|&slot| editor.pointers.set(slot, address + start));
    }

    let refilled = by_section.keys().copied().collect();
    for (index, own) in by_section {
        let moved =
            own.iter().filter(|number| starts.contains_key(number)).map(|&number| &modules[number]);
        let (section, mut pieces) = (&file.sections[index], Vec::new());
        let mut keep = |start: usize, end: usize| {
            let bytes =
                section.data.get(start..end).filter(|bytes| bytes.iter().any(|&byte| byte != 0));
            pieces.extend(
                bytes.map(|bytes| (section.address + start as u64, Extent::Input(bytes).into())),
            );
        };
        let mut done = 0;
        for module in moved {
            let start = (module.offset - section.offset) as usize;
            keep(done, start);
            done = start + module.bytes().len();
        }
        keep(done, section.data.len());
        if pieces.is_empty() {
            // `strip` takes a segment with nothing in it for an error.
            pieces.push((section.address, Extent::Zeros(1).into()));
            editor.rename(index, VACATED_SECTION);
        }
        editor.refill(index, pieces)?;
    }
    Ok(refilled)
}
