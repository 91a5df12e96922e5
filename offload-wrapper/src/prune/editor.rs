//! Edits the data of an ELF object, and keeps its symbols and relocations true.
//!
//! Every section and symbol keeps its index, so that whatever else refers to them stays right.

use std::borrow::Cow;
use std::ops::Range;

use fatlink_image_format::ReadError;
use fatlink_image_format::layout::POINTER_BYTES;
use object::elf::{self, FileHeader64, Sym64};
use object::read::elf::{FileHeader as _, SectionHeader as _, SymbolTable};
use object::write::elf::{FileHeader, Rel, SectionHeader};
use object::{LittleEndian as LE, SymbolIndex};
use rustc_hash::FxHashMap;

use super::problem;
use crate::elf_file::{ElfFile, Piece, Section, encode_relocations};
use crate::host::Machine;

type Result<T> = std::result::Result<T, ReadError>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub section: usize,
    pub offset: u64,
}

impl Place {
    pub fn plus(self, bytes: usize) -> Self {
        Self { offset: self.offset.wrapping_add(bytes as u64), ..self }
    }
}

pub struct Input<'a> {
    pub name: &'a [u8],
    pub header: SectionHeader,
    pub data: &'a [u8],
    relocations: Vec<Rel>,
    edited: Cow<'a, [u8]>,
    cuts: Cuts,
}

pub struct Editor<'a> {
    header: &'a FileHeader64<LE>,
    names_index: u32,
    pointer_kind: elf::RelocationType,
    pub sections: Vec<Input<'a>>,
    symbol_table: SymbolTable<'a, FileHeader64<LE>>,
    /// Where each symbol is defined.
    symbols: Vec<Option<Place>>,
    /// As they were before any edit.
    pub pointers: FxHashMap<Place, Place>,
    /// The new offset of each word that has moved; `None` if it is gone.
    moved: FxHashMap<Place, Option<u64>>,
}

impl<'a> Editor<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let damaged = |offset| move |error: object::Error| problem(offset, error.to_string());
        let header = FileHeader64::<LE>::parse(bytes).map_err(damaged(0))?;
        let table_damaged = damaged(header.e_shoff.get(LE));
        let table = header.sections(LE, bytes).map_err(table_damaged)?;
        let symbol_table = table.symbols(LE, bytes, elf::SHT_SYMTAB).map_err(table_damaged)?;
        let locate = |(index, symbol): (SymbolIndex, &Sym64<LE>)| {
            let section = symbol_table.symbol_section(LE, symbol, index).ok()??.0;
            (section < table.len()).then(|| Place { section, offset: symbol.st_value.get(LE) })
        };
        let machine = Machine::from_elf(header.e_machine(LE))
            .ok_or_else(|| problem(18, "the object is for neither x86-64 nor AArch64"))?;

        let mut sections = Vec::new();
        let mut bytes_left = bytes.len();
        for raw in table.iter() {
            let header = SectionHeader::from_raw(LE, raw);
            let (at, damaged) = (header.sh_offset, damaged(header.sh_offset));
            let data = raw.data(LE, bytes).map_err(damaged).or_else(|error| {
                // The null section's size field may hold the number of sections.
                if sections.is_empty() { Ok(&[][..]) } else { Err(error) }
            })?;
            if !sections.is_empty() {
                let overlap = || problem(at, "sections overlap");
                bytes_left = bytes_left.checked_sub(data.len()).ok_or_else(overlap)?;
            }
            let relocations = raw.rela(LE, bytes).map_err(damaged)?.map_or(&[][..], |all| all.0);
            if !relocations.is_empty() && header.sh_info as usize >= table.len() {
                return Err(problem(at, "relocations apply to no section"));
            }
            sections.push(Input {
                name: table.section_name(LE, raw).unwrap_or_default(),
                header,
                data,
                relocations: relocations.iter().map(|raw| Rel::from_rela(LE, raw, false)).collect(),
                edited: data.into(),
                cuts: Cuts::default(),
            });
        }
        let mut editor = Self {
            header,
            names_index: header.shstrndx(LE, bytes).unwrap_or_default(),
            pointer_kind: machine.abi().pointer,
            sections,
            symbols: symbol_table.enumerate().map(locate).collect(),
            symbol_table,
            pointers: FxHashMap::default(),
            moved: FxHashMap::default(),
        };
        let is_pointer = |(_, relocation): &(Place, &Rel)| relocation.r_type == editor.pointer_kind;
        let resolve = |(place, relocation)| Some((place, editor.target(relocation)?.1));
        editor.pointers = editor.relocations().filter(is_pointer).filter_map(resolve).collect();
        Ok(editor)
    }

    fn relocations(&self) -> impl Iterator<Item = (Place, &Rel)> {
        self.sections.iter().flat_map(|table| {
            let section = table.header.sh_info as usize;
            table.relocations.iter().map(move |it| (Place { section, offset: it.r_offset }, it))
        })
    }

    /// The symbol's place, and that plus the addend.
    fn target(&self, relocation: &Rel) -> Option<(Place, Place)> {
        let symbol = (*self.symbols.get(relocation.r_sym as usize)?)?;
        let offset = symbol.offset.wrapping_add_signed(relocation.r_addend);
        Some((symbol, Place { offset, ..symbol }))
    }

    pub fn file_offset(&self, place: Place) -> u64 {
        self.sections[place.section].header.sh_offset.wrapping_add(place.offset)
    }

    /// The bytes as they were before any edit.
    pub fn read<const N: usize>(&self, place: Place) -> Option<[u8; N]> {
        self.sections[place.section].data.get(place.offset as usize..)?.first_chunk().copied()
    }

    pub fn write(&mut self, place: Place, bytes: &[u8]) -> Option<()> {
        let rest = self.sections[place.section].edited.to_mut().get_mut(place.offset as usize..)?;
        rest.get_mut(..bytes.len()).map(|slot| slot.copy_from_slice(bytes))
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

    /// Removes bytes, so that what follows them moves up.
    pub fn cut(&mut self, section: usize, range: Range<u64>) {
        let input = &mut self.sections[section];
        let range = range.start..range.end.min(input.data.len() as u64);
        if !range.is_empty() {
            input.cuts.ranges.push(range);
        }
    }

    /// Empties a section and takes its name away.
    pub fn remove(&mut self, section: usize) {
        self.cut(section, 0..u64::MAX);
        self.sections[section].header.sh_name = 0;
    }

    /// `None` if nothing was edited.
    pub fn finish(mut self) -> Result<Option<ElfFile<'a>>> {
        if self.moved.is_empty() && self.sections.iter().all(|it| it.cuts.ranges.is_empty()) {
            return Ok(None);
        }
        self.sections.iter_mut().for_each(|section| section.cuts.settle());
        for index in 0..self.sections.len() {
            let SectionHeader { sh_type, sh_offset, .. } = self.sections[index].header;
            self.sections[index].edited = match sh_type {
                elf::SHT_RELA => self.updated_relocations(&self.sections[index])?.into(),
                elf::SHT_SYMTAB if index == self.symbol_table.section().0 => {
                    self.updated_symbols().into()
                }
                elf::SHT_REL | elf::SHT_CREL => {
                    return Err(problem(sh_offset, "only RELA relocations can be updated"));
                }
                _ => continue,
            };
        }
        let header = FileHeader::from_raw(LE, self.header);
        let sections = self.sections.into_iter().skip(1).map(Input::into_output).collect();
        Ok(Some(ElfFile { header, sections, names_index: self.names_index }))
    }

    fn updated_relocations(&self, table: &Input) -> Result<Vec<u8>> {
        let section = table.header.sh_info as usize;
        let mut updated = Vec::new();
        for relocation in &table.relocations {
            let place = Place { section, offset: relocation.r_offset };
            let cuts = &self.sections[section].cuts;
            let moved = self.moved.get(&place).copied().unwrap_or(Some(place.offset));
            let Some(offset) = moved.filter(|&offset| cuts.holding(offset).is_none()) else {
                continue;
            };
            let mut r_addend = relocation.r_addend;
            if let Some((symbol, target)) = self.target(relocation) {
                let cuts = &self.sections[target.section].cuts;
                // Other kinds have biased addends, which do not tell which side of a cut is meant.
                let is_plain = relocation.r_type == self.pointer_kind;
                let is_inside =
                    cuts.holding(target.offset).is_some_and(|cut| cut.start < target.offset);
                if !cuts.ranges.is_empty() && (!is_plain || is_inside) {
                    let cause = "host code refers to a section that device code would be cut from";
                    return Err(problem(self.file_offset(place), cause));
                }
                r_addend = cuts.map(target.offset).wrapping_sub(cuts.map(symbol.offset)) as i64;
            }
            updated.push(Rel { r_offset: cuts.map(offset), r_addend, ..*relocation });
        }
        Ok(encode_relocations(self.header.e_machine(LE), &updated))
    }

    fn updated_symbols(&self) -> Vec<u8> {
        let mut symbols = self.symbol_table.symbols().to_vec();
        for (symbol, place) in symbols.iter_mut().zip(&self.symbols) {
            let Some(Place { section, offset }) = *place else { continue };
            let cuts = &self.sections[section].cuts;
            let end = offset.saturating_add(symbol.st_size.get(LE));
            symbol.st_value.set(LE, cuts.map(offset));
            symbol.st_size.set(LE, cuts.map(end) - cuts.map(offset));
        }
        object::bytes_of_slice(&symbols).to_vec()
    }
}

impl<'a> Input<'a> {
    fn into_output(self) -> Section<'a> {
        let Self { header, edited, cuts, .. } = self;
        let (sh_type, sh_size) = (header.sh_type, header.sh_size);
        let mut output = Section::empty(header);
        let mut start = 0;
        let length = edited.len();
        let ranges = cuts.ranges.iter().map(|cut| cut.start as usize..cut.end as usize);
        for cut in ranges.chain(std::iter::once(length..length)) {
            let kept = start.min(length)..cut.start.min(length);
            output.push(Piece::Bytes(match &edited {
                Cow::Borrowed(bytes) => bytes[kept].into(),
                Cow::Owned(bytes) => bytes[kept].to_vec().into(),
            }));
            start = cut.end;
        }
        if sh_type == elf::SHT_NOBITS {
            output.header.sh_size = sh_size;
        }
        output
    }
}

/// The ranges that leave one section.
#[derive(Default)]
struct Cuts {
    /// Ascending and not overlapping, once settled.
    ranges: Vec<Range<u64>>,
    /// For each range, the length of those before it.
    removed_before: Vec<u64>,
}

impl Cuts {
    fn settle(&mut self) {
        self.ranges.sort_by_key(|range| range.start);
        self.ranges.dedup_by(|next, last| {
            let overlaps = next.start < last.end;
            if overlaps {
                last.end = last.end.max(next.end);
            }
            overlaps
        });
        let mut total = 0;
        for range in &self.ranges {
            self.removed_before.push(total);
            total += range.end - range.start;
        }
    }

    fn last_from(&self, offset: u64) -> Option<usize> {
        self.ranges.partition_point(|range| range.start <= offset).checked_sub(1)
    }

    fn holding(&self, offset: u64) -> Option<&Range<u64>> {
        Some(&self.ranges[self.last_from(offset)?]).filter(|range| offset < range.end)
    }

    fn map(&self, offset: u64) -> u64 {
        self.last_from(offset).map_or(offset, |index| {
            let Range { start, end } = self.ranges[index];
            offset - self.removed_before[index] - (offset.min(end) - start)
        })
    }
}
