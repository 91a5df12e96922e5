//! Keeps the code that a device falls back to within its reach.
//!
//! The SYCL runtime picks an image by its target alone, and makes no second choice. So a placeholder
//! would hide the other images of its kernels wherever the device does more than the table says, as
//! under emulation of fp64, and wherever the runtime cannot tell one GPU's image from another's.

use fatlink_image_format::layout::target_strings::{CPU, INTEL_GPU, SPIRV};
use fatlink_image_format::{PropertySets, PropertyValue, names};
use rustc_hash::FxHashSet;

use super::{Listing, PlannedCode, PlannedImage, TargetImages};

/// The options of `ocloc` and `opencl-aot` that no compiler at run time knows, each with the number
/// of words after it that go too. Those that hand options on to the compiler leave them behind.
const TOOL_OPTIONS: [(&str, usize); 11] = [
    ("-device", 1),
    ("-device_options", 1),
    ("-revision_id", 1),
    ("--format", 1),
    ("-march", 1),
    ("-options", 0),
    ("-internal_options", 0),
    ("-exclude_ir", 0),
    ("-64", 0),
    ("-q", 0),
    ("-v", 0),
];

/// The options for SPIR-V, of those that the driver gives it. The driver hands a bare `-Xs` to all
/// targets, and the CPU's compiler fails on an option that it does not know.
pub fn jit_options(options: &str) -> String {
    let (mut kept, mut words) = (Vec::new(), options.split(' '));
    while let Some(word) = words.next() {
        match TOOL_OPTIONS.iter().find(|(name, _)| *name == word) {
            Some(&(_, values)) => words.by_ref().take(values).for_each(drop),
            None if word.starts_with("-march=") => {}
            None => kept.push(word.strip_prefix("--bo=").unwrap_or(word)),
        }
    }
    kept.join(" ")
}

/// Takes from a placeholder's properties what would have the runtime consider it.
pub fn release_from_device(properties: &mut PropertySets) {
    for (set, key) in
        [(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET), (names::IMAGE_FACTS, names::MEMBERS)]
    {
        properties.set_mut(set).shift_remove(key);
    }
}

/// Has each placeholder give way for the kernels that have code where it would stand. That code has
/// the same requirements, so the runtime still names the one that a device does not meet.
pub fn give_way(targets: &mut [TargetImages]) {
    for at in 0..targets.len() {
        if !targets[at].images.iter().any(PlannedImage::is_placeholder) {
            continue;
        }
        let own = &targets[at];
        let with_code = |is_rival: &dyn Fn(&TargetImages) -> bool| {
            let images =
                targets.iter().filter(|other| is_rival(other)).flat_map(|rival| &rival.images);
            let images = images.filter(|image| !image.is_placeholder() && !image.is_baked);
            FxHashSet::from_iter(images.flat_map(|image| image.symbols.clone()))
        };
        let covered = with_code(&|other| competes(own, other));
        // For a kernel bundle the runtime does not mind `compile_target`, and may take any GPU's image.
        let on_other_gpus = with_code(&|other| {
            [own, other].iter().all(|both| both.description.target == INTEL_GPU)
        });
        for mut image in std::mem::take(&mut targets[at].images) {
            if let PlannedCode::Placeholder(code) = &image.code
                && image.symbols.iter().any(|symbol| covered.contains(symbol))
            {
                let symbols = image.symbols.extract_if(.., |symbol| covered.contains(symbol));
                let mut yielding = PlannedImage {
                    symbols: symbols.collect(),
                    properties: image.properties.clone(),
                    is_baked: false,
                    actions: Vec::new(),
                    code: PlannedCode::Placeholder(code.clone()),
                    listing: Listing::Yielding,
                };
                release_from_device(&mut yielding.properties);
                targets[at].images.push(yielding);
                if image.symbols.is_empty() {
                    continue;
                }
            }
            if image.is_placeholder()
                && image.symbols.iter().any(|symbol| on_other_gpus.contains(symbol))
            {
                image.listing = Listing::Last;
            }
            targets[at].images.push(image);
        }
    }
}

/// Whether the runtime considers the images of both on some device.
fn competes(own: &TargetImages, other: &TargetImages) -> bool {
    let (own_target, other_target) = (&*own.description.target, &*other.description.target);
    if own_target != other_target {
        return other_target == SPIRV && [INTEL_GPU, CPU].contains(&own_target);
    }
    match (own.devices(), other.devices()) {
        (Some(own), Some(others)) => {
            let is_any_cpu = own.iter().chain(&others).any(|device| *device == CPU);
            is_any_cpu || own.iter().any(|device| others.contains(device))
        }
        _ => true,
    }
}

impl TargetImages<'_> {
    /// The only devices on which the runtime uses these images, if it is told.
    fn devices(&self) -> Option<Vec<&str>> {
        // One that yields has been released from its device.
        let image = self.images.iter().find(|image| !matches!(image.listing, Listing::Yielding))?;
        let properties = &image.properties;
        let members = properties.get(names::IMAGE_FACTS, names::MEMBERS);
        let named = members.or(properties.get(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET));
        Some(named.and_then(PropertyValue::as_str)?.split(',').collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spirv_keeps_the_options_for_a_compiler_and_loses_those_for_a_tool() {
        for (given, kept) in [
            ("-g -device pvc,bmg -options -cl-mad-enable -exclude_ir", "-g -cl-mad-enable"),
            ("-device_options pvc -ze-opt-disable -revision_id 3", "-ze-opt-disable"),
            ("-march=avx2 --bo=-cl-fast-relaxed-math", "-cl-fast-relaxed-math"),
            ("-DA=1  -device", "-DA=1 "),
        ] {
            assert_eq!(jit_options(given), kept);
        }
    }
}
