//! A device to judge for: an entry of the table, or the facts that a driver gave.

mod description;

use std::borrow::Cow;
use std::sync::Arc;

use fatlink_device_config::{DeviceConfig, Family};
use fatlink_image_format::AmdFeature;

use crate::error::{Error, ErrorKind, Result};
use crate::fork::Lazy;
pub use description::{CPU_LEVELS, Description, OpenCl, at_stepping, cpu_level};

#[derive(Clone, Debug)]
pub struct Device {
    description: Description,
    fingerprint: Fingerprint,
}

/// Equal for devices that get the same answers and the same code from the driver.
pub type Fingerprint = [u8; 32];

/// The built-in table with the files of `FATLINK_DEVICE_CONFIG`, read once.
pub fn shared_table() -> Result<&'static Arc<DeviceConfig>> {
    static TABLE: Lazy<Result<Arc<DeviceConfig>>> = Lazy::new();
    let read = || {
        let table = DeviceConfig::load(&[], drop);
        table.map(Arc::new).map_err(|error| Error::new(ErrorKind::BadInput, error))
    };
    TABLE.get_or_init(read).as_ref().map_err(Clone::clone)
}

impl Device {
    pub fn new(description: Description) -> Self {
        let alike = Description { uuid: None, ..description.clone() };
        let fingerprint = blake3::hash(format!("{alike:?}").as_bytes()).into();
        Self { description, fingerprint }
    }

    /// Takes a target or a product. It may end in settings, as in `gfx90a:xnack+` or `A770:opencl`.
    pub fn named(name: &str, table: &DeviceConfig) -> Result<Self> {
        let mut parts = name.split(':');
        let (target, mut table) = (parts.next().unwrap_or_default(), Cow::Borrowed(table));
        if table.target_or_product(target).is_err() {
            // It may be a GPU that is newer than the table, of which its family's facts are known.
            table.to_mut().admit(target);
        }
        let entry = table.target_or_product(target).map_err(Error::invalid)?;
        let mut description = Description::new(entry.clone());
        for setting in parts {
            match (setting, entry.family()) {
                ("xnack+", Family::Amd) => description.xnack = AmdFeature::On,
                ("xnack-", Family::Amd) => description.xnack = AmdFeature::Off,
                ("sramecc+", Family::Amd) => description.sramecc = AmdFeature::On,
                ("sramecc-", Family::Amd) => description.sramecc = AmdFeature::Off,
                ("opencl", Family::IntelGpu) => description.opencl = OpenCl::ForAll,
                _ => {
                    let known = "AMD devices take :xnack+, :xnack-, :sramecc+ and :sramecc-, and Intel GPUs :opencl";
                    return Err(Error::invalid(format!("unknown setting in `{name}`; {known}")));
                }
            }
            description.name.extend([":", setting]);
        }
        Ok(Self::new(description))
    }

    /// The driver's name for the device, or the table's.
    pub fn name(&self) -> &str {
        &self.description.name
    }

    /// The `-fsycl-targets` name of the device's own native code.
    pub fn target(&self) -> &str {
        &self.description.entry.name
    }

    /// The name that the owner of a table's entry knows it by.
    pub fn product(&self) -> Option<&str> {
        if self.name() != self.target() {
            return None;
        }
        self.description.entry.products.first().map(String::as_str)
    }

    #[inline]
    pub fn description(&self) -> &Description {
        &self.description
    }

    #[inline]
    pub fn fingerprint(&self) -> &Fingerprint {
        &self.fingerprint
    }
}
