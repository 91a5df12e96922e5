//! Makes room for the table of segments, right after the ELF header.
//!
//! What follows it there is found only through headers: the name of the interpreter, notes, and the
//! tables of the dynamic loader. They slide back, and the smallest that makes enough room leaves.

use fatlink_image_format::elf::{ElfLayout, Header, PlacedSection, Segment};
use object::elf;

use super::Editor;
use super::parts::{Origin, Part, Parts, tag_of};
use super::segments::{self, HEADER_BYTES, Plan};

/// Room for a few more segments than a file has sections of device code.
const WANTED_BYTES: u64 = 1024;

/// Whether only headers lead to the section, so that it may get another address.
pub fn is_for_loader(file: &ElfLayout, section: &PlacedSection) -> bool {
    section.name == b".interp"
        || section.kind == elf::SHT_NOTE && section.name.starts_with(b".note.")
        || section.kind == elf::SHT_DYNAMIC
        || tag_of(file, section).is_some()
}

fn first_load<'f>(file: &'f ElfLayout) -> &'f Segment {
    file.loads().min_by_key(|load| load.address).expect("the editor has checked for it")
}

/// The address of the first part that cannot move.
pub fn end(editor: &Editor, parts: &Parts) -> u64 {
    let (file, pointers) = (editor.file, &editor.pointers);
    let is_fixed = |part: &&Part| match part.origin {
        Origin::Section(index) => !is_for_loader(file, &file.sections[index]),
        _ => true,
    };
    let fixed = parts.staying.iter().find(is_fixed).map_or(u64::MAX, |part| part.address);
    let end = fixed.min(first_load(file).addresses().end);
    let targets = pointers.relocated_slots().map(|slot| pointers.get(slot));
    let pinned = targets.filter(|&target| target < end).filter_map(|target| {
        parts.staying.iter().find(|part| (part.address..part.end()).contains(&target))
    });
    pinned.map(|part| part.address).fold(end, u64::min)
}

pub fn wanted_from(editor: &Editor, section: &PlacedSection) -> u64 {
    let file = editor.file;
    let is_before = |other: &&PlacedSection| {
        other.has(elf::SHF_ALLOC) && !other.data.is_empty() && other.address < section.address
    };
    let before: Vec<_> = file.sections.iter().filter(is_before).collect();
    let tables = before.iter().filter(|other| tag_of(file, other).is_some());
    if before.iter().all(|other| is_for_loader(file, other))
        && tables.map(|table| table.data.len() as u64).sum::<u64>() < WANTED_BYTES
        && first_load(file).addresses().contains(&section.address)
    {
        WANTED_BYTES.next_multiple_of(section.alignment)
    } else {
        0
    }
}

/// `None` if the table does not fit, whatever leaves.
pub fn plan(editor: &Editor, parts: &Parts, max_cuts: usize) -> Option<Plan> {
    let (file, end, mut parts) = (editor.file, end(editor, parts), parts.clone());
    let start = first_load(file).address + size_of::<Header>() as u64;
    let mut count = 0;
    loop {
        let mut slid = parts.clone();
        let mut cursor = start + count * HEADER_BYTES;
        let mut excess = cursor.saturating_sub(end);
        for part in slid.staying.iter_mut().take_while(|part| part.address < end) {
            if part.address < cursor {
                part.address = cursor.next_multiple_of(part.alignment);
                excess = part.end().saturating_sub(end);
            }
            cursor = part.end();
        }
        if excess > 0 {
            let leaver = parts.staying.remove(leaver(file, &parts, end, excess)?);
            parts.vacated.push(leaver.address..leaver.end());
            parts.leaving.push(leaver);
            continue;
        }
        let plan = segments::plan(editor, slid, start + count * HEADER_BYTES, max_cuts);
        if plan.segments.len() as u64 <= count {
            return Some(plan);
        }
        count = plan.segments.len() as u64;
    }
}

/// The position of the part that is missed least. A core dump has only the first page, where
/// debuggers look for the notes, and `patchelf` expects the loader's strings near the front.
fn leaver(file: &ElfLayout, parts: &Parts, end: u64, excess: u64) -> Option<usize> {
    let front = parts.staying.iter().take_while(|part| part.address < end).enumerate();
    let cost = |(position, part): (usize, &Part)| {
        let section = &file.sections[part.section()?];
        let rank = match tag_of(file, section) {
            _ if section.has(elf::SHF_WRITE) => return None,
            Some(elf::DT_STRTAB) => 1,
            Some(_) => 0,
            None => 2,
        };
        Some(((rank, part.size < excess, part.size.abs_diff(excess)), position))
    };
    front.filter_map(cost).min().map(|(_, position)| position)
}
