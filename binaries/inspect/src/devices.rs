//! The devices that a report covers by default.

use fatlink_catalog::Device;
use fatlink_device_config::{Architecture, DeviceConfig, Family};
use indexmap::IndexSet;

use crate::build::Build;

/// In the order in which reports list them.
const COMMON_GPUS: &[&str] = &[
    "intel_gpu_bmg_g21",
    "intel_gpu_bmg_g31",
    "intel_gpu_acm_g10",
    "intel_gpu_acm_g11",
    "intel_gpu_pvc",
    "intel_gpu_ptl_h",
    "intel_gpu_lnl_m",
    "intel_gpu_arl_h",
    "intel_gpu_mtl_h",
    "intel_gpu_adl_p",
    "nvidia_gpu_sm_75",
    "nvidia_gpu_sm_80",
    "nvidia_gpu_sm_86",
    "nvidia_gpu_sm_89",
    "nvidia_gpu_sm_90",
    "nvidia_gpu_sm_100",
    "nvidia_gpu_sm_120",
    "amd_gpu_gfx90a",
    "amd_gpu_gfx942",
    "amd_gpu_gfx1100",
    "amd_gpu_gfx1201",
];

/// The common GPUs of each vendor that the builds have code for, then their other targets.
pub fn usual_devices(builds: &[&Build], config: &DeviceConfig) -> Vec<Device> {
    let targets: IndexSet<_> = builds.iter().flat_map(|build| build.targets()).collect();
    // A build may be for a GPU that is newer than the table.
    let mut config = config.clone();
    targets.iter().for_each(|name| drop(config.admit(name)));
    let config = &config;
    let entries = Vec::from_iter(targets.iter().filter_map(|name| config.find(name)));
    let vendor = |family| if family == Family::Spirv { Family::IntelGpu } else { family };
    let is_served = |name: &&str| {
        config
            .find(name)
            .is_some_and(|gpu| entries.iter().any(|own| vendor(own.family()) == gpu.family()))
    };
    let common = COMMON_GPUS.iter().copied().filter(is_served);
    let own = entries.iter().filter_map(|entry| gpu_of(entry));
    let names: IndexSet<_> = common.chain(own).collect();
    names.into_iter().filter_map(|name| Device::named(name, config).ok()).collect()
}

/// The device that a target is made for, if it is made for one.
pub(crate) fn gpu_of(target: &fatlink_device_config::Device) -> Option<&str> {
    match &target.architecture {
        Architecture::Generic(_) => None,
        Architecture::Amd(processor) if processor.ends_with("-generic") => None,
        Architecture::Nvidia(_) => Some(target.name.trim_end_matches(['a', 'f'])),
        _ => Some(&target.name),
    }
}
