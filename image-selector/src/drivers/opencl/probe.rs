//! Asks OpenCL drivers what their devices can do.

use std::env;
use std::sync::Arc;

use fatlink_device_config::{
    self as config, Architecture, DeviceConfig, Family, IpVersion, all_aspects,
};
use fatlink_image_format::CpuIsa;

use super::super::entry::{intel_gpu, set_aspects, starting_point};
use super::calls::{self, OpenCl};
use crate::device::{CPU_LEVELS, Description, Device, DriverError, cpu_level};

mod cl {
    pub const TYPE: u32 = 0x1000;
    pub const MAX_WORK_GROUP_SIZE: u32 = 0x1004;
    pub const MAX_WORK_ITEM_SIZES: u32 = 0x1005;
    pub const IMAGE_SUPPORT: u32 = 0x1016;
    pub const MAX_PARAMETER_SIZE: u32 = 0x1017;
    pub const COMPILER_AVAILABLE: u32 = 0x1028;
    pub const NAME: u32 = 0x102b;
    pub const VENDOR: u32 = 0x102c;
    pub const DRIVER_VERSION: u32 = 0x102d;
    pub const EXTENSIONS: u32 = 0x1030;
    pub const LINKER_AVAILABLE: u32 = 0x103e;
    pub const IL_VERSION: u32 = 0x105b;
    pub const UUID: u32 = 0x106a;
    pub const SUB_GROUP_SIZES: u32 = 0x4108;
    pub const HOST_MEMORY: u32 = 0x4190;
    pub const DEVICE_MEMORY: u32 = 0x4191;
    pub const SHARED_MEMORY: u32 = 0x4192;
    pub const SYSTEM_MEMORY: u32 = 0x4194;
    pub const IP_VERSION: u32 = 0x4250;

    pub const TYPE_CPU: u64 = 2;
    pub const TYPE_GPU: u64 = 4;
    pub const TYPE_ACCELERATOR: u64 = 8;
    pub const TYPE_CUSTOM: u64 = 16;
    pub const MEMORY_ACCESS: u64 = 1;
}

/// The values of `CL_CONFIG_CPU_TARGET_ARCH`, in the order of [`CPU_LEVELS`].
const CPU_TARGET_NAMES: [&str; 9] = [
    "corei7",
    "corei7-avx",
    "core-avx2",
    "skx",
    "cascadelake",
    "icelake-client",
    "icelake-server",
    "sapphirerapids",
    "graniterapids",
];

/// Leaves out a device that loads neither SPIR-V nor Intel's binaries.
pub fn devices(table: &DeviceConfig) -> Result<Vec<Device>, DriverError> {
    let described = |device| {
        let description = describe(&device, table);
        let is_useful = description.takes_spirv || description.entry.family() != Family::Spirv;
        is_useful.then(|| Device::new(description, Some(Arc::new(device))))
    };
    Ok(calls::devices()?.into_iter().filter_map(described).collect())
}

fn describe(device: &OpenCl, table: &DeviceConfig) -> Description {
    let has_bit = |key, bit: u64| device.number(key).is_some_and(|bits| bits & bit != 0);
    let extensions = device.text(cl::EXTENSIONS);
    let has = |name| extensions.split(' ').any(|extension| extension == name);
    let is_intel_driver = device.text(cl::VENDOR).starts_with("Intel");
    let version = device.number(cl::IP_VERSION).and_then(|number| u32::try_from(number).ok());

    let mut cpu = None;
    let mut entry = if is_intel_driver && has_bit(cl::TYPE, cl::TYPE_CPU) {
        cpu = Some(cpu_of(version));
        starting_point(Family::Cpu.runtime_target(), Architecture::Cpu(cpu.map(cpu_level)), table)
    } else if is_intel_driver && has_bit(cl::TYPE, cl::TYPE_GPU) {
        intel_gpu(version.map(IpVersion), table)
    } else {
        config::Device::new(Family::Spirv.runtime_target(), Architecture::Generic(Family::Spirv))
    };

    let is_cpu = has_bit(cl::TYPE, cl::TYPE_CPU);
    let (base, extended) = (has("cl_khr_int64_base_atomics"), has("cl_khr_int64_extended_atomics"));
    set_aspects(
        &mut entry,
        [
            ("cpu", is_cpu),
            ("gpu", has_bit(cl::TYPE, cl::TYPE_GPU)),
            ("accelerator", has_bit(cl::TYPE, cl::TYPE_ACCELERATOR)),
            ("custom", has_bit(cl::TYPE, cl::TYPE_CUSTOM)),
            ("fp16", has("cl_khr_fp16")),
            ("fp64", has("cl_khr_fp64")),
            ("int64_base_atomics", base),
            ("int64_extended_atomics", extended),
            ("atomic64", base && extended),
            ("ext_intel_legacy_image", has_bit(cl::IMAGE_SUPPORT, 1)),
            ("online_compiler", has_bit(cl::COMPILER_AVAILABLE, 1)),
            ("online_linker", has_bit(cl::LINKER_AVAILABLE, 1)),
            ("queue_profiling", true),
            ("usm_host_allocations", has_bit(cl::HOST_MEMORY, cl::MEMORY_ACCESS)),
            ("usm_device_allocations", has_bit(cl::DEVICE_MEMORY, cl::MEMORY_ACCESS)),
            ("usm_shared_allocations", has_bit(cl::SHARED_MEMORY, cl::MEMORY_ACCESS)),
            ("usm_system_allocations", has_bit(cl::SYSTEM_MEMORY, cl::MEMORY_ACCESS)),
        ],
    );
    let is_beyond = |name: &str| {
        name.contains("_cuda_")
            || is_cpu
                && ["bindless", "mipmap", "cubemap", "esimd"].iter().any(|word| name.contains(word))
    };
    set_aspects(
        &mut entry,
        all_aspects().filter(|aspect| is_beyond(aspect.1)).map(|aspect| (aspect.1, false)),
    );

    let sizes = |key| device.sizes(key).filter(|sizes| !sizes.is_empty());
    let narrow = |sizes: Vec<usize>| sizes.into_iter().map(|size| size as u32).collect();
    entry.sub_group_sizes = sizes(cl::SUB_GROUP_SIZES).map(narrow).or(entry.sub_group_sizes);
    entry.max_work_group_size = device.number(cl::MAX_WORK_GROUP_SIZE);
    let item_sizes = sizes(cl::MAX_WORK_ITEM_SIZES).and_then(|all| all.first_chunk().copied());
    entry.max_work_item_sizes = item_sizes.map(|sizes| sizes.map(|size| size as u64));
    // The CPU driver reports a limit, and runs kernels far over it.
    let limit = if is_cpu { None } else { device.number(cl::MAX_PARAMETER_SIZE) };
    entry.max_argument_bytes = limit.and_then(|bytes| u32::try_from(bytes).ok());

    let (name, driver_version) = (device.text(cl::NAME), device.text(cl::DRIVER_VERSION));
    entry.source = Some(format!("{name}, OpenCL driver {driver_version}"));
    let newest_spirv = device.text(cl::IL_VERSION).split(' ').filter_map(spirv_version).max();
    let has_bfloat16 = has("cl_intel_bfloat16_conversions");
    let takes_spirv = newest_spirv.is_some();
    let uuid = device.info(cl::UUID).and_then(|bytes| bytes.try_into().ok());
    let plain = Description::new(entry);
    Description {
        name,
        driver_version,
        uuid,
        takes_spirv,
        newest_spirv,
        has_bfloat16,
        opencl: fatlink_catalog::device::OpenCl::ForFatlink,
        cpu,
        ..plain
    }
}

fn spirv_version(word: &str) -> Option<(u8, u8)> {
    let (major, minor) = word.strip_prefix("SPIR-V_")?.split_once('.')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}

/// The driver numbers its CPU as it numbers its binaries, but leaves out of that answer the
/// variable by which a user holds it to an older one.
fn cpu_of(reported: Option<u32>) -> CpuIsa {
    let reported = reported.and_then(|number| (number as usize).checked_sub(1));
    let own = reported.map_or_else(host_cpu, |index| CPU_LEVELS[index.min(CPU_LEVELS.len() - 1)]);
    let chosen = env::var("CL_CONFIG_CPU_TARGET_ARCH").unwrap_or_default();
    let chosen = CPU_TARGET_NAMES.iter().position(|&name| name == chosen);
    chosen.map_or(own, |index| own.min(CPU_LEVELS[index]))
}

fn host_cpu() -> CpuIsa {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let avx512 = has!("avx512bw") && has!("avx512dq") && has!("avx512vl") && has!("avx512cd");
        let levels =
            [(avx512, CpuIsa::Avx512), (has!("avx2"), CpuIsa::Avx2), (has!("avx"), CpuIsa::Avx)];
        if let Some(&(_, isa)) = levels.iter().find(|level| level.0) {
            return isa;
        }
    }
    CpuIsa::Sse42
}
