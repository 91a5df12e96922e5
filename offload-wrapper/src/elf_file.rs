//! Writes a relocatable ELF file from front to back, without holding its sections in memory.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use object::write::elf::{Encoder, FileHeader, FileHeaderLayout, Rel, SectionHeader};
use object::{LittleEndian, elf};

use crate::blob::Blob;
use crate::{Error, Placement};

pub enum Piece<'a> {
    Bytes(Cow<'a, [u8]>),
    Blob(&'a Blob<'a>),
}

impl Piece<'_> {
    fn len(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Blob(blob) => blob.len(),
        }
    }
}

pub struct Section<'a> {
    /// The offset is filled in on writing; the size follows what is pushed.
    pub header: SectionHeader,
    pieces: Vec<Piece<'a>>,
}

impl<'a> Section<'a> {
    pub fn empty(header: SectionHeader) -> Self {
        Self { header: SectionHeader { sh_size: 0, ..header }, pieces: Vec::new() }
    }

    pub fn new(header: SectionHeader, bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        let mut section = Self::empty(header);
        section.push(Piece::Bytes(bytes.into()));
        section
    }

    /// Returns the image's offset.
    pub fn push_image(&mut self, image: Piece<'a>, placement: Placement) -> u64 {
        let (mut before, after) = placement.frame(image.len());
        let gap =
            self.header.sh_size.next_multiple_of(self.header.sh_addralign) - self.header.sh_size;
        before.splice(..0, (0..gap).map(|_| 0));
        self.push(Piece::Bytes(before.into()));
        let offset = self.header.sh_size;
        self.push(image);
        self.push(Piece::Bytes(after.into()));
        offset
    }

    pub fn push(&mut self, piece: Piece<'a>) {
        if piece.len() > 0 {
            self.header.sh_size += piece.len();
            self.pieces.push(piece);
        }
    }
}

pub struct ElfFile<'a> {
    pub header: FileHeader,
    /// Without the null section, so the first has index 1.
    pub sections: Vec<Section<'a>>,
    pub names_index: u32,
}

pub fn encoder(machine: elf::Machine) -> Encoder<LittleEndian> {
    Encoder::new(LittleEndian, true, machine)
}

pub fn encode_relocations(machine: elf::Machine, relocations: &[Rel]) -> Vec<u8> {
    let mut bytes =
        Vec::with_capacity(relocations.len() * encoder(machine).rel_size(true) as usize);
    relocations.iter().for_each(|each| encoder(machine).relocation(&mut bytes, true, each));
    bytes
}

impl ElfFile<'_> {
    /// The offset of each section, and that of the section headers.
    fn offsets(&self) -> (Vec<u64>, u64) {
        let mut end = encoder(self.header.e_machine).file_header_size();
        let place = |section: &Section| {
            let start = end.next_multiple_of(section.header.sh_addralign.max(1));
            end = start + section.pieces.iter().map(Piece::len).sum::<u64>();
            start
        };
        (self.sections.iter().map(place).collect(), end.next_multiple_of(8))
    }

    pub fn write(&self, output: &mut impl Write) -> Result<(), Error> {
        let encoder = encoder(self.header.e_machine);
        let (offsets, e_shoff) = self.offsets();
        let layout = FileHeaderLayout {
            e_shoff,
            section_num: self.sections.len() as u32 + 1,
            shstrtab_index: self.names_index,
            ..FileHeaderLayout::default()
        };
        let mut file_header = Vec::new();
        encoder.file_header(&mut file_header, &self.header, &layout).map_err(io::Error::other)?;
        output.write_all(&file_header)?;

        let mut written = file_header.len() as u64;
        let mut headers = Vec::new();
        encoder.null_section_header(&mut headers, &layout);
        for (section, sh_offset) in self.sections.iter().zip(offsets) {
            pad(output, sh_offset - written)?;
            written = sh_offset;
            for piece in &section.pieces {
                match piece {
                    Piece::Bytes(bytes) => output.write_all(bytes)?,
                    Piece::Blob(blob) => blob.copy_to(output)?,
                }
                written += piece.len();
            }
            encoder.section_header(&mut headers, &SectionHeader { sh_offset, ..section.header });
        }
        pad(output, e_shoff - written)?;
        Ok(output.write_all(&headers)?)
    }
}

fn pad(output: &mut impl Write, bytes: u64) -> io::Result<u64> {
    io::copy(&mut io::repeat(0).take(bytes), output)
}
