//! Large amounts of code are ELF notes, so an image may have a note's frame around it.

use std::ops::Range;

use fatlink_image_format::Image;
use fatlink_image_format::elf::{Elf, PlacedSection};
use fatlink_offload_wrapper::Placement;
use object::elf;

use crate::output::{Extent, Extents};

/// The bytes of an image together with the note around it, if it is in one.
pub fn framed(file: &Elf, image: &Image) -> Range<u64> {
    let image = image.offset..image.offset + image.stored.len() as u64;
    let (before, after) = Placement::Note.frame(image.end - image.start);
    if file.bytes.get(..image.start as usize).is_some_and(|bytes| bytes.ends_with(&before)) {
        image.start - before.len() as u64..image.end + after.len() as u64
    } else {
        image
    }
}

/// `code` as `section` holds an image, and where in that the code starts.
pub fn frame<'a>(section: &PlacedSection, code: &Extents<'a>) -> (Extents<'a>, u64) {
    let is_note = section.kind == elf::SHT_NOTE;
    let placement = if is_note { Placement::Note } else { Placement::Ordinary };
    let (before, after) = placement.frame(code.len());
    let mut framed = Extents::from(Extent::Owned(before));
    let start = framed.len();
    framed.append(code.clone());
    framed.push(Extent::Owned(after));
    (framed, start)
}
