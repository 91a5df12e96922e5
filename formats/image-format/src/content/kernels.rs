//! The kernels that an image's code defines, and the bytes that each takes.

use std::hash::BuildHasher;

use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{SectionHeader, Sym};
use rustc_hash::FxBuildHasher;

use super::{Content, DeviceElf, NvidiaContainer, amd, intel_gpu, nvidia, spirv};
use crate::elf::Elf;
use crate::error::{Fields, ReadError, Result, part, range, text};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelCode {
    pub name: String,
    /// Machine code; in SPIR-V, the kernel and all that it calls; in PTX, its text.
    pub bytes: u64,
    /// Of the kernel's own machine code, and on the CPU of what that reaches. To be compared
    /// within one process.
    pub digest: Option<u64>,
}

impl KernelCode {
    fn native(name: &[u8], code: &[u8]) -> Self {
        let digest = FxBuildHasher.hash_one(code);
        let name = text(name).trim_end_matches('\0').to_owned();
        Self { name, bytes: code.len() as u64, digest: Some(digest) }
    }
}

/// Sections and symbols may all claim the same bytes; those of a real file fit in it.
fn natives<'a>(file: &Elf, all: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Vec<KernelCode> {
    let mut bytes_left = 2 * file.bytes.len();
    let kernel = |(name, code): (&[u8], &[u8])| {
        bytes_left = bytes_left.checked_sub(name.len() + code.len())?;
        Some(KernelCode::native(name, code))
    };
    all.map_while(kernel).filter(|kernel| is_users(&kernel.name)).collect()
}

/// One item for each kernel and architecture. Empty where the code does not tell: LLVM bitcode,
/// and members of a fatbin that NVIDIA's tools have compressed.
pub fn kernel_code(code: &[u8]) -> Result<Vec<KernelCode>> {
    let nested = |offset, bytes| in_elf(bytes).map_err(|error| error.within(offset));
    let parts: Vec<_> = match Content::identify(code)? {
        Content::SpirV => return spirv::CallGraph::read(code)?.kernels(),
        Content::Nvidia { container: NvidiaContainer::Ptx, .. } => return Ok(in_ptx(&text(code))),
        Content::Nvidia { container: NvidiaContainer::Fatbin, .. } => {
            let members = nvidia::fatbin(code)?.into_iter();
            members.map(|member| nested(member.offset, member.payload)).collect::<Result<_>>()?
        }
        Content::IntelGpu(image) if image.is_archive => {
            let members = intel_gpu::intel_gpu_members(code)?.into_iter();
            members.map(|member| member.kernels()).collect::<Result<_>>()?
        }
        Content::Amd { bundled: true, .. } => amd::bundle(code, in_elf)?,
        _ => return in_elf(code),
    };
    Ok(parts.concat())
}

pub(super) fn in_elf(code: &[u8]) -> Result<Vec<KernelCode>> {
    /// Marks a kernel in a cubin symbol's `st_other`.
    const CUDA_ENTRY: u8 = 0x10;
    let Some(kind) = DeviceElf::of(code) else { return Ok(Vec::new()) };
    let file = Elf::parse(code)?;
    let inner = |name, read: fn(&[u8]) -> Result<Vec<KernelCode>>| {
        let section = file.section(name)?;
        let place = |error: ReadError| error.within(section.sh_offset(LE));
        Some(file.data(section).and_then(|bytes| read(bytes).map_err(place)))
    };
    match kind {
        DeviceElf::Nvidia => functions(&file, |symbol| symbol.st_other.0 & CUDA_ENTRY != 0),
        DeviceElf::Amd => functions(&file, |symbol| symbol.st_bind() != elf::STB_LOCAL),
        DeviceElf::Cpu => inner(".ocl.obj", in_cpu_object).unwrap_or(Ok(Vec::new())),
        DeviceElf::IntelGpu => {
            inner(intel_gpu::TOKENS_SECTION, in_patch_tokens).unwrap_or_else(|| {
                let kernel = |section| {
                    Some((file.name(section).strip_prefix(b".text.")?, file.data(section).ok()?))
                };
                Ok(natives(&file, file.sections.iter().filter_map(kernel)))
            })
        }
    }
}

/// The GPU compiler keeps functions that are not kernels under this name.
fn is_users(name: &str) -> bool {
    name != "Intel_Symbol_Table_Void_Program"
}

fn in_cpu_object(object: &[u8]) -> Result<Vec<KernelCode>> {
    if !object.starts_with(crate::elf::MAGIC) {
        return Ok(Vec::new());
    }
    let file = Elf::parse(object)?;
    let mut kernels = functions(&file, |symbol| symbol.st_bind() != elf::STB_LOCAL)?;
    let mut reach = super::reach::Reach::new(&file)?;
    kernels
        .iter_mut()
        .for_each(|kernel| kernel.digest = reach.hash(&kernel.name).or(kernel.digest));
    Ok(kernels)
}

fn functions(file: &Elf, wanted: impl Fn(&elf::Sym64<LE>) -> bool) -> Result<Vec<KernelCode>> {
    let symbols = file.symbols(elf::SHT_SYMTAB)?;
    let defined = symbols.enumerate().filter(|(_, it)| it.st_type() == elf::STT_FUNC && wanted(it));
    let kernel = |(index, symbol)| {
        let home = file.sections.section(symbols.symbol_section(LE, symbol, index).ok()??).ok()?;
        let start = symbol.st_value(LE).checked_sub(home.sh_addr(LE))?;
        let code = range(file.data(home).ok()?, start, symbol.st_size(LE))?;
        Some((symbols.symbol_name(LE, symbol).ok()?, code))
    };
    Ok(natives(file, defined.filter_map(kernel)))
}

fn in_patch_tokens(program: &[u8]) -> Result<Vec<KernelCode>> {
    const KERNEL_HEADER_BYTES: u64 = 40;
    let header = part(program, 0, intel_gpu::TOKENS_HEADER_BYTES, "the program header")?;
    let mut at = intel_gpu::TOKENS_HEADER_BYTES + u64::from(header.u32_at(24));
    let mut kernels = Vec::new();
    for _ in 0..header.u32_at(16) {
        let kernel = part(program, at, KERNEL_HEADER_BYTES, "a kernel's header")?;
        let size = |field| u64::from(kernel.u32_at(field));
        let name = part(program, at + KERNEL_HEADER_BYTES, size(12), "a kernel's name")?;
        let heap_at = at + KERNEL_HEADER_BYTES + size(12);
        let code = part(program, heap_at, size(36).min(size(20)), "a kernel's code")?;
        kernels.push(KernelCode::native(name, code));
        // The name, the patch list and four heaps.
        at += KERNEL_HEADER_BYTES + (12..36).step_by(4).map(size).sum::<u64>();
    }
    kernels.retain(|kernel| is_users(&kernel.name));
    Ok(kernels)
}

fn in_ptx(source: &str) -> Vec<KernelCode> {
    let kernel = |rest: &str| KernelCode {
        name: rest.trim_start().split(['(', ' ', '\t', '\r', '\n']).next().unwrap_or("").into(),
        bytes: rest.find("\n}").unwrap_or(rest.len()) as u64,
        digest: None,
    };
    source.split(".entry ").skip(1).map(kernel).collect()
}
