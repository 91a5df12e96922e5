//! Has placeholders give way under the shims, which see one target at a time.

use fatlink_device_config::DeviceConfig;
use fatlink_image_format::layout::target_strings::{self, AMD, CPU, INTEL_GPU, NVIDIA, SPIRV};
use fatlink_image_format::{IntelGpuMember, PropertyValue, Requirements, intel_gpu_members, names};
use fatlink_offload_wrapper::{Code, Image};

use crate::build::release_from_device;
use crate::left_out::Judge;
use crate::shims::Caller;

/// The other targets of the link are those that the calling compiler was given.
pub fn give_way(images: &mut [Image]) {
    let (caller, table) = (Caller::default(), std::cell::OnceCell::new());
    for image in images {
        let is_marked = image.properties.flag(names::IMAGE_FACTS, names::PLACEHOLDER);
        let has_rival = is_marked && {
            // Post-link has already complained of a configuration that cannot be read.
            let table = table.get_or_init(|| DeviceConfig::load(&[], drop).ok());
            table.as_ref().is_some_and(|table| is_kept_for_another(image, &caller, table))
        };
        let hides_code = match image.target {
            INTEL_GPU => caller.has_fallback() && (is_marked || is_emptied(image)),
            CPU => is_marked && caller.has_fallback(),
            NVIDIA | AMD => has_rival,
            _ => false,
        };
        let is_named =
            image.properties.get(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET).is_some();
        if !hides_code && has_rival && is_named && image.target == INTEL_GPU {
            // Its code is the empty module as `ocloc` built it, which the runtime tells by its content.
            image.target = SPIRV;
        }
        if hides_code {
            image.target = target_strings::PLACEHOLDER;
            release_from_device(&mut image.properties);
            image.properties.insert(names::IMAGE_FACTS, names::PLACEHOLDER, PropertyValue::U32(1));
        }
    }
}

fn is_kept_for_another(image: &Image, caller: &Caller, table: &DeviceConfig) -> bool {
    let needs = Requirements::from_properties(&image.properties);
    let devices = caller.targets().filter_map(|name| table.find(name));
    let mut devices = devices.filter(|device| device.runtime_target() == image.target);
    devices.any(|device| Judge::implied(table, device).rule(&needs).keeps_code())
}

/// Whether the `ocloc` shim compiled the empty module in its place, as no listed GPU can run it.
fn is_emptied(image: &Image) -> bool {
    let Code::File(path) = &image.code else { return false };
    let Ok(code) = fatlink_files::read(path) else { return false };
    let members = intel_gpu_members(&code).unwrap_or_default();
    let has_no_kernel =
        |member: &IntelGpuMember| member.kernel_names().is_ok_and(|kernels| kernels.is_empty());
    let has_kernels =
        image.properties.set(names::ARGUMENT_BYTES).is_some_and(|set| !set.is_empty());
    has_kernels && !members.is_empty() && members.iter().all(has_no_kernel)
}
