//! Reads and sets the pointers in a linked file's data, wherever the linker put their values.

use std::collections::BTreeMap;
use std::mem::offset_of;
use std::ops::Range;

use fatlink_image_format::elf::ElfLayout;
use fatlink_image_format::layout::POINTER_BYTES;
use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::elf::{FileHeader, SectionHeader};
use rustc_hash::FxHashMap;

use crate::error::{Result, damaged, unsafe_layout};
use crate::output::{Extent, Extents};

/// A *slot* is the offset in the file of a pointer.
pub struct Pointers<'f, 'a> {
    pub file: &'f ElfLayout<'a>,
    /// For each slot that the loader relocates, the offset of the word that holds its value: a
    /// relocation's addend or, for a packed relocation, the slot itself.
    relocated: FxHashMap<u64, u64>,
    /// New words by their offsets.
    words: BTreeMap<u64, u64>,
}

impl<'f, 'a> Pointers<'f, 'a> {
    pub fn read(file: &'f ElfLayout<'a>) -> Result<Self> {
        let relative = relative_relocation(file);
        let mut relocated = FxHashMap::default();
        for section in file.sections.iter().filter(|section| section.has(elf::SHF_ALLOC)) {
            let damaged = |error| damaged(section.offset, error);
            if section.kind == elf::SHT_REL || section.kind == elf::SHT_CREL {
                return unsafe_layout(format!(
                    "the relocations in {} are neither RELA nor RELR",
                    section.name()
                ));
            }
            if let Some(addresses) = section.raw.relr(LE, file.bytes).map_err(damaged)? {
                let slots = addresses.filter_map(|address| file.offset_of(address));
                relocated.extend(slots.map(|slot| (slot, slot)));
            }
            let table = section.raw.rela(LE, file.bytes).map_err(damaged)?;
            for (index, relocation) in table.map_or(&[][..], |table| table.0).iter().enumerate() {
                let slot = file.offset_of(relocation.r_offset.get(LE));
                if let Some(slot) = slot
                    && relocation.r_type(LE, false) == relative
                {
                    let addend = index * size_of::<Rela64<LE>>() + offset_of!(Rela64<LE>, r_addend);
                    relocated.insert(slot, section.offset + addend as u64);
                }
            }
        }
        Ok(Self { file, relocated, words: BTreeMap::new() })
    }

    pub fn has_fixed_addresses(&self) -> bool {
        self.file.header.e_type(LE) == elf::ET_EXEC
    }

    pub fn relocated_slots(&self) -> impl Iterator<Item = u64> {
        self.relocated.keys().copied()
    }

    pub fn is_relocated(&self, slot: u64) -> bool {
        self.relocated.contains_key(&slot)
    }

    /// As it was before any edit.
    pub fn get(&self, slot: u64) -> u64 {
        self.file.word(self.relocated.get(&slot).copied().unwrap_or(slot))
    }

    /// A pointer or other word, with the edits so far.
    pub fn current(&self, slot: u64) -> u64 {
        let home = self.relocated.get(&slot).unwrap_or(&slot);
        self.words.get(home).copied().unwrap_or_else(|| self.get(slot))
    }

    pub fn set(&mut self, slot: u64, address: u64) {
        let home = self.relocated.get(&slot).copied().unwrap_or(slot);
        self.set_word(home, address);
        // Some linkers also write the value in place, for tools that read no relocations.
        if self.file.word(slot) != 0 {
            self.set_word(slot, address);
        }
    }

    pub fn set_word(&mut self, offset: u64, value: u64) {
        self.words.insert(offset, value);
    }

    /// The input's bytes in `range`, with the words that were set. `None` if those overlap.
    pub(super) fn extents(&self, range: Range<u64>) -> Option<Extents<'a>> {
        let edit = |(at, word): (Range<usize>, [u8; POINTER_BYTES])| {
            (at.start as u64..at.end as u64, Extent::Owned(word.into()).into())
        };
        let bytes = &self.file.bytes[range.start as usize..range.end as usize];
        Extents::spliced(bytes, Extent::Input, self.changes(range).map(edit).collect())
    }

    /// The same as a copy, for a table that is edited further.
    pub(super) fn copy(&self, range: Range<u64>) -> Option<Vec<u8>> {
        let mut bytes = self.file.bytes[range.start as usize..range.end as usize].to_vec();
        for (at, word) in self.changes(range) {
            bytes.get_mut(at)?.copy_from_slice(&word);
        }
        Some(bytes)
    }

    fn changes(
        &self,
        range: Range<u64>,
    ) -> impl Iterator<Item = (Range<usize>, [u8; POINTER_BYTES])> {
        let words = self.words.range(range.clone());
        words.filter(|&(&at, &word)| self.file.word(at) != word).map(move |(at, word)| {
            let start = (at - range.start) as usize;
            (start..start + POINTER_BYTES, word.to_le_bytes())
        })
    }
}

pub(super) fn relative_relocation(file: &ElfLayout) -> elf::RelocationType {
    match file.header.e_machine(LE) {
        elf::EM_AARCH64 => elf::R_AARCH64_RELATIVE,
        _ => elf::R_X86_64_RELATIVE,
    }
}
