//! Finds the CUDA and HIP modules of a host file: those in the compilers' sections, and any other
//! that a record for the runtime leads to. Whatever else is device code is listed as unread.

use std::borrow::Cow;
use std::collections::BTreeMap;

use memchr::memmem;
use object::LittleEndian as LE;
use object::elf::{SHF_ALLOC, SHF_EXECINSTR, SHT_PROGBITS, SHT_SYMTAB};
use object::read::elf::{FileHeader, SectionHeader, Sym};

use super::Binary;
use super::address_space::AddressSpace;
use crate::elf::{self, Elf, Section, has_flag};
use crate::error::{Fields, ReadError, Result, text};
use crate::layout::sections::UNLINKED_OFFLOADING;
use crate::module::{
    CODE_SECTIONS, Container, Module, Platform, RELOCATABLE_SECTION, Role, Unread, UnreadKind,
};
use crate::{Content, Memory, archive, fatbin, offload_bundle};

/// With the magic of their records.
const RECORD_SECTIONS: [(&[u8], Platform, u32); 2] = [
    (b".nvFatBinSegment", Platform::Cuda, 0x4662_43b1),
    (b".hipFatBinSegment", Platform::Hip, 0x4849_5046),
];
/// A record is its magic, its version, the pointer to the module and one more pointer.
const RECORD_BYTES: usize = 24;
const RECORD_POINTER: u64 = 8;
/// The version of the record of a device link's result.
const LINKED_VERSION: u32 = 2;
/// Where `-fgpu-rdc` keeps an object's IR under the old offload driver.
const HIP_IR_PREFIX: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__hip";
/// A section full of false starts is given up after this many.
const MAX_FALSE_STARTS: usize = 1 << 12;

/// All that CUDA and HIP have put in a host file.
#[derive(Default)]
pub struct Modules<'a> {
    /// By ascending offset.
    pub all: Vec<Module<'a>>,
    pub unread: Vec<Unread>,
}

impl<'a> Modules<'a> {
    /// Decompresses no code. `binary` is what [`Binary::read`] made of `bytes`.
    pub fn find(bytes: &'a [u8], binary: &Binary) -> Result<Self> {
        let mut sycl = Vec::from_iter(binary.images.iter().map(|image| image.offset));
        sycl.sort_unstable();
        let is_vendors =
            |name: &Cow<str>| name.starts_with("libcuda") || name.starts_with("libamdhip");
        let is_only_sycl = !sycl.is_empty() && !binary.needed.iter().any(is_vendors);
        Self::read(bytes, &Search { always: !is_only_sycl, beside_modules: true, sycl })
    }

    /// As [`Self::find`], without looking through the host's data, which takes far longer.
    pub fn find_quickly(bytes: &'a [u8]) -> Result<Self> {
        Self::read(bytes, &Search::default())
    }

    fn read(bytes: &'a [u8], search: &Search) -> Result<Self> {
        let mut modules = Self::default();
        if bytes.starts_with(elf::MAGIC) {
            modules = Self::of_elf(bytes, 0, search)?;
        } else if bytes.starts_with(archive::MAGIC) {
            for member in archive::members(bytes)? {
                let object = member.bytes.unwrap_or_default();
                if object.starts_with(elf::MAGIC) && Binary::is_host_file(object) {
                    let name = text(member.name);
                    let found = Self::of_elf(object, member.offset, search).map_err(
                        |ReadError { offset, cause }| {
                            ReadError::at(offset, format!("in {name}: {cause}"))
                                .within(member.offset)
                        },
                    )?;
                    modules.append(found, name);
                }
            }
        }
        Ok(modules)
    }

    /// Adds those of an archive's `member`.
    pub fn append(&mut self, other: Self, member: Cow<'a, str>) {
        let named = |unread| Unread { archive_member: Some(member.to_string()), ..unread };
        self.unread.extend(other.unread.into_iter().map(named));
        let named = |module| Module { archive_member: Some(member.clone()), ..module };
        self.all.extend(other.all.into_iter().map(named));
    }

    /// `bytes` is an ELF file at `start`.
    fn of_elf(bytes: &'a [u8], start: u64, search: &Search) -> Result<Self> {
        let file = Elf::parse(bytes)?;
        let mut finder = Finder { file: &file, modules: BTreeMap::new(), unread: Vec::new() };
        finder.walk_sections()?;
        finder.follow_records()?;
        finder.settle_roles();
        if search.always || search.beside_modules && !finder.modules.is_empty() {
            finder.search_data(|first, data| {
                let (first, sycl) = (first.saturating_add(start), &search.sycl);
                let next = sycl.get(sycl.partition_point(|&offset| offset < first));
                next.is_some_and(|offset| offset - first < data.len() as u64)
            })?;
        }
        finder.look_for_ir()?;

        let placed = |module: Module<'a>| Module {
            offset: module.offset + start,
            records: module.records.iter().map(|slot| slot.wrapping_add(start)).collect(),
            ..module
        };
        Ok(Self { all: finder.modules.into_values().map(placed).collect(), unread: finder.unread })
    }
}

/// When an ELF file's data is searched for device code.
#[derive(Default)]
struct Search {
    always: bool,
    beside_modules: bool,
    /// The offsets of SYCL images, ascending. Their sections are left out.
    sycl: Vec<u64>,
}

struct Finder<'f, 'a> {
    file: &'f Elf<'a>,
    /// By their offsets.
    modules: BTreeMap<u64, Module<'a>>,
    unread: Vec<Unread>,
}

impl<'a> Finder<'_, 'a> {
    fn note(&mut self, platform: Platform, kind: UnreadKind, section: &[u8], bytes: usize) {
        let section = text(section);
        let is_same = |unread: &&mut Unread| (unread.kind, &*unread.section) == (kind, &*section);
        match self.unread.last_mut().filter(is_same) {
            Some(last) => last.bytes += bytes as u64,
            None => self.unread.push(Unread {
                platform,
                kind,
                section: section.into_owned(),
                archive_member: None,
                bytes: bytes as u64,
            }),
        }
    }

    /// Returns its length.
    fn insert(
        &mut self,
        platform: Platform,
        own_section: Option<&[u8]>,
        bytes: &'a [u8],
        offset: u64,
    ) -> Result<usize> {
        let container = Container::parse(platform, bytes).map_err(|error| error.within(offset))?;
        let length = container.bytes().len();
        let before = self.modules.range(..offset + length as u64).next_back();
        if before.is_some_and(|(start, other)| start + other.bytes().len() as u64 > offset) {
            return Err(ReadError::at(offset, "two pieces of device code overlap"));
        }
        let role =
            if own_section == Some(RELOCATABLE_SECTION) { Role::Relocatable } else { Role::Whole };
        let (has_own_section, records) = (own_section.is_some(), Vec::new());
        let module =
            Module { container, role, offset, has_own_section, records, archive_member: None };
        self.modules.insert(offset, module);
        Ok(length)
    }

    /// Modules follow one another, with zeros between them.
    fn walk_sections(&mut self) -> Result<()> {
        let (file, mut bytes_left) = (self.file, self.file.bytes.len());
        for section in file.sections.iter() {
            let name = file.name(section);
            let Some(&(_, platform)) = CODE_SECTIONS.iter().find(|known| known.0 == name) else {
                continue;
            };
            let (data, mut at) = (file.data(section)?, 0);
            let overlap = || ReadError::at(section.sh_offset(LE), "sections overlap");
            bytes_left = bytes_left.checked_sub(data.len()).ok_or_else(overlap)?;
            while let Some(zeros) = data[at..].iter().position(|&byte| byte != 0) {
                at += zeros;
                let (rest, offset) = (&data[at..], section.sh_offset(LE) + at as u64);
                let (length, is_opaque) = if starts_module(platform, rest) {
                    let length = self.insert(platform, Some(name), rest, offset)?;
                    (length, self.modules[&offset].is_opaque())
                } else {
                    let next = (1..rest.len()).find(|&far| starts_module(platform, &rest[far..]));
                    (next.unwrap_or(rest.len()), true)
                };
                if is_opaque {
                    self.note(platform, UnreadKind::Opaque, name, length);
                }
                at += length;
            }
        }
        Ok(())
    }

    fn follow_records(&mut self) -> Result<()> {
        let file = self.file;
        let lists = file.sections.iter().filter_map(|section| {
            Some((section, RECORD_SECTIONS.iter().find(|known| known.0 == file.name(section))?))
        });
        let lists = Vec::from_iter(lists);
        if lists.is_empty() {
            return Ok(());
        }
        let (space, mut bytes_left) = (AddressSpace::new(file)?, file.bytes.len());
        for (section, &(name, platform, magic)) in lists {
            let data = file.data(section)?;
            let overlap = || ReadError::at(section.sh_offset(LE), "sections overlap");
            bytes_left = bytes_left.checked_sub(data.len()).ok_or_else(overlap)?;
            let mut at = 0;
            while let Some(record) = data[at..].first_chunk::<RECORD_BYTES>() {
                // Linkers pad between the records of objects that ask for more alignment.
                if record.u64_at(0) == 0 {
                    at += size_of::<u64>();
                    continue;
                }
                let slot = space.section_address(section).wrapping_add(at as u64 + RECORD_POINTER);
                at += RECORD_BYTES;
                // Such as the records of ROCm's split packages, whose code is in another file.
                if record.u32_at(0) != magic {
                    self.note(platform, UnreadKind::Opaque, name, RECORD_BYTES);
                    continue;
                }
                // Null if the module is in another object.
                let address = space.pointer(slot).unwrap_or_default();
                if address == 0 {
                    continue;
                }
                let (offset, code) =
                    (space.offset(address), space.rest(address).unwrap_or_default());
                if !starts_module(platform, code) {
                    if !offload_bundle::is_opaque(code) && !is_bare_code(code) {
                        let cause =
                            format!("its record leads to no device code at offset {offset:#x}");
                        return Err(ReadError::at(space.offset(slot), cause));
                    }
                    if self.unread.is_empty() {
                        self.note(platform, UnreadKind::Opaque, name, RECORD_BYTES);
                    }
                    continue;
                }
                if !self.modules.contains_key(&offset) {
                    self.insert(platform, None, code, offset)?;
                }
                let module = self.modules.get_mut(&offset).expect("it has been inserted");
                module.records.push(space.offset(slot));
                if platform == Platform::Cuda && record.u32_at(4) == LINKED_VERSION {
                    module.role = Role::Linked;
                }
            }
        }
        Ok(())
    }

    fn settle_roles(&mut self) {
        let is_linked = self.file.header.e_type(LE) != object::elf::ET_REL
            && self.modules.values().any(|module| module.role == Role::Linked);
        for module in self.modules.values_mut() {
            if is_linked && module.role == Role::Relocatable {
                module.role = Role::LinkInput;
            }
        }
    }

    /// Libraries also keep device code as plain data, and hand it to the driver themselves.
    fn search_data(&mut self, holds_sycl: impl Fn(u64, &[u8]) -> bool) -> Result<()> {
        let file = self.file;
        let is_data = |section: &&Section| {
            section.sh_type(LE) == SHT_PROGBITS
                && has_flag(section, SHF_ALLOC)
                && !has_flag(section, SHF_EXECINSTR)
                && CODE_SECTIONS.iter().all(|known| known.0 != file.name(section))
        };
        let located =
            |section| Ok((file.name(section), section.sh_offset(LE), file.data(section)?));
        let mut places: Vec<_> =
            file.sections.iter().filter(is_data).map(located).collect::<Result<_>>()?;
        if file.sections.is_empty() {
            places.push((b"its segments", 0, file.bytes));
        }
        places.retain(|&(_, start, data)| !holds_sycl(start, data));
        let mut bytes_left = file.bytes.len();
        for (name, start, data) in places {
            let Some(left) = bytes_left.checked_sub(data.len()) else { break };
            bytes_left = left;
            let is_known = |at: usize| {
                let offset = start + at as u64;
                let before = self.modules.range(..=offset).next_back();
                before.is_some_and(|(first, module)| offset - first < module.bytes().len() as u64)
            };
            if let Some((platform, bytes)) = embedded(data, is_known) {
                self.note(platform, UnreadKind::Embedded, name, bytes);
            }
        }
        Ok(())
    }

    fn look_for_ir(&mut self) -> Result<()> {
        let file = self.file;
        for section in file.sections.iter().filter(|section| !has_flag(section, SHF_ALLOC)) {
            let name = file.name(section);
            let platform = if name.starts_with(HIP_IR_PREFIX) {
                Some(Platform::Hip)
            } else if name == UNLINKED_OFFLOADING.as_bytes() {
                platform_of_object(file)?
            } else {
                None
            };
            if let Some(platform) = platform {
                self.note(platform, UnreadKind::NotCompiled, name, file.data(section)?.len());
            }
        }
        Ok(())
    }
}

/// By the runtime that an object's kernel stubs call.
pub(super) fn platform_of_object(file: &Elf) -> Result<Option<Platform>> {
    let symbols = file.symbols(SHT_SYMTAB)?;
    let imports = symbols.iter().filter(|symbol| symbol.is_undefined(LE));
    Ok(imports.filter_map(|symbol| symbols.symbol_name(LE, symbol).ok()).find_map(
        |name| match name {
            b"__cudaPopCallConfiguration" => Some(Platform::Cuda),
            b"__hipPopCallConfiguration" => Some(Platform::Hip),
            _ => None,
        },
    ))
}

fn starts_module(platform: Platform, bytes: &[u8]) -> bool {
    match platform {
        Platform::Cuda => fatbin::is_fatbin(bytes),
        Platform::Hip => offload_bundle::is_bundle(bytes) && !offload_bundle::is_opaque(bytes),
    }
}

fn is_bare_code(bytes: &[u8]) -> bool {
    bytes.starts_with(elf::MAGIC) || matches!(Content::identify(bytes), Ok(Content::Nvidia { .. }))
}

/// The platform and the bytes of the modules in `data` or, if it has none, of the bare GPU code.
fn embedded(data: &[u8], is_known: impl Fn(usize) -> bool) -> Option<(Platform, usize)> {
    let module = |platform| {
        move |bytes| {
            let module = Container::parse(platform, bytes).ok()?;
            let has_members = match &module {
                Container::Fatbin(fatbin) => !fatbin.members.is_empty(),
                Container::Bundle(bundle) => {
                    bundle.entries.iter().any(|entry| entry.id.starts_with("hip"))
                }
            };
            has_members.then(|| (platform, module.bytes().len()))
        }
    };
    let bare = |bytes| {
        let file = Elf::parse(bytes).ok().filter(|file| !file.sections.is_empty())?;
        let platform = Platform::of_file(bytes)?;
        Some((
            platform,
            file.header.e_shoff(LE) as usize + size_of_val(file.sections.iter().as_slice()),
        ))
    };
    let (cuda, hip) = (module(Platform::Cuda), module(Platform::Hip));
    let readers: [(&[u8], &dyn Fn(_) -> _); 4] = [
        (&fatbin::HEAD, &cuda),
        (offload_bundle::MAGIC, &hip),
        (offload_bundle::COMPRESSED_MAGIC, &hip),
        (elf::MAGIC, &bare),
    ];
    readers.into_iter().find_map(|(magic, read)| {
        let (mut found, mut end, mut false_starts) = (None, 0, 0);
        for at in memmem::find_iter(data, magic) {
            if at < end || is_known(at) {
                continue;
            }
            match read(&data[at..]) {
                Some((platform, length)) => {
                    found.get_or_insert((platform, 0)).1 += length;
                    end = at + length;
                }
                None if false_starts == MAX_FALSE_STARTS => break,
                None => false_starts += 1,
            }
        }
        found
    })
}
