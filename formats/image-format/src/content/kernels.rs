//! The kernels that an image's code defines, and the bytes that each takes.

use std::hash::BuildHasher;

use memchr::memmem;
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{SectionHeader, Sym};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::{Content, DeviceElf, NvidiaContainer, amd, gpu_resources, intel_gpu, spirv, ze_info};
use crate::elf::Elf;
use crate::error::{Fields, ReadError, Result, part, range, text};
use crate::fatbin::{Fatbin, Kind, Member};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KernelCode {
    pub name: String,
    /// Machine code; in SPIR-V, the kernel and all that it calls; in PTX, its text.
    pub bytes: u64,
    /// Of the kernel's own machine code, and on the CPU of what that reaches. To be compared
    /// within one process.
    pub digest: Option<u64>,
    /// Where machine code records them.
    pub resources: Option<Resources>,
}

/// What the compiler gave each thread of a kernel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Resources {
    pub registers: u32,
    /// What did not fit in them, and goes to memory.
    pub spilled_bytes: u32,
    /// What the threads of a work-group share: SYCL's local memory, and CUDA's shared memory.
    pub local_bytes: Option<u32>,
}

impl KernelCode {
    fn native(name: &[u8], code: &[u8]) -> Self {
        let digest = FxBuildHasher.hash_one(code);
        let name = text(name).trim_end_matches('\0').to_owned();
        Self { name, bytes: code.len() as u64, digest: Some(digest), resources: None }
    }
}

/// Sections and symbols may all claim the same bytes; those of a real file fit in it.
fn within_size<'a, I: Iterator<Item = (&'a [u8], &'a [u8])>>(
    file: &Elf,
    all: I,
) -> impl Iterator<Item = I::Item> + use<'a, I> {
    let mut bytes_left = 2 * file.bytes.len();
    all.map_while(move |(name, code)| {
        bytes_left = bytes_left.checked_sub(name.len() + code.len())?;
        Some((name, code))
    })
}

fn natives<'a>(file: &Elf, all: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> Vec<KernelCode> {
    let kernels = within_size(file, all).map(|(name, code)| KernelCode::native(name, code));
    kernels.filter(|kernel| is_users(&kernel.name)).collect()
}

/// One item for each kernel and architecture. Empty where the code does not tell: LLVM bitcode.
pub fn kernel_code(code: &[u8]) -> Result<Vec<KernelCode>> {
    let parts: Vec<_> = match Content::identify(code)? {
        Content::SpirV => return spirv::CallGraph::read(code)?.kernels(),
        Content::Nvidia { container: NvidiaContainer::Ptx, .. } => return Ok(in_ptx(code)),
        Content::Nvidia { container: NvidiaContainer::Fatbin, .. } => {
            let fatbin = Fatbin::parse(code)?;
            let has_cubin = fatbin.members.iter().any(|member| member.kind == Kind::Cubin);
            let read = |member: &Member| match member.kind {
                Kind::Cubin => member.read_code(in_elf),
                Kind::Ptx { .. } if !has_cubin => member.read_code(|ptx| Ok(in_ptx(ptx))),
                _ => Ok(Vec::new()),
            };
            fatbin.members.iter().map(read).collect::<Result<_>>()?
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

/// The kernels of one cubin, PTX module, AMD code object or SPIR-V module. `None` for other code.
pub(crate) fn kernel_names(code: &[u8]) -> Result<Option<Vec<String>>> {
    let names = |kernels: Vec<KernelCode>| kernels.into_iter().map(|kernel| kernel.name).collect();
    let of_elf = |kind| {
        let file = Elf::parse(code)?;
        let kernels = within_size(&file, gpu_kernels(&file, kind)?.into_iter());
        Ok(kernels.map(|(name, _)| text(name).into_owned()).collect())
    };
    Ok(match DeviceElf::of(code) {
        Some(kind @ (DeviceElf::Nvidia | DeviceElf::Amd)) => Some(of_elf(kind)?),
        _ if code.starts_with(spirv::MAGIC) => Some(names(kernel_code(code)?)),
        _ => super::nvidia::ptx(code).map(|_| names(in_ptx(code))),
    })
}

/// The name and the machine code of each kernel of a cubin or an AMD code object.
fn gpu_kernels<'a>(file: &Elf<'a>, kind: DeviceElf) -> Result<Vec<(&'a [u8], &'a [u8])>> {
    /// Marks a kernel in a cubin symbol's `st_other`.
    const CUDA_ENTRY: u8 = 0x10;
    if matches!(kind, DeviceElf::Nvidia) {
        return functions(file, elf::SHT_SYMTAB, |symbol| symbol.st_other.0 & CUDA_ENTRY != 0);
    }
    // The runtime finds a kernel by its descriptor, among the symbols that stripping leaves.
    let is_linked = file.header.e_type.get(LE) != elf::ET_REL;
    let table = if is_linked { elf::SHT_DYNSYM } else { elf::SHT_SYMTAB };
    let symbols = file.symbols(table)?;
    let names =
        symbols.iter().filter_map(|symbol| Some((symbols.symbol_name(LE, symbol).ok()?, &[][..])));
    let described: FxHashSet<_> =
        within_size(file, names).filter_map(|(name, _)| name.strip_suffix(b".kd")).collect();
    let all = within_size(file, functions(file, table, |_| true)?.into_iter());
    Ok(all.filter(|(name, _)| described.contains(name)).collect())
}

pub(super) fn in_elf(code: &[u8]) -> Result<Vec<KernelCode>> {
    let Some(kind) = DeviceElf::of(code) else { return Ok(Vec::new()) };
    let file = Elf::parse(code)?;
    let inner = |name, read: fn(&[u8]) -> Result<Vec<KernelCode>>| {
        let section = file.section(name)?;
        let place = |error: ReadError| error.within(section.sh_offset(LE));
        Some(file.data(section).and_then(|bytes| read(bytes).map_err(place)))
    };
    match kind {
        DeviceElf::Nvidia | DeviceElf::Amd => {
            let resources = match kind {
                DeviceElf::Nvidia => gpu_resources::of_cubin(&file)?,
                _ => gpu_resources::of_amd_object(&file),
            };
            let mut kernels = natives(&file, gpu_kernels(&file, kind)?.into_iter());
            for kernel in &mut kernels {
                kernel.resources = resources.get(kernel.name.as_bytes()).copied();
            }
            Ok(kernels)
        }
        DeviceElf::Cpu => inner(".ocl.obj", in_cpu_object).unwrap_or(Ok(Vec::new())),
        DeviceElf::IntelGpu => {
            inner(intel_gpu::TOKENS_SECTION, in_patch_tokens).unwrap_or_else(|| {
                let kernel = |section| {
                    Some((file.name(section).strip_prefix(b".text.")?, file.data(section).ok()?))
                };
                let mut kernels = natives(&file, file.sections.iter().filter_map(kernel));
                let described = ze_info::kernels(&file).into_iter().flatten();
                let resources =
                    FxHashMap::from_iter(described.map(|info| (info.name, info.resources)));
                for kernel in &mut kernels {
                    kernel.resources = resources.get(kernel.name.as_bytes()).copied();
                }
                Ok(kernels)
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
    let global = functions(&file, elf::SHT_SYMTAB, |symbol| symbol.st_bind() != elf::STB_LOCAL)?;
    let mut kernels = natives(&file, global.into_iter());
    let mut reach = super::reach::Reach::new(&file)?;
    kernels
        .iter_mut()
        .for_each(|kernel| kernel.digest = reach.hash(&kernel.name).or(kernel.digest));
    Ok(kernels)
}

fn functions<'a>(
    file: &Elf<'a>,
    table: elf::SectionType,
    wanted: impl Fn(&elf::Sym64<LE>) -> bool,
) -> Result<Vec<(&'a [u8], &'a [u8])>> {
    let symbols = file.symbols(table)?;
    let defined = symbols
        .enumerate()
        .filter(|(_, symbol)| symbol.st_type() == elf::STT_FUNC && wanted(symbol));
    let kernel = |(index, symbol)| {
        let home = file.sections.section(symbols.symbol_section(LE, symbol, index).ok()??).ok()?;
        let start = symbol.st_value(LE).checked_sub(home.sh_addr(LE))?;
        let code = range(file.data(home).ok()?, start, symbol.st_size(LE))?;
        Some((symbols.symbol_name(LE, symbol).ok()?, code))
    };
    Ok(within_size(file, defined.filter_map(kernel)).collect())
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

/// Leaves out comments, and kernels that are only declared.
fn in_ptx(source: &[u8]) -> Vec<KernelCode> {
    const DIRECTIVE: &[u8] = b".entry";
    let starts = Vec::from_iter(memmem::find_iter(source, DIRECTIVE));
    let kernel = |(index, &start): (usize, &usize)| {
        let before = &source[index.checked_sub(1).map_or(0, |last| starts[last])..start];
        let line = &before[memchr::memrchr(b'\n', before).map_or(0, |end| end + 1)..];
        let rest =
            &source[start + DIRECTIVE.len()..*starts.get(index + 1).unwrap_or(&source.len())];
        let is_defined = rest.first()?.is_ascii_whitespace()
            && memmem::find(line, b"//").is_none()
            && memchr::memchr2(b'{', b';', rest)
                .is_none_or(|first| rest[first] == b'{' || rest[..first].ends_with(b"\""));
        let mut words =
            rest.trim_ascii_start().split(|&byte| byte == b'(' || byte.is_ascii_whitespace());
        let bytes = memmem::find(rest, b"\n}").unwrap_or(rest.len()) as u64;
        let name = text(words.next()?).into_owned();
        is_defined.then_some(KernelCode { name, bytes, digest: None, resources: None })
    };
    starts.iter().enumerate().filter_map(kernel).collect()
}
