//! Splits a `-target` into the string that the stock runtime knows and properties that name the
//! exact device.

use anyhow::{Result, bail};
use fatlink_device_config::{Architecture, Device, DeviceConfig, Family, is_device_name};
use fatlink_image_format::layout::target_strings::{AMD, CPU, INTEL_GPU, NVIDIA, SPIRV};
use fatlink_image_format::{PropertySets, PropertyValue, names};

use crate::UsageError;

pub enum Target<'a> {
    /// Stored as it is, as the stock tool does with any text.
    Plain(&'a str),
    Device(&'a Device, &'a DeviceConfig),
}

/// False for what the compiler driver passes, which saves loading the table.
pub fn may_name_device(target: &str) -> bool {
    ![SPIRV, INTEL_GPU, CPU, NVIDIA, AMD].contains(&target)
}

fn is_exact(device: &Device) -> bool {
    !matches!(device.architecture, Architecture::Generic(_)) && device.name != CPU
}

impl<'a> Target<'a> {
    pub fn resolve(name: &'a str, config: Option<&'a DeviceConfig>) -> Result<Self, UsageError> {
        let Some(config) = config else { return Ok(Self::Plain(name)) };
        match config.get(name) {
            Ok(device) if is_exact(device) => Ok(Self::Device(device, config)),
            // No runtime would ever pick an image with a misspelt device as its target string.
            Err(unknown) if is_device_name(name) => Err(UsageError(unknown.to_string())),
            _ => Ok(Self::Plain(name)),
        }
    }

    pub fn runtime_name(&self) -> &'a str {
        match self {
            Self::Plain(name) => name,
            Self::Device(device, _) => device.runtime_target(),
        }
    }

    pub fn record(&self, sets: &mut PropertySets) -> Result<()> {
        let (device, config) = match *self {
            Self::Device(device, config) => (device, config),
            Self::Plain(name) => {
                // The driver may hand what was split as SPIR to a back end.
                let split_as = sets.get(names::IMAGE_FACTS, names::TARGET);
                if [INTEL_GPU, CPU].contains(&name)
                    && split_as.and_then(PropertyValue::as_str) == Some(SPIRV)
                {
                    sets.insert(names::IMAGE_FACTS, names::TARGET, PropertyValue::bytes(name));
                }
                return Ok(());
            }
        };
        let stated = |set, key| sets.get(set, key).and_then(PropertyValue::as_str);
        let is_other = |name: &&str| config.find(name).is_none_or(|own| own.name != device.name);
        let is_generic = |name: &&str| config.find(name).is_some_and(|own| !is_exact(own));
        let required = stated(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET);
        let exact = stated(names::IMAGE_FACTS, names::TARGET).filter(|name| !is_generic(name));
        let is_any_cpu = |name: &&str| *name == CPU && device.family() == Family::Cpu;
        if let Some(other) =
            required.filter(|name| !is_any_cpu(name)).into_iter().chain(exact).find(is_other)
        {
            bail!("these are the properties of an image for {other}, not for {}", device.name);
        }
        config.restrict_to(device, sets);
        sets.insert(names::IMAGE_FACTS, names::TARGET, PropertyValue::bytes(device.name.as_str()));
        Ok(())
    }
}
