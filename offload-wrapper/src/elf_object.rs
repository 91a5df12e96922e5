//! Prints wrapped images as the sections, symbols and relocations of an ELF object.

use fatlink_image_format::layout::{POINTER_BYTES, sections};
use object::elf;
use object::write::elf::{FileHeader, Rel, SectionHeader, Sym};

use crate::Wrapped;
use crate::elf_file::{ElfFile, Piece, Section, encode_relocations, encoder};
use crate::host::{Abi, Fixup};
use crate::tables::{Base, HOOKS, Table, Word};

const FILE_SYMBOL: &str = "offload.wrapper.object";

/// A place in the object. Section `n` has the section symbol `n`, so `section` serves as both.
#[derive(Clone, Copy, Default)]
struct Address {
    section: u32,
    offset: u64,
}

struct Symbol {
    name: String,
    kind: elf::SymbolType,
    address: Address,
    bytes: u64,
}

/// Where each [`Base`] went.
#[derive(Default)]
struct Bases {
    constants: Address,
    tables: [Address; Table::ALL.len()],
    code: Vec<Address>,
}

struct Builder<'a> {
    abi: &'static Abi,
    sections: Vec<Section<'a>>,
    /// Of sections and symbols alike.
    names: Vec<u8>,
    /// With the index and name of the section that they apply to.
    relocations: Vec<(u32, String, Vec<Relocation>)>,
    locals: Vec<Symbol>,
    globals: Vec<Symbol>,
}

struct Relocation {
    offset: u64,
    kind: elf::RelocationType,
    target: Target,
    addend: i64,
}

#[derive(Clone, Copy)]
enum Target {
    Section(u32),
    Global(usize),
}

/// The content of a section that is being filled.
#[derive(Default)]
struct Content {
    bytes: Vec<u8>,
    relocations: Vec<Relocation>,
}

pub fn build<'a>(wrapped: &'a Wrapped) -> ElfFile<'a> {
    let mut builder = Builder {
        abi: wrapped.host.machine.abi(),
        sections: Vec::new(),
        names: vec![0],
        relocations: Vec::new(),
        locals: Vec::new(),
        globals: Vec::new(),
    };
    if !wrapped.tables.descriptors.is_empty() {
        let code = builder.add_code(wrapped);
        let descriptors = builder.add_tables(wrapped, code);
        if wrapped.register {
            builder.add_hooks(&descriptors);
        }
    }
    builder.add_notes();
    builder.finish()
}

fn header(sh_type: elf::SectionType, sh_flags: elf::SectionFlags, align: u64) -> SectionHeader {
    SectionHeader { sh_type, sh_flags, sh_addralign: align, ..SectionHeader::default() }
}

impl Content {
    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn push_pointer(&mut self, abi: &Abi, to: Address) {
        let (target, addend) = (Target::Section(to.section), to.offset as i64);
        self.relocations.push(Relocation { offset: self.len(), kind: abi.pointer, target, addend });
        self.bytes.extend([0; POINTER_BYTES]);
    }

    fn push_words(&mut self, abi: &Abi, words: &[Word], bases: &Bases) {
        for word in words {
            match *word {
                Word::Number(number) => self.bytes.extend(number.to_le_bytes()),
                Word::Pointer(base, offset) => {
                    let base = match base {
                        Base::Constants => bases.constants,
                        Base::Table(table) => bases.tables[table as usize],
                        Base::Code(blob) => bases.code[blob.0],
                    };
                    self.push_pointer(abi, Address { offset: base.offset + offset, ..base });
                }
            }
        }
    }

    fn push_thunk(&mut self, abi: &Abi, callee: Target, argument: Address) {
        let start = self.len();
        let mut fix = |fixup: &Fixup, target, addend: u64| {
            let (offset, addend) = (start + fixup.offset, fixup.addend + addend as i64);
            self.relocations.push(Relocation { offset, kind: fixup.kind, target, addend });
        };
        for fixup in abi.thunk_argument {
            fix(fixup, Target::Section(argument.section), argument.offset);
        }
        fix(&abi.thunk_callee, callee, 0);
        self.bytes.extend(abi.thunk);
    }
}

impl<'a> Builder<'a> {
    fn next_section(&self) -> u32 {
        self.sections.len() as u32 + 1
    }

    fn name(&mut self, name: &str) -> u32 {
        let offset = self.names.len() as u32;
        self.names.extend(name.bytes().chain([0]));
        offset
    }

    fn add(&mut self, name: &str, mut section: Section<'a>) -> u32 {
        section.header.sh_name = self.name(name);
        self.sections.push(section);
        self.sections.len() as u32
    }

    fn add_content(&mut self, name: &str, header: SectionHeader, content: Content) {
        let index = self.add(name, Section::new(header, content.bytes));
        self.relocations.push((index, name.to_owned(), content.relocations));
    }

    fn add_code(&mut self, wrapped: &'a Wrapped) -> Vec<Address> {
        let placement = wrapped.placement;
        let flags = placement.section_flags(wrapped.host.machine);
        let mut addresses = vec![Address::default(); wrapped.store.blobs.len()];
        for code in &wrapped.code_sections {
            let mut section =
                Section::empty(header(placement.section_type(), flags, code.alignment));
            for &blob in &code.blobs {
                let offset = section.push_image(Piece::Blob(wrapped.store.blob(blob)), placement);
                addresses[blob.0] = Address { section: self.next_section(), offset };
            }
            self.add(&code.name, section);
        }
        addresses
    }

    /// Returns where the descriptors are.
    fn add_tables(&mut self, wrapped: &'a Wrapped, code: Vec<Address>) -> Vec<Address> {
        let (abi, tables) = (self.abi, &wrapped.tables);
        let read_only = header(elf::SHT_PROGBITS, elf::SHF_ALLOC, 8);
        let section = self.add(".rodata", Section::new(read_only, &tables.constants));
        let mut bases =
            Bases { constants: Address { section, offset: 0 }, code, ..Bases::default() };

        let section = self.next_section();
        let mut data = Content::default();
        let mut define = |name: &str, words: &[Word], bases: &Bases| {
            let address = Address { section, offset: data.len() };
            data.push_words(abi, words, bases);
            let bytes = data.len() - address.offset;
            Symbol { name: name.to_owned(), kind: elf::STT_OBJECT, address, bytes }
        };
        for (table, words) in tables.iter() {
            let symbol = define(table.symbol(), words, &bases);
            bases.tables[table as usize] = symbol.address;
            self.locals.push(symbol);
        }
        let mut descriptors = Vec::new();
        for descriptor in &tables.descriptors {
            let symbol = define(&descriptor.symbol, &descriptor.words, &bases);
            descriptors.push(symbol.address);
            if descriptor.exported { &mut self.globals } else { &mut self.locals }.push(symbol);
        }
        let writable = elf::SHF_ALLOC | elf::SHF_WRITE;
        self.add_content(".data.rel.ro", header(elf::SHT_PROGBITS, writable, 16), data);

        // Nothing refers to the records, so --gc-sections must be told to keep them.
        let retained = header(elf::SHT_PROGBITS, writable | elf::SHF_GNU_RETAIN, 16);
        let mut records = Content::default();
        records.push_words(abi, &tables.records, &bases);
        if !tables.records.is_empty() {
            self.add_content(sections::IMAGE_RECORDS, retained, records);
        }
        descriptors
    }

    fn add_hooks(&mut self, descriptors: &[Address]) {
        let section = self.next_section() + HOOKS.len() as u32;
        let mut text = Content::default();
        for hook in &HOOKS {
            let callee = Target::Global(self.globals.len());
            let (name, address) = (hook.callee.to_owned(), Address::default());
            self.globals.push(Symbol { name, kind: elf::STT_NOTYPE, address, bytes: 0 });
            let mut calls = Content::default();
            for (number, &descriptor) in descriptors.iter().enumerate() {
                let (name, address) =
                    (hook.caller(number), Address { section, offset: text.len() });
                text.push_thunk(self.abi, callee, descriptor);
                calls.push_pointer(self.abi, address);
                let bytes = self.abi.thunk.len() as u64;
                self.locals.push(Symbol { name, kind: elf::STT_FUNC, address, bytes });
            }
            let (name, kind) = if hook.at_exit {
                (sections::DESTRUCTORS, elf::SHT_FINI_ARRAY)
            } else {
                (sections::CONSTRUCTORS, elf::SHT_INIT_ARRAY)
            };
            self.add_content(name, header(kind, elf::SHF_ALLOC | elf::SHF_WRITE, 8), calls);
        }
        let executable = header(elf::SHT_PROGBITS, elf::SHF_ALLOC | elf::SHF_EXECINSTR, 16);
        self.add_content(sections::STARTUP_TEXT, executable, text);
    }

    /// Without these, a program loses control-flow protection and gains an executable stack.
    fn add_notes(&mut self) {
        let (property, features) = self.abi.protection;
        let (owner, kind) = (u32::from_le_bytes(*b"GNU\0"), elf::NT_GNU_PROPERTY_TYPE_0.0);
        let note = [4, 16, kind, owner, property, 4, features, 0].map(u32::to_le_bytes).concat();
        self.add(
            ".note.gnu.property",
            Section::new(header(elf::SHT_NOTE, elf::SHF_ALLOC, 8), note),
        );
        let stack = header(elf::SHT_PROGBITS, elf::SectionFlags::default(), 1);
        self.add(".note.GNU-stack", Section::empty(stack));
    }

    /// Returns the table, and the index of its first global symbol.
    fn symbol_table(&mut self) -> (Vec<u8>, u32) {
        let encoder = encoder(self.abi.machine);
        let of_section = |section| Symbol {
            name: String::new(),
            kind: elf::STT_SECTION,
            address: Address { section, offset: 0 },
            bytes: 0,
        };
        // Without one, GNU ld would put the object's temporary name into the program.
        let file = Symbol { name: FILE_SYMBOL.into(), kind: elf::STT_FILE, ..of_section(0) };
        let sections = (1..self.next_section()).map(of_section);
        let locals: Vec<_> = sections.chain([file]).chain(self.locals.drain(..)).collect();
        let first_global = locals.len() as u32 + 1;
        let mut table = Vec::new();
        encoder.null_symbol(&mut table);
        let globals = std::mem::take(&mut self.globals);
        for (symbols, binding) in [(locals, elf::STB_LOCAL), (globals, elf::STB_GLOBAL)] {
            for Symbol { name, kind, address, bytes } in symbols {
                let symbol = Sym {
                    section: Some(address.section).filter(|&section| section != 0),
                    st_name: if name.is_empty() { 0 } else { self.name(&name) },
                    st_info: elf::SymbolInfo::new(binding, kind),
                    st_value: address.offset,
                    st_size: bytes,
                    st_other: Default::default(),
                    st_shndx: if kind == elf::STT_FILE { elf::SHN_ABS } else { elf::SHN_UNDEF },
                };
                encoder.symbol(&mut table, &symbol);
            }
        }
        (table, first_global)
    }

    fn finish(mut self) -> ElfFile<'a> {
        let (machine, encoder) = (self.abi.machine, encoder(self.abi.machine));
        let (symbols, first_global) = self.symbol_table();
        let names_index = self.next_section() + self.relocations.len() as u32 + 1;
        let symtab =
            Section::new(encoder.symtab_section_header(names_index, first_global), symbols);
        let sh_link = self.add(".symtab", symtab);
        for (sh_info, name, relocations) in std::mem::take(&mut self.relocations) {
            let resolve = |relocation: Relocation| Rel {
                r_offset: relocation.offset,
                r_sym: match relocation.target {
                    Target::Section(section) => section,
                    Target::Global(number) => first_global + number as u32,
                },
                r_type: relocation.kind,
                r_addend: relocation.addend,
            };
            let resolved: Vec<_> = relocations.into_iter().map(resolve).collect();
            let header =
                SectionHeader { sh_link, sh_info, ..encoder.relocation_section_header(true) };
            let section = Section::new(header, encode_relocations(machine, &resolved));
            self.add(&format!(".rela{name}"), section);
        }
        let names =
            SectionHeader { sh_name: self.name(".strtab"), ..encoder.strtab_section_header() };
        self.sections.push(Section::new(names, self.names));
        let header = FileHeader {
            // GNU ld honours SHF_GNU_RETAIN only then.
            os_abi: elf::ELFOSABI_GNU,
            e_type: elf::ET_REL,
            e_machine: machine,
            ..FileHeader::default()
        };
        ElfFile { header, sections: self.sections, names_index }
    }
}
