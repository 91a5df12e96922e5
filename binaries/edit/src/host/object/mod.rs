//! Edits a relocatable object.
//!
//! Code is replaced or cut out where it lies. The runtime's tables share their sections with host
//! data, which must not move, so there the images that stay close ranks, and the rest is zeroed.

mod editor;
pub mod modules;

use fatlink_image_format::Image;
use fatlink_image_format::elf::{ElfLayout, MAX_ALIGNMENT};
use fatlink_image_format::layout::{
    ImageLayout, POINTER_BYTES, descriptor, image, image_record, property_set, sections,
};
use fatlink_image_format::symbol_list;
use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};

use self::editor::{Editor, Place};
use super::{Edit, notes, record_layout};
use crate::code::{Blob, BlobId, Stored};
use crate::error::{FileError, Result};
use crate::output::{Extent, Extents};

/// The runtime's record of one image.
struct Record<'i> {
    image: &'i Image<'i>,
    stored: Stored,
    place: Place,
    layout: ImageLayout,
}

impl Record<'_> {
    /// The slot of the pointer to the code's start.
    fn code(&self) -> Place {
        self.place.plus(self.layout.code)
    }
}

pub fn edit<'a>(
    edit: &mut Edit<'_, 'a>,
    file: &ElfLayout<'a>,
    images: &[Image],
    stored: &[Stored],
) -> Result<Extents<'a>> {
    let mut editor = Editor::new(file)?;
    edit_images(&mut editor, edit.blobs, images, stored).ok_or_else(|| {
        FileError::Layout("the records of its images are not where they belong".into())
    })?;
    drop_unlinked(&mut editor, edit.keeps_unlinked);
    editor.finish()
}

fn edit_images<'a>(
    editor: &mut Editor<'_, 'a>,
    blobs: &[Blob<'a>],
    images: &[Image],
    stored: &[Stored],
) -> Option<()> {
    let file = editor.file;
    let locate = |(image, &stored)| {
        let (layout, place) = (record_layout(file, image), Place::of(file, image.record_offset)?);
        Some(Record { image, stored, place, layout })
    };
    let records: Vec<_> = images.iter().zip(stored).map(locate).collect::<Option<_>>()?;
    let homes = replace_code(editor, &records, blobs)?;
    let new_code = |record: &Record| match record.stored {
        Stored::Code { blob, .. } => Some((homes[&blob], blobs[blob.0].extents.len())),
        Stored::Empty | Stored::Dropped => None,
    };
    for record in &records {
        let (home, len) = new_code(record).unwrap_or((record.code(), 0));
        editor.redirect(record.code(), home, 0);
        editor.redirect(record.code().plus(POINTER_BYTES), home, len);
    }
    for group in records.chunk_by(|a, b| a.image.sycl().descriptor == b.image.sycl().descriptor) {
        close_ranks(editor, group)?;
    }
    erase_lists(editor, &records)?;
    update_image_list(editor, &records, new_code)
}

/// Each blob takes the place of its first image's code. Returns that image's pointer to it.
fn replace_code<'a>(
    editor: &mut Editor<'_, 'a>,
    records: &[Record],
    blobs: &[Blob<'a>],
) -> Option<FxHashMap<BlobId, Place>> {
    let (mut homes, mut replacements) = (FxHashMap::default(), FxHashMap::default());
    for record in records.iter().filter(|record| !record.image.stored.is_empty()) {
        let replacement =
            replacements.entry(notes::framed(editor.file, record.image)).or_insert(None);
        if let Stored::Code { blob, .. } = record.stored {
            homes.entry(blob).or_insert_with(|| {
                *replacement = Some(&blobs[blob.0]);
                record.code()
            });
        }
    }
    for (old, blob) in
        replacements.into_iter().filter(|(_, blob)| !blob.is_some_and(|blob| blob.is_unchanged))
    {
        let start = Place::of(editor.file, old.start)?;
        let (section, len) = (&editor.file.sections[start.section], old.end - old.start);
        let mut new = blob.map(|blob| notes::frame(section, &blob.extents).0).unwrap_or_default();
        // What follows must stay aligned.
        new.push(Extent::Zeros(len.wrapping_sub(new.len()) % section.alignment.min(MAX_ALIGNMENT)));
        editor.replace(start.section, start.offset..start.offset + len, new);
    }
    Some(homes)
}

fn close_ranks(editor: &mut Editor, group: &[Record]) -> Option<()> {
    let bytes = group[0].layout.bytes;
    let kept: Vec<_> = group.iter().filter(|record| record.stored != Stored::Dropped).collect();
    editor.erase(group[0].place, group.len() * bytes)?;
    for (record, slot) in kept.iter().zip(group) {
        editor.restore(record.place, slot.place, bytes)?;
        editor.write(slot.place.plus(image::FORMAT), &[record.stored.format() as u8])?;
    }
    let descriptor = Place::of(editor.file, group[0].image.sycl().descriptor_offset)?;
    editor.write(descriptor.plus(descriptor::IMAGE_COUNT), &(kept.len() as u16).to_le_bytes())
}

/// The start and length of the array whose range is stored at `field`.
fn span(editor: &Editor, field: Place) -> Option<(Place, usize)> {
    let (start, end) = (editor.pointer(field)?, editor.pointer(field.plus(POINTER_BYTES))?);
    if start.section != end.section {
        return None;
    }
    let length = end.offset.checked_sub(start.offset)?;
    let within = end.offset <= editor.file.sections[end.section].data.len() as u64;
    within.then_some((start, length as usize))
}

/// Their relocations take more room than the lists do, and cost time whenever a program starts.
fn erase_lists(editor: &mut Editor, records: &[Record]) -> Option<()> {
    let lists_of = |dropped: bool| {
        let mut lists = FxHashSet::default();
        let chosen = records.iter().filter(|record| (record.stored == Stored::Dropped) == dropped);
        for Record { place, layout, .. } in chosen {
            lists.extend(span(editor, place.plus(layout.entries)));
            let Some((sets, bytes)) = span(editor, place.plus(layout.property_sets)) else {
                continue;
            };
            lists.insert((sets, bytes));
            let properties = |at| span(editor, sets.plus(at + property_set::PROPERTIES));
            lists.extend((0..bytes).step_by(property_set::BYTES).filter_map(properties));
        }
        lists
    };
    let (dropped, kept) = (lists_of(true), lists_of(false));
    dropped.difference(&kept).try_for_each(|&(start, bytes)| editor.erase(start, bytes))
}

/// `.tgtimg` has an item for each image, even where images share their code.
fn update_image_list(
    editor: &mut Editor,
    records: &[Record],
    new_code: impl Fn(&Record) -> Option<(Place, u64)>,
) -> Option<()> {
    let mut unlisted: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for record in records.iter().rev() {
        let key = (editor.pointer(record.code()), record.image.stored.is_empty());
        unlisted.entry(key).or_default().push(record);
    }
    for (section, list) in editor.file.named(sections::IMAGE_RECORDS) {
        for offset in (0..list.data.len() as u64).step_by(image_record::BYTES) {
            let item = Place { section, offset };
            let (address, size) = (item.plus(image_record::ADDRESS), item.plus(image_record::SIZE));
            let key = (editor.pointer(address), editor.read(size) == Some([0; POINTER_BYTES]));
            let Some(record) = unlisted.get_mut(&key).and_then(Vec::pop) else { continue };
            match new_code(record) {
                Some((home, len)) => {
                    editor.redirect(address, home, 0);
                    editor.write(size, &len.to_le_bytes())?;
                }
                None => editor.cut(section, offset..offset + image_record::BYTES as u64),
            }
        }
    }
    Some(())
}

fn drop_unlinked(editor: &mut Editor, keeps: &mut dyn FnMut(&str) -> bool) {
    let mut dropped = FxHashSet::default();
    for (index, section) in editor.file.sections.iter().enumerate() {
        let Some(triple) = section.name.strip_prefix(sections::CODE_PREFIX.as_bytes()) else {
            continue;
        };
        if !section.has(elf::SHF_ALLOC) && !keeps(&String::from_utf8_lossy(triple)) {
            dropped.insert(triple);
            editor.remove(index);
        }
    }
    for (index, section) in editor.file.named(symbol_list::SECTION) {
        for line in symbol_list::lines(section.data).filter(|line| dropped.contains(line.triple)) {
            editor.cut(index, line.place);
        }
    }
}
