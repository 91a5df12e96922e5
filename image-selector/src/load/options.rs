//! The options that an OpenCL driver gets for an image.
//!
//! The compiler stores some options that only the SYCL runtime understands, and leaves others to
//! be made from properties.

use fatlink_device_config::Family;
use fatlink_image_format::Image;
use fatlink_image_format::names::{self, REGISTER_MODE};

use crate::device::Description;

pub fn compile_options(image: &Image, device: &Description) -> String {
    let number = |key| image.property(names::MISC_PROPERTIES, key).and_then(|it| it.as_u32());
    let is_intel_gpu = device.entry.family() == Family::IntelGpu;
    let registers = image.register_option();
    let translate = |word| match word {
        "-ftarget-compile-fast" if is_intel_gpu => {
            "-igc_opts 'PartitionUnit=1,SubroutineThreshold=50000'"
        }
        "-ftarget-compile-fast" => "",
        "-foffload-fp32-prec-div" | "-foffload-fp32-prec-sqrt" => {
            "-cl-fp32-correctly-rounded-divide-sqrt"
        }
        _ => match str::strip_prefix(word, REGISTER_MODE).and_then(|mode| mode.split_once(':')) {
            // A kernel's own wish beats that of the command line.
            Some((gpu, option)) if registers.is_none() && is_named(device, gpu) => option,
            Some(_) => "",
            None => word,
        },
    };
    let mut words: Vec<_> = image.sycl().compile_options.split(' ').map(translate).collect();
    words.extend(registers.filter(|_| is_intel_gpu));
    words.extend((number("optLevel") == Some(0)).then_some("-cl-opt-disable"));
    if number(names::IS_ESIMD_IMAGE).is_some_and(|flag| flag != 0) {
        words.extend(["-vc-codegen", "-disable-finalizer-msg"]);
    }
    words.retain(|word| !word.is_empty());
    words.join(" ")
}

fn is_named(device: &Description, gpu: &str) -> bool {
    device.entry.intel_product().is_some_and(|name| name.starts_with(gpu))
}

#[cfg(test)]
mod tests {
    use fatlink_device_config::DeviceConfig;
    use fatlink_image_format::{PropertySets, PropertyValue};

    use super::*;

    #[test]
    fn the_runtimes_own_options_never_reach_a_driver() {
        let table = DeviceConfig::builtin();
        let options = |device: &str, properties: &[(&str, u32)]| {
            let mut sets = PropertySets::default();
            for &(key, number) in properties {
                sets.insert(names::MISC_PROPERTIES, key, PropertyValue::U32(number));
            }
            let mut image = Image::bare(&[], sets);
            image.sycl_mut().unwrap().compile_options =
                format!("-g {REGISTER_MODE}pvc:-auto").into();
            compile_options(&image, &Description::new(table.get(device).unwrap().clone()))
        };
        assert_eq!(options("spir64_x86_64", &[("optLevel", 0)]), "-g -cl-opt-disable");
        assert_eq!(options("intel_gpu_pvc", &[]), "-g -auto");
        assert_eq!(
            options("intel_gpu_pvc", &[("sycl-grf-size", 256)]),
            format!("-g {}", names::LARGE_REGISTERS)
        );
    }
}
