//! A host ELF file as the loader would lay it out, with its data pointers relocated.

use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader, SectionHeader};
use object::read::{SectionIndex, SymbolIndex};

use super::pointers::{Pointers, place};
use crate::Memory;
use crate::elf::{Elf, Section, has_flag};
use crate::error::{Fields, ReadError, Result, part, range};

/// An object has no addresses, so each byte gets its offset plus this, which keeps 0 for null.
const OBJECT_BASE: u64 = 0x1000;
/// Names may overlap, so their bytes are not bounded by the file.
const MAX_NEEDED: usize = 4096;

#[derive(Clone, Copy)]
pub(super) struct Segment<'a> {
    pub address: u64,
    pub offset: u64,
    pub bytes: &'a [u8],
}

pub(super) struct AddressSpace<'a> {
    /// Ascending by address.
    segments: Vec<Segment<'a>>,
    pub pointers: Pointers<'a>,
    /// The `DT_NEEDED` names.
    pub needed: Vec<&'a [u8]>,
    is_object: bool,
}

impl<'a> AddressSpace<'a> {
    pub fn new(file: &Elf<'a>) -> Result<Self> {
        let is_object = file.header.e_type(LE) == elf::ET_REL;
        let mut space = Self {
            segments: Vec::new(),
            pointers: Pointers::default(),
            needed: Vec::new(),
            is_object,
        };
        let (absolute, relative) = match file.header.e_machine(LE) {
            elf::EM_X86_64 => (elf::R_X86_64_64, elf::R_X86_64_RELATIVE),
            elf::EM_AARCH64 => (elf::R_AARCH64_ABS64, elf::R_AARCH64_RELATIVE),
            other => {
                let cause = format!("ELF machine {} is neither x86-64 nor AArch64", other.0);
                return Err(ReadError::at(18, cause));
            }
        };
        if is_object {
            space.segments.push(Segment { address: OBJECT_BASE, offset: 0, bytes: file.bytes });
            space.pointers = Pointers::new(object_pointers(file, absolute)?.into());
        } else {
            space.load(file, relative)?;
        }
        Ok(space)
    }

    /// Goes by program headers alone, as the loader does: section headers may have been removed.
    fn load(&mut self, file: &Elf<'a>, relative: elf::RelocationType) -> Result<()> {
        let headers = file.header.program_headers(LE, file.bytes).map_err(|_| {
            ReadError::at(file.header.e_phoff(LE), "the table of segments is damaged or cut short")
        })?;
        for header in headers.iter().filter(|header| header.p_type(LE) == elf::PT_LOAD) {
            let (address, (offset, length)) = (header.p_vaddr(LE), header.file_range(LE));
            if address.checked_add(length).is_none() {
                return Err(ReadError::at(offset, "a segment runs past the last address"));
            }
            if length > 0 {
                let bytes = part(file.bytes, offset, length, "a segment")?;
                self.segments.push(Segment { address, offset, bytes });
            }
        }
        self.segments.sort_by_key(|segment| segment.address);

        let Some(header) = headers.iter().find(|h| h.p_type(LE) == elf::PT_DYNAMIC) else {
            return Ok(());
        };
        let damaged = || ReadError::at(header.p_offset(LE), "the dynamic section is damaged");
        let tags = header.dynamic(LE, file.bytes).map_err(|_| damaged())?.unwrap_or_default();
        let value = |tag| tags.iter().find(|item| item.d_tag(LE) == tag).map(|item| item.d_val(LE));
        let needed = tags.iter().filter(|item| item.d_tag(LE) == elf::DT_NEEDED);
        let name = |item: &elf::Dyn64<LE>| {
            self.string(value(elf::DT_STRTAB)?.checked_add(item.d_val(LE))?)
        };
        self.needed = needed.take(MAX_NEEDED).filter_map(name).collect();
        // Packed relocations (DT_RELR) need no work: they leave the value in place.
        let (Some(start), Some(length @ 1..)) = (value(elf::DT_RELA), value(elf::DT_RELASZ)) else {
            return Ok(());
        };
        let table = self.rest(start).and_then(|rest| range(rest, 0, length)).ok_or_else(damaged)?;
        let all: &[Rela64<LE>] =
            object::pod::slice_from_all_bytes(table).map_err(|()| damaged())?;
        let wanted = |item: &Rela64<LE>| item.r_type(LE, false) == relative;
        // Linkers put these first and in order, so a table of megabytes is rarely copied.
        let (leading, rest) = all.split_at(all.iter().take_while(|item| wanted(item)).count());
        self.pointers = Pointers::new(match rest.iter().any(wanted) {
            true => all.iter().copied().filter(wanted).collect(),
            false => leading.into(),
        });
        Ok(())
    }

    pub fn segments(&self) -> &[Segment<'a>] {
        &self.segments
    }

    pub fn section_address(&self, section: &Section) -> u64 {
        if self.is_object { object_address(section) } else { section.sh_addr(LE) }
    }

    fn segment(&self, address: u64) -> Option<&Segment<'a>> {
        let after = self.segments.partition_point(|segment| segment.address <= address);
        self.segments[..after].last()
    }

    /// From `address` to the end of its segment.
    pub fn rest(&self, address: u64) -> Option<&'a [u8]> {
        let segment = self.segment(address)?;
        segment.bytes.get(usize::try_from(address - segment.address).ok()?..)
    }
}

impl<'a> Memory<'a> for AddressSpace<'a> {
    fn bytes(&self, address: u64, length: usize) -> Option<&'a [u8]> {
        self.rest(address)?.get(..length)
    }

    fn string(&self, address: u64) -> Option<&'a [u8]> {
        let rest = self.rest(address)?;
        Some(&rest[..memchr::memchr(0, rest)?])
    }

    fn pointer(&self, address: u64) -> Option<u64> {
        self.pointers.at(address).or_else(|| Some(self.bytes(address, 8)?.u64_at(0)))
    }

    fn offset(&self, address: u64) -> u64 {
        let offset = |segment: &Segment| segment.offset.wrapping_add(address - segment.address);
        self.segment(address).map_or(address, offset)
    }
}

fn object_address(section: &Section) -> u64 {
    OBJECT_BASE.wrapping_add(section.sh_offset(LE))
}

/// Resolves the pointers in an object's data that point into the object itself.
fn object_pointers(file: &Elf, absolute: elf::RelocationType) -> Result<Vec<Rela64<LE>>> {
    let symbols = file.symbols(elf::SHT_SYMTAB)?;
    let mut pointers = Vec::new();
    let mut bytes_left = file.bytes.len();
    for table in file.sections.iter().filter(|section| section.sh_type(LE) == elf::SHT_RELA) {
        let damaged = || ReadError::at(table.sh_offset(LE), "a relocation table is damaged");
        let section = |index: SectionIndex| file.sections.section(index).map_err(|_| damaged());
        let patched = section(table.info_link(LE))?;
        if !has_flag(patched, elf::SHF_ALLOC) || has_flag(patched, elf::SHF_EXECINSTR) {
            continue;
        }
        let all: &[Rela64<LE>] = table.data_as_array(LE, file.bytes).map_err(|_| damaged())?;
        // Tables that overlap could add up to far more than the file.
        bytes_left = bytes_left.checked_sub(size_of_val(all)).ok_or_else(damaged)?;
        for item in all.iter().filter(|item| item.r_type(LE, false) == absolute) {
            let index = SymbolIndex(item.r_sym(LE, false) as usize);
            let symbol = symbols.symbols().get(index.0).ok_or_else(damaged)?;
            let Some(home) = symbols.symbol_section(LE, symbol, index).map_err(|_| damaged())?
            else {
                continue;
            };
            let value = object_address(section(home)?).wrapping_add(symbol.st_value.get(LE));
            let mut resolved = *item;
            resolved.r_offset.set(LE, object_address(patched).wrapping_add(place(item)));
            resolved.r_addend.set(LE, item.r_addend.get(LE).wrapping_add(value as i64));
            pointers.push(resolved);
        }
    }
    Ok(pointers)
}
