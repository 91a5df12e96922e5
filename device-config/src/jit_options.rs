//! The options that a device's compiler gets for an image of SPIR-V, in OpenCL's spelling.
//!
//! The compiler stores some options that only the SYCL runtime understands, and leaves others to
//! be made from properties.

use fatlink_image_format::Image;
use fatlink_image_format::names::{self, LARGE_REGISTERS, REGISTER_MODE};

use crate::{Device, Family};

impl Device {
    /// What the SYCL runtime passes, without the image's link options.
    pub fn jit_options(&self, image: &Image) -> String {
        let number = |key| image.property(names::MISC_PROPERTIES, key)?.as_u32();
        let is_intel_gpu = self.family() == Family::IntelGpu;
        let is_esimd = number(names::IS_ESIMD_IMAGE).is_some_and(|flag| flag != 0);
        let registers = match image.register_option() {
            Some(LARGE_REGISTERS) if is_esimd => "-doubleGRF",
            other => other.unwrap_or_default(),
        };
        let is_named = |gpu| self.intel_product().is_some_and(|name| name.starts_with(gpu));
        let translate = |word| match word {
            "-ftarget-compile-fast" if is_intel_gpu => {
                "-igc_opts 'PartitionUnit=1,SubroutineThreshold=50000'"
            }
            "-ftarget-compile-fast" => "",
            "-foffload-fp32-prec-div" | "-foffload-fp32-prec-sqrt" => {
                "-cl-fp32-correctly-rounded-divide-sqrt"
            }
            _ => match str::strip_prefix(word, REGISTER_MODE).and_then(|mode| mode.split_once(':'))
            {
                Some((gpu, option)) if is_named(gpu) => option,
                Some(_) => "",
                None => word,
            },
        };
        let mut words: Vec<_> = image.sycl().compile_options.split(' ').map(translate).collect();
        if is_esimd {
            words.extend(["-vc-codegen", "-disable-finalizer-msg"]);
        } else if number("optLevel") == Some(0) {
            words.push("-cl-opt-disable");
        }
        if is_intel_gpu {
            words.push(registers);
        }
        words.retain(|word| !word.is_empty());
        words.join(" ")
    }
}

#[cfg(test)]
mod tests {
    use fatlink_image_format::{PropertySets, PropertyValue};

    use super::*;
    use crate::DeviceConfig;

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
            table.get(device).unwrap().jit_options(&image)
        };
        assert_eq!(options("spir64_x86_64", &[("optLevel", 0)]), "-g -cl-opt-disable");
        assert_eq!(options("intel_gpu_pvc", &[]), "-g -auto");
        let large = [("sycl-grf-size", 256)];
        assert_eq!(options("intel_gpu_bmg_g21", &large), format!("-g {LARGE_REGISTERS}"));
    }
}
