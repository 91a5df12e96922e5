//! A *twin* is a native image with the kernels of a SPIR-V image. The runtime prefers it, except for
//! a kernel bundle in the input state, which is also the only way to set a specialization constant.
//!
//! For a kernel bundle the runtime ignores `compile_target`, and builds every native image of a
//! kernel. So one twin serves all Intel GPUs, and holds the SPIR-V for those that it has no code for.

use fatlink_catalog::Device;
use fatlink_device_config::{self as config, DeviceConfig, Family, IpVersion};
use fatlink_image_format::{Image, PropertySets, PropertyValue, intel_gpu_members, names};

use super::Obstacle;
use crate::error::Result;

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

pub fn is_restricted(image: &Image) -> bool {
    image.property(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET).is_some()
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

/// The twin of `image` neither imports nor exports. With `only_for`, other devices pass it over
/// when they launch a kernel.
pub fn properties(
    image: &Image,
    only_for: Option<&config::Device>,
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
    if let Some(name) = only_for.and_then(config::Device::compile_target) {
        sets.insert(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET, PropertyValue::bytes(name));
    }
    sets
}

/// Whether the runtime tells this CPU from the others.
pub fn is_named_cpu(device: &config::Device) -> bool {
    device.family() == Family::Cpu && ["intel_cpu_spr", "intel_cpu_gnr"].contains(&&*device.name)
}
