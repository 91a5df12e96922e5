//! Asks Level Zero drivers what their GPUs can do.

use std::ptr::null_mut;
use std::sync::Arc;

use fatlink_device_config::{DeviceConfig, IpVersion};

use super::super::api::text;
use super::super::entry::{intel_gpu, set_aspects};
use super::api::{Api, ERROR_UNINITIALIZED, IpVersionExtension, Raw, Structure, Tagged, check};
use super::calls::LevelZero;
use crate::device::{Description, Device, DriverError, Pointer};

const TYPE_GPU: u32 = 1;
const VENDOR_INTEL: u32 = 0x8086;
const MODULE_FP16: u32 = 1;
const MODULE_FP64: u32 = 2;
const MODULE_INT64_ATOMICS: u32 = 4;
const ACCESS_READ_WRITE: u32 = 1;

/// Lists are asked for twice: for the count, then for the items.
fn list<T: Clone + Default>(
    call: &str,
    ask: impl Fn(*mut u32, *mut T) -> u32,
) -> Result<Vec<T>, DriverError> {
    let mut count = 0;
    check(call, ask(&mut count, null_mut()))?;
    let mut items = vec![T::default(); count as usize];
    if count > 0 {
        check(call, ask(&mut count, items.as_mut_ptr()))?;
    }
    items.truncate(count as usize);
    Ok(items)
}

/// # Safety
/// `ask` fills its structure for `handle`.
unsafe fn properties<T: Structure + Default>(
    ask: unsafe extern "C" fn(Raw, *mut Tagged<T>) -> u32,
    handle: Pointer,
    extension: Option<&mut Tagged<IpVersionExtension>>,
) -> Option<T> {
    let mut answer = T::default().tagged().extended_by(extension);
    // SAFETY: passed on to the caller.
    (unsafe { ask(handle.0, &mut answer) } == 0).then_some(answer.fields)
}

/// Intel's GPUs only. A driver that fails does not hide the others.
pub fn devices(table: &DeviceConfig) -> Result<Vec<Device>, DriverError> {
    let api = Api::get()?;
    // Older loaders keep the flags of the first call, so none may hide devices from the program.
    // SAFETY: takes only flags.
    match unsafe { (api.zeInit)(0) } {
        ERROR_UNINITIALIZED => return Ok(Vec::new()),
        status => check("zeInit", status)?,
    }
    // SAFETY: `list` passes room for as many items as it asks for.
    let drivers = list("zeDriverGet", |count, items| unsafe { (api.zeDriverGet)(count, items) })?;
    let of_driver = |driver: Pointer| {
        // SAFETY: as above, and the driver came from the loader.
        let (devices, extensions) = unsafe {
            let ask = api.zeDriverGetExtensionProperties;
            (
                list("zeDeviceGet", |count, items| (api.zeDeviceGet)(driver.0, count, items)),
                list("zeDriverGetExtensionProperties", |count, items| ask(driver.0, count, items)),
            )
        };
        let extensions: Vec<_> =
            extensions.iter().flatten().map(|extension| text(&extension.name.0)).collect();
        devices.into_iter().flatten().filter_map(move |device| {
            let has = |name: &str| extensions.iter().any(|extension| extension == name);
            let links_modules = has("ZE_experimental_module_program");
            let gpu = LevelZero { api, driver, device, links_modules };
            Some(Device::new(describe(&gpu, has, table)?, Some(Arc::new(gpu))))
        })
    };
    Ok(drivers.into_iter().flat_map(of_driver).collect())
}

fn describe(
    gpu: &LevelZero,
    has: impl Fn(&str) -> bool,
    table: &DeviceConfig,
) -> Option<Description> {
    let &LevelZero { api, driver, device, .. } = gpu;
    let mut version = IpVersionExtension::default().tagged();
    let extension = has("ZE_extension_device_ip_version").then_some(&mut version);
    // SAFETY: each function gets the kind of handle that it takes.
    let (general, compute, module, memory, driver) = unsafe {
        (
            properties(api.zeDeviceGetProperties, device, extension)
                .filter(|facts| (facts.kind, facts.vendor) == (TYPE_GPU, VENDOR_INTEL))?,
            properties(api.zeDeviceGetComputeProperties, device, None)?,
            properties(api.zeDeviceGetModuleProperties, device, None)?,
            properties(api.zeDeviceGetMemoryAccessProperties, device, None)?,
            properties(api.zeDriverGetProperties, driver, None)?,
        )
    };

    let mut entry = intel_gpu(Some(IpVersion(version.fields.version)), table);
    let has_atomics = module.flags & MODULE_INT64_ATOMICS != 0;
    set_aspects(
        &mut entry,
        [
            ("cpu", false),
            ("gpu", true),
            ("fp16", module.flags & MODULE_FP16 != 0),
            ("fp64", module.flags & MODULE_FP64 != 0),
            ("int64_base_atomics", has_atomics),
            ("int64_extended_atomics", has_atomics),
            ("atomic64", has_atomics),
            ("usm_host_allocations", memory.host & ACCESS_READ_WRITE != 0),
            ("usm_device_allocations", memory.device & ACCESS_READ_WRITE != 0),
            ("usm_shared_allocations", memory.shared & ACCESS_READ_WRITE != 0),
            ("usm_system_allocations", memory.system & ACCESS_READ_WRITE != 0),
        ],
    );
    let sub_group_sizes = compute.sub_group_sizes.get(..compute.sub_group_size_count as usize);
    entry.sub_group_sizes =
        sub_group_sizes.filter(|sizes| !sizes.is_empty()).map(Vec::from).or(entry.sub_group_sizes);
    entry.max_work_group_size = Some(compute.max_group_size.into());
    entry.max_work_item_sizes = Some(compute.max_group_sizes.map(u64::from));
    entry.max_argument_bytes = Some(module.max_argument_bytes);

    let (name, driver_version) = (text(&general.name.0), format!("{:#x}", driver.version));
    entry.source = Some(format!("{name}, Level Zero driver {driver_version}"));
    let [minor, _, major, _] = module.spirv_version.to_le_bytes();
    Some(Description {
        name,
        driver_version,
        uuid: Some(general.uuid),
        takes_spirv: major > 0,
        newest_spirv: (major > 0).then_some((major, minor)),
        has_bfloat16: has("ZE_extension_bfloat16_conversions"),
        ..Description::new(entry)
    })
}
