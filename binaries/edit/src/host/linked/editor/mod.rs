//! Gives back room in a linked file, or adds to it, while host code and data keep their addresses.
//!
//! Pages that no section needs any more are cut out, which splits the segment around them, and new
//! sections get segments after all others. The longer table of segments stays right after the ELF
//! header, the one place where every tool keeps it. The loader's own tables make way for it.
//!
//! | File | Decides |
//! |---|---|
//! | `pointers` | Where the value of each pointer is kept |
//! | `parts` | What the copy holds, at which addresses |
//! | `front` | Which of the loader's tables slide or leave |
//! | `segments` | Which pages are cut, and the table of segments |
//! | `write` | Offsets, section numbers, and all that refers to a section that has moved |

mod front;
mod parts;
mod pointers;
mod segments;
mod write;

use std::collections::BTreeMap;

use fatlink_image_format::elf::{ElfLayout, PlacedSection, overlap};
use object::LittleEndian as LE;
use object::elf::{self, Rela64};
use object::read::elf::FileHeader;

pub use self::front::is_for_loader;
pub use self::parts::tag_of;
use self::parts::{Access, Added, Pieces};
pub use self::pointers::Pointers;
use self::segments::MAX_SEGMENTS;
use crate::error::{Result, unsafe_layout};
use crate::output::{Extent, Extents};

const MIN_PAGE_BYTES: u64 = 4096;
const ADDED_ALIGNMENT: u64 = 16;

pub struct Editor<'f, 'a> {
    pub file: &'f ElfLayout<'a>,
    pub pointers: Pointers<'f, 'a>,
    /// An offset must stay congruent to its address by this.
    page: u64,
    refilled: BTreeMap<usize, Pieces<'a>>,
    renamed: BTreeMap<usize, &'static str>,
    /// By ascending address.
    added: Vec<Added<'a>>,
    /// For the pointers in those.
    relocations: Vec<Rela64<LE>>,
    /// Those that call a function, which the loader must come to last.
    calls: Vec<Rela64<LE>>,
}

/// Eight bytes of a new table.
#[derive(Clone, Copy)]
pub enum Word {
    Number(u64),
    Address(u64),
}

impl<'f, 'a> Editor<'f, 'a> {
    pub fn new(file: &'f ElfLayout<'a>) -> Result<Self> {
        check_tables(file)?;
        let page = file.loads().map(|load| load.alignment).fold(MIN_PAGE_BYTES, u64::max);
        let (refilled, renamed, added, relocations, calls) = Default::default();
        Ok(Self {
            file,
            pointers: Pointers::read(file)?,
            page,
            refilled,
            renamed,
            added,
            relocations,
            calls,
        })
    }

    /// Replaces a section by `pieces`, each with its address: at least one byte, ascending, and
    /// within the old section. Where a gap between them leaves the file, the section becomes
    /// several of one name. Other gaps are zeros.
    pub fn refill(&mut self, index: usize, mut pieces: Pieces<'a>) -> Result<()> {
        self.check_refillable(index)?;
        let section = &self.file.sections[index];
        pieces.retain(|(_, content)| content.len() > 0);
        let starts = pieces.iter().map(|(address, _)| *address).chain([section.addresses().end]);
        let ends = pieces.iter().map(|(address, content)| address + content.len());
        let fits = [section.address].into_iter().chain(ends).zip(starts).all(|(a, b)| a <= b);
        if pieces.is_empty() || !fits {
            let name = section.name();
            return unsafe_layout(format!("the new code does not fit in section {name}"));
        }
        self.refilled.insert(index, pieces);
        Ok(())
    }

    pub fn rename(&mut self, index: usize, name: &'static str) {
        self.renamed.insert(index, name);
    }

    /// The bytes that the new content of a section should leave free at its start,
    /// because nothing else could make way for the table of segments.
    pub fn wanted_at_start(&self, index: usize) -> u64 {
        front::wanted_from(self, &self.file.sections[index])
    }

    /// Adds a read-only section, and returns its address.
    pub fn append(&mut self, name: &str, content: Extents<'a>) -> u64 {
        self.add(name, Access::Read, content)
    }

    /// Where the next [`Self::append_table`] puts its words.
    pub fn next_table(&self) -> u64 {
        self.next_address(Access::Write)
    }

    /// Adds a section with pointers, which the loader will relocate.
    pub fn append_table(&mut self, name: &str, words: &[Word]) {
        let (start, mut bytes) = (self.next_table(), Vec::with_capacity(size_of_val(words) / 2));
        for &word in words {
            let (Word::Number(value) | Word::Address(value)) = word;
            if matches!(word, Word::Address(_)) && !self.pointers.has_fixed_addresses() {
                let (place, kind) =
                    (start + bytes.len() as u64, pointers::relative_relocation(self.file));
                self.relocations.push(relocation(place, kind, value));
            }
            bytes.extend(value.to_le_bytes());
        }
        self.add(name, Access::Write, Extent::Owned(bytes).into());
    }

    /// Where the next [`Self::append_resolver`] puts its code.
    pub fn next_code(&self) -> u64 {
        self.next_address(Access::Execute)
    }

    /// Adds x86-64 code, which the loader calls at the offset `entry`. It stores the result at `place`.
    pub fn append_resolver(
        &mut self,
        name: &str,
        code: Vec<u8>,
        entry: u64,
        place: u64,
    ) -> Result<()> {
        if self.file.header.e_machine(LE) != elf::EM_X86_64 {
            return unsafe_layout("it is not for x86-64");
        }
        let start = self.add(name, Access::Execute, Extent::Owned(code).into());
        self.calls.push(relocation(place, elf::R_X86_64_IRELATIVE, start + entry));
        Ok(())
    }

    fn new_relocation_bytes(&self) -> u64 {
        (size_of_val(&self.relocations[..]) + size_of_val(&self.calls[..])) as u64
    }

    fn add(&mut self, name: &str, access: Access, content: Extents<'a>) -> u64 {
        let address = self.next_address(access);
        self.added.push(Added { name: name.to_owned(), access, address, content });
        address
    }

    fn next_address(&self, access: Access) -> u64 {
        let shares_segment = self.added.last().is_some_and(|last| last.access == access);
        self.last_address().next_multiple_of(if shares_segment {
            ADDED_ALIGNMENT
        } else {
            self.page
        })
    }

    fn last_address(&self) -> u64 {
        let loaded = self.file.loads().map(|load| load.address + load.memory_size);
        let added = self.added.last().map(|last| last.address + last.content.len());
        loaded.chain(added).max().unwrap_or(0)
    }

    pub fn finish(self) -> Result<Extents<'a>> {
        let parts = parts::collect(&self)?;
        // A cut may cost more than it gains, if a table has to make way for its segment.
        let plans = [0, MAX_SEGMENTS].map(|cuts| front::plan(&self, &parts, cuts));
        match plans.into_iter().flatten().min_by_key(|plan| plan.end) {
            Some(plan) => write::file(&self, plan),
            None => unsafe_layout("there is no room for a longer table of segments"),
        }
    }

    /// The section must be read-only data that one segment loads, and nothing else's.
    pub fn check_refillable(&self, index: usize) -> Result<()> {
        let file = self.file;
        let section = &file.sections[index];
        let (range, name) = (section.range(), section.name());
        if section.has(elf::SHF_WRITE) || section.has(elf::SHF_EXECINSTR) {
            return unsafe_layout(format!("section {name} is writable or holds host code"));
        }
        let tables = [0, file.header.e_phoff(LE), file.header.e_shoff(LE)].map(|at| at..at + 1);
        let others = file.sections.iter().enumerate().filter(|&(other, _)| other != index);
        let mut others = others.map(|(_, other)| other.range()).chain(tables);
        if others.any(|other| overlap(&other, &range)) {
            return unsafe_layout(format!("section {name} overlaps another part of the file"));
        }
        let is_own_note = |kind| kind == elf::PT_NOTE && section.kind == elf::SHT_NOTE;
        let around = file.segments.iter().filter(|segment| overlap(&segment.range(), &range));
        match Vec::from_iter(around.filter(|segment| !is_own_note(segment.kind)))[..] {
            [load]
                if load.kind == elf::PT_LOAD
                    && load.file_size == load.memory_size
                    && file.is_loaded_in_place(section)
                    && section.address.is_multiple_of(section.alignment) =>
            {
                Ok(())
            }
            _ => unsafe_layout(format!("section {name} is not simply part of one loaded segment")),
        }
    }
}

fn relocation(place: u64, kind: elf::RelocationType, value: u64) -> Rela64<LE> {
    let mut relocation = Rela64 {
        r_offset: object::U64::new(LE, place),
        r_info: Default::default(),
        r_addend: object::I64::new(LE, value as i64),
    };
    relocation.set_r_info(LE, false, 0, kind);
    relocation
}

/// Everything in the file must be something whose place the headers give.
fn check_tables(file: &ElfLayout) -> Result<()> {
    if file.sections.is_empty() {
        return unsafe_layout("it has no section headers to tell device code from host data");
    }
    if file.sections.len() + 2 * MAX_SEGMENTS >= usize::from(elf::SHN_LORESERVE) {
        return unsafe_layout("it has too many sections");
    }
    let keeps_relocations = |section: &PlacedSection| {
        let target = file.sections.get(section.raw.sh_info.get(LE) as usize);
        section.kind == elf::SHT_RELA
            && !section.has(elf::SHF_ALLOC)
            && target.is_some_and(|target| target.has(elf::SHF_ALLOC))
    };
    if file.sections.iter().any(keeps_relocations) {
        return unsafe_layout("it was linked with --emit-relocs, and those would go stale");
    }
    if file.loads().min_by_key(|load| load.address).is_none_or(|load| load.offset != 0) {
        return unsafe_layout("its first segment does not load the ELF header");
    }
    let headers_end = file.section_table().end;
    let ends = file
        .sections
        .iter()
        .filter(|section| !section.data.is_empty())
        .map(|section| section.range().end);
    let end = ends.chain(file.loads().map(|load| load.range().end)).fold(headers_end, u64::max);
    if file.bytes.get(end as usize..).unwrap_or_default().iter().any(|&byte| byte != 0) {
        return unsafe_layout(format!(
            "data such as a signature follows the ELF file at offset {end:#x}, and would move"
        ));
    }
    Ok(())
}
