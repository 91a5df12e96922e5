//! Whether a target gets an image's code or a placeholder.

use fatlink_bitcode::Module;
use fatlink_device_config::{Architecture, Device, DeviceConfig, Family, Unmet};
use fatlink_image_format::{PropertySets, PropertyValue, Requirements, names};

use crate::{ArgumentLimits, Error};

#[derive(Clone, Copy)]
pub struct Target<'c> {
    config: &'c DeviceConfig,
    pub device: &'c Device,
    is_stated: bool,
}

/// One image, as one target's table has it.
pub struct Row {
    pub properties: PropertySets,
    /// Empty unless the row is a placeholder.
    pub unmet: Vec<Unmet>,
}

impl<'c> Target<'c> {
    /// A target that the user or the driver asked for.
    pub fn stated(config: &'c DeviceConfig, device: &'c Device) -> Self {
        Self { config, device, is_stated: true }
    }

    /// A target read from the module. The stock runtime is told nothing of it.
    pub fn implied(config: &'c DeviceConfig, device: &'c Device) -> Self {
        Self { config, device, is_stated: false }
    }

    pub fn row(self, properties: &PropertySets, needs: &Requirements) -> Row {
        let mut properties = properties.clone();
        let name = PropertyValue::bytes(self.device.name.as_str());
        // The bfloat16 libraries have no requirements, and serve every target.
        if let Some(required) = self.device.compile_target().filter(|_| self.is_stated)
            && properties.set(names::DEVICE_REQUIREMENTS).is_some()
        {
            let required = PropertyValue::bytes(required);
            properties.insert(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET, required);
        }
        properties.insert(names::IMAGE_FACTS, names::TARGET, name);
        let unmet = self.config.evaluate_image(self.device, needs).unmet().to_vec();
        if !unmet.is_empty() {
            properties.insert(names::IMAGE_FACTS, names::PLACEHOLDER, PropertyValue::U32(1));
        }
        Row { properties, unmet }
    }
}

pub fn argument_limits<'c>(targets: impl IntoIterator<Item = Target<'c>>) -> ArgumentLimits {
    let targets = Vec::from_iter(targets);
    let possible = |&Target { config, device, .. }: &Target| match device.architecture {
        // The GPU is named only later, on the back end's command line.
        Architecture::Generic(Family::IntelGpu) => config.smallest_argument_limit(Family::IntelGpu),
        _ => device.max_argument_bytes,
    };
    let certain: Option<Vec<_>> =
        targets.iter().map(|target| target.device.max_argument_bytes).collect();
    ArgumentLimits {
        each: targets.iter().filter_map(possible).collect(),
        all: certain.into_iter().flatten().max(),
    }
}

/// An empty module for the same target as `bitcode`, which may hold records that we do not know.
pub fn placeholder_for(bitcode: &[u8]) -> Result<Vec<u8>, Error> {
    Ok(Module::parse_emptied(bitcode)?.to_bytes())
}
