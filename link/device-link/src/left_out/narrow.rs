//! Narrows the list in `ocloc -device a,b` to the devices that can run an image, where the list
//! stays one command.

use std::collections::BTreeSet;

use fatlink_back_ends::ocloc::{self, DeviceList};
use fatlink_back_ends::{Argument, CommandLine, Runner};
use fatlink_device_config::{Device, DeviceConfig, IpVersion, Unmet};
use fatlink_image_format::Requirements;
use fatlink_image_format::words::join;
use indexmap::IndexSet;

use super::{Allowances, Judge, LinkFindings};
use crate::messages::{Level, name_kernels};

pub struct Narrowed {
    /// For the devices that are left; `None` if there are none.
    pub command: Option<CommandLine>,
    /// As the list names them, or else the table.
    left_out: IndexSet<String>,
    unmet: BTreeSet<Unmet>,
}

/// `None` if the list stays as it is. A name that neither `ocloc` nor the table knows is kept.
pub fn narrow(
    command: &CommandLine,
    needs: &[&Requirements],
    config: &DeviceConfig,
    runner: &Runner,
) -> Option<Narrowed> {
    let list_at = command.arguments.iter().rposition(|argument| argument.is("-device"))? + 1;
    let list = command.arguments.get(list_at)?.as_text()?;
    let with_list = |list: &str| {
        let mut command = command.clone();
        command.arguments[list_at] = Argument::text(list);
        command
    };
    let allowances = Allowances::new(command.arguments.iter().filter_map(Argument::as_text));
    let unmet_on = |device: &Device| {
        let judge = Judge::implied(config, device).allowing(allowances);
        Vec::from_iter(needs.iter().flat_map(|needs| judge.rule(needs).unmet))
    };
    let members = |item: &str| -> Vec<IpVersion> {
        let named = ocloc::ip_versions(runner, &command.tool, item);
        let list = named.is_empty().then(|| DeviceList::of(runner, &with_list(item))).flatten();
        list.map_or(named, |list| list.builds.iter().map(|build| build.ip_version).collect())
    };

    let mut narrowed =
        Narrowed { command: None, left_out: IndexSet::new(), unmet: BTreeSet::new() };
    let mut kept = Vec::new();
    for item in list.split(',').filter(|item| !item.is_empty()) {
        let devices: Vec<_> = match config.by_ocloc_name(item) {
            Some(device) => vec![(item.to_owned(), Some(device))],
            None => members(item)
                .into_iter()
                .map(|version| (version.to_string(), config.by_ip_version(version)))
                .collect(),
        };
        let is_able = |(_, device): &(_, Option<&Device>)| {
            device.is_none_or(|device| unmet_on(device).is_empty())
        };
        let (able, unable): (Vec<_>, Vec<_>) = devices.into_iter().partition(is_able);
        let unable: Vec<_> = unable.into_iter().filter_map(|(_, device)| device).collect();
        narrowed.unmet.extend(unable.iter().flat_map(|device| unmet_on(device)));
        match (able.is_empty(), unable.is_empty()) {
            (_, true) => kept.push(item.to_owned()),
            (true, false) => _ = narrowed.left_out.insert(item.to_owned()),
            (false, false) => {
                kept.extend(able.into_iter().map(|(name, _)| name));
                narrowed.left_out.extend(unable.iter().map(|device| device.name.clone()));
            }
        }
    }
    narrowed.command = (!kept.is_empty()).then(|| {
        let mut command = with_list(&kept.join(","));
        let is_stale = |three: &[Argument]| {
            three[0].is("-device_options")
                && narrowed.left_out.iter().any(|device| three[1].is(device))
        };
        while let Some(at) = command.arguments.windows(3).position(is_stale) {
            command.arguments.drain(at..at + 3);
        }
        command
    });
    (!narrowed.left_out.is_empty()).then_some(narrowed)
}

impl Narrowed {
    pub fn add_to(&self, report: &mut LinkFindings, kernels: &[impl AsRef<str>]) {
        let (devices, needs) = (join(&self.left_out, ", "), join(&self.unmet, " and "));
        let rest = if self.command.is_none() {
            "; no listed device is left, so the image is empty"
        } else {
            ""
        };
        let kernels = name_kernels(kernels);
        let message = format!("{kernels} left out for {devices}: the image needs {needs}{rest}");
        report.add_fault(Level::Note, message, format!("leaving out {kernels} for {devices}"));
    }
}
