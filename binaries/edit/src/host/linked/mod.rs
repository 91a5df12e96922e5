//! Edits a program or shared library.
//!
//! Each section of device code is packed anew at its own address. Whole pages of the room that
//! this frees are cut out of the file, and the segment around them is split in two, so that
//! everything else keeps its address. `pointers` and `records` redirect what leads to the images.

mod layout;
mod pointers;
mod records;
mod regions;

use fatlink_image_format::{Binary, BinaryKind};
use object::LittleEndian as LE;
use object::elf;

use self::layout::Layout;
use self::pointers::Pointers;
use super::Elf;
use crate::code::{Blob, Stored};
use crate::error::{Cause, Result, unsafe_layout};
use crate::output::{Extent, Extents};

pub fn edit<'a>(
    blobs: &[Blob<'a>],
    file: &Elf<'a>,
    binary: &Binary,
    stored: &mut [Stored],
) -> Result<Extents<'a>> {
    check_tables(file)?;
    let images = &binary.images;
    let mut pointers = Pointers::read(file)?;
    let mut regions = regions::find(file, images)?;
    records::check_no_other_reference(&pointers, &regions, images)?;

    let placed = regions::pack(file, &mut regions, images, stored, blobs)?;
    let layout = Layout::new(file, &mut regions, binary.kind == BinaryKind::Program)?;
    let moves = records::Moves::new(&regions, images, &placed);
    records::update_images(&mut pointers, images, stored, &moves);
    records::update_image_list(&mut pointers, &regions, &moves);
    records::update_symbols(&mut pointers, &regions, &moves)?;

    let mut edits = layout.into_edits(regions);
    edits.extend(pointers.into_edits());
    let overlap = || Cause::Layout("its tables and its device code overlap".into());
    Extents::spliced(file.bytes, Extent::Input, edits).ok_or_else(overlap)
}

/// Everything in the file must be something whose place the headers give.
fn check_tables(file: &Elf) -> Result<()> {
    if file.sections.is_empty() {
        return unsafe_layout("it has no section headers to tell device code from host data");
    }
    if file.sections.len() + 1 >= usize::from(elf::SHN_LORESERVE) {
        return unsafe_layout("it has too many sections");
    }
    let keeps_relocations = |section: &super::elf::Section| {
        let target = file.sections.get(section.raw.sh_info.get(LE) as usize);
        section.kind == elf::SHT_RELA
            && !section.has(elf::SHF_ALLOC)
            && target.is_some_and(|target| target.has(elf::SHF_ALLOC))
    };
    if file.sections.iter().any(keeps_relocations) {
        return unsafe_layout("it was linked with --emit-relocs, and those would go stale");
    }
    let headers_end = file.section_table().end;
    let ends = file.sections.iter().filter(|it| !it.data.is_empty()).map(|it| it.range().end);
    let end = ends.chain(file.loads().map(|load| load.range().end)).fold(headers_end, u64::max);
    if file.bytes.get(end as usize..).unwrap_or_default().iter().any(|&byte| byte != 0) {
        return unsafe_layout(format!(
            "data such as a signature follows the ELF file at offset {end:#x}, and would move"
        ));
    }
    Ok(())
}
