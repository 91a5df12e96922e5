//! Narrows the list in `ocloc -device a,b` to the devices that can run the image.

use std::collections::BTreeSet;
use std::env;

use fatlink_back_ends::Argument;
use fatlink_device_config::{Device, DeviceConfig, Unmet, aspect_by_name};
use fatlink_image_format::{SpirvKernel, spirv_kernels};

/// With one of these in an option or in the environment, `ocloc` emulates fp64.
const FP64_EMULATION: [&str; 3] = ["fp64-gen-", "DPEmulation", "OverrideDefaultFP64Settings"];

pub struct Narrowed {
    /// The command line for the devices that are left; `None` if there are none.
    pub arguments: Option<Vec<Argument>>,
    /// Each left-out device, as the list or the table names it.
    pub left_out: Vec<String>,
    pub unmet: BTreeSet<Unmet>,
}

/// `None` if the module is malformed.
pub fn kernels(module: &[u8]) -> Option<Vec<SpirvKernel>> {
    let mut kernels = spirv_kernels(module).ok()?;
    for kernel in &mut kernels {
        kernel.needs.aspects.extend(kernel.aspects.iter().filter_map(|name| aspect_by_name(name)));
        kernel.needs.aspects.sort();
    }
    Some(kernels)
}

/// `None` if the list stays as it is. `members` gives the IP versions that a name such as
/// `gen12lp` stands for; a name that neither it nor the table knows is kept.
pub fn narrow(
    arguments: &[Argument],
    kernels: &[SpirvKernel],
    config: &DeviceConfig,
    members: impl Fn(&str) -> Vec<String>,
) -> Option<Narrowed> {
    let list_at = arguments.iter().rposition(|it| *it == Argument::text("-device"))? + 1;
    let list = arguments.get(list_at)?.as_text()?;
    let emulated = aspect_by_name("fp64").filter(|_| emulates_fp64(arguments)).map(Unmet::Aspect);
    let unmet_on = |device: &Device| {
        let verdicts = kernels.iter().map(|kernel| config.evaluate_image(device, &kernel.needs));
        let unmet = verdicts.flat_map(|verdict| verdict.unmet().to_vec());
        unmet.filter(|unmet| Some(unmet) != emulated.as_ref()).collect::<Vec<_>>()
    };
    let unmet_by_name = |name: &str| config.by_ocloc_name(name).map(unmet_on).unwrap_or_default();

    let mut narrowed = Narrowed { arguments: None, left_out: Vec::new(), unmet: BTreeSet::new() };
    let mut kept = Vec::new();
    for item in list.split(',').filter(|item| !item.is_empty()) {
        let is_family = config.by_ocloc_name(item).is_none();
        let parts = if is_family { members(item) } else { vec![item.to_owned()] };
        let (able, unable): (Vec<_>, Vec<_>) =
            parts.into_iter().partition(|part| unmet_by_name(part).is_empty());
        narrowed.unmet.extend(unable.iter().flat_map(|part| unmet_by_name(part)));
        match (able.is_empty(), unable.is_empty()) {
            (_, true) => kept.push(item.to_owned()),
            (true, false) => narrowed.left_out.push(item.to_owned()),
            (false, false) => {
                kept.extend(able);
                let devices = unable.iter().filter_map(|part| config.by_ocloc_name(part));
                narrowed.left_out.extend(devices.map(|device| device.name.clone()));
            }
        }
    }
    narrowed.left_out.dedup();
    narrowed.arguments = (!kept.is_empty()).then(|| {
        let mut arguments = arguments.to_vec();
        arguments[list_at] = Argument::text(kept.join(","));
        without_options_for(&narrowed.left_out, arguments)
    });
    (!narrowed.left_out.is_empty()).then_some(narrowed)
}

fn emulates_fp64(arguments: &[Argument]) -> bool {
    let asks = |text: &str| FP64_EMULATION.iter().any(|sign| text.contains(sign));
    arguments.iter().filter_map(Argument::as_text).any(asks)
        || env::vars_os().any(|(name, value)| value != "0" && asks(&name.to_string_lossy()))
}

/// Drops `-device_options DEVICE OPTIONS` for the devices that are no longer built for.
fn without_options_for(left_out: &[String], mut arguments: Vec<Argument>) -> Vec<Argument> {
    let is_stale = |three: &[Argument]| {
        three[0].as_text() == Some("-device_options")
            && left_out.iter().any(|device| three[1].as_text() == Some(device))
    };
    while let Some(at) = arguments.windows(3).position(is_stale) {
        arguments.drain(at..at + 3);
    }
    arguments
}
