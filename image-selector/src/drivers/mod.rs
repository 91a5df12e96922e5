//! The drivers, each an implementation of [`Driver`](crate::device::Driver), and their devices.

mod api;
pub mod cuda;
mod entry;
pub mod opencl;

use fatlink_device_config::DeviceConfig;

use crate::device::{Device, shared_table};
use crate::error::{Error, ErrorKind, Result};

impl Device {
    /// This machine's OpenCL and CUDA devices. If there is none, the error gives each driver's
    /// reason.
    pub fn probe() -> Result<Vec<Self>> {
        probe(shared_table()?)
    }
}

pub fn probe(table: &DeviceConfig) -> Result<Vec<Device>> {
    let (mut devices, mut reasons) = (Vec::new(), Vec::new());
    for (driver, found) in [("OpenCL", opencl::devices(table)), ("CUDA", cuda::devices(table))] {
        let reason = found.as_ref().map_or_else(ToString::to_string, |_| "no device".to_owned());
        reasons.push(format!("{driver}: {reason}"));
        devices.extend(found.unwrap_or_default());
    }
    if devices.is_empty() {
        let message = format!("No device was found ({})", reasons.join("; "));
        return Err(Error::new(ErrorKind::Driver, message));
    }
    Ok(devices)
}
