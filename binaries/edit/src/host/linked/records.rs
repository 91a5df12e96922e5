//! Redirects all that leads to an image: the runtime's records, `.tgtimg`, and symbols.

use std::mem::offset_of;
use std::ops::Range;

use fatlink_image_format::Image;
use fatlink_image_format::elf::ElfLayout;
use fatlink_image_format::layout::{
    ImageLayout, POINTER_BYTES, descriptor, image, image_record, sections,
};
use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use rustc_hash::{FxHashMap, FxHashSet};

use super::editor::Pointers;
use super::regions::{Places, Region};
use crate::code::Stored;
use crate::error::{Result, unsafe_layout};
use crate::host::record_layout;

const WORD: u64 = POINTER_BYTES as u64;

/// The new addresses of the code.
pub struct Moves {
    /// For each image.
    new: Vec<Option<Range<u64>>>,
    /// By the old offset of the code: the new addresses, once for each image that still has it.
    by_old_offset: FxHashMap<u64, Vec<Range<u64>>>,
}

impl Moves {
    pub fn new(images: &[Image], stored: &[Stored], places: &Places) -> Self {
        let place = |stored: &Stored| match stored {
            Stored::Code { blob, .. } => places.get(blob).cloned(),
            Stored::Empty | Stored::Dropped => None,
        };
        let new: Vec<_> = stored.iter().map(place).collect();
        let mut by_old_offset: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for (image, new) in images.iter().zip(&new).filter(|(image, _)| !image.stored.is_empty()) {
            by_old_offset.entry(image.offset).or_default().extend(new.clone());
        }
        Self { new, by_old_offset }
    }
}

fn region_at<'r, 'f, 'a>(
    regions: &'r [Region<'f, 'a>],
    address: u64,
) -> Option<&'r Region<'f, 'a>> {
    regions.iter().find(|region| region.section.addresses().contains(&address))
}

fn image_list(file: &ElfLayout) -> Vec<u64> {
    let lists = file.named(sections::IMAGE_RECORDS).map(|(_, list)| list.range());
    lists.flat_map(|list| list.step_by(image_record::BYTES)).collect()
}

/// The wrapper's symbols are local, so only a hand-made file has another way to its images.
pub fn check_no_other_reference(
    pointers: &Pointers,
    regions: &[Region],
    images: &[Image],
) -> Result<()> {
    let file = pointers.file;
    let mut own: FxHashSet<u64> = image_list(file).into_iter().collect();
    for image in images {
        let layout = record_layout(file, image);
        // A list that is empty or last in its section may end just where the code starts.
        for field in [layout.code, layout.entries, layout.property_sets] {
            let begin = image.record_offset + field as u64;
            let is_own = field == layout.code || pointers.get(begin) == pointers.get(begin + WORD);
            own.extend(is_own.then_some(begin).into_iter().chain([begin + WORD]));
        }
    }
    let in_region = |slot: u64| regions.iter().any(|region| region.section.range().contains(&slot));
    let points_in =
        |slot: u64| !own.contains(&slot) && region_at(regions, pointers.get(slot)).is_some();
    let mut other =
        pointers.relocated_slots().filter(|&slot| in_region(slot) || points_in(slot)).min();
    if pointers.has_fixed_addresses() {
        // Nothing marks a pointer here, so only an image's exact address counts.
        let with_code = images.iter().filter(|image| !image.stored.is_empty());
        let starts: FxHashSet<_> =
            with_code.filter_map(|image| file.address_of(image.offset)).collect();
        let data = file.sections.iter().filter(|section| {
            section.kind == elf::SHT_PROGBITS
                && section.has(elf::SHF_ALLOC)
                && section.alignment >= WORD
                && !section.has(elf::SHF_EXECINSTR)
                && !in_region(section.offset)
        });
        let mut slots = data.flat_map(|section| section.range().step_by(POINTER_BYTES));
        other =
            other.or(slots.find(|slot| starts.contains(&file.word(*slot)) && !own.contains(slot)));
    }
    match other {
        Some(slot) => {
            unsafe_layout(format!("the pointer at offset {slot:#x} ties host data to device code"))
        }
        None => Ok(()),
    }
}

/// In each descriptor, the images that stay close ranks.
pub fn update_images(
    pointers: &mut Pointers,
    images: &[Image],
    stored: &mut [Stored],
    moves: &Moves,
) {
    let file = pointers.file;
    let mut first = 0;
    for group in images.chunk_by(|a, b| a.sycl().descriptor == b.sycl().descriptor) {
        let (stored, new) = (&mut stored[first..][..group.len()], &moves.new[first..]);
        first += group.len();
        let layout = record_layout(file, &group[0]);
        let mut kept: Vec<_> =
            (0..group.len()).filter(|&position| stored[position] != Stored::Dropped).collect();
        let can_move = |(&from, to): (&usize, &Image)| {
            can_copy(pointers, layout, group[from].record_offset, to.record_offset)
        };
        if !kept.iter().zip(group).all(can_move) {
            stored
                .iter_mut()
                .filter(|image| **image == Stored::Dropped)
                .for_each(|image| *image = Stored::Empty);
            kept = (0..group.len()).collect();
        }

        for (position, slot) in group.iter().enumerate() {
            let to = slot.record_offset;
            // A pointer that is relocated cannot be null, so an empty range points at its record.
            let nowhere = |pointers: &Pointers, slot: u64| match pointers.is_relocated(slot) {
                true => file.address_of(to).unwrap_or_default(),
                false => 0,
            };
            let mut code = None;
            if let Some(&source) = kept.get(position) {
                let from = group[source].record_offset;
                for field in pointer_fields(layout) {
                    let value = Some(pointers.get(from + field)).filter(|&value| value != 0);
                    pointers.set(to + field, value.unwrap_or(nowhere(pointers, to + field)));
                }
                let mut head = file.word(from).to_le_bytes();
                head[image::FORMAT] = stored[source].format() as u8;
                pointers.set_word(to, u64::from_le_bytes(head));
                code = new[source].clone();
            }
            let field = to + layout.code as u64;
            let code = code.unwrap_or(nowhere(pointers, field)..nowhere(pointers, field + WORD));
            pointers.set(field, code.start);
            pointers.set(field + WORD, code.end);
        }
        set_image_count(pointers, group[0].sycl().descriptor_offset, kept.len() as u16);
    }
}

pub fn set_image_count(pointers: &mut Pointers, descriptor_offset: u64, count: u16) {
    let mut head = pointers.file.word(descriptor_offset).to_le_bytes();
    head[descriptor::IMAGE_COUNT..][..2].copy_from_slice(&count.to_le_bytes());
    pointers.set_word(descriptor_offset, u64::from_le_bytes(head));
}

pub fn pointer_fields(layout: ImageLayout) -> impl Iterator<Item = u64> {
    (image::TARGET as u64..layout.bytes as u64).step_by(POINTER_BYTES)
}

/// No relocation is added or removed, so a null pointer's slot cannot take an address.
fn can_copy(pointers: &Pointers, layout: ImageLayout, from: u64, to: u64) -> bool {
    pointers.has_fixed_addresses()
        || pointer_fields(layout).all(|field| {
            match [from, to].map(|record| pointers.is_relocated(record + field)) {
                [true, false] => false,
                [false, true] => field > image::LINK_OPTIONS as u64,
                _ => true,
            }
        })
}

/// The record of an image that has lost its code stays, with size 0.
pub fn update_image_list(pointers: &mut Pointers, regions: &[Region], moves: &Moves) {
    let mut unlisted = moves.by_old_offset.clone();
    for record in image_list(pointers.file) {
        let (address, size) =
            (record + image_record::ADDRESS as u64, record + image_record::SIZE as u64);
        let Some(region) = region_at(regions, pointers.get(address)) else { continue };
        let old = if pointers.file.word(size) > 0 {
            pointers.file.offset_of(pointers.get(address))
        } else {
            None
        };
        let new = old.and_then(|old| unlisted.get_mut(&old)?.pop());
        let new = new.unwrap_or(region.start..region.start);
        pointers.set(address, new.start);
        pointers.set_word(size, new.end - new.start);
    }
}

pub fn update_symbols(pointers: &mut Pointers, regions: &[Region], moves: &Moves) -> Result<()> {
    let file = pointers.file;
    for kind in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
        let Some(section) = file.sections.iter().find(|section| section.kind == kind) else {
            continue;
        };
        let table = file.symbols(kind)?;
        for (index, symbol) in table.enumerate() {
            let home = table.symbol_section(LE, symbol, index).ok().flatten();
            let Some(region) =
                regions.iter().find(|region| Some(region.index) == home.map(|home| home.0))
            else {
                continue;
            };
            let (address, size) = (symbol.st_value.get(LE), symbol.st_size.get(LE));
            let name = table.symbol_name(LE, symbol).unwrap_or_default();
            let image = file.offset_of(address).and_then(|old| moves.by_old_offset.get(&old));
            let is_bound = name.starts_with(b"__start_") || name.starts_with(b"__stop_");
            let is_foreign = match kind {
                elf::SHT_DYNSYM => is_bound || size > 0,
                _ => !region.is_named && (is_bound || size > 0 && image.is_none()),
            };
            if is_foreign {
                let (name, section) = (String::from_utf8_lossy(name), region.section.name());
                return unsafe_layout(format!(
                    "host code may reach section {section} through the symbol {name}"
                ));
            }
            // Marks such as `_end` only happen to belong to the section.
            if !region.section.addresses().contains(&address) {
                continue;
            }
            let new = if size > 0 { image.and_then(|all| all.first().cloned()) } else { None };
            let new = new.filter(|new| region.section.addresses().contains(&new.start));
            let new = new.unwrap_or(region.start..region.start);
            let at = section.offset + (index.0 * size_of::<Sym64<LE>>()) as u64;
            pointers.set_word(at + offset_of!(Sym64<LE>, st_value) as u64, new.start);
            pointers.set_word(at + offset_of!(Sym64<LE>, st_size) as u64, new.end - new.start);
        }
    }
    Ok(())
}
