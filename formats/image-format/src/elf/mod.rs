//! The sections and symbols of a 64-bit little-endian ELF file, host or device.
//!
//! [`Elf`] reads only what it is asked for. An editor needs every part of it checked, which is an
//! [`ElfLayout`], and gives the sections their new places with a [`SectionWriter`].

mod layout;
mod write;

use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader, SectionTable, SymbolTable};

pub use self::layout::{ElfLayout, PlacedSection, Segment, overlap};
pub use self::write::{MAX_ALIGNMENT, SectionWriter};
use crate::error::{ReadError, Result, part};

pub(crate) const MAGIC: &[u8] = b"\x7fELF";

pub type Header = FileHeader64<LE>;
pub type Section = SectionHeader64<LE>;

pub struct Elf<'a> {
    pub bytes: &'a [u8],
    pub header: &'a Header,
    pub sections: SectionTable<'a, Header>,
}

pub(crate) fn header(bytes: &[u8]) -> Result<&Header> {
    part(bytes, 0, size_of::<Header>() as u64, "the ELF header")?;
    // Not `Header::parse`, which insists on a version byte that some device compilers leave 0.
    match object::pod::from_bytes::<Header>(bytes) {
        Ok((header, _)) if bytes[4..6] == [2, 1] => Ok(header),
        _ => Err(ReadError::at(4, "only 64-bit little-endian ELF can be read")),
    }
}

impl<'a> Elf<'a> {
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = header(bytes)?;
        let sections = header.sections(LE, bytes).map_err(|_| {
            let cause = "the table of sections is damaged or cut short";
            ReadError::at(header.e_shoff(LE), format!("{cause}; there are {} bytes", bytes.len()))
        })?;
        Ok(Self { bytes, header, sections })
    }

    pub fn name(&self, section: &Section) -> &'a [u8] {
        self.sections.section_name(LE, section).unwrap_or_default()
    }

    pub fn section(&self, name: &str) -> Option<&'a Section> {
        self.sections.section_by_name(LE, name.as_bytes()).map(|(_, section)| section)
    }

    pub fn data(&self, section: &Section) -> Result<&'a [u8]> {
        /// A relocatable cubin's global, local and shared memory, which takes no room in the file.
        const CUDA_MEMORY: [u32; 4] = [0x7000_0007, 0x7000_0009, 0x7000_000a, 0x7000_0015];
        if CUDA_MEMORY.contains(&section.sh_type(LE).0) && self.header.e_machine(LE) == elf::EM_CUDA
        {
            return Ok(&[]);
        }
        let (start, length) = section.file_range(LE).unwrap_or_default();
        part(self.bytes, start, length, "a section")
    }

    /// Empty if the file has no table of that kind.
    pub fn symbols(&self, kind: elf::SectionType) -> Result<SymbolTable<'a, Header>> {
        self.sections.symbols(LE, self.bytes, kind).map_err(|_| {
            let table = self.sections.iter().find(|section| section.sh_type(LE) == kind);
            ReadError::at(table.map_or(0, |table| table.sh_offset(LE)), "damaged symbol table")
        })
    }
}

pub(crate) fn has_flag(section: &Section, flag: elf::SectionFlags) -> bool {
    section.sh_flags(LE).0 & flag.0 != 0
}
