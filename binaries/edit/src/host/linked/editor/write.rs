//! Writes a planned file as a linker would: sections are numbered in the order of their segments,
//! which `patchelf` relies on, and those that are not loaded come last.

use std::ops::Range;

use fatlink_image_format::elf::{ElfLayout, PlacedSection, Section, SectionWriter};
use object::LittleEndian as LE;
use object::elf::{self, Dyn64, Rela64, Sym64};
use object::read::elf::{Dyn, FileHeader};

use super::parts::{self, Origin, Part};
use super::segments::Plan;
use super::{ADDED_ALIGNMENT, Editor, pointers};
use crate::error::{FileError, Result};
use crate::output::{Extent, Extents};

struct Numbering {
    /// Each with the index of the input's section that it comes from.
    sections: Vec<(Section, Option<usize>)>,
    /// For each section of the input, the numbers of those that it has become.
    numbers: Vec<Range<usize>>,
    /// For each section of the input, how far it has moved.
    shifts: Vec<u64>,
    /// To follow the input's table of section names.
    new_names: Vec<u8>,
}

pub fn file<'a>(editor: &Editor<'_, 'a>, plan: Plan) -> Result<Extents<'a>> {
    let file = editor.file;
    let overlap = || FileError::Layout("its tables, sections and device code overlap".into());
    let names = file.header.shstrndx(LE, file.bytes).map_err(|_| overlap())? as usize;
    let numbering = Numbering::new(editor, &plan, names);
    let content = |index: usize| section_content(editor, &numbering, index);

    let (mut writer, mut unloaded) = (SectionWriter::new(plan.end), Extents::default());
    for &(header, source) in &numbering.sections {
        match source.filter(|&index| index != 0 && !file.sections[index].has(elf::SHF_ALLOC)) {
            Some(index) => {
                let mut content = content(index).ok_or_else(overlap)?;
                if index == names {
                    content.push(Extent::Owned(numbering.new_names.clone()));
                }
                unloaded.push(Extent::Zeros(writer.place(header, content.len(), 1)));
                unloaded.append(content);
            }
            None => writer.keep(header),
        }
    }
    let mut header = *file.header;
    header.e_phoff.set(LE, size_of_val(&header) as u64);
    header.e_phnum.set(LE, plan.segments.len() as u16);
    header.e_shstrndx.set(LE, elf::SymbolSection(numbering.number(names as u32) as u16));
    unloaded.push(Extent::Owned(writer.finish(&mut header)));

    let segments: Vec<_> = plan.segments.iter().map(|segment| segment.to_raw()).collect();
    let headers = [object::bytes_of(&header), object::bytes_of_slice(&segments)].concat();
    let mut copy = Extents::from(Extent::Owned(headers));
    for part in &plan.parts {
        let content = match part.origin {
            Origin::Section(index) => content(index),
            Origin::Piece(index, number) => Some(editor.refilled[&index][number].1.clone()),
            Origin::Added(number) => Some(editor.added[number].content.clone()),
            Origin::Filler(offset) => editor.pointers.extents(offset..offset + part.size),
        };
        let padding = plan.offset(part.address).checked_sub(copy.len());
        copy.push(Extent::Zeros(padding.ok_or_else(overlap)?));
        copy.append(content.ok_or_else(overlap)?);
    }
    copy.push(Extent::Zeros(plan.end.checked_sub(copy.len()).ok_or_else(overlap)?));
    copy.append(unloaded);
    Ok(copy)
}

impl Numbering {
    fn new(editor: &Editor, plan: &Plan, names: usize) -> Self {
        let (file, count) = (editor.file, editor.file.sections.len());
        let mut own = vec![Vec::new(); count];
        plan.parts
            .iter()
            .for_each(|part| part.section().into_iter().for_each(|index| own[index].push(*part)));
        let (numbers, shifts) = (vec![0..0; count], vec![0; count]);
        let sections = vec![(*file.sections[0].raw, Some(0))];
        let mut numbering = Self { sections, numbers, shifts, new_names: Vec::new() };

        // A file that release 0.2 has shrunk has an inactive section over its table of segments.
        let active = (1..count).filter(|&index| file.sections[index].kind != elf::SHT_NULL);
        let (loaded, unloaded): (Vec<_>, Vec<_>) =
            active.partition(|&index| file.sections[index].has(elf::SHF_ALLOC));
        let has_left = |index: &usize| {
            own[*index].first().is_some_and(|part| part.address >= editor.last_address())
        };
        let (mut left, stayed): (Vec<_>, Vec<_>) = loaded.into_iter().partition(has_left);
        left.sort_by_key(|&index| own[index][0].address);
        stayed.into_iter().for_each(|index| numbering.add(file, plan, index, &own[index]));
        for (added, part) in editor.added.iter().zip(parts::added(editor)) {
            let mut header = *file.sections[0].raw;
            let flags = match added.access {
                parts::Access::Read => elf::SHF_ALLOC,
                parts::Access::Write => elf::SHF_ALLOC | elf::SHF_WRITE,
                parts::Access::Execute => elf::SHF_ALLOC | elf::SHF_EXECINSTR,
            };
            header.sh_name.set(LE, numbering.new_name(&file.sections[names], &added.name));
            header.sh_type.set(LE, elf::SHT_PROGBITS);
            header.sh_flags.set(LE, flags);
            header.sh_addralign.set(LE, ADDED_ALIGNMENT);
            numbering.sections.push((placed(header, plan, part.address..part.end()), None));
        }
        left.into_iter()
            .chain(unloaded)
            .for_each(|index| numbering.add(file, plan, index, &own[index]));

        for number in 1..numbering.sections.len() {
            let (mut header, source) = numbering.sections[number];
            if let Some(name) = source.and_then(|index| editor.renamed.get(&index)) {
                header.sh_name.set(LE, numbering.new_name(&file.sections[names], name));
            }
            header.sh_link.set(LE, numbering.number(header.sh_link.get(LE)));
            let is_link = header.sh_flags.get(LE).0 & elf::SHF_INFO_LINK.0 != 0;
            if is_link || header.sh_type.get(LE) == elf::SHT_RELA {
                header.sh_info.set(LE, numbering.number(header.sh_info.get(LE)));
            }
            numbering.sections[number].0 = header;
        }
        numbering
    }

    fn add(&mut self, file: &ElfLayout, plan: &Plan, index: usize, parts: &[Part]) {
        let (section, first) = (&file.sections[index], self.sections.len());
        let mut header = *section.raw;
        if parts.is_empty() {
            if section.has(elf::SHF_ALLOC) {
                header.sh_offset.set(LE, plan.offset(section.address).min(plan.end));
            }
            self.sections.push((header, Some(index)));
        }
        for run in parts.chunk_by(|a, b| plan.load_of(a.address) == plan.load_of(b.address)) {
            let addresses = run[0].address..run[run.len() - 1].end();
            self.sections.push((placed(header, plan, addresses), Some(index)));
        }
        if let [Part { origin: Origin::Section(_), address, .. }] = parts {
            self.shifts[index] = address.wrapping_sub(section.address);
        }
        self.numbers[index] = first..self.sections.len();
    }

    /// Returns where it starts in the longer table of `names`.
    fn new_name(&mut self, names: &PlacedSection, name: &str) -> u32 {
        let start = names.data.len() + self.new_names.len();
        self.new_names.extend(name.bytes().chain([0]));
        start as u32
    }

    /// What names no section stays as it is.
    fn number(&self, index: u32) -> u32 {
        self.numbers.get(index as usize).map_or(index, |numbers| numbers.start as u32)
    }
}

fn placed(mut header: Section, plan: &Plan, addresses: Range<u64>) -> Section {
    let alignment = header.sh_addralign.get(LE);
    if !addresses.start.is_multiple_of(alignment.max(1)) {
        header.sh_addralign.set(LE, 1 << addresses.start.trailing_zeros());
    }
    header.sh_addr.set(LE, addresses.start);
    header.sh_offset.set(LE, plan.offset(addresses.start));
    header.sh_size.set(LE, addresses.end - addresses.start);
    header
}

fn section_content<'a>(
    editor: &Editor<'_, 'a>,
    numbering: &Numbering,
    index: usize,
) -> Option<Extents<'a>> {
    let (file, section) = (editor.file, &editor.file.sections[index]);
    let range = if section.data.is_empty() { 0..0 } else { section.range() };
    let is_grown = parts::grown_relocations(editor).ok()? == Some(index);
    if !is_grown && ![elf::SHT_SYMTAB, elf::SHT_DYNSYM, elf::SHT_DYNAMIC].contains(&section.kind) {
        return editor.pointers.extents(range);
    }
    let mut bytes = editor.pointers.copy(range)?;
    if is_grown {
        // The loader takes the relative relocations first, and the last may call a function.
        let old: &[Rela64<LE>] = object::slice_from_all_bytes(&bytes).ok()?;
        let relative = pointers::relative_relocation(file);
        let leading = old.iter().take_while(|item| item.r_type(LE, false) == relative).count();
        let all = [&old[..leading], &editor.relocations, &old[leading..], &editor.calls];
        bytes = all.map(object::bytes_of_slice).concat();
    } else if section.kind == elf::SHT_DYNAMIC {
        update_tags(editor, numbering, object::slice_from_all_bytes_mut(&mut bytes).ok()?);
    } else {
        update_symbols(file, numbering, object::slice_from_all_bytes_mut(&mut bytes).ok()?);
    }
    Some(Extent::Owned(bytes).into())
}

fn update_tags(editor: &Editor, numbering: &Numbering, tags: &mut [Dyn64<LE>]) {
    let file = editor.file;
    let moved = file.sections.iter().zip(&numbering.shifts).filter(|(_, shift)| **shift != 0);
    let mut changes: Vec<_> = moved
        .filter_map(|(section, shift)| Some((parts::tag_of(file, section)?, *shift)))
        .collect();
    changes.push((elf::DT_RELASZ, editor.new_relocation_bytes()));
    changes.push((elf::DT_RELACOUNT, editor.relocations.len() as u64));
    for item in tags {
        if let Some((_, change)) = changes.iter().find(|(tag, _)| *tag == item.d_tag(LE)) {
            item.d_val.set(LE, item.d_val(LE).wrapping_add(*change));
        }
    }
}

fn update_symbols(file: &ElfLayout, numbering: &Numbering, symbols: &mut [Sym64<LE>]) {
    for symbol in symbols {
        let (index, value) = (usize::from(symbol.st_shndx.get(LE).0), symbol.st_value.get(LE));
        let Some(numbers) = numbering.numbers.get(index).cloned() else { continue };
        // Marks such as `__ehdr_start` only happen to belong to a section.
        if file.sections[index].addresses().contains(&value) {
            symbol.st_value.set(LE, value.wrapping_add(numbering.shifts[index]));
        }
        let pieces = &numbering.sections[numbers.clone()];
        let before = pieces.partition_point(|(header, _)| header.sh_addr.get(LE) <= value);
        let number = numbers.start + before.saturating_sub(1);
        symbol.st_shndx.set(LE, elf::SymbolSection(number as u16));
    }
}
