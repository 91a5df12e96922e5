//! What an image's code is, told from its bytes. These are raw facts; devices are named elsewhere.

mod amd;
mod cpu;
mod gpu_resources;
mod intel_gpu;
mod kernels;
mod nvidia;
mod parts;
mod reach;
mod shared_spirv;
mod spirv;
mod stated_sizes;
mod whole;
mod ze_info;

use object::LittleEndian as LE;
use object::read::elf::FileHeader;

pub use amd::{AmdCode, AmdFeature};
pub use cpu::CpuIsa;
pub use intel_gpu::{
    IntelGpuArch, IntelGpuImage, IntelGpuMember, embedded_spirv, intel_gpu_members,
};
pub(crate) use kernels::kernel_names;
pub use kernels::{KernelCode, Resources, kernel_code};
pub use nvidia::{NvidiaArch, NvidiaCode, NvidiaContainer, NvidiaKind, NvidiaSuffix};
pub use parts::{CodePart, code_parts};
pub use shared_spirv::write_intel_gpu_spirv;
pub use spirv::{
    ExportUses, SpirvKernel, SpirvModule, empty_spirv_module, spirv_constant_ids,
    spirv_export_uses, spirv_fingerprints, spirv_fingerprints_with, spirv_kernels, spirv_link,
    spirv_undefined_symbols, spirv_version, spirv_without_debug_info,
};
pub use stated_sizes::{StatedSizes, stated_sizes};
pub use whole::check_whole;

use crate::error::Result;
use crate::fatbin::{Fatbin, is_fatbin};
use crate::{archive, elf, offload_bundle};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Content {
    Empty,
    /// [`SpirvModule::parse`] tells more.
    SpirV,
    LlvmBitcode,
    IntelGpu(IntelGpuImage),
    Nvidia {
        container: NvidiaContainer,
        members: Vec<NvidiaCode>,
    },
    Amd {
        bundled: bool,
        members: Vec<AmdCode>,
    },
    /// Output of `opencl-aot`.
    Cpu(CpuIsa),
    Unknown,
}

/// The kinds of ELF file that device compilers write.
#[derive(Clone, Copy)]
enum DeviceElf {
    IntelGpu,
    Nvidia,
    Amd,
    Cpu,
}

impl DeviceElf {
    fn of(bytes: &[u8]) -> Option<Self> {
        const EM_INTELGT: u16 = 205;
        if !bytes.starts_with(elf::MAGIC) {
            return None;
        }
        let header = elf::header(bytes).ok()?;
        let processor_specific = header.e_type(LE).0 >= 0xff00;
        match header.e_machine(LE) {
            object::elf::EM_CUDA => Some(Self::Nvidia),
            object::elf::EM_AMDGPU => Some(Self::Amd),
            object::elf::EM_X86_64 if processor_specific => Some(Self::Cpu),
            machine if processor_specific || machine.0 == EM_INTELGT => Some(Self::IntelGpu),
            _ => None,
        }
    }
}

/// Whether an ELF file or archive is device code itself.
pub(crate) fn is_device_container(bytes: &[u8]) -> bool {
    DeviceElf::of(bytes).is_some() || intel_gpu::is_archive(bytes)
}

impl Content {
    /// Takes decompressed code. Fails only if a known kind of image is damaged.
    pub fn identify(code: &[u8]) -> Result<Self> {
        let nvidia = |container, members| Self::Nvidia { container, members };
        Ok(match DeviceElf::of(code) {
            Some(DeviceElf::IntelGpu) => Self::IntelGpu(intel_gpu::read(code)?),
            Some(DeviceElf::Nvidia) => nvidia(NvidiaContainer::Cubin, vec![nvidia::cubin(code)?]),
            Some(DeviceElf::Amd) => Self::Amd { bundled: false, members: vec![amd::object(code)?] },
            Some(DeviceElf::Cpu) => Self::Cpu(CpuIsa::of(elf::header(code)?)),
            None if code.is_empty() => Self::Empty,
            None if code.starts_with(spirv::MAGIC) => Self::SpirV,
            None if is_bitcode(code) => Self::LlvmBitcode,
            None if code.starts_with(archive::MAGIC) => match intel_gpu::read(code)? {
                image if image.has_spirv || !image.binaries.is_empty() => Self::IntelGpu(image),
                _ => Self::Unknown,
            },
            None if is_fatbin(code) => {
                let members = Fatbin::parse(code)?.loadable().map(|(code, _)| code).collect();
                nvidia(NvidiaContainer::Fatbin, members)
            }
            None if offload_bundle::is_bundle(code) => match amd::bundle(code, amd::object)? {
                members if members.is_empty() => Self::Unknown,
                members => Self::Amd { bundled: true, members },
            },
            None => match nvidia::ptx(code) {
                Some(ptx) => nvidia(NvidiaContainer::Ptx, vec![ptx]),
                None => Self::Unknown,
            },
        })
    }
}

/// Plain, or in its wrapper.
fn is_bitcode(code: &[u8]) -> bool {
    code.starts_with(b"BC\xc0\xde") || code.starts_with(&0x0b17_c0de_u32.to_le_bytes())
}
