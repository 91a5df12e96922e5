//! The drivers, each an implementation of [`Driver`](crate::device::Driver), and their devices.

mod api;
pub mod cuda;
mod entry;
mod level_zero;
pub mod opencl;

use fatlink_device_config::DeviceConfig;

use crate::device::{Backend, Device, shared_table};
use fatlink_catalog::{Error, ErrorKind, Result};

impl Device {
    /// This machine's OpenCL, CUDA and Level Zero devices, in that order. A GPU that OpenCL and
    /// Level Zero both show is listed once, as OpenCL's; see [`Self::with_backend`]. If there is no
    /// device, the error gives each driver's reason.
    pub fn probe() -> Result<Vec<Self>> {
        probe(shared_table()?)
    }

    /// As [`Self::probe`], from the caller's table.
    #[doc(hidden)]
    pub fn probe_with(table: &DeviceConfig) -> Result<Vec<Self>> {
        probe(table)
    }
}

fn probe(table: &DeviceConfig) -> Result<Vec<Device>> {
    let (mut devices, mut reasons) = (Vec::<Device>::new(), Vec::new());
    let drivers = [
        (Backend::OpenCl, opencl::devices(table)),
        (Backend::Cuda, cuda::devices(table)),
        (Backend::LevelZero, level_zero::devices(table)),
    ];
    for (backend, found) in drivers {
        let reason = found.as_ref().map_or_else(ToString::to_string, |_| "no device".to_owned());
        reasons.push(format!("{}: {reason}", backend.name()));
        for device in found.unwrap_or_default() {
            if !devices.iter().any(|known| known.adopt_twin(&device)) {
                devices.push(device);
            }
        }
    }
    if devices.is_empty() {
        let message = format!("No device was found ({})", reasons.join("; "));
        return Err(Error::new(ErrorKind::Driver, message));
    }
    Ok(devices)
}
