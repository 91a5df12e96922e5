//! Writes the member of an Intel GPU archive that holds the SPIR-V for all other GPUs.

use object::LittleEndian as LE;
use object::elf;

use super::intel_gpu::SPIRV_SECTION_TYPE;
use crate::elf::{Header, MAGIC, Section, SectionWriter};

const OBJECT_TYPE: u16 = 0xff02;
const OPTIONS_SECTION_TYPE: u32 = 0xff00_0006;
const ALIGNMENT: u64 = 8;

/// The driver compiles `spirv` with `options`.
pub fn write_intel_gpu_spirv(spirv: &[u8], options: &str) -> Vec<u8> {
    const NAMES: &[u8] = b"\0SPIRV Object\0BuildOptions\0.shstrtab\0";
    let sections = [
        (1, SPIRV_SECTION_TYPE, spirv),
        (14, OPTIONS_SECTION_TYPE, options.as_bytes()),
        (27, elf::SHT_STRTAB.0, NAMES),
    ];
    let mut file = vec![0; size_of::<Header>()];
    let blank: Section = *object::from_bytes(&file).expect("both headers are as long").0;
    let mut writer = SectionWriter::new(file.len() as u64);
    writer.keep(blank);
    for (name, kind, content) in sections {
        let mut header = blank;
        header.sh_name.set(LE, name);
        header.sh_type.set(LE, elf::SectionType(kind));
        header.sh_addralign.set(LE, ALIGNMENT);
        let padding = writer.place(header, content.len() as u64, ALIGNMENT);
        file.resize(file.len() + padding as usize, 0);
        file.extend(content);
    }
    // 64 bits, little-endian, version 1.
    file[..7].copy_from_slice(&[MAGIC, &[2, 1, 1]].concat());
    let header: &mut Header = object::from_bytes_mut(&mut file).expect("it starts with one").0;
    header.e_type.set(LE, elf::FileType(OBJECT_TYPE));
    header.e_version.set(LE, 1);
    header.e_ehsize.set(LE, size_of::<Header>() as u16);
    header.e_shentsize.set(LE, size_of::<Section>() as u16);
    header.e_shstrndx.set(LE, elf::SymbolSection(sections.len() as u16));
    let table = writer.finish(header);
    file.extend(table);
    file
}
