//! Replaces the CUDA or HIP modules of an object where they lie.

use fatlink_image_format::elf::{ElfLayout, MAX_ALIGNMENT};

use super::editor::{Editor, Place};
use crate::error::{FileError, Result};
use crate::modules::Repacked;
use crate::output::{Extent, Extents};

/// `object` starts at `start` of the file that `modules` are from.
pub fn edit<'a>(object: &'a [u8], start: u64, modules: &[Repacked<'_, 'a>]) -> Result<Extents<'a>> {
    let first = modules.partition_point(|repacked| repacked.module.offset < start);
    let own = modules[first..]
        .iter()
        .take_while(|repacked| repacked.module.offset - start < object.len() as u64);
    let changed = Vec::from_iter(own.filter(|repacked| repacked.is_changed));
    if changed.is_empty() {
        return Ok(Extent::Input(object).into());
    }
    let file = ElfLayout::parse(object)?;
    let mut editor = Editor::new(&file)?;
    for Repacked { module, content, .. } in changed {
        let place = Place::of(&file, module.offset - start);
        let place =
            place.ok_or_else(|| FileError::Layout("its device code is in no section".into()))?;
        let (length, mut new) = (module.bytes().len() as u64, content.clone());
        let section = &file.sections[place.section];
        // What follows must stay aligned.
        if place.offset + length < section.data.len() as u64 {
            new.push(Extent::Zeros((length - new.len()) % section.alignment.min(MAX_ALIGNMENT)));
        }
        editor.replace(place.section, place.offset..place.offset + length, new);
    }
    editor.finish()
}
