//! Finds what else than a record for the runtime points at a module of a linked file.
//!
//! The compilers make a module a local symbol that only its record names, but hand-written code
//! may load one itself. No relocation is left of an address that an instruction computes, so the
//! code is searched for such instructions. Bytes that only look like one cost a little room.

use std::ops::Range;

use fatlink_image_format::elf::{ElfLayout, PlacedSection};
use fatlink_image_format::module::{Container, Module};
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::FileHeader;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

use super::editor::Pointers;
use crate::error::Result;
use crate::modules::Pin;
use crate::source::{CHUNK_BYTES, Source};

/// Code that reads a module in place reads its magic or its length first.
const HEADER_BYTES: u64 = 16;
/// No instruction that is looked for is longer.
const MAX_INSTRUCTION_BYTES: usize = 10;
const ARM_PAGE_BYTES: u64 = 4096;

struct Targets {
    /// Of each module, ascending.
    addresses: Vec<Range<u64>>,
    /// Where members and their code start.
    landmarks: FxHashSet<u64>,
    /// What the large code model adds its offsets to.
    offset_table: Option<u64>,
    has_fixed_addresses: bool,
}

type Found = Vec<(usize, Pin)>;

/// Raises each module's item of `pins` to what the references to it demand.
pub fn pin(
    source: &Source,
    pointers: &Pointers,
    modules: &[Module],
    pins: &mut [Pin],
) -> Result<()> {
    let (file, mut found) = (pointers.file, Found::new());
    let Some(targets) = Targets::new(pointers, modules) else {
        pins.fill(Pin::Whole);
        return Ok(());
    };
    let records: FxHashSet<_> =
        modules.iter().flat_map(|module| &module.records).copied().collect();
    for slot in pointers.relocated_slots().filter(|slot| !records.contains(slot)) {
        targets.exact(pointers.get(slot), &mut found);
    }
    for symbol in file.symbols(elf::SHT_DYNSYM)?.iter() {
        targets.exact(symbol.st_value.get(LE), &mut found);
    }
    let holds_module = |section: &PlacedSection| {
        modules.iter().any(|module| section.range().contains(&module.offset))
    };
    let is_arm = file.header.e_machine(LE) == elf::EM_AARCH64;
    for section in file.sections.iter().filter(|section| section.has(elf::SHF_ALLOC)) {
        if section.has(elf::SHF_EXECINSTR) {
            let starts = Vec::from_iter((0..section.data.len()).step_by(CHUNK_BYTES));
            found.par_extend(starts.into_par_iter().flat_map_iter(|start| {
                let end = (start + CHUNK_BYTES + MAX_INSTRUCTION_BYTES).min(section.data.len());
                let (code, address) = (&section.data[start..end], section.address + start as u64);
                let found = if is_arm {
                    targets.in_arm(code, address)
                } else {
                    targets.in_x86(code, address)
                };
                source.release(code);
                found
            }));
        } else if targets.has_fixed_addresses
            && section.kind != elf::SHT_RELA
            && !holds_module(section)
        {
            let skipped = section.address.wrapping_neg() as usize % size_of::<u64>();
            let words = section.data.get(skipped..).unwrap_or_default().as_chunks().0;
            for (slot, word) in
                (section.offset + skipped as u64..).step_by(size_of::<u64>()).zip(words)
            {
                if !records.contains(&slot) {
                    targets.likely(u64::from_le_bytes(*word), &mut found);
                }
            }
        }
    }
    found.into_iter().for_each(|(module, pin)| pins[module] = pins[module].max(pin));
    Ok(())
}

impl Targets {
    /// `None` unless the modules are loaded in their order.
    fn new(pointers: &Pointers, modules: &[Module]) -> Option<Self> {
        let file: &ElfLayout = pointers.file;
        let (mut addresses, mut landmarks) = (Vec::new(), FxHashSet::default());
        for module in modules {
            let start = file.address_of(module.offset)?;
            addresses.push(start..start + module.bytes().len() as u64);
            match &module.container {
                Container::Fatbin(fatbin) => {
                    let members = fatbin.members.iter();
                    let offsets =
                        members.flat_map(|member| [member.offset, member.payload_offset()]);
                    landmarks.extend(offsets.map(|offset| start + offset));
                }
                Container::Bundle(bundle) if bundle.compressed.is_none() => {
                    landmarks.extend(
                        bundle.entries.iter().map(|entry| start + entry.range.start as u64),
                    );
                }
                Container::Bundle(_) => {}
            }
        }
        let table = file.named(".got.plt").chain(file.named(".got")).next();
        let (offset_table, has_fixed_addresses) =
            (table.map(|(_, table)| table.address), pointers.has_fixed_addresses());
        let is_ordered = addresses.is_sorted_by(|one, next| one.end <= next.start);
        is_ordered.then_some(Self { addresses, landmarks, offset_table, has_fixed_addresses })
    }

    /// The module that holds `address`, and how far into it that is.
    fn holding(&self, address: u64) -> Option<(usize, u64)> {
        let module = self.addresses.partition_point(|range| range.end <= address);
        Some((module, address.checked_sub(self.addresses.get(module)?.start)?))
    }

    /// For what is surely an address.
    fn exact(&self, address: u64, found: &mut Found) {
        let pin =
            |(module, distance)| (module, if distance == 0 { Pin::Start } else { Pin::Whole });
        found.extend(self.holding(address).map(pin));
    }

    /// For a number that is an address only if it hits a place that means something.
    fn likely(&self, number: u64, found: &mut Found) {
        match self.holding(number) {
            Some((module, ..HEADER_BYTES)) => found.push((module, Pin::Start)),
            Some((module, _)) if self.landmarks.contains(&number) => {
                found.push((module, Pin::Whole))
            }
            _ => {}
        }
    }

    fn in_x86(&self, code: &[u8], address: u64) -> Found {
        const LEA: u8 = 0x8d;
        /// The last opcode bytes of loads and comparisons.
        const READS: [u8; 8] = [0x8b, 0x3b, 0x39, 0x81, 0xb6, 0xb7, 0x10, 0x6f];
        let mut found = Found::new();
        for (at, bytes) in code.windows(7).enumerate() {
            let &[prefix, opcode, operand, a, b, c, d] = bytes else { continue };
            let (is_wide, number) = (prefix & 0xf8 == 0x48, i32::from_le_bytes([a, b, c, d]));
            // The operand is relative to the next instruction.
            if operand & 0xc7 == 0x05 {
                let target = (address + at as u64 + 7).wrapping_add_signed(number.into());
                if opcode == LEA && is_wide {
                    self.exact(target, &mut found);
                } else if READS.contains(&opcode) {
                    self.likely(
                        target.wrapping_add(if opcode == 0x81 { 4 } else { 0 }),
                        &mut found,
                    );
                }
            }
            // `movabs`, with an address or an offset of 64 bits.
            if is_wide
                && opcode & 0xf8 == 0xb8
                && let Some(wide) = code[at + 2..].first_chunk()
            {
                let target =
                    self.offset_table.map(|table| table.wrapping_add(u64::from_le_bytes(*wide)));
                target.into_iter().for_each(|target| self.exact(target, &mut found));
            }
            if self.has_fixed_addresses {
                self.likely(number as u32 as u64, &mut found);
            }
        }
        found
    }

    /// `adrp` names a page, and a later instruction the place in it. `adr` names the place.
    fn in_arm(&self, code: &[u8], address: u64) -> Found {
        let mut found = Found::new();
        for (here, word) in (address..).step_by(4).zip(code.as_chunks().0) {
            let word = u32::from_le_bytes(*word);
            let distance = i64::from((word << 8) as i32 >> 13 << 2) | i64::from(word >> 29 & 3);
            match word & 0x9f00_0000 {
                0x1000_0000 => self.exact(here.wrapping_add_signed(distance), &mut found),
                0x9000_0000 => {
                    let page = (here - here % ARM_PAGE_BYTES).wrapping_add_signed(distance << 12);
                    let first = self.addresses.partition_point(|range| range.end <= page);
                    let on_page = |&module: &usize| {
                        self.addresses[module].start < page.saturating_add(ARM_PAGE_BYTES)
                    };
                    found.extend(
                        (first..self.addresses.len())
                            .take_while(on_page)
                            .map(|module| (module, Pin::Whole)),
                    );
                }
                _ => {}
            }
        }
        found
    }
}
