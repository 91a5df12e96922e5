//! Gives sections their offsets, one after another, and makes the table of their headers.

use object::LittleEndian as LE;
use object::elf;

use super::{Header, Section};

/// A larger `sh_addralign` binds a linker's output, not offsets in a file.
pub const MAX_ALIGNMENT: u64 = 4096;

/// The contents stay with the caller, who writes the file's header, each section after its
/// padding, and then the table.
pub struct SectionWriter {
    end: u64,
    headers: Vec<Section>,
}

impl SectionWriter {
    /// The first section that is placed follows `start` bytes.
    pub fn new(start: u64) -> Self {
        Self { end: start, headers: Vec::new() }
    }

    /// For the null section, and for one that has its place already.
    pub fn keep(&mut self, header: Section) {
        self.headers.push(header);
    }

    /// Returns the bytes of padding before the section, which is aligned to at least `alignment`.
    pub fn place(&mut self, mut header: Section, bytes: u64, alignment: u64) -> u64 {
        let alignment = header.sh_addralign.get(LE).min(MAX_ALIGNMENT).max(alignment);
        let offset = self.end.next_multiple_of(alignment);
        let padding = offset - self.end;
        header.sh_offset.set(LE, offset);
        if header.sh_type.get(LE) != elf::SHT_NOBITS {
            header.sh_size.set(LE, bytes);
        }
        self.end = offset + bytes;
        self.headers.push(header);
        padding
    }

    /// Returns what ends the file, and points `header` at it.
    pub fn finish(self, header: &mut Header) -> Vec<u8> {
        let offset = self.end.next_multiple_of(align_of::<u64>() as u64);
        header.e_shoff.set(LE, offset);
        // A larger count stands in the null section.
        if self.headers.len() < usize::from(elf::SHN_LORESERVE) {
            header.e_shnum.set(LE, self.headers.len() as u16);
        }
        let mut table = vec![0; (offset - self.end) as usize];
        table.extend_from_slice(object::bytes_of_slice(&self.headers));
        table
    }
}
