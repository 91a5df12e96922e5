//! A *twin* is a native image with the kernels of a SPIR-V image. The runtime prefers it, except for
//! a kernel bundle in the input state, which is also the only way to set a specialization constant.
//!
//! The runtime gives a twin to every device that its target string suits, which includes other
//! vendors' OpenCL GPUs. Two requirements *restrict* it. A launch minds `compile_target`, so the twin
//! is listed once for each named GPU. A kernel bundle minds only aspects, so it needs one that every
//! Intel GPU has and no other. There any Intel GPU takes it, so it also holds the SPIR-V.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use fatlink_catalog::Device;
use fatlink_device_config::{self as config, DeviceConfig, Family, IpVersion};
use fatlink_image_format::layout::target_strings;
use fatlink_image_format::{
    AspectId, Image, PropertySets, PropertyValue, Release, intel_gpu_members, names,
};

use super::Obstacle;
use crate::error::Result;

const INTEL_GPU_ASPECT: AspectId = AspectId::named("ext_intel_esimd").unwrap();

/// The GPUs that only later runtimes have a name for, with the first that is known to.
const NAMED_SINCE: [(&str, (u32, u32)); 6] = [
    ("intel_gpu_bmg_g31", (2025, 2)),
    // Earlier ones lack its second stepping.
    ("intel_gpu_wcl", (2026, 0)),
    ("intel_gpu_nvl_s", (2026, 0)),
    ("intel_gpu_nvl_u", (2026, 0)),
    ("intel_gpu_nvl_p", (2026, 0)),
    ("intel_gpu_cri", (2026, 2)),
];

/// The `compile_target` by which every runtime from `oldest` on tells `device` from all others.
pub fn runtime_name(device: &config::Device, oldest: Release) -> Option<&'static str> {
    // An entry of the user's own may be a known GPU under another name.
    static BUILTIN: LazyLock<DeviceConfig> = LazyLock::new(DeviceConfig::builtin);
    if device.family() == Family::Cpu {
        return ["intel_cpu_spr", "intel_cpu_gnr"].into_iter().find(|name| *name == device.name);
    }
    let name = &*BUILTIN.by_ip_version(*device.ip_versions.first()?)?.name;
    let is_known = NAMED_SINCE.iter().all(|&(own, since)| own != name || oldest.version >= since);
    (oldest.minds_compile_target && is_known).then_some(name)
}

/// What forbids a second image with the same kernels.
pub fn obstacle(image: &Image) -> Option<Obstacle> {
    let has = |set| !image.property_set(set).is_empty();
    // A device global is described by its size, and then by whether it has image scope.
    let has_image_scope = |(_, value): &(_, PropertyValue)| {
        value.as_array().and_then(|array| array.u32s().nth(1)) != Some(0)
    };
    let states = |key| image.property(names::MISC_PROPERTIES, key).is_some();
    if has(names::HOST_PIPES)
        || image.property_set(names::DEVICE_GLOBALS).iter().any(has_image_scope)
    {
        Some(Obstacle::ImageScope)
    } else if has(names::VIRTUAL_FUNCTIONS) {
        Some(Obstacle::VirtualFunctions)
    } else if ["sanUsed", "asanUsed"].into_iter().any(states) {
        Some(Obstacle::Sanitizer)
    } else {
        None
    }
}

pub fn has_constants(image: &Image) -> bool {
    !image.property_set(names::SPEC_CONSTANTS).is_empty()
}

/// The only device that takes `image` for a launch.
pub fn restriction(image: &Image) -> Option<String> {
    Some(image.property(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET)?.as_str()?.into())
}

/// The GPUs that `image` has native code for. `None` if the table lacks one of them.
pub fn gpus_of(image: &Image, config: &DeviceConfig) -> Result<Option<Vec<Device>>> {
    let versions = image.read_code(|code| {
        let members = intel_gpu_members(code)?.into_iter().filter_map(|member| member.arch);
        Ok(Vec::from_iter(members.flat_map(|arch| arch.ip_versions())))
    })?;
    let gpu = |version| Device::named(&config.by_ip_version(IpVersion(version))?.name, config).ok();
    Ok(versions.into_iter().map(gpu).collect())
}

/// The twin of `image` neither imports nor exports. `only_for` is a [`runtime_name`].
pub fn properties(
    image: &Image,
    target: &str,
    only_for: Option<&str>,
    is_guarded: bool,
) -> PropertySets {
    let mut sets = PropertySets::default();
    let links = [names::IMPORTED_SYMBOLS, names::EXPORTED_SYMBOLS];
    for (name, set) in image.properties().iter().filter(|(name, _)| !links.contains(name)) {
        sets.set_mut(name).extend(set.clone());
    }
    if sets.set(names::IMAGE_FACTS).is_some() {
        sets.set_mut(names::IMAGE_FACTS).shift_remove(names::TARGET);
    }
    if is_guarded {
        sets.insert(names::IMAGE_FACTS, names::GUARDED, PropertyValue::U32(1));
    }
    if has_constants(image) {
        sets.insert(names::MISC_PROPERTIES, names::SPEC_CONSTANTS_REPLACED, PropertyValue::U32(1));
    }
    let Some(name) = only_for else { return sets };
    sets.insert(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET, PropertyValue::bytes(name));
    if target == target_strings::INTEL_GPU
        && let Some(number) =
            image.releases().iter().find_map(|release| release.aspect_number(INTEL_GPU_ASPECT))
    {
        let stated =
            sets.get(names::DEVICE_REQUIREMENTS, names::ASPECTS).and_then(PropertyValue::as_array);
        let mut aspects = BTreeSet::from_iter(stated.into_iter().flat_map(|array| array.u32s()));
        if aspects.insert(number) {
            sets.insert(names::DEVICE_REQUIREMENTS, names::ASPECTS, PropertyValue::u32s(aspects));
            sets.insert(names::IMAGE_FACTS, names::VENDOR_ASPECT, PropertyValue::U32(number));
        }
    }
    sets
}
