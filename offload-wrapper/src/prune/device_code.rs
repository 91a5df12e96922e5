//! Decides which bytes of an object go with the device code that is dropped.
//!
//! Code is cut out. The runtime's tables share their sections with host data, which must not move,
//! so there the images that stay close ranks, and the rest is zeroed.

use fatlink_image_format::layout::{
    ImageLayout, POINTER_BYTES, descriptor, image, image_record, property_set, sections,
};
use fatlink_image_format::{Image, ReadError};
use object::elf;
use rustc_hash::{FxHashMap, FxHashSet};

use super::editor::{Editor, Place};
use super::{Keep, Part, problem};
use crate::Placement;

/// Lists `sycl-TRIPLE.SYMBOL` for each symbol of unlinked device code.
const DEVICE_SYMBOLS: &[u8] = b".tgtsym";

/// An array or a piece of code, by its start and its length.
type Span = (Place, usize);

/// The structure that describes one image.
struct Located {
    place: Place,
    layout: ImageLayout,
    code: Option<Span>,
    kept: bool,
}

/// `images` are all those of the object, in the reader's order, each with whether it stays.
pub fn drop_images(editor: &mut Editor, images: &[(&Image, bool)]) -> Result<(), ReadError> {
    if images.iter().all(|&(_, kept)| kept) {
        return Ok(());
    }
    // The reader goes by section, then by offset, so one pass meets the descriptors in its order.
    let mut places: Vec<Place> = editor.pointers.keys().copied().collect();
    places.sort_unstable();
    let mut places = places.into_iter();
    let mut all = Vec::new();
    for group in images.chunk_by(|a, b| a.0.descriptor == b.0.descriptor) {
        let lost = || problem(group[0].0.offset, "this image's descriptor cannot be edited");
        let (descriptor, located) =
            places.find_map(|pointer| locate(editor, pointer, group)).ok_or_else(lost)?;
        close_ranks(editor, descriptor, &located).ok_or_else(lost)?;
        all.extend(located);
    }
    erase_lists(editor, &all).ok_or_else(|| problem(0, "an image's lists cannot be edited"))?;
    cut_records(editor, &all);
    cut_code(editor, &all);
    Ok(())
}

fn span(editor: &Editor, field: Place) -> Option<Span> {
    let (start, end) =
        (editor.pointers.get(&field)?, editor.pointers.get(&field.plus(POINTER_BYTES))?);
    let length = end.offset.checked_sub(start.offset).filter(|_| start.section == end.section)?;
    let within = end.offset <= editor.sections[end.section].data.len() as u64;
    within.then_some((*start, length as usize))
}

/// The descriptor and its images, if `pointer` is the one that leads to exactly this group.
fn locate(
    editor: &Editor,
    pointer: Place,
    group: &[(&Image, bool)],
) -> Option<(Place, Vec<Located>)> {
    let start = Place { offset: pointer.offset.checked_sub(descriptor::IMAGES as u64)?, ..pointer };
    let number = |place| editor.read(place).map(u16::from_le_bytes);
    if number(start.plus(descriptor::VERSION))? != descriptor::CURRENT_VERSION
        || usize::from(number(start.plus(descriptor::IMAGE_COUNT))?) != group.len()
    {
        return None;
    }
    let first = editor.pointers[&pointer];
    let layout = ImageLayout::of_version(number(first.plus(image::VERSION))?)?;
    let locate = |(index, &(image, kept)): (usize, &(&Image, bool))| {
        let place = first.plus(index * layout.bytes);
        let code = span(editor, place.plus(layout.code));
        let found = code
            .map(|(start, length)| (editor.file_offset(start), length))
            .filter(|&(_, length)| length > 0);
        let expected = Some((image.offset, image.stored.len())).filter(|&(_, length)| length > 0);
        (found == expected).then_some(Located { place, layout, code, kept })
    };
    Some((start, group.iter().enumerate().map(locate).collect::<Option<_>>()?))
}

fn close_ranks(editor: &mut Editor, descriptor: Place, images: &[Located]) -> Option<()> {
    let bytes = images[0].layout.bytes;
    editor.erase(images[0].place, images.len() * bytes)?;
    let kept: Vec<_> = images.iter().filter(|image| image.kept).collect();
    for (image, slot) in kept.iter().zip(images) {
        editor.restore(image.place, slot.place, bytes)?;
    }
    editor.write(descriptor.plus(descriptor::IMAGE_COUNT), &(kept.len() as u16).to_le_bytes())
}

/// Their relocations take more room than the lists do, and cost time whenever a program starts.
fn erase_lists(editor: &mut Editor, images: &[Located]) -> Option<()> {
    let lists_of = |kept: bool| {
        let mut lists = FxHashSet::default();
        for Located { place, layout, .. } in images.iter().filter(|image| image.kept == kept) {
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
    let (dropped, kept) = (lists_of(false), lists_of(true));
    dropped.difference(&kept).try_for_each(|&(start, bytes)| editor.erase(start, bytes))
}

/// Images that share their code have a record each.
fn cut_records(editor: &mut Editor, images: &[Located]) {
    let mut surplus: FxHashMap<Span, usize> = FxHashMap::default();
    for code in images.iter().filter(|image| !image.kept).filter_map(|image| image.code) {
        *surplus.entry(code).or_default() += 1;
    }
    for section in named(editor, sections::IMAGE_RECORDS.as_bytes()) {
        for offset in (0..editor.sections[section].data.len() as u64).step_by(image_record::BYTES) {
            let record = Place { section, offset };
            let start = editor.pointers.get(&record.plus(image_record::ADDRESS)).copied();
            let code =
                start.zip(editor.read(record.plus(image_record::SIZE)).map(usize::from_le_bytes));
            if let Some(count @ 1..) = code.and_then(|code| surplus.get_mut(&code)) {
                *count -= 1;
                editor.cut(section, offset..offset + image_record::BYTES as u64);
            }
        }
    }
}

fn cut_code(editor: &mut Editor, images: &[Located]) {
    let code_of = |kept: bool| -> FxHashSet<Span> {
        images.iter().filter(|image| image.kept == kept).filter_map(|image| image.code).collect()
    };
    let (dropped, kept) = (code_of(false), code_of(true));
    let in_use: FxHashSet<usize> = kept.iter().map(|(start, _)| start.section).collect();
    for &(Place { section, offset }, bytes) in dropped.difference(&kept) {
        let input = &editor.sections[section];
        let is_own = String::from_utf8_lossy(input.name).contains(sections::CODE_PREFIX);
        if is_own && !in_use.contains(&section) {
            editor.cut(section, 0..u64::MAX);
            continue;
        }
        let is_note = input.header.sh_type == Placement::Note.section_type();
        let placement = if is_note { Placement::Note } else { Placement::Ordinary };
        let (before, after) = placement.frame(bytes as u64);
        let start = offset.saturating_sub(before.len() as u64);
        let length = (before.len() + bytes + after.len()) as u64;
        // What follows must stay aligned.
        editor.cut(section, start..start + length - length % input.header.sh_addralign.max(1));
    }
}

pub fn drop_unlinked(editor: &mut Editor, keep: &mut Keep) {
    let mut dropped = FxHashSet::default();
    for section in 0..editor.sections.len() {
        let input = &editor.sections[section];
        let Some(triple) = input.name.strip_prefix(sections::CODE_PREFIX.as_bytes()) else {
            continue;
        };
        let is_loaded = input.header.sh_flags.0 & elf::SHF_ALLOC.0 != 0;
        if !is_loaded && !keep(Part::Unlinked(&String::from_utf8_lossy(triple))) {
            dropped.insert(triple);
            editor.remove(section);
        }
    }
    for section in named(editor, DEVICE_SYMBOLS) {
        let mut start = 0;
        for symbol in editor.sections[section].data.split_inclusive(|&byte| byte == 0) {
            let end = start + symbol.len() as u64;
            let name = symbol.strip_prefix(b"sycl-").unwrap_or_default();
            if name.split(|&byte| byte == b'.').next().is_some_and(|own| dropped.contains(own)) {
                editor.cut(section, start..end);
            }
            start = end;
        }
    }
}

fn named(editor: &Editor, name: &[u8]) -> Vec<usize> {
    (0..editor.sections.len()).filter(|&index| editor.sections[index].name == name).collect()
}
