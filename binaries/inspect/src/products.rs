//! GPUs under the names that their owners know, and the devices that a report covers by default.

use fatlink_device_config::{Architecture, DeviceConfig, Family, UnknownTarget};
use fatlink_image_selector::{Device, internal};
use indexmap::IndexSet;

use crate::Build;

/// A target, then its products. Reports use the first product's name.
const PRODUCTS: [(&str, &[&str]); 18] = [
    ("intel_gpu_bmg_g21", &["Arc B580", "Arc B570", "Arc Pro B50", "Arc Pro B60"]),
    ("intel_gpu_bmg_g31", &["Arc Pro B70", "Arc Pro B65"]),
    ("intel_gpu_acm_g10", &["Arc A770", "Arc A750", "Arc A580", "Data Center GPU Flex 170"]),
    ("intel_gpu_acm_g11", &["Arc A380", "Arc A310", "Data Center GPU Flex 140"]),
    (
        "intel_gpu_pvc",
        &["Data Center GPU Max", "Data Center GPU Max 1100", "Data Center GPU Max 1550"],
    ),
    ("intel_gpu_ptl_h", &["Core Ultra Series 3", "Arc B390", "Panther Lake"]),
    ("intel_gpu_lnl_m", &["Core Ultra 200V", "Arc 140V", "Arc 130V", "Lunar Lake"]),
    ("intel_gpu_arl_h", &["Core Ultra 200H", "Arc 140T", "Arc 130T"]),
    ("intel_gpu_mtl_h", &["Core Ultra 100H"]),
    ("intel_gpu_adl_p", &["Iris Xe"]),
    ("nvidia_gpu_sm_80", &["A100"]),
    ("nvidia_gpu_sm_86", &["GeForce RTX 3090"]),
    ("nvidia_gpu_sm_89", &["GeForce RTX 4090", "L40S"]),
    ("nvidia_gpu_sm_90", &["H100", "H200"]),
    ("nvidia_gpu_sm_120", &["GeForce RTX 5090"]),
    ("amd_gpu_gfx90a", &["Instinct MI250", "Instinct MI210"]),
    ("amd_gpu_gfx942", &["Instinct MI300X"]),
    ("amd_gpu_gfx1100", &["Radeon RX 7900"]),
];

pub(crate) fn product(device: &Device) -> Option<&'static str> {
    PRODUCTS.iter().find(|(target, _)| *target == device.name()).map(|(_, names)| names[0])
}

/// Takes `Arc B580`, `arc-b580` or `B580`.
pub fn target_of_product(name: &str) -> Option<&'static str> {
    let words =
        |text: &str| Vec::from_iter(text.to_lowercase().split([' ', '-', '_']).map(str::to_owned));
    let wanted = words(name);
    let is_model = name.len() > 3 && name.contains(|it: char| it.is_ascii_digit());
    let matches =
        |product: &&str| words(product) == wanted || is_model && words(product).ends_with(&wanted);
    PRODUCTS.iter().find(|(_, names)| names.iter().any(matches)).map(|(target, _)| *target)
}

/// The error for a name that is a slip away from a product, or from its model alone.
pub fn mistyped_product(name: &str) -> Option<UnknownTarget> {
    let typed = name.to_lowercase().replace(['-', '_'], " ");
    let products = PRODUCTS.iter().flat_map(|(_, names)| *names);
    let forms = products.flat_map(|&it| [(it, it), (it, it.rsplit(' ').next().unwrap_or(it))]);
    let (edits, nearest) = forms
        .filter(|(_, form)| form.len().abs_diff(typed.len()) < 3)
        .map(|(product, form)| (strsim::osa_distance(&typed, &form.to_lowercase()), product))
        .min_by_key(|it| it.0)?;
    (edits * 4 <= typed.len())
        .then(|| UnknownTarget { name: name.to_owned(), nearest: nearest.to_owned() })
}

/// Takes a name of the device table, or a product.
pub fn device(name: &str, config: &DeviceConfig) -> fatlink_image_selector::Result<Device> {
    internal::device(name, config).or_else(|unknown| match target_of_product(name) {
        Some(target) => internal::device(target, config),
        None => Err(mistyped_product(name).map_or(unknown, internal::unknown_target)),
    })
}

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
            .is_some_and(|it| entries.iter().any(|own| vendor(own.family()) == it.family()))
    };
    let common = PRODUCTS.iter().map(|(target, _)| *target).filter(is_served);
    let own = entries.iter().filter(|it| !matches!(it.architecture, Architecture::Generic(_)));
    let names: IndexSet<_> = common.chain(own.map(|it| it.name.as_str())).collect();
    names.into_iter().filter_map(|name| internal::device(name, config).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_product_names_its_device_however_it_is_typed() {
        let config = DeviceConfig::builtin();
        let target = |name| device(name, &config).map(|it| it.name().to_owned()).ok();
        for (expected, names) in PRODUCTS {
            names.iter().for_each(|name| assert_eq!(target(name).as_deref(), Some(expected)));
        }
        assert_eq!(
            ["b580", "ARC-B580"].map(target),
            [target("Arc B580"), target("intel_gpu_bmg_g21")]
        );
        assert_eq!(["3", "Max", "Arc"].map(target), [None, None, None]);
    }
}
