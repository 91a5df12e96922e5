//! The inspector's reports, as the JSON that the command prints.

use std::path::PathBuf;

use fatlink_catalog::{Inputs, shared_table};
use fatlink_inspect::listing::{self, Listing, Views};
use fatlink_inspect::{Build, usual_devices};
use pyo3::prelude::*;

use crate::device::Device;
use crate::error::{InputError, exception};

/// Runs `work` without the GIL, on threads of its own. Rayon's global threads would be missing in a
/// child after `fork`, where work for them would wait for ever.
fn read_inputs<T: Send>(
    python: Python,
    work: impl FnOnce() -> anyhow::Result<T> + Send,
) -> PyResult<T> {
    let result = python.detach(|| rayon::ThreadPoolBuilder::new().build()?.install(work));
    result.map_err(|error| InputError::new_err(format!("{error:#}")))
}

#[pyfunction]
pub fn inspect(python: Python, path: PathBuf, kernels: bool, images: bool) -> PyResult<String> {
    let table = shared_table().map_err(exception)?;
    read_inputs(python, || {
        let options = listing::Options {
            targets: Default::default(),
            kernels: Default::default(),
            views: Views { kernels, images, ..Views::default() },
            style: Default::default(),
            json: true,
        };
        let Listing { output, failure, .. } =
            listing::list(&Inputs::find(&[path])?, &options, table)?;
        failure.map_or(Ok(output), Err)
    })
}

#[pyfunction]
pub fn audit(python: Python, paths: Vec<PathBuf>, devices: Vec<Device>) -> PyResult<String> {
    let table = shared_table().map_err(exception)?;
    read_inputs(python, || {
        let build = Build::read(&Inputs::find(&paths)?, table, fatlink_inspect::audit::DETAIL)?;
        let devices = match devices.is_empty() {
            true => usual_devices(&[&build], table),
            false => devices.into_iter().map(|device| device.0.facts().clone()).collect(),
        };
        Ok(serde_json::to_string(&fatlink_inspect::audit::audit(&build, &devices, None))?)
    })
}
