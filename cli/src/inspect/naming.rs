//! The targets that an image is for: from its properties, or else its content.

use fatlink_device_config::{DeviceConfig, IpVersion, target_for_cpu};
use fatlink_image_format::layout::target_strings;
use fatlink_image_format::{Content, Image, IntelGpuArch, names};

/// The target string by which the runtime knows such an image.
pub fn family<'a>(image: &'a Image, content: &Content) -> &'a str {
    match content {
        _ if !image.target_string.is_empty() => &image.target_string,
        Content::SpirV => target_strings::SPIRV,
        Content::IntelGpu(_) => target_strings::INTEL_GPU,
        Content::Nvidia { .. } => target_strings::NVIDIA,
        Content::Amd { .. } => target_strings::AMD,
        Content::Cpu(_) => target_strings::CPU,
        Content::Empty | Content::LlvmBitcode | Content::Unknown => "unknown",
    }
}

pub fn targets(image: &Image, content: &Content, config: &DeviceConfig) -> Vec<String> {
    let stated = (image.property(names::IMAGE_FACTS, names::TARGET))
        .or_else(|| image.property(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET));
    let intel = |arch: &IntelGpuArch| match (arch, arch.ip_versions().as_slice()) {
        (IntelGpuArch::Named(name), _) => Some(config.by_ocloc_name(name)?.name.clone()),
        (_, &[version]) => Some(config.by_ip_version(IpVersion(version))?.name.clone()),
        _ => None,
    };
    let mut targets: Vec<_> = match (stated.as_ref().and_then(|value| value.as_str()), content) {
        (Some(name), _) => vec![config.find(name).map_or(name, |device| &device.name).to_owned()],
        (_, Content::IntelGpu(image)) => image.binaries.iter().filter_map(intel).collect(),
        (_, Content::Nvidia { members, .. }) => {
            members.iter().filter_map(|member| target_for_cpu(&member.arch.to_string())).collect()
        }
        (_, Content::Amd { members, .. }) => {
            members.iter().filter_map(|member| target_for_cpu(&member.processor)).collect()
        }
        _ => Vec::new(),
    };
    targets.dedup();
    if targets.is_empty() {
        targets.push(family(image, content).to_owned());
    }
    targets
}
