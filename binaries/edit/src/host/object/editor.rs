//! Edits the data of an ELF object, and keeps its symbols and relocations true.
//!
//! Every section and symbol keeps its index, so that whatever else refers to them stays right.

use std::borrow::Cow;
use std::ops::Range;

use fatlink_image_format::elf::{ElfLayout, PlacedSection, SectionWriter};
use fatlink_image_format::layout::POINTER_BYTES;
use object::elf::{self, FileHeader64, Rela64, SectionHeader64, Sym64};
use object::read::elf::{FileHeader, SectionHeader, SymbolTable};
use object::{LittleEndian as LE, SymbolIndex};
use rustc_hash::FxHashMap;

use crate::error::{FileError, Result, damaged, unsafe_layout};
use crate::output::{Extent, Extents};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Place {
    pub section: usize,
    pub offset: u64,
}

impl Place {
    pub fn of(file: &ElfLayout, offset: u64) -> Option<Self> {
        let section = file.section_at(offset)?;
        Some(Self { section, offset: offset - file.sections[section].offset })
    }

    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset.wrapping_add(bytes as u64), ..self }
    }
}

struct EditedSection<'a> {
    header: SectionHeader64<LE>,
    relocations: &'a [Rela64<LE>],
    data: Cow<'a, [u8]>,
    splices: Splices<'a>,
}

pub struct Editor<'f, 'a> {
    pub file: &'f ElfLayout<'a>,
    sections: Vec<EditedSection<'a>>,
    symbol_table: SymbolTable<'a, FileHeader64<LE>>,
    /// Where each symbol is defined.
    symbols: Vec<Option<Place>>,
    /// The relocation that fills each pointer of the input.
    pointers: FxHashMap<Place, &'a Rela64<LE>>,
    /// The new offset of each word that has moved; `None` if it is gone.
    moved: FxHashMap<Place, Option<u64>>,
    /// Pointers that now lead some bytes past where another pointer leads.
    redirected: FxHashMap<Place, (&'a Rela64<LE>, u64)>,
}

impl<'f, 'a> Editor<'f, 'a> {
    pub fn new(file: &'f ElfLayout<'a>) -> Result<Self> {
        let symbol_table = file.symbols(elf::SHT_SYMTAB)?;
        let locate = |(index, symbol): (SymbolIndex, &Sym64<LE>)| {
            let section = symbol_table.symbol_section(LE, symbol, index).ok()??.0;
            (section < file.sections.len())
                .then(|| Place { section, offset: symbol.st_value.get(LE) })
        };
        let pointer_kind = match file.header.e_machine(LE) {
            elf::EM_AARCH64 => elf::R_AARCH64_ABS64,
            _ => elf::R_X86_64_64,
        };
        let (mut sections, mut pointers) = (Vec::new(), FxHashMap::default());
        for input in &file.sections {
            let table =
                input.raw.rela(LE, file.bytes).map_err(|error| damaged(input.offset, error))?;
            let relocations = table.map_or(&[][..], |table| table.0);
            let section = input.raw.sh_info(LE) as usize;
            if !relocations.is_empty() && section >= file.sections.len() {
                return Err(damaged(input.offset, "relocations apply to no section"));
            }
            let plain = relocations
                .iter()
                .filter(|relocation| relocation.r_type(LE, false) == pointer_kind);
            pointers.extend(plain.map(|relocation| {
                (Place { section, offset: relocation.r_offset.get(LE) }, relocation)
            }));
            let (header, data, splices) = (*input.raw, input.data.into(), Splices::default());
            sections.push(EditedSection { header, relocations, data, splices });
        }
        let symbols = symbol_table.enumerate().map(locate).collect();
        let (moved, redirected) = Default::default();
        Ok(Self { file, sections, symbol_table, symbols, pointers, moved, redirected })
    }

    /// The symbol's place, and that plus the addend.
    fn target(&self, relocation: &Rela64<LE>) -> Option<(Place, Place)> {
        let symbol = (*self.symbols.get(relocation.r_sym(LE, false) as usize)?)?;
        let offset = symbol.offset.wrapping_add_signed(relocation.r_addend.get(LE));
        Some((symbol, Place { offset, ..symbol }))
    }

    /// Where the pointer at `slot` led before any edit.
    pub fn pointer(&self, slot: Place) -> Option<Place> {
        Some(self.target(self.pointers.get(&slot)?)?.1)
    }

    /// The bytes as they were before any edit.
    pub fn read<const N: usize>(&self, place: Place) -> Option<[u8; N]> {
        self.file.sections[place.section].data.get(place.offset as usize..)?.first_chunk().copied()
    }

    pub fn write(&mut self, place: Place, bytes: &[u8]) -> Option<()> {
        let rest = self.sections[place.section].data.to_mut().get_mut(place.offset as usize..)?;
        rest.get_mut(..bytes.len()).map(|slot| slot.copy_from_slice(bytes))
    }

    /// Makes the pointer at `slot` lead `distance` bytes past where the pointer at `model` leads.
    pub fn redirect(&mut self, slot: Place, model: Place, distance: u64) {
        if let Some(relocation) = self.pointers.get(&model) {
            self.redirected.insert(slot, (relocation, distance));
        }
    }

    /// Zeroes whole words and drops their relocations.
    pub fn erase(&mut self, start: Place, bytes: usize) -> Option<()> {
        (0..bytes).step_by(POINTER_BYTES).try_for_each(|at| {
            self.moved.insert(start.plus(at), None);
            self.write(start.plus(at), &[0; POINTER_BYTES])
        })
    }

    /// Brings erased words back, with their relocations, elsewhere in their section.
    pub fn restore(&mut self, from: Place, to: Place, bytes: usize) -> Option<()> {
        (0..bytes).step_by(POINTER_BYTES).try_for_each(|at| {
            self.moved.insert(from.plus(at), Some(to.plus(at).offset));
            self.write(to.plus(at), &self.read::<POINTER_BYTES>(from.plus(at))?)
        })
    }

    /// Puts other bytes in the place of `range`, so that what follows it moves.
    pub fn replace(&mut self, section: usize, range: Range<u64>, new: Extents<'a>) {
        self.sections[section].splices.all.push((range, new));
    }

    pub fn cut(&mut self, section: usize, range: Range<u64>) {
        self.replace(section, range, Extents::default());
    }

    /// Empties a section and takes its name away.
    pub fn remove(&mut self, section: usize) {
        self.cut(section, 0..self.file.sections[section].data.len() as u64);
        self.sections[section].header.sh_name.set(LE, 0);
    }

    pub fn finish(mut self) -> Result<Extents<'a>> {
        let file = self.file;
        let is_edited = |(edited, input): (&EditedSection, &PlacedSection)| {
            !edited.splices.all.is_empty()
                || matches!(&edited.data, Cow::Owned(it) if it != input.data)
        };
        if !self.sections.iter().zip(&file.sections).any(is_edited) {
            return Ok(Extent::Input(file.bytes).into());
        }
        self.sections.iter_mut().for_each(|section| section.splices.settle());
        for (index, section) in file.sections.iter().enumerate() {
            self.sections[index].data = match section.kind {
                elf::SHT_RELA => self.updated_relocations(&self.sections[index])?.into(),
                elf::SHT_SYMTAB if index == self.symbol_table.section().0 => {
                    self.updated_symbols().into()
                }
                elf::SHT_REL | elf::SHT_CREL => {
                    return unsafe_layout("only RELA relocations can be updated");
                }
                _ => continue,
            };
        }
        self.lay_out().ok_or_else(|| FileError::Layout("parts of its device code overlap".into()))
    }

    fn updated_relocations(&self, table: &EditedSection) -> Result<Vec<u8>> {
        let section = table.header.sh_info(LE) as usize;
        let mut updated = Vec::new();
        for relocation in table.relocations {
            let place = Place { section, offset: relocation.r_offset.get(LE) };
            let own = &self.sections[section].splices;
            let moved = self.moved.get(&place).copied().unwrap_or(Some(place.offset));
            let Some(offset) = moved.filter(|&offset| own.holding(offset).is_none()) else {
                continue;
            };
            let redirected = self.redirected.get(&place).copied();
            let (mut new, distance) =
                redirected.map_or((*relocation, 0), |(moved, far)| (*moved, far));
            if let Some((symbol, target)) = self.target(&new) {
                let splices = &self.sections[target.section].splices;
                // Other kinds have biased addends, which do not tell which side of a cut is meant.
                let is_plain = self.pointers.contains_key(&place);
                let is_inside = splices
                    .holding(target.offset)
                    .is_some_and(|splice| splice.start < target.offset);
                if redirected.is_none() && !splices.all.is_empty() && (!is_plain || is_inside) {
                    let name = self.file.sections[target.section].name();
                    return unsafe_layout(format!(
                        "host code refers to section {name}, which holds device code"
                    ));
                }
                let addend = splices.map(target.offset).wrapping_sub(splices.map(symbol.offset));
                new.r_addend.set(LE, addend.wrapping_add(distance) as i64);
            }
            new.r_offset.set(LE, own.map(offset));
            updated.push(new);
        }
        Ok(object::bytes_of_slice(&updated).to_vec())
    }

    fn updated_symbols(&self) -> Vec<u8> {
        let mut symbols = self.symbol_table.symbols().to_vec();
        for (symbol, place) in symbols.iter_mut().zip(&self.symbols) {
            let Some(Place { section, offset }) = *place else { continue };
            let splices = &self.sections[section].splices;
            let end = offset.saturating_add(symbol.st_size.get(LE));
            symbol.st_value.set(LE, splices.map(offset));
            symbol.st_size.set(LE, splices.map(end).wrapping_sub(splices.map(offset)));
        }
        object::bytes_of_slice(&symbols).to_vec()
    }

    /// The file header, the sections in their order, then their headers.
    fn lay_out(self) -> Option<Extents<'a>> {
        let mut writer = SectionWriter::new(size_of::<FileHeader64<LE>>() as u64);
        let (mut body, mut sections) = (Extents::default(), self.sections.into_iter());
        writer.keep(sections.next()?.header);
        for EditedSection { header, data, splices, .. } in sections {
            let content = match data {
                Cow::Borrowed(bytes) => Extents::spliced(bytes, Extent::Input, splices.all)?,
                Cow::Owned(bytes) => {
                    Extents::spliced(&bytes, |kept| Extent::Owned(kept.into()), splices.all)?
                }
            };
            body.push(Extent::Zeros(writer.place(header, content.len(), 1)));
            body.append(content);
        }
        let mut header = *self.file.header;
        header.e_phoff.set(LE, 0);
        header.e_phnum.set(LE, 0);
        body.push(Extent::Owned(writer.finish(&mut header)));
        let mut file = Extents::from(Extent::Owned(object::bytes_of(&header).to_vec()));
        file.append(body);
        Some(file)
    }
}

/// The ranges of one section that are replaced.
#[derive(Default)]
struct Splices<'a> {
    /// Ascending, once settled.
    all: Vec<(Range<u64>, Extents<'a>)>,
    /// The new offset of each.
    starts: Vec<u64>,
}

impl Splices<'_> {
    fn settle(&mut self) {
        self.all.sort_by_key(|(range, _)| range.start);
        let mut growth = 0_u64;
        for (range, new) in &self.all {
            self.starts.push(range.start.wrapping_add(growth));
            growth = growth.wrapping_add(new.len()).wrapping_sub(range.end - range.start);
        }
    }

    fn last_from(&self, offset: u64) -> Option<usize> {
        self.all.partition_point(|(range, _)| range.start <= offset).checked_sub(1)
    }

    fn holding(&self, offset: u64) -> Option<&Range<u64>> {
        Some(&self.all[self.last_from(offset)?].0).filter(|range| offset < range.end)
    }

    fn map(&self, offset: u64) -> u64 {
        let Some(index) = self.last_from(offset) else { return offset };
        let (range, new) = &self.all[index];
        self.starts[index].wrapping_add(match offset.checked_sub(range.end) {
            Some(past) => new.len().wrapping_add(past),
            None => new.len().min(offset - range.start),
        })
    }
}
