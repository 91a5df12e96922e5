//! The start-up call.

use std::path::PathBuf;

use fatlink_image_selector as selector;
use pyo3::prelude::*;

use crate::device::Device;
use crate::error::exception;

/// What will become of some kernels on a device. `str` gives the sentence.
#[pyclass(frozen, get_all, module = "fatlink")]
pub struct Coverage {
    /// The name of the device.
    device: String,
    /// The sum of the four counts.
    kernels: usize,
    /// The kernels that have machine code for the device.
    native: usize,
    /// The kernels that the driver compiles when they are first used.
    jit: usize,
    /// The kernels that need something that the device lacks.
    unsupported: usize,
    /// The kernels that have no code that the device could load.
    no_image: usize,
    /// The SPIR-V or PTX that the driver compiles if every kernel is used.
    jit_bytes: u64,
    /// For an end user.
    sentence: String,
}

#[pymethods]
impl Coverage {
    fn __str__(&self) -> &str {
        &self.sentence
    }

    fn __repr__(&self) -> String {
        let Self { device, native, jit, unsupported, no_image, jit_bytes, .. } = self;
        format!(
            "Coverage(device={device:?}, native={native}, jit={jit}, unsupported={unsupported}, \
             no_image={no_image}, jit_bytes={jit_bytes})"
        )
    }
}

#[pyfunction]
pub fn coverage(
    python: Python,
    path: Option<PathBuf>,
    device: Option<Device>,
) -> PyResult<Coverage> {
    let device = device.as_ref().map(|device| &device.0);
    let found = python.detach(|| match path {
        Some(path) => selector::Coverage::of_file(path, device),
        None => selector::Coverage::of_process(device),
    });
    let found = found.map_err(exception)?;
    Ok(Coverage {
        device: found.device().to_owned(),
        kernels: found.kernels(),
        native: found.native(),
        jit: found.jit(),
        unsupported: found.unsupported(),
        no_image: found.no_image(),
        jit_bytes: found.jit_bytes(),
        sentence: found.to_string(),
    })
}
