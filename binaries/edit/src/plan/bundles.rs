//! For a kernel bundle the SYCL runtime ignores `compile_target`, and builds every Intel GPU's image
//! of a kernel. So an image must go on serving the GPUs that launch its kernels from another one.

use fatlink_catalog::Device;
use fatlink_catalog::library::Form;
use fatlink_catalog::rules::{fitting_members, rebuilt_by_default};
use fatlink_device_config::{DeviceConfig, Family};
use fatlink_image_format::layout::target_strings;
use fatlink_image_format::{Binary, Image, intel_gpu_members, names};

use super::devices::{JudgedFile, has_shared_spirv};
use crate::code::Action;

fn is_for_one_gpu(image: &Image) -> bool {
    image.sycl().target_string == target_strings::INTEL_GPU
        && image.property(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET).is_some()
}

fn has_spirv(image: &Image) -> bool {
    let found = image
        .read_code(|code| Ok(intel_gpu_members(code)?.iter().any(|member| member.spirv.is_some())));
    found.unwrap_or(false)
}

/// Widens `actions` for the bundles of the `named` devices, or with none, for those of every device.
/// Returns how many images keep SPIR-V that they were to lose.
pub fn spare(
    binary: &Binary,
    coverage: &JudgedFile,
    named: &[Device],
    config: &DeviceConfig,
    actions: &mut [Action],
) -> usize {
    let may_meet_runtime = binary.links_sycl_runtime() || binary.needed.is_empty();
    if !may_meet_runtime || !binary.images.iter().any(is_for_one_gpu) {
        return 0;
    }
    let mut gpus = named.to_vec();
    if named.is_empty() {
        gpus.extend(config.iter().filter_map(|entry| Device::named(&entry.name, config).ok()));
    }
    gpus.retain(|gpu| gpu.description().entry.family() == Family::IntelGpu);

    let mut spared = 0;
    for gpu in &gpus {
        let verdicts = coverage.verdicts(gpu);
        let (launches, gpu) = (verdicts.by_kernel(), gpu.description());
        for (number, (image, action)) in binary.images.iter().zip(&mut *actions).enumerate() {
            let Action::Keep(keep) = action else { continue };
            let runs_elsewhere = |kernel: &str| {
                let launch = launches.get(kernel);
                launch.is_some_and(|own| own.outcome.runs() && own.verdict.image != Some(number))
            };
            if !is_for_one_gpu(image)
                || !image.kernels().any(|kernel| runs_elsewhere(kernel))
                || gpu.entry.evaluate(&image.requirements()).is_no()
            {
                continue;
            }
            let handle = coverage.image(number);
            let native = fitting_members(&handle, Form::Native, gpu);
            let compiles = native.is_empty() || rebuilt_by_default(&handle, gpu).is_some();
            if let Some(binaries) = &mut keep.binaries {
                binaries.extend(native);
            }
            if compiles && has_spirv(image) {
                spared += usize::from(std::mem::take(&mut keep.drops_spirv));
                if !has_shared_spirv(image).unwrap_or(false) {
                    keep.binaries = None;
                }
            }
        }
    }
    spared
}
