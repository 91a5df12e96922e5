//! `check --device`: asks the runtime library's selection about every kernel.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use fatlink_device_config::{DeviceConfig, Family};
use fatlink_image_selector::{Device, ErrorKind, Route, Selector, internal};
use fatlink_offload_wrapper::{self as wrapper, Wrapped};

use super::{Finding, Problem};
use crate::catalog::Catalog;
use crate::input::{DeviceCode, Input, SharedBytes};
use crate::words;

pub fn findings(
    inputs: &[Input],
    holdings: &[DeviceCode],
    catalogs: &[Catalog],
    devices: &[Device],
    native: bool,
    config: &Arc<DeviceConfig>,
) -> Result<Vec<Finding>> {
    let file =
        |(input, held): (&Input, _)| input.host_file().map_or_else(|| wrapped(held, config), Ok);
    let files = inputs.iter().zip(holdings).map(file).collect::<Result<Vec<_>>>()?;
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

/// The runtime library opens only host files, so other inputs are wrapped for it in memory.
fn wrapped(held: &DeviceCode, config: &DeviceConfig) -> Result<SharedBytes> {
    let releases = held.images.iter().filter_map(|image| image.releases().choose());
    let release = releases.max().unwrap_or_default();
    let images = held.images.iter().map(|image| {
        let target = match &*image.target_string {
            "" => {
                let name = internal::target_name(image, config);
                let family =
                    config.find(&name).map(|it| it.family()).or(Family::of_target_name(&name));
                family.map_or("unknown", Family::runtime_target)
            }
            stated => stated,
        };
        wrapper::Image {
            format: image.format,
            symbols: image.entries.iter().map(ToString::to_string).collect(),
            properties: image.properties_for(release),
            compile_options: &image.compile_options,
            link_options: &image.link_options,
            ..wrapper::Image::new(target, wrapper::Code::Bytes(image.stored.into()))
        }
    });
    let (images, mut object) = (Vec::from_iter(images), Vec::new());
    Wrapped::new(&images, &wrapper::Options { release, ..Default::default() })
        .and_then(|wrapped| wrapped.write_object(&mut object))
        .with_context(|| held.path.display().to_string())?;
    Ok(object.into())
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
            let subject = format!("Kernel {}", words::readable(kernel));
            Some((problem, error.to_string().replacen(&subject, "it", 1)))
        }
    }
}
