//! What the copy's segments hold.

use std::iter::once;
use std::ops::Range;

use fatlink_image_format::elf::{ElfLayout, PlacedSection};
use object::LittleEndian as LE;
use object::elf::{self, Dyn64};
use object::read::elf::Dyn;

use super::{ADDED_ALIGNMENT, Editor};
use crate::error::{Result, unsafe_layout};
use crate::output::Extents;

pub type Pieces<'a> = Vec<(u64, Extents<'a>)>;

/// What a process may do with an added section, besides reading it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    Execute,
}

pub struct Added<'a> {
    pub name: String,
    pub access: Access,
    pub address: u64,
    pub content: Extents<'a>,
}

/// A run of bytes that a segment loads.
#[derive(Clone, Copy)]
pub struct Part {
    pub origin: Origin,
    pub address: u64,
    pub size: u64,
    pub alignment: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A section of the input, by its index.
    Section(usize),
    /// A refilled section, and which of its pieces.
    Piece(usize, usize),
    Added(usize),
    /// Bytes of the input that no section covers, by their offset.
    Filler(u64),
}

#[derive(Clone)]
pub struct Parts {
    /// In the input's segments, by ascending address.
    pub staying: Vec<Part>,
    /// The loader's tables that go to a new segment after all others, and have no address yet.
    pub leaving: Vec<Part>,
    /// The addresses that were in use and may be free now.
    pub vacated: Vec<Range<u64>>,
}

/// The tags through which the loader finds a table, each with the one that gives its size.
const TABLE_TAGS: [(elf::DynamicTag, Option<elf::DynamicTag>); 10] = [
    (elf::DT_HASH, None),
    (elf::DT_GNU_HASH, None),
    (elf::DT_SYMTAB, None),
    (elf::DT_VERSYM, None),
    (elf::DT_VERDEF, None),
    (elf::DT_VERNEED, None),
    (elf::DT_STRTAB, Some(elf::DT_STRSZ)),
    (elf::DT_RELA, Some(elf::DT_RELASZ)),
    (elf::DT_JMPREL, Some(elf::DT_PLTRELSZ)),
    (elf::DT_RELR, Some(elf::DT_RELRSZ)),
];

impl Part {
    pub fn end(&self) -> u64 {
        self.address + self.size
    }

    /// The section of the input that it is, or is a piece of.
    pub fn section(&self) -> Option<usize> {
        match self.origin {
            Origin::Section(index) | Origin::Piece(index, _) => Some(index),
            Origin::Added(_) | Origin::Filler(_) => None,
        }
    }
}

pub fn collect(editor: &Editor) -> Result<Parts> {
    let file = editor.file;
    let mut loaded: Vec<_> = file.sections.iter().enumerate().collect();
    loaded.retain(|(_, section)| section.has(elf::SHF_ALLOC) && !section.data.is_empty());
    loaded.sort_by_key(|(_, section)| section.address);
    if let Some((_, section)) = loaded.iter().find(|(_, own)| !file.is_loaded_in_place(own)) {
        return unsafe_layout(format!("no segment loads section {}", section.name()));
    }
    let table_offset = file.header.e_phoff.get(LE);
    let table_bytes = file.segments.len() as u64 * super::segments::HEADER_BYTES;
    let table = file.address_of(table_offset).map(|address| address..address + table_bytes);
    let mut parts = Parts { staying: vec![], leaving: vec![], vacated: Vec::from_iter(table) };

    let grown = grown_relocations(editor)?;
    for &(index, section) in &loaded {
        let (size, alignment) = (section.data.len() as u64, section.alignment);
        let part =
            Part { origin: Origin::Section(index), address: section.address, size, alignment };
        if let Some(pieces) = editor.refilled.get(&index) {
            parts.vacated.push(section.addresses());
            parts.staying.extend(pieces.iter().enumerate().map(|(number, (address, content))| {
                let origin = Origin::Piece(index, number);
                Part { origin, address: *address, size: content.len(), alignment }
            }));
        } else if grown == Some(index) {
            parts.vacated.push(section.addresses());
            let size = size + editor.new_relocation_bytes();
            parts.leaving.push(Part { size, ..part });
        } else {
            parts.staying.push(part);
        }
    }
    // What stands among the loader's tables is left over from earlier edits.
    let front_end = super::front::end(editor, &parts);
    let mut covered: Vec<_> = loaded.iter().map(|(_, section)| section.addresses()).collect();
    covered.extend(parts.vacated.iter().cloned().chain(once(0..front_end)));
    covered.sort_by_key(|range| range.start);
    for load in file.loads() {
        let Range { start: mut address, end } = load.addresses();
        for next in covered.iter().cloned().chain(once(end..end)) {
            let size = next.start.min(end).saturating_sub(address);
            let offset = load.offset + (address - load.address);
            if file.bytes.iter().skip(offset as usize).take(size as usize).any(|&byte| byte != 0) {
                let origin = Origin::Filler(offset);
                parts.staying.push(Part { origin, address, size, alignment: 1 });
            }
            address = address.max(next.end).min(end);
        }
    }
    parts.staying.sort_by_key(|part| part.address);
    Ok(parts)
}

pub fn added(editor: &Editor) -> impl Iterator<Item = Part> {
    editor.added.iter().enumerate().map(|(number, added)| Part {
        origin: Origin::Added(number),
        address: added.address,
        size: added.content.len(),
        alignment: ADDED_ALIGNMENT,
    })
}

/// The section that takes the new relocations, if there are any.
pub fn grown_relocations(editor: &Editor) -> Result<Option<usize>> {
    if editor.new_relocation_bytes() == 0 {
        return Ok(None);
    }
    let file = editor.file;
    match file.sections.iter().position(|section| tag_of(file, section) == Some(elf::DT_RELA)) {
        Some(index) => Ok(Some(index)),
        None => unsafe_layout("it has no table of relocations that could take more"),
    }
}

fn dynamic_tags<'a>(file: &ElfLayout<'a>) -> &'a [Dyn64<LE>] {
    let section = file.sections.iter().find(|section| section.kind == elf::SHT_DYNAMIC);
    section.and_then(|section| object::slice_from_all_bytes(section.data).ok()).unwrap_or_default()
}

/// The tag that leads the loader to this section, and to no more than it.
pub fn tag_of(file: &ElfLayout, section: &PlacedSection) -> Option<elf::DynamicTag> {
    if !section.has(elf::SHF_ALLOC) || section.data.is_empty() {
        return None;
    }
    let tags = dynamic_tags(file);
    let value = |tag| tags.iter().find(|item| item.d_tag(LE) == tag).map(|item| item.d_val(LE));
    let fits = |size| value(size).is_some_and(|size| size <= section.data.len() as u64);
    let leads_here = |(tag, size): &(_, Option<_>)| {
        value(*tag) == Some(section.address) && size.is_none_or(fits)
    };
    TABLE_TAGS.into_iter().find(leads_here).map(|(tag, _)| tag)
}
