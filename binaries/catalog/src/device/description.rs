//! The facts about a device that choosing goes by.

use fatlink_device_config::{self as config, Family, InstructionSet, IpVersion};
use fatlink_image_format::{AmdFeature, CpuIsa};

/// In the order of the numbers from 1 that the OpenCL CPU driver gives them.
pub const CPU_LEVELS: [CpuIsa; 9] = [
    CpuIsa::Sse42,
    CpuIsa::Avx,
    CpuIsa::Avx2,
    CpuIsa::Avx512,
    CpuIsa::CascadeLake,
    CpuIsa::IceLakeClient,
    CpuIsa::IceLakeServer,
    CpuIsa::SapphireRapids,
    CpuIsa::GraniteRapids,
];

/// In every fact, `None` is unknown.
#[derive(Clone, Debug)]
pub struct Description {
    pub name: String,
    pub entry: config::Device,
    pub driver_version: String,
    /// The same through every interface to one GPU.
    pub uuid: Option<[u8; 16]>,
    pub takes_spirv: bool,
    pub newest_spirv: Option<(u8, u8)>,
    pub newest_ptx: Option<(u16, u16)>,
    pub has_bfloat16: bool,
    pub opencl: OpenCl,
    /// Finer than the table's instruction set.
    pub cpu: Option<CpuIsa>,
    /// `Any` is unknown.
    pub xnack: AmdFeature,
    pub sramecc: AmdFeature,
}

/// Who reaches an Intel GPU through OpenCL, and not through Level Zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OpenCl {
    No,
    /// OpenCL has shown the device to libfatlink. The SYCL runtime still prefers Level Zero.
    ForFatlink,
    ForAll,
}

impl Description {
    pub fn new(entry: config::Device) -> Self {
        Self {
            name: entry.name.clone(),
            driver_version: String::new(),
            takes_spirv: matches!(entry.family(), Family::Spirv | Family::IntelGpu | Family::Cpu),
            uuid: None,
            newest_spirv: None,
            newest_ptx: None,
            has_bfloat16: false,
            opencl: OpenCl::No,
            cpu: match entry.name.as_str() {
                "intel_cpu_spr" => Some(CpuIsa::SapphireRapids),
                "intel_cpu_gnr" | "intel_cpu_dmr" => Some(CpuIsa::GraniteRapids),
                _ => None,
            },
            xnack: AmdFeature::Any,
            sramecc: AmdFeature::Any,
            entry,
        }
    }
}

/// The level of the device table that an instruction set belongs to.
pub fn cpu_level(isa: CpuIsa) -> InstructionSet {
    match isa {
        CpuIsa::Sse42 => InstructionSet::Sse42,
        CpuIsa::Avx => InstructionSet::Avx,
        CpuIsa::Avx2 => InstructionSet::Avx2,
        _ => InstructionSet::Avx512,
    }
}

/// One stepping of an Intel GPU, where the table's entry stands for all.
pub fn at_stepping(mut entry: config::Device, version: IpVersion) -> config::Device {
    // Of a GPU's steppings, the driver lets only revision 0 load the others' code.
    entry.compatible_binaries.retain(|code| version.revision() == 0 || !code.same_product(version));
    config::Device { ip_versions: vec![version], ..entry }
}
