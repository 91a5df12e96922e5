//! Finds the sections that hold device code, proves that they hold nothing else, and refills them.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::ops::Range;

use fatlink_image_format::Image;
use fatlink_image_format::elf::{ElfLayout, PlacedSection};
use fatlink_image_format::layout::sections;
use object::LittleEndian as LE;
use object::read::elf::FileHeader;
use rustc_hash::FxHashMap;

use super::editor::Editor;
use crate::code::{Blob, BlobId, Stored};
use crate::error::{Result, unsafe_layout};
use crate::host::notes;
use crate::output::{Extent, Extents};

const IMAGE_ALIGNMENT: u64 = 16;

/// The new addresses of each blob.
pub type Places = FxHashMap<BlobId, Range<u64>>;

/// A section of device code.
pub struct Region<'f, 'a> {
    pub index: usize,
    pub section: &'f PlacedSection<'a>,
    /// Whether its name vouches for what it holds.
    pub is_named: bool,
    /// The address of its new content.
    pub start: u64,
    /// Its images, by ascending offset.
    images: Vec<usize>,
}

/// By ascending offset.
pub fn find<'f, 'a>(editor: &Editor<'f, 'a>, images: &[Image]) -> Result<Vec<Region<'f, 'a>>> {
    let file = editor.file;
    let mut by_section: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (number, image) in images.iter().enumerate().filter(|(_, image)| !image.stored.is_empty()) {
        let Some(section) = file.section_at(image.offset) else {
            return unsafe_layout(format!(
                "the image at offset {:#x} is in no section",
                image.offset
            ));
        };
        by_section.entry(section).or_default().push(number);
    }
    let mut regions = Vec::new();
    for (index, mut own) in by_section {
        own.sort_by_key(|&number| images[number].offset);
        let section = &file.sections[index];
        // The new driver names a section by its target alone.
        let is_named = section.name().contains(sections::CODE_PREFIX)
            || own.iter().any(|&number| section.name() == images[number].sycl().target_string);
        check_contents(file, section, own.iter().map(|&number| &images[number]), is_named)?;
        editor.check_refillable(index)?;
        regions.push(Region { index, section, is_named, start: section.address, images: own });
    }
    regions.sort_by_key(|region| region.section.offset);
    Ok(regions)
}

/// A section of another name may have only padding between its images.
fn check_contents<'i>(
    file: &ElfLayout,
    section: &PlacedSection,
    images: impl Iterator<Item = &'i Image<'i>>,
    is_named: bool,
) -> Result<()> {
    let mut spans: Vec<_> = images.map(|image| notes::framed(file, image)).collect();
    spans.dedup();
    let Range { start: mut covered, end } = section.range();
    for span in spans.into_iter().chain(std::iter::once(end..end)) {
        let Some(gap) = file.bytes.get(covered as usize..span.start as usize) else {
            return unsafe_layout(format!("images in {} overlap or pass its ends", section.name()));
        };
        // Editing an object may have doubled the padding.
        let is_padding =
            (gap.len() as u64) < 2 * section.alignment && gap.iter().all(|&byte| byte == 0);
        // Release 0.2 padded a section up to the table of segments that it put behind it.
        let is_own_padding = span.is_empty() && end == file.header.e_phoff(LE);
        if !is_named && !is_padding && !is_own_padding {
            let name = section.name();
            return unsafe_layout(format!(
                "section {name} holds other data beside SYCL images, at offset {covered:#x}"
            ));
        }
        covered = span.end;
    }
    Ok(())
}

/// Each blob goes where its first image was. One that no longer fits goes to a new section.
/// Returns the addresses of each.
pub fn pack<'a>(
    editor: &mut Editor<'_, 'a>,
    regions: &mut [Region<'_, 'a>],
    images: &[Image],
    stored: &[Stored],
    blobs: &[Blob<'a>],
) -> Result<Places> {
    let mut places = Places::default();
    for region in regions {
        let (section, mut content, mut own) =
            (region.section, Extents::default(), Places::default());
        let wanted = editor.wanted_at_start(region.index);
        if section.data.len() as u64 >= 2 * wanted {
            region.start += wanted;
        }
        for &number in &region.images {
            let Stored::Code { blob, .. } = stored[number] else { continue };
            let (image, code) = (&images[number], &blobs[blob.0].extents);
            let is_placed = places.contains_key(&blob) || own.contains_key(&blob);
            if is_placed || code.len() > image.stored.len() as u64 {
                continue;
            }
            let (framed, start) = notes::frame(section, code);
            // No more alignment than it had, so that it cannot end further back than it did.
            let was_at = notes::framed(editor.file, image).start;
            let had = (was_at - section.offset).trailing_zeros().min(section.alignment.ilog2());
            let offset = content.len().next_multiple_of(1 << had);
            if region.start + offset + framed.len() > section.addresses().end {
                continue;
            }
            content.pad_to(offset);
            own.insert(blob, content.len() + start..content.len() + start + code.len());
            content.append(framed);
        }
        // `strip` takes a segment with nothing in it for an error.
        if content.len() == 0 {
            content = notes::frame(section, &Extent::Zeros(1).into()).0;
        }
        let start = region.start;
        places.extend(own.into_iter().map(|(blob, at)| (blob, start + at.start..start + at.end)));
        editor.refill(region.index, vec![(start, content)])?;
    }
    let code = |(image, stored): (&'_ Image, &Stored)| match stored {
        Stored::Code { blob, .. } => Some((image.sycl().target_string.to_string(), *blob)),
        Stored::Empty | Stored::Dropped => None,
    };
    append(editor, images.iter().zip(stored).filter_map(code), blobs, &mut places);
    Ok(places)
}

/// Gives each of the `wanted` blobs that has no place one in a new section, named for its target.
pub fn append<'a>(
    editor: &mut Editor<'_, 'a>,
    wanted: impl Iterator<Item = (String, BlobId)>,
    blobs: &[Blob<'a>],
    places: &mut Places,
) {
    let mut sections: BTreeMap<String, (Extents, Vec<BlobId>)> = BTreeMap::new();
    for (target, blob) in wanted {
        let Entry::Vacant(place) = places.entry(blob) else { continue };
        let (content, own) = sections.entry(target).or_default();
        content.pad_to(content.len().next_multiple_of(IMAGE_ALIGNMENT));
        place.insert(content.len()..content.len() + blobs[blob.0].extents.len());
        content.append(blobs[blob.0].extents.clone());
        own.push(blob);
    }
    for (target, (content, own)) in sections {
        let start = editor.append(&format!("{}{target}", sections::CODE_PREFIX), content);
        for blob in own {
            places.entry(blob).and_modify(|at| *at = start + at.start..start + at.end);
        }
    }
}
