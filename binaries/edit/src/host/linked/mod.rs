//! Edits a program or shared library.
//!
//! `editor` knows ELF, and nothing of device code. For SYCL, `regions` packs each section of images
//! anew at its own address, and `records` redirects what leads to them. `additions` adds images,
//! and `cpu_guard` hides them from processors that cannot run them.

pub mod additions;
mod cpu_guard;
pub mod editor;
pub mod fatbins;
pub mod modules;
mod records;
pub mod references;
mod regions;

use fatlink_image_format::Binary;
use fatlink_image_format::elf::ElfLayout;

use self::editor::Editor;
pub use self::regions::Places;
use crate::code::{Blob, Stored};
use crate::error::Result;
use crate::output::Extents;

pub fn edit<'a>(
    blobs: &[Blob<'a>],
    file: &ElfLayout<'a>,
    binary: &Binary,
    stored: &mut [Stored],
) -> Result<Extents<'a>> {
    let mut editor = Editor::new(file)?;
    edit_images(&mut editor, blobs, binary, stored)?;
    editor.finish()
}

pub fn edit_images<'a>(
    editor: &mut Editor<'_, 'a>,
    blobs: &[Blob<'a>],
    binary: &Binary,
    stored: &mut [Stored],
) -> Result<Places> {
    let images = &binary.images;
    let mut regions = regions::find(editor, images)?;
    records::check_no_other_reference(&editor.pointers, &regions, images)?;

    let places = regions::pack(editor, &mut regions, images, stored, blobs)?;
    let moves = records::Moves::new(images, stored, &places);
    records::update_images(&mut editor.pointers, images, stored, &moves);
    records::update_image_list(&mut editor.pointers, &regions, &moves);
    records::update_symbols(&mut editor.pointers, &regions, &moves)?;
    Ok(places)
}
