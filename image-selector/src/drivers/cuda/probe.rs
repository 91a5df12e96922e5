//! Asks the CUDA driver what its devices can do.

use std::fs;
use std::sync::Arc;

use fatlink_device_config::{Architecture, Capability, DeviceConfig, Suffix};

use super::super::entry::{set_aspects, starting_point};
use super::calls::{self, Cuda};
use crate::device::{Description, Device, DriverError};

mod cu {
    pub const MAX_THREADS_PER_BLOCK: i32 = 1;
    pub const MAX_BLOCK_DIMENSIONS: [i32; 3] = [2, 3, 4];
    pub const WARP_SIZE: i32 = 10;
    pub const CAPABILITY_MAJOR: i32 = 75;
    pub const CAPABILITY_MINOR: i32 = 76;
    pub const MANAGED_MEMORY: i32 = 83;
    pub const PAGEABLE_MEMORY_ACCESS: i32 = 88;
}

pub fn devices(table: &DeviceConfig) -> Result<Vec<Device>, DriverError> {
    let described = |device| Some(Device::new(describe(&device, table)?, Some(Arc::new(device))));
    Ok(calls::devices()?.into_iter().filter_map(described).collect())
}

fn describe(device: &Cuda, table: &DeviceConfig) -> Option<Description> {
    let (major, minor) =
        (device.attribute(cu::CAPABILITY_MAJOR)?, device.attribute(cu::CAPABILITY_MINOR)?);
    let capability = Capability { major, minor, suffix: Suffix::None };
    let target = capability.target_name();
    let mut entry = starting_point(&target, Architecture::Nvidia(capability), table);
    let has = |attribute| device.attribute(attribute).is_some_and(|value| value != 0);
    set_aspects(
        &mut entry,
        [
            ("fp16", (major, minor) >= (5, 3)),
            ("atomic64", major >= 6),
            ("ext_oneapi_cuda_async_barrier", major >= 8),
            ("ext_oneapi_cuda_cluster_group", major >= 9),
            ("usm_host_allocations", true),
            ("usm_device_allocations", true),
            ("usm_shared_allocations", has(cu::MANAGED_MEMORY)),
            ("usm_system_allocations", has(cu::PAGEABLE_MEMORY_ACCESS)),
        ],
    );
    entry.sub_group_sizes = device.attribute(cu::WARP_SIZE).map(|size| vec![size]);
    entry.max_work_group_size = device.attribute(cu::MAX_THREADS_PER_BLOCK).map(u64::from);
    if let [Some(x), Some(y), Some(z)] = cu::MAX_BLOCK_DIMENSIONS.map(|axis| device.attribute(axis))
    {
        entry.max_work_item_sizes = Some([x, y, z].map(u64::from));
    }

    let version = device.cuda_version();
    let release = ((version / 1000) as u16, (version % 1000 / 10) as u16);
    // The driver's own calls give only the CUDA release, which many of its builds share.
    let build = fs::read_to_string("/sys/module/nvidia/version").unwrap_or_default();
    let driver_version = format!("{}.{} {}", release.0, release.1, build.trim()).trim().to_owned();
    let name = device.name();
    entry.source = Some(format!("{name}, CUDA driver {driver_version}"));
    let newest_ptx = Some(newest_ptx(release));
    Some(Description { name, driver_version, newest_ptx, ..Description::new(entry) })
}

/// PTX is numbered four majors behind CUDA, and CUDA 12.6 brought no new one.
fn newest_ptx((major, minor): (u16, u16)) -> (u16, u16) {
    (major.saturating_sub(4), minor - u16::from(major == 12 && minor >= 6))
}
