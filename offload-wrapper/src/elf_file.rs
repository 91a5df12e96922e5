//! Writes a relocatable ELF file from front to back, without holding its sections in memory.

use std::borrow::Cow;
use std::io::{self, Read, Write};

use fatlink_image_format::elf::SectionWriter;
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
    pub fn write(&self, output: &mut impl Write) -> Result<(), Error> {
        let encoder = encoder(self.header.e_machine);
        let layout = FileHeaderLayout {
            section_num: self.sections.len() as u32 + 1,
            shstrtab_index: self.names_index,
            // The writer gives the real offset.
            e_shoff: encoder.file_header_size(),
            ..FileHeaderLayout::default()
        };
        let mut encoded = Vec::new();
        encoder.file_header(&mut encoded, &self.header, &layout).map_err(io::Error::other)?;
        encoder.null_section_header(&mut encoded, &layout);
        self.sections.iter().for_each(|each| encoder.section_header(&mut encoded, &each.header));
        let (header, rest) = object::from_bytes_mut(&mut encoded).expect("it was just encoded");
        let headers = object::slice_from_all_bytes(rest).expect("they were just encoded");

        let mut writer = SectionWriter::new(encoder.file_header_size());
        writer.keep(headers[0]);
        let place = |(section, header): (&Section, _)| {
            writer.place(header, section.pieces.iter().map(Piece::len).sum(), 1)
        };
        let paddings: Vec<_> =
            self.sections.iter().zip(headers[1..].iter().copied()).map(place).collect();
        let table = writer.finish(header);

        output.write_all(object::bytes_of(header))?;
        for (section, padding) in self.sections.iter().zip(paddings) {
            io::copy(&mut io::repeat(0).take(padding), output)?;
            for piece in &section.pieces {
                match piece {
                    Piece::Bytes(bytes) => output.write_all(bytes)?,
                    Piece::Blob(blob) => blob.copy_to(output)?,
                }
            }
        }
        Ok(output.write_all(&table)?)
    }
}
