//! The table entry of a probed device. What a driver cannot be asked stays as the table has it,
//! which may be unknown.

use fatlink_device_config::{
    self as config, Architecture, DeviceConfig, Family, IpVersion, aspect_by_name,
};

use crate::device::at_stepping;

/// The table's facts about `name`, or else about its family, under that name.
pub fn starting_point(
    name: &str,
    architecture: Architecture,
    table: &DeviceConfig,
) -> config::Device {
    let known = table.find(name).or_else(|| table.find(architecture.family().runtime_target()));
    let blank = config::Device::new(name, architecture.clone());
    let entry = known.cloned().unwrap_or(blank);
    let (aliases, products) = Default::default();
    config::Device { name: name.to_owned(), aliases, products, architecture, ..entry }
}

pub fn set_aspects<'a>(
    entry: &mut config::Device,
    answers: impl IntoIterator<Item = (&'a str, bool)>,
) {
    for (name, present) in answers {
        entry.aspects.set(aspect_by_name(name).expect("the aspect has a name"), present);
    }
}

pub fn intel_gpu(version: Option<IpVersion>, table: &DeviceConfig) -> config::Device {
    // Older drivers answer with a number of another kind.
    let Some(version) = version.filter(|version| version.architecture() > 0) else {
        let family = Family::IntelGpu;
        return starting_point(family.runtime_target(), Architecture::Generic(family), table);
    };
    at_stepping(
        starting_point(&table.name_of_ip_version(version), Architecture::IntelGpu, table),
        version,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_probed_stepping_takes_the_binaries_that_its_driver_takes() {
        let version = |text| IpVersion::parse(text).unwrap();
        let table = crate::device::shared_table().unwrap();
        let takes = |gpu, code| intel_gpu(Some(version(gpu)), table).accepts_binary(version(code));
        assert!(takes("20.1.0", "20.1.4") && takes("20.4.4", "20.1.4"));
        assert!(!takes("20.1.1", "20.1.4") && !takes("20.1.4", "20.1.0"));
        assert!(!takes("12.60.0", "12.60.7"));
    }
}
