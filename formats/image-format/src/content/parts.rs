//! Where the bytes of an image go: which device each part is for, and what kind of data it holds.

use std::hash::{DefaultHasher, Hash, Hasher};

use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use super::spirv::CallGraph;
use super::{Content, DeviceElf, IntelGpuMember, KernelCode, NvidiaContainer, NvidiaKind};
use super::{intel_gpu, kernel_code};
use crate::elf::{Elf, Section};
use crate::error::Result;
use crate::fatbin::Fatbin;

/// A member of an archive or fatbin, or else the whole image. Bytes that no field counts are
/// metadata: headers, symbols, relocations and descriptions of kernels.
#[derive(Default)]
pub struct CodePart<'a> {
    pub bytes: &'a [u8],
    /// Its index among the binaries, cubins and PTX that [`Content`] lists, if it is one of them.
    pub member: Option<usize>,
    /// With the constants that it reads.
    pub machine_code: u64,
    /// SPIR-V, PTX or LLVM IR.
    pub portable_code: u64,
    pub debug_info: u64,
    pub kernels: Vec<KernelCode>,
}

pub fn code_parts(code: &[u8]) -> Result<Vec<CodePart<'_>>> {
    let placed = |offset, part: Result<_>| part.map_err(|error| error.within(offset));
    let whole = CodePart { bytes: code, ..CodePart::default() };
    let length = code.len() as u64;
    Ok(match Content::identify(code)? {
        Content::IntelGpu(_) => {
            let (mut parts, mut binaries) = (Vec::new(), 0..);
            for file in intel_gpu::intel_gpu_members(code)? {
                let member = file.arch.and_then(|_| binaries.next());
                parts.push(CodePart { member, ..placed(file.offset, native(file.bytes))? });
            }
            parts
        }
        Content::Nvidia { container: NvidiaContainer::Fatbin, .. } => {
            let mut parts = Vec::new();
            for (index, (loadable, member)) in Fatbin::parse(code)?.loadable().enumerate() {
                let bytes = member.payload();
                let part = match loadable.kind {
                    NvidiaKind::Cubin if member.is_compressed() => CodePart {
                        bytes,
                        machine_code: bytes.len() as u64,
                        kernels: member.read_code(kernel_code)?,
                        ..CodePart::default()
                    },
                    NvidiaKind::Cubin => placed(member.payload_offset(), native(bytes))?,
                    NvidiaKind::Ptx { .. } => {
                        CodePart { bytes, portable_code: bytes.len() as u64, ..CodePart::default() }
                    }
                };
                parts.push(CodePart { member: Some(index), ..part });
            }
            parts
        }
        Content::SpirV => {
            let graph = CallGraph::read(code)?;
            let (debug_info, kernels) = (graph.debug_bytes, graph.kernels()?);
            vec![CodePart { portable_code: length - debug_info, debug_info, kernels, ..whole }]
        }
        Content::LlvmBitcode | Content::Nvidia { container: NvidiaContainer::Ptx, .. } => {
            vec![CodePart { portable_code: length, kernels: kernel_code(code)?, ..whole }]
        }
        _ => vec![native(code)?],
    })
}

/// Code that is no ELF file counts as machine code.
fn native(bytes: &[u8]) -> Result<CodePart<'_>> {
    let mut part = CodePart { bytes, kernels: kernel_code(bytes)?, ..CodePart::default() };
    let mut left = bytes.len() as u64;
    if DeviceElf::of(bytes).is_none() {
        return Ok(CodePart { machine_code: left, ..part });
    }
    let file = Elf::parse(bytes)?;
    for section in file.sections.iter() {
        // Sections may overlap.
        let length = (file.data(section)?.len() as u64).min(left);
        *match kind_of(&file, section) {
            SectionKind::MachineCode => &mut part.machine_code,
            SectionKind::PortableCode => &mut part.portable_code,
            SectionKind::DebugInfo => &mut part.debug_info,
            SectionKind::Metadata => continue,
        } += length;
        left -= length;
    }
    Ok(part)
}

impl IntelGpuMember<'_> {
    /// A hash of the sections that the GPU needs, which are all but SPIR-V and debug info.
    pub fn native_digest(&self) -> Result<u64> {
        let file = Elf::parse(self.bytes)?;
        let is_native = |section: &&Section| {
            section.sh_type(LE) != object::elf::SHT_NULL
                && matches!(
                    kind_of(&file, section),
                    SectionKind::MachineCode | SectionKind::Metadata
                )
        };
        let mut hasher = DefaultHasher::new();
        for section in file.sections.iter().filter(is_native) {
            (file.name(section), section.sh_size(LE), file.data(section)?).hash(&mut hasher);
        }
        Ok(hasher.finish())
    }
}

enum SectionKind {
    MachineCode,
    PortableCode,
    DebugInfo,
    Metadata,
}

fn kind_of(file: &Elf, section: &Section) -> SectionKind {
    const DEBUG: [&str; 6] = [
        ".debug",
        ".rel.debug",
        ".rela.debug",
        ".nv_debug",
        ".visaasm",
        "Intel(R) OpenCL Device Debug",
    ];
    const MACHINE: [&str; 6] =
        [".text", ".data", ".rodata", ".nv.constant", ".ocl.obj", intel_gpu::TOKENS_SECTION];
    let name = file.name(section);
    let is = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start.as_bytes()));
    if section.sh_type(LE).0 == intel_gpu::SPIRV_SECTION_TYPE || is(&[".ocl.ir"]) {
        SectionKind::PortableCode
    } else if is(&DEBUG) {
        SectionKind::DebugInfo
    } else if is(&MACHINE) {
        SectionKind::MachineCode
    } else {
        SectionKind::Metadata
    }
}
