//! How the stock SYCL runtime picks a kernel's image. It goes by target strings and the property
//! `compile_target` alone, and checks code and requirements only on the image that it has picked.

use fatlink_device_config::Family;
use fatlink_image_format::CpuIsa;

use super::fit::{fit, serves};
use crate::device::Description;
use crate::library::{Condition, Image};
use crate::reason::Misfit;

/// The family that the runtime takes the image for, if that serves the device.
pub fn family_on(image: &Image, device: &Description) -> Option<Family> {
    let is_meant = |family: &Family| image.stored().sycl().target_string == family.runtime_target();
    [Family::Spirv, device.entry.family()]
        .into_iter()
        .find(is_meant)
        .filter(|&family| serves(family, device))
}

/// Whether the runtime considers the image for the device.
pub fn runtime_accepts(image: &Image, device: &Description) -> bool {
    let is_device = |name: &String| match name.as_str() {
        "spir64_x86_64" => device.entry.family() == Family::Cpu,
        "intel_cpu_spr" => device.cpu == Some(CpuIsa::SapphireRapids),
        "intel_cpu_gnr" => device.cpu == Some(CpuIsa::GraniteRapids),
        // An entry of the user's own may be a known GPU under another name.
        _ => {
            let version = device.entry.ip_versions.first();
            let known = version.and_then(|&version| image.library.table.by_ip_version(version));
            *name == device.entry.name || known.is_some_and(|known| known.name == *name)
        }
    };
    family_on(image, device).is_some()
        && (image.facts().is_target_ignored
            || image.facts().compile_target.as_ref().is_none_or(is_device))
        && !is_hidden(image, device)
}

fn is_hidden(image: &Image, device: &Description) -> bool {
    let lacks_instructions = |code| matches!(fit(code, device), Err(Misfit::InstructionSet { .. }));
    image.facts().is_guarded
        && image
            .members()
            .iter()
            .flatten()
            .flat_map(|members| &members.codes)
            .any(lacks_instructions)
}

/// The images of one kernel that the runtime may pick, of which link order decides.
pub fn picks(images: impl Iterator<Item = Image>, device: &Description) -> Vec<Image> {
    let mut images: Vec<_> = images.filter(|image| runtime_accepts(image, device)).collect();
    // An image with the default constants built in only stands in for its general twin.
    let is_general = |image: &Image| Condition::of(image).is_always();
    if images.iter().any(is_general) {
        images.retain(is_general);
    }
    let (spirv, native): (Vec<_>, Vec<_>) =
        images.into_iter().partition(|image| family_on(image, device) == Some(Family::Spirv));
    // On the CPU, the last native image and the first SPIR-V image are seen to win.
    match (device.entry.family(), native.is_empty()) {
        (Family::Cpu, true) => spirv.into_iter().take(1).collect(),
        (Family::Cpu, false) => native.into_iter().rev().take(1).collect(),
        (_, true) => spirv,
        (_, false) => native,
    }
}
