//! Shrinks one input: a host file, or each of those in a wheel.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use fatlink_catalog::Device;
use fatlink_catalog::wheel::is_wheel;
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::words::{bytes, count, join};
use fatlink_image_format::{Binary, BinaryKind, Image};

use crate::code::{Action, Compression, Keep};
use crate::error::{Cause, Error, Result};
use crate::plan::devices::{self, Coverage};
use crate::plan::runtime::{Runtime, is_linked_at_run_time};
use crate::publish::Destination;
use crate::report::{Change, Report, Tally};
use crate::rewrite::{self, Rewrite};
use crate::source::Source;
use crate::verify::HostFile;
use crate::wheel::Wheel;
use crate::{Options, Progress};

/// With no `output` it is a dry run, which does all the work in a temporary file.
pub fn shrink(
    input: &Path,
    output: Option<&Path>,
    options: &Options,
    config: &Arc<DeviceConfig>,
    progress: Progress,
) -> std::result::Result<Report, Error> {
    let devices = options.devices.iter().map(|name| Device::named(name, config));
    let devices = devices.collect::<std::result::Result<_, _>>()?;
    let source = Source(fatlink_files::read(input)?);
    let destination = Destination::new(input, output)?;
    let compression = Compression { level: options.level, is_for_zip: is_wheel(&source) };
    let folder = &destination.folder;
    let shrinker = Shrinker { options, compression, devices, config, folder, progress };
    let report = destination.publish(input, |copy| {
        let mut report = match is_wheel(&source) {
            true => shrinker.wheel(&source, destination.file(), copy)?,
            false => shrinker.lone_file(&source, copy)?,
        };
        shrinker.check_request(&report)?;
        for device in shrinker.devices.iter().map(Device::target) {
            let lost = report.losses.get(device).and_then(|it| it.get(&Change::JitLost));
            report.warnings.extend(lost.map(|&kernels| {
                let kernels = count(kernels, "kernel");
                format!("{device} loses {kernels} that it would have compiled at run time")
            }));
        }
        Ok(report)
    })?;
    Ok(Report { output: destination.path, ..report })
}

struct Shrinker<'s> {
    options: &'s Options,
    compression: Compression,
    devices: Vec<Device>,
    config: &'s Arc<DeviceConfig>,
    /// For temporary files.
    folder: &'s Path,
    progress: Progress<'s>,
}

impl Shrinker<'_> {
    /// A host file that is not in a wheel.
    fn lone_file(&self, source: &Source, output: &mut File) -> Result<Report> {
        let binary = rewrite::read(source, "shrink")?;
        let mut report = self.host_file(source, &binary, output)?;
        let Tally { images, size_before, size_after, .. } = report.total;
        let is_linked = matches!(binary.kind, BinaryKind::Program | BinaryKind::SharedLibrary);
        if is_linked && images > 0 && size_after >= size_before && report.warnings.is_empty() {
            let cause = "a linked file gains only where its device code frees two or three pages";
            report.warnings.push(format!("it is no smaller, because {cause}"));
        }
        Ok(report)
    }

    /// `path` is where `output` will go.
    fn wheel(&self, source: &Source, path: Option<&Path>, output: &mut File) -> Result<Report> {
        let wheel = Wheel::open(source, self.folder, self.progress)?;
        let shrunk = wheel.rewrite(path, output, |_, member, copy| {
            self.host_file(member, &rewrite::read(member, "shrink")?, copy)
        })?;
        let mut report = Report::default();
        shrunk.members.into_iter().for_each(|(name, member)| report.add_member(&name, member));
        report.warnings.extend(shrunk.warnings);
        report.total.size_before = source.len() as u64;
        report.total.size_after = output.metadata()?.len();
        report.warnings.extend(growth_of_download(&report));
        Ok(report)
    }

    fn host_file(&self, source: &Source, binary: &Binary, output: &mut File) -> Result<Report> {
        let Self { options, compression, devices, config, folder, progress } = self;
        let (input, mut report) = (HostFile { source, binary }, Report::default());
        if binary.unlinked.iter().any(|code| !code.dropped) {
            let advice = "device code that is not linked yet stays as it is; `fatlink prune` drops its targets";
            if binary.images.is_empty() {
                return Err(Cause::Refused(format!("it holds no images, and {advice}")));
            }
            report.warnings.push(advice.into());
        }
        if binary.images.is_empty() {
            return Ok(report);
        }

        let runtime = options.compress.then(|| Runtime::of(source, binary, options.release));
        report.warnings.extend(runtime.as_ref().and_then(|it| it.obstacle(&binary.images)));
        let everything = |image: &Image| Keep {
            binaries: None,
            drops_spirv: options.drop_spirv && !is_linked_at_run_time(image),
            drops_debug_info: options.drop_debug_info,
            compresses: runtime.as_ref().is_some_and(|it| it.decompresses(image)),
        };
        let can_cost_kernels = options.drop_spirv || !devices.is_empty();
        let coverage = can_cost_kernels.then(|| Coverage::of(input, config)).transpose()?;
        let actions = match coverage.as_ref().filter(|_| !devices.is_empty()) {
            Some(coverage) => {
                let served = devices
                    .iter()
                    .filter(|it| coverage.serves(binary.images.len(), it, options.native_only));
                report.served = served.map(|device| device.target().to_owned()).collect();
                devices::actions(input, coverage, devices, options, everything)?
            }
            None => binary.images.iter().map(|image| Action::Keep(everything(image))).collect(),
        };

        let rewrite = Rewrite {
            input,
            actions: &actions,
            keeps_unlinked: &mut |_| true,
            is_only_for_size: !can_cost_kernels && !options.drop_debug_info,
            compression: *compression,
            folder,
            progress: *progress,
        };
        report.total = rewrite.write(output, |copy| {
            if let Some(coverage) = &coverage {
                let copy = &Coverage::of(copy, config)?;
                devices
                    .iter()
                    .try_for_each(|it| coverage.check_kept(copy, it, options.native_only))?;
                report.losses = coverage.losses(copy, config);
            }
            Ok(())
        })?;
        Ok(report)
    }

    /// A copy with no code for a named device is a mistake, such as the wrong file or name.
    fn check_request(&self, report: &Report) -> Result<()> {
        if report.total.images == 0 {
            let nothing = "it holds no SYCL device code that can be shrunk".to_owned();
            return Err(Cause::Refused(join([&nothing].into_iter().chain(&report.warnings), "; ")));
        }
        match self.devices.iter().find(|it| !report.served.iter().any(|name| name == it.target())) {
            Some(device) => {
                let code = if self.options.native_only { "native code" } else { "code" };
                Err(Cause::Refused(format!("it holds no {code} that {} can use", device.target())))
            }
            None => Ok(()),
        }
    }
}

fn growth_of_download(report: &Report) -> Option<String> {
    let Tally { size_before, size_after, compressed, .. } = report.total;
    if size_after <= size_before {
        return None;
    }
    let members = report.members.iter();
    let saved = members.map(|(_, member)| member.size_before.saturating_sub(member.size_after));
    let [saved, before, after] = [saved.sum(), size_before, size_after].map(bytes);
    let why = match compressed {
        0 => "",
        _ => {
            ", because zip packs plain images together better; --level 19 narrows that, and \
             --no-compress avoids it"
        }
    };
    Some(format!(
        "the wheel installs {saved} smaller, but its download grows from {before} to {after}{why}"
    ))
}
