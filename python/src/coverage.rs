//! The start-up call.

use std::path::PathBuf;

use fatlink_image_selector as selector;
use fatlink_image_selector::internal::{self, given_or_default, shared_table};
use fatlink_inspect::audit::audit;
use fatlink_inspect::{Build, Detail, Inputs};
use pyo3::prelude::*;

use crate::device::Device;
use crate::error::exception;
use crate::reports::read_inputs;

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
    let device = python.detach(|| given_or_default(device.as_ref().map(|it| &it.0)));
    let device = device.map_err(exception)?;
    let found = match path {
        Some(path) if path.is_dir() || path.extension().is_some_and(|it| it == "whl") => {
            let table = shared_table().map_err(exception)?;
            read_inputs(python, || {
                let detail = Detail { sizes: true, ..Detail::default() };
                let build = Build::read(&Inputs::find(&[path])?, table, detail)?;
                let report = audit(&build, std::slice::from_ref(&device), None).devices.remove(0);
                Ok(internal::coverage(&device, report.counts.all(), report.jit_bytes))
            })?
        }
        Some(path) => {
            python.detach(|| selector::Coverage::of_file(path, Some(&device))).map_err(exception)?
        }
        None => {
            python.detach(|| selector::Coverage::of_process(Some(&device))).map_err(exception)?
        }
    };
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
