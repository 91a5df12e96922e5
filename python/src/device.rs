//! Devices, from the table or from the drivers.

use fatlink_catalog::shared_table;
use fatlink_device_config::aspect_by_name;
use fatlink_image_selector::{self as selector, Backend};
use pyo3::prelude::*;

use crate::error::{ArgumentError, exception};

/// A device of this machine, or an entry of the device table. A fact that is not known is None.
#[pyclass(frozen, from_py_object, module = "fatlink")]
#[derive(Clone)]
pub struct Device(pub selector::Device);

#[pymethods]
impl Device {
    /// The driver's name for the device, or the table's.
    #[getter]
    fn name(&self) -> &str {
        self.0.name()
    }

    /// The `-fsycl-targets` name of its native code.
    #[getter]
    fn target(&self) -> &str {
        self.0.target()
    }

    /// The interface through which it was found; None for an entry of the table.
    #[getter]
    fn backend(&self) -> Option<&str> {
        match self.0.backend()? {
            Backend::OpenCl => Some("opencl"),
            Backend::Cuda => Some("cuda"),
            Backend::LevelZero => Some("level_zero"),
            _ => None,
        }
    }

    #[getter]
    fn sub_group_sizes(&self) -> Option<Vec<u32>> {
        self.0.facts().description().entry.sub_group_sizes.clone()
    }

    #[getter]
    fn max_work_group_size(&self) -> Option<u64> {
        self.0.facts().description().entry.max_work_group_size
    }

    /// Whether it has a SYCL aspect, such as "fp64".
    fn has(&self, aspect: &str) -> PyResult<Option<bool>> {
        let unknown = || ArgumentError::new_err(format!("No aspect is named {aspect:?}"));
        Ok(self
            .0
            .facts()
            .description()
            .entry
            .aspects
            .has(aspect_by_name(aspect).ok_or_else(unknown)?))
    }

    fn __repr__(&self) -> String {
        format!("Device(name={:?}, target={:?})", self.0.name(), self.0.target())
    }
}

#[pyfunction]
pub fn device(name: &str) -> PyResult<Device> {
    selector::Device::named(name).map(Device).map_err(exception)
}

#[pyfunction]
pub fn devices() -> PyResult<Vec<Device>> {
    let table = shared_table().map_err(exception)?;
    table
        .iter()
        .map(|entry| selector::Device::named(&entry.name).map(Device).map_err(exception))
        .collect()
}

#[pyfunction]
pub fn probe(python: Python) -> PyResult<Vec<Device>> {
    Ok(python.detach(selector::Device::probe).map_err(exception)?.into_iter().map(Device).collect())
}
