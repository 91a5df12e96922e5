//! The sections and segments of an ELF file, checked to lie within it.

use std::borrow::Cow;
use std::ops::{Deref, Range};

use object::LittleEndian as LE;
use object::elf::{self, ProgramHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::{Elf, Section, has_flag};
use crate::error::{ReadError, Result};
use crate::layout::POINTER_BYTES;

/// Past any real address or alignment, and small enough that sums of them cannot overflow.
const MAX_NUMBER: u64 = 1 << 56;

pub struct ElfLayout<'a> {
    pub elf: Elf<'a>,
    pub sections: Vec<PlacedSection<'a>>,
    pub segments: Vec<Segment>,
}

pub struct PlacedSection<'a> {
    pub raw: &'a Section,
    pub name: &'a [u8],
    pub kind: elf::SectionType,
    pub offset: u64,
    pub address: u64,
    /// At least 1.
    pub alignment: u64,
    /// Empty if it takes no room in the file.
    pub data: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Segment {
    pub raw: ProgramHeader64<LE>,
    pub kind: elf::ProgramType,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl<'a> Deref for ElfLayout<'a> {
    type Target = Elf<'a>;

    fn deref(&self) -> &Elf<'a> {
        &self.elf
    }
}

impl<'a> ElfLayout<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let elf = Elf::parse(bytes)?;
        let header = elf.header;
        let (sections_at, segments_at) = (header.e_shoff(LE), header.e_phoff(LE));
        let mut bytes_left = bytes.len();
        let mut sections = Vec::new();
        for raw in elf.sections.iter() {
            let (offset, address, kind) = (raw.sh_offset(LE), raw.sh_addr(LE), raw.sh_type(LE));
            let alignment = raw.sh_addralign(LE).max(1);
            // The size of an inactive section means something else, or nothing.
            let data = if kind == elf::SHT_NULL { &[] } else { elf.data(raw)? };
            let overlap = || ReadError::at(offset, "sections overlap");
            bytes_left = bytes_left.checked_sub(data.len()).ok_or_else(overlap)?;
            if offset.max(address).max(alignment) > MAX_NUMBER || !alignment.is_power_of_two() {
                return Err(ReadError::at(
                    sections_at,
                    "a section's place or alignment is impossible",
                ));
            }
            let name = elf.name(raw);
            sections.push(PlacedSection { raw, name, kind, offset, address, alignment, data });
        }
        let raw = header
            .program_headers(LE, bytes)
            .map_err(|error| ReadError::at(segments_at, error.to_string()))?;
        let segments = raw.iter().map(|raw| Segment::read(raw, bytes.len() as u64));
        let segments = segments.collect::<Option<_>>();
        let segments =
            segments.ok_or_else(|| ReadError::at(segments_at, "a segment is impossible"))?;
        Ok(Self { elf, sections, segments })
    }

    pub fn named<'s>(
        &'s self,
        name: &'s str,
    ) -> impl Iterator<Item = (usize, &'s PlacedSection<'a>)> {
        self.sections.iter().enumerate().filter(move |(_, section)| section.name == name.as_bytes())
    }

    /// The index of the section that holds this byte of the file.
    pub fn section_at(&self, offset: u64) -> Option<usize> {
        self.sections.iter().position(|section| section.range().contains(&offset))
    }

    pub fn section_table(&self) -> Range<u64> {
        let start = self.header.e_shoff(LE);
        start..start + size_of_val(self.elf.sections.iter().as_slice()) as u64
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// Where the loader takes the byte at `address` from.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let within = |load: &Segment| {
            let distance = address.checked_sub(load.address).filter(|&far| far < load.file_size)?;
            Some(load.offset + distance)
        };
        self.loads().find_map(within)
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let load = self.loads().find(|load| load.range().contains(&offset))?;
        Some(load.address + (offset - load.offset))
    }

    /// Whether the loader puts the whole section at its address.
    pub fn is_loaded_in_place(&self, section: &PlacedSection) -> bool {
        let ends = section.data.len().checked_sub(1).map(|last| [0, last as u64]);
        let is_in_place =
            |at: u64| self.offset_of(section.address + at) == Some(section.offset + at);
        section.has(elf::SHF_ALLOC) && ends.is_some_and(|ends| ends.into_iter().all(is_in_place))
    }

    /// 0 past the end of the file.
    pub fn word(&self, offset: u64) -> u64 {
        let word = self.bytes.get(offset as usize..).and_then(<[u8]>::first_chunk::<POINTER_BYTES>);
        word.copied().map_or(0, u64::from_le_bytes)
    }
}

impl PlacedSection<'_> {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.data.len() as u64
    }

    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.data.len() as u64
    }

    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        has_flag(self.raw, flag)
    }

    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.name)
    }
}

impl Segment {
    fn read(raw: &ProgramHeader64<LE>, file_bytes: u64) -> Option<Self> {
        let numbers = [raw.p_offset, raw.p_vaddr, raw.p_filesz, raw.p_memsz, raw.p_align];
        let numbers = numbers.map(|number| number.get(LE));
        let [offset, address, file_size, memory_size, alignment] = numbers;
        let kind = raw.p_type.get(LE);
        let is_sound = numbers.iter().all(|&number| number <= MAX_NUMBER)
            && (file_size == 0 || offset + file_size <= file_bytes)
            && (kind != elf::PT_LOAD || file_size <= memory_size)
            && alignment.max(1).is_power_of_two();
        is_sound.then_some(Self {
            raw: *raw,
            kind,
            offset,
            address,
            file_size,
            memory_size,
            alignment,
        })
    }

    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.file_size
    }

    /// Those that the file fills.
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address + self.file_size
    }

    pub fn with_flags(mut self, flags: elf::ProgramFlags) -> Self {
        self.raw.p_flags.set(LE, flags);
        self
    }

    pub fn to_raw(self) -> ProgramHeader64<LE> {
        let mut raw = self.raw;
        let moved_by = self.address.wrapping_sub(raw.p_vaddr.get(LE));
        raw.p_paddr.set(LE, raw.p_paddr.get(LE).wrapping_add(moved_by));
        raw.p_offset.set(LE, self.offset);
        raw.p_vaddr.set(LE, self.address);
        raw.p_filesz.set(LE, self.file_size);
        raw.p_memsz.set(LE, self.memory_size);
        raw.p_align.set(LE, self.alignment);
        raw
    }
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
