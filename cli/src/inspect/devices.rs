//! `check --device`: asks the runtime library's selection about every kernel.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use fatlink_device_config::DeviceConfig;
use fatlink_image_selector::{Device, ErrorKind, Route, Selector, internal};

use super::catalog::Catalog;
use super::check::{Finding, Problem};
use super::input::Input;
use crate::{UsageError, console};

pub fn named(names: &[String], config: &DeviceConfig) -> Result<Vec<Device>, UsageError> {
    let device = |name| internal::device(name, config).map_err(|it| UsageError(it.to_string()));
    names.iter().map(String::as_str).map(device).collect()
}

pub fn findings(
    inputs: &[Input],
    catalogs: &[Catalog],
    devices: &[Device],
    native: bool,
    config: &Arc<DeviceConfig>,
) -> Result<Vec<Finding>> {
    let files = inputs.iter().map(Input::host_file).collect::<Result<Vec<_>>>()?;
    // One selector, so that a kernel finds its imports in any of the files. They go by number,
    // since their own names may be alike.
    let labels =
        Vec::from_iter((1..=files.len()).map(|number| PathBuf::from(format!("file {number}"))));
    let all = internal::selector(labels.iter().map(PathBuf::as_path).zip(files), config)?;
    let mut findings = Vec::new();
    for (catalog, label) in catalogs.iter().zip(&labels) {
        let selector = all.library(label)?;
        for device in devices {
            for &kernel in &catalog.kernels {
                let Some((problem, reason)) = judge(&selector, kernel, device, native) else {
                    continue;
                };
                let mut finding = Finding::new(problem, &[catalog], Some(kernel), reason);
                finding.device = Some(device.name().to_owned());
                findings.push(finding);
            }
        }
    }
    Ok(findings)
}

fn judge(
    selector: &Selector,
    kernel: &str,
    device: &Device,
    native: bool,
) -> Option<(Problem, String)> {
    match internal::explain(selector, kernel, device, None) {
        Ok((choice, why)) if native && choice.route() == Route::Jit => Some((Problem::Jit, why)),
        Ok((choice, _)) => Some((Problem::Uncertain, choice.doubt()?.to_owned())),
        Err(error) => {
            let unsupported = error.kind() == ErrorKind::Unsupported;
            let problem = if unsupported { Problem::Unsupported } else { Problem::NoImage };
            // The finding names the kernel itself.
            let subject = format!("Kernel {}", console::readable(kernel));
            Some((problem, error.to_string().replacen(&subject, "it", 1)))
        }
    }
}
