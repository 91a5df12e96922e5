//! The sections and segments of an ELF file, checked to lie within it.

use std::borrow::Cow;
use std::ops::Range;

use fatlink_image_format::Image;
use fatlink_image_format::layout::{POINTER_BYTES, sections};
use fatlink_offload_wrapper::Placement;
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, ProgramHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable};

use crate::error::{Result, damaged};
use crate::output::{Extent, Extents};

/// Past any real address or alignment, and small enough that sums of them cannot overflow.
const MAX_NUMBER: u64 = 1 << 56;

pub struct Elf<'a> {
    pub bytes: &'a [u8],
    pub header: &'a FileHeader64<LE>,
    pub table: SectionTable<'a, FileHeader64<LE>>,
    pub sections: Vec<Section<'a>>,
    pub segments: Vec<Segment>,
}

pub struct Section<'a> {
    pub raw: &'a SectionHeader64<LE>,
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
    raw: ProgramHeader64<LE>,
    pub kind: elf::ProgramType,
    pub offset: u64,
    pub address: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub alignment: u64,
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = FileHeader64::<LE>::parse(bytes).map_err(|error| damaged(0, error))?;
        let (sections_at, segments_at) = (header.e_shoff(LE), header.e_phoff(LE));
        let table = header.sections(LE, bytes).map_err(|error| damaged(sections_at, error))?;
        let mut bytes_left = bytes.len();
        let mut sections = Vec::new();
        for raw in table.iter() {
            let (offset, address, kind) = (raw.sh_offset(LE), raw.sh_addr(LE), raw.sh_type(LE));
            let alignment = raw.sh_addralign(LE).max(1);
            // The size of an inactive section means something else, or nothing.
            let data = if kind == elf::SHT_NULL { Ok(&[][..]) } else { raw.data(LE, bytes) };
            let data = data.map_err(|error| damaged(offset, error))?;
            let overlap = || damaged(offset, "sections overlap");
            bytes_left = bytes_left.checked_sub(data.len()).ok_or_else(overlap)?;
            if offset.max(address).max(alignment) > MAX_NUMBER || !alignment.is_power_of_two() {
                return Err(damaged(sections_at, "a section's place or alignment is impossible"));
            }
            let name = table.section_name(LE, raw).unwrap_or_default();
            sections.push(Section { raw, name, kind, offset, address, alignment, data });
        }
        let raw = header.program_headers(LE, bytes).map_err(|error| damaged(segments_at, error))?;
        let segments = raw.iter().map(|raw| Segment::read(raw, bytes.len() as u64));
        let segments = segments.collect::<Option<_>>();
        let segments = segments.ok_or_else(|| damaged(segments_at, "a segment is impossible"))?;
        Ok(Self { bytes, header, table, sections, segments })
    }

    pub fn named<'s>(&'s self, name: &'s str) -> impl Iterator<Item = (usize, &'s Section<'a>)> {
        self.sections.iter().enumerate().filter(move |(_, it)| it.name == name.as_bytes())
    }

    /// The index of the section that holds this byte of the file.
    pub fn section_at(&self, offset: u64) -> Option<usize> {
        self.sections.iter().position(|section| section.range().contains(&offset))
    }

    pub fn section_table(&self) -> Range<u64> {
        let start = self.header.e_shoff(LE);
        start..start + size_of_val(self.table.iter().as_slice()) as u64
    }

    pub fn loads(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.kind == elf::PT_LOAD)
    }

    /// Where the loader takes the byte at `address` from.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        let within = |load: &Segment| {
            let distance = address.checked_sub(load.address).filter(|&it| it < load.file_size)?;
            Some(load.offset + distance)
        };
        self.loads().find_map(within)
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let load = self.loads().find(|load| load.range().contains(&offset))?;
        Some(load.address + (offset - load.offset))
    }

    /// Whether the loader puts the whole section at its address.
    pub fn is_loaded_in_place(&self, section: &Section) -> bool {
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

    /// The bytes of an image together with the ELF note around it, if it is in one.
    pub fn framed(&self, image: &Image) -> Range<u64> {
        let image = image.offset..image.offset + image.stored.len() as u64;
        let (before, after) = Placement::Note.frame(image.end - image.start);
        match self.bytes.get(..image.start as usize).is_some_and(|it| it.ends_with(&before)) {
            true => image.start - before.len() as u64..image.end + after.len() as u64,
            false => image,
        }
    }
}

impl Section<'_> {
    pub fn range(&self) -> Range<u64> {
        self.offset..self.offset + self.data.len() as u64
    }

    pub fn has(&self, flag: elf::SectionFlags) -> bool {
        self.raw.sh_flags(LE).0 & flag.0 != 0
    }

    pub fn name(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(self.name)
    }

    /// Whether its name says that it holds SYCL images alone. The new driver names it by target.
    pub fn is_named_for(&self, target: &str) -> bool {
        self.name().contains(sections::CODE_PREFIX) || self.name == target.as_bytes()
    }

    /// `code` as this section holds an image, and where in that the code starts.
    pub fn frame<'p>(&self, code: &Extents<'p>) -> (Extents<'p>, u64) {
        let is_note = self.kind == elf::SHT_NOTE;
        let placement = if is_note { Placement::Note } else { Placement::Ordinary };
        let (before, after) = placement.frame(code.len());
        let mut framed = Extents::from(Extent::Owned(before));
        let start = framed.len();
        framed.append(code.clone());
        framed.push(Extent::Owned(after));
        (framed, start)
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

    /// The same mapping for another range of the file.
    pub fn over(&self, range: Range<u64>) -> Self {
        let address = self.address.wrapping_add(range.start).wrapping_sub(self.offset);
        let size = range.end - range.start;
        Self { offset: range.start, address, file_size: size, memory_size: size, ..*self }
    }

    /// The same addresses, from another place in the file.
    pub fn at_offset(self, offset: u64) -> Self {
        Self { offset, ..self }
    }

    pub fn to_raw(self) -> ProgramHeader64<LE> {
        let mut raw = self.raw;
        let moved_by = self.address.wrapping_sub(raw.p_vaddr.get(LE));
        raw.p_paddr.set(LE, raw.p_paddr.get(LE).wrapping_add(moved_by));
        raw.p_offset.set(LE, self.offset);
        raw.p_vaddr.set(LE, self.address);
        raw.p_filesz.set(LE, self.file_size);
        raw.p_memsz.set(LE, self.memory_size);
        raw
    }
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start.max(b.start) < a.end.min(b.end)
}
