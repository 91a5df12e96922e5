//! Packs each section of CUDA or HIP modules anew at its own address, around those that are pinned.

use std::collections::BTreeMap;
use std::mem::offset_of;

use fatlink_image_format::elf::PlacedSection;
use object::LittleEndian as LE;
use object::elf::{self, Sym64};
use rustc_hash::FxHashSet;

use super::editor::Editor;
use crate::error::{Result, unsafe_layout};
use crate::modules::{Pin, Repacked};

/// By the old address of a module: its old length, its new address and its new length.
type Moves = BTreeMap<u64, (u64, u64, u64)>;

/// Returns the indices of the sections that were refilled.
pub fn edit<'a>(
    editor: &mut Editor<'_, 'a>,
    modules: &[Repacked<'_, 'a>],
) -> Result<FxHashSet<usize>> {
    let (file, mut refilled, mut moves) = (editor.file, FxHashSet::default(), Moves::new());
    let section_of = |repacked: &Repacked| file.section_at(repacked.module.offset);
    for own in modules.chunk_by(|one, next| section_of(one) == section_of(next)) {
        if !own.iter().any(|one| one.is_changed) {
            continue;
        }
        let Some(index) = section_of(&own[0]) else {
            continue;
        };
        let section = &file.sections[index];
        check_gaps(section, own)?;
        let addresses = addresses(section, own, editor.wanted_at_start(index))
            .or_else(|| addresses(section, own, 0))
            .expect("no module has grown");
        let mut pieces = Vec::new();
        for (repacked, address) in own.iter().zip(addresses) {
            let old = section.address + (repacked.module.offset - section.offset);
            moves.insert(
                old,
                (repacked.module.bytes().len() as u64, address, repacked.content.len()),
            );
            repacked.module.records.iter().for_each(|&slot| editor.pointers.set(slot, address));
            pieces.push((address, repacked.content.clone()));
        }
        editor.refill(index, pieces)?;
        refilled.insert(index);
    }
    update_symbols(editor, &refilled, &moves);
    Ok(refilled)
}

fn check_gaps(section: &PlacedSection, modules: &[Repacked]) -> Result<()> {
    let mut done = 0;
    let ranges = modules.iter().map(|repacked| {
        let start = (repacked.module.offset - section.offset) as usize;
        start..start + repacked.module.bytes().len()
    });
    for range in ranges.chain(std::iter::once(section.data.len()..section.data.len())) {
        if section.data.get(done..range.start).is_none_or(|gap| gap.iter().any(|&byte| byte != 0)) {
            return unsafe_layout(format!(
                "section {} holds more than device code",
                section.name()
            ));
        }
        done = range.end;
    }
    Ok(())
}

/// `None` if they do not fit with `skipped` bytes left free at the start.
fn addresses(section: &PlacedSection, modules: &[Repacked], skipped: u64) -> Option<Vec<u64>> {
    let (mut addresses, mut free) = (Vec::new(), section.address + skipped);
    for repacked in modules {
        let old = section.address + (repacked.module.offset - section.offset);
        // No more alignment than it had, so that it cannot end further back than it did.
        let alignment = section.alignment.min(1 << old.trailing_zeros().min(32));
        let address =
            if repacked.pin == Pin::Free { free.next_multiple_of(alignment) } else { old };
        if address < free {
            return None;
        }
        addresses.push(address);
        free = address + repacked.content.len();
    }
    (free <= section.addresses().end).then_some(addresses)
}

/// For debuggers and `nm`. A symbol that the loader sees has pinned its module.
fn update_symbols(editor: &mut Editor, refilled: &FxHashSet<usize>, moves: &Moves) {
    for table in editor.file.sections.iter().filter(|section| section.kind == elf::SHT_SYMTAB) {
        let symbols: &[Sym64<LE>] = object::slice_from_all_bytes(table.data).unwrap_or_default();
        for (at, symbol) in (table.offset..).step_by(size_of::<Sym64<LE>>()).zip(symbols) {
            let value = symbol.st_value.get(LE);
            let is_ours = refilled.contains(&usize::from(symbol.st_shndx.get(LE).0));
            if let Some((&old, &(old_length, new, length))) = moves.range(..=value).next_back()
                && is_ours
                && value - old < old_length
            {
                let distance = (value - old).min(length);
                let size = symbol.st_size.get(LE).min(length - distance);
                editor
                    .pointers
                    .set_word(at + offset_of!(Sym64<LE>, st_value) as u64, new + distance);
                editor.pointers.set_word(at + offset_of!(Sym64<LE>, st_size) as u64, size);
            }
        }
    }
}
