//! Finds the sections that hold device code, proves that they hold nothing else, and refills them.

use std::collections::BTreeMap;
use std::ops::Range;

use fatlink_image_format::Image;
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::FileHeader;
use rustc_hash::FxHashMap;

use crate::code::{Blob, Stored};
use crate::error::{Result, unsafe_layout};
use crate::host::elf::{Elf, Section, overlap};
use crate::output::{Extent, Extents};

/// A section of device code.
pub struct Region<'f, 'a> {
    pub index: usize,
    pub section: &'f Section<'a>,
    /// Whether its name vouches for what it holds.
    pub is_named: bool,
    /// The index of the segment that loads it.
    pub segment: usize,
    /// Its images, by ascending offset.
    images: Vec<usize>,
    pub content: Extents<'a>,
    /// The bytes at the end of the old section that leave the file.
    pub cut: u64,
}

/// Where an image's code is in the new content.
#[derive(Clone, Copy)]
pub struct Placed {
    pub region: usize,
    pub offset: u64,
    pub len: u64,
}

impl Region<'_, '_> {
    pub fn old_addresses(&self) -> Range<u64> {
        self.section.address..self.section.address + self.section.data.len() as u64
    }

    /// Adds zeros, which in a section of notes are one more note, if there is room for that.
    pub fn pad_to(&mut self, len: u64) {
        // Twelve zeros are an empty note, and make up for a length that is not a multiple of 8.
        if self.section.kind == elf::SHT_NOTE && (len - self.content.len()) % 8 == 4 {
            self.content.pad_to(len.min(self.content.len() + 12));
        }
        let missing = len - self.content.len();
        let (empty, _) = self.section.frame(&Extents::default());
        if let Some(zeros) = missing.checked_sub(empty.len()) {
            self.content.append(self.section.frame(&Extent::Zeros(zeros - zeros % 8).into()).0);
        }
        self.content.pad_to(len);
    }

    /// In the offsets of the input.
    pub fn new_range(&self) -> Range<u64> {
        self.section.offset..self.section.offset + self.content.len()
    }
}

/// By ascending offset.
pub fn find<'f, 'a>(file: &'f Elf<'a>, images: &[Image]) -> Result<Vec<Region<'f, 'a>>> {
    let mut by_section: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
    for (number, image) in images.iter().enumerate().filter(|(_, it)| !it.stored.is_empty()) {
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
        let is_named = own.iter().any(|&it| section.is_named_for(&images[it].target_string));
        check_contents(file, section, own.iter().map(|&it| &images[it]), is_named)?;
        let segment = check_surroundings(file, index)?;
        let content = Extents::default();
        regions.push(Region { index, section, is_named, segment, images: own, content, cut: 0 });
    }
    regions.sort_by_key(|region| region.section.offset);
    Ok(regions)
}

/// A section of another name may have only padding between its images.
fn check_contents<'i>(
    file: &Elf,
    section: &Section,
    images: impl Iterator<Item = &'i Image<'i>>,
    is_named: bool,
) -> Result<()> {
    let mut spans: Vec<_> = images.map(|it| file.framed(it)).collect();
    spans.dedup();
    let Range { start: mut covered, end } = section.range();
    for span in spans.into_iter().chain(std::iter::once(end..end)) {
        let Some(gap) = file.bytes.get(covered as usize..span.start as usize) else {
            return unsafe_layout(format!("images in {} overlap or pass its ends", section.name()));
        };
        // Editing an object may have doubled the padding.
        let is_padding =
            (gap.len() as u64) < 2 * section.alignment && gap.iter().all(|&it| it == 0);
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

/// Returns the index of the one segment that loads the section.
fn check_surroundings(file: &Elf, index: usize) -> Result<usize> {
    let section = &file.sections[index];
    let (range, name) = (section.range(), section.name());
    if section.has(elf::SHF_WRITE) || section.has(elf::SHF_EXECINSTR) {
        return unsafe_layout(format!("section {name} is writable or holds host code"));
    }
    let tables = [0, file.header.e_phoff(LE), file.header.e_shoff(LE)].map(|at| at..at + 1);
    let others = file.sections.iter().enumerate().filter(|&(other, _)| other != index);
    if others.map(|(_, other)| other.range()).chain(tables).any(|other| overlap(&other, &range)) {
        return unsafe_layout(format!("section {name} overlaps another part of the file"));
    }
    let notes = file.segments.iter().filter(|it| it.kind == elf::PT_NOTE).map(|it| it.range());
    let notes: Vec<_> = notes.filter(|notes| overlap(notes, &range)).collect();
    if notes.len() > 1 || notes.iter().any(|it| it.start > range.start || it.end < range.end) {
        return unsafe_layout(format!("section {name} is not simply part of one segment of notes"));
    }
    let mut around = file.segments.iter().enumerate();
    let mut next =
        || around.find(|(_, it)| it.kind != elf::PT_NOTE && overlap(&it.range(), &range));
    match (next(), next()) {
        (Some((number, load)), None)
            if load.kind == elf::PT_LOAD
                && load.file_size == load.memory_size
                && load.offset <= range.start
                && range.end <= load.range().end
                && load.over(range.clone()).address == section.address
                && section.address.is_multiple_of(section.alignment) =>
        {
            Ok(number)
        }
        _ => unsafe_layout(format!("section {name} is not simply part of one loaded segment")),
    }
}

/// Each blob goes where its first image was. Returns the place of each image that has code.
pub fn pack<'a>(
    file: &Elf,
    regions: &mut [Region<'_, 'a>],
    images: &[Image],
    stored: &[Stored],
    blobs: &[Blob<'a>],
) -> Result<Vec<Option<Placed>>> {
    let mut places = FxHashMap::default();
    for (number, region) in regions.iter_mut().enumerate() {
        let Region { section, content, .. } = region;
        for &image in &region.images {
            let Stored::Code { blob, .. } = stored[image] else { continue };
            places.entry(blob).or_insert_with(|| {
                let code = &blobs[blob.0].extents;
                let (framed, start) = section.frame(code);
                // No more alignment than it had, so that it cannot end further back than it did.
                let was_at = file.framed(&images[image]).start;
                let had = (was_at - section.offset).trailing_zeros().min(section.alignment.ilog2());
                content.pad_to(content.len().next_multiple_of(1 << had));
                let offset = content.len() + start;
                content.append(framed);
                Placed { region: number, offset, len: code.len() }
            });
        }
        // `strip` takes a segment with nothing in it for an error.
        if content.len() == 0 {
            *content = section.frame(&Extent::Zeros(1).into()).0;
        }
        if content.len() > section.data.len() as u64 {
            return unsafe_layout(format!(
                "the new code does not fit in section {}",
                section.name()
            ));
        }
    }
    let place = |stored: &Stored| match stored {
        Stored::Code { blob, .. } => places.get(blob).copied(),
        Stored::Empty | Stored::Dropped => None,
    };
    Ok(stored.iter().map(place).collect())
}
