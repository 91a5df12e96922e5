//! Shrinks one input: a host file, or each of those in a wheel or a folder.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use fatlink_catalog::{Decompression, Device, Rebuild, is_linked_at_run_time};
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::wheel::is_wheel;
use fatlink_image_format::words::{bytes, count, join};
use fatlink_image_format::{Binary, BinaryKind, Image, Modules};

use crate::code::{Action, Compression, Keep};
use crate::error::{Error, FileError, Result};
use crate::folder::{Folder, may_hold_device_code};
use crate::modules::ModuleShrinker;
use crate::plan::bundles;
use crate::plan::devices::{self, JudgedFile};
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
    let request = Request { options, devices, config, progress };
    if input.is_dir() {
        return request.folder(input, output);
    }
    let source = Source(fatlink_files::read(input)?);
    let destination = Destination::new(input, output)?;
    let report = destination.publish(input, |copy| {
        let mut report = request.file(&source, &destination, copy)?;
        request.check(&report)?;
        request.warn_of_lost_jit(&mut report);
        Ok(report)
    })?;
    Ok(Report { output: destination.path, ..report })
}

struct Request<'r> {
    options: &'r Options,
    devices: Vec<Device>,
    config: &'r Arc<DeviceConfig>,
    progress: Progress<'r>,
}

impl Request<'_> {
    /// A host file or a wheel.
    fn file(&self, source: &Source, destination: &Destination, copy: &mut File) -> Result<Report> {
        let &Self { options, ref devices, config, progress } = self;
        let compression = Compression { level: options.level, is_for_zip: is_wheel(source) };
        let folder = &destination.folder;
        let shrinker = Shrinker { options, compression, devices, config, folder, progress };
        if is_wheel(source) {
            shrinker.wheel(source, destination.file(), copy)
        } else {
            shrinker.lone_file(source, copy)
        }
    }

    /// A file with nothing for any named device stays, so a wrong name destroys nothing.
    fn folder(&self, input: &Path, output: Option<&Path>) -> std::result::Result<Report, Error> {
        let mut folder = Folder::open(input, output)?;
        let shrunk = folder.rewrite(may_hold_device_code, |source, destination, copy| {
            let report = self.file(source, destination, copy)?;
            if report.served.is_empty() && report.total.images > 0 {
                self.check(&report)?;
            }
            Ok(report)
        })?;
        let mut report = Report { output: output.map(Path::to_owned), ..Report::default() };
        for (name, member) in shrunk.members {
            report.total.size_before += member.total.size_before;
            report.total.size_after += member.total.size_after;
            report.add_member(&name, member);
        }
        report.warnings.extend(shrunk.warnings);
        if let Err(cause) = self.check(&report) {
            if report.total.images == 0 {
                return Err(cause.in_file(input));
            }
            // Files have been replaced, for the other devices.
            report.warnings.push(cause.to_string());
        }
        self.warn_of_lost_jit(&mut report);
        folder.finish()?;
        Ok(report)
    }

    fn warn_of_lost_jit(&self, report: &mut Report) {
        for device in self.devices.iter().map(Device::target) {
            let lost = report.losses.get(device).and_then(|changes| changes.get(&Change::JitLost));
            report.warnings.extend(lost.map(|&kernels| {
                let kernels = count(kernels, "kernel");
                format!("{device} loses {kernels} that it would have compiled at run time")
            }));
        }
    }

    /// A copy with no code for a named device is a mistake, such as the wrong file or name.
    fn check(&self, report: &Report) -> Result<()> {
        if report.total.images == 0 {
            let nothing = "it holds no device code that can be shrunk".to_owned();
            return Err(FileError::Refused(join(
                [&nothing].into_iter().chain(&report.warnings),
                "; ",
            )));
        }
        match self
            .devices
            .iter()
            .find(|device| !report.served.iter().any(|name| name == device.target()))
        {
            Some(device) => {
                let code = if self.options.native_only { "native code" } else { "code" };
                Err(FileError::Refused(format!(
                    "it holds no {code} that {} can use",
                    device.target()
                )))
            }
            None => Ok(()),
        }
    }
}

struct Shrinker<'s> {
    options: &'s Options,
    compression: Compression,
    devices: &'s [Device],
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

    /// CUDA and HIP come first, and SYCL's editor then takes their copy as its input.
    fn host_file(&self, source: &Source, binary: &Binary, output: &mut File) -> Result<Report> {
        let modules = source.releasing(|| Modules::find(source, binary))?;
        let &Self { options, devices, config, folder, progress, .. } = self;
        let shrinker = ModuleShrinker { options, devices, config, folder, progress };
        let input = HostFile { source, binary };
        let mut report = if modules.all.is_empty() {
            self.sycl(source, binary, output)?
        } else if binary.images.is_empty() {
            shrinker.shrink(input, &modules, output)?
        } else {
            let mut between = tempfile::tempfile_in(folder)?;
            let mut report = shrinker.shrink(input, &modules, &mut between)?;
            let between = Source::of(&between)?;
            let second = self.sycl(&between, &Binary::read(&between)?, output)?;
            report.total.size_after = second.total.size_after;
            report.add(second);
            report
        };
        report.warnings.extend(modules.unread.iter().map(ToString::to_string));
        Ok(report)
    }

    fn sycl(&self, source: &Source, binary: &Binary, output: &mut File) -> Result<Report> {
        let Self { options, compression, devices, config, folder, progress } = self;
        let (input, mut report) = (HostFile { source, binary }, Report::default());
        if binary.unlinked.iter().any(|code| !code.dropped) {
            let advice = "device code that is not linked yet stays as it is; `fatlink prune` drops its targets";
            if binary.images.is_empty() {
                return Err(FileError::Refused(format!("it holds no images, and {advice}")));
            }
            report.warnings.push(advice.into());
        }
        if binary.images.is_empty() {
            return Ok(report);
        }

        let runtime = options.compress.then(|| Decompression::of(binary, options.release));
        report
            .warnings
            .extend(runtime.as_ref().and_then(|runtime| runtime.obstacle(&binary.images)));
        let everything = |image: &Image| Keep {
            binaries: None,
            drops_spirv: options.drop_spirv && !is_linked_at_run_time(image),
            drops_debug_info: options.drop_debug_info,
            compresses: runtime.as_ref().is_some_and(|runtime| runtime.takes(image)),
        };
        let can_cost_kernels = options.drop_spirv || !devices.is_empty();
        let coverage = can_cost_kernels.then(|| JudgedFile::of(input, config)).transpose()?;
        if devices.is_empty() && coverage.as_ref().is_some_and(JudgedFile::needs_spirv_for_opencl) {
            let why = fatlink_report::reason::rebuild(Rebuild::Bindless);
            report
                .warnings
                .push(format!("some of its code will load only through Level Zero: {why}"));
        }
        let mut actions = match coverage.as_ref() {
            Some(coverage) if !devices.is_empty() => {
                let served = devices.iter().filter(|device| {
                    coverage.serves(binary.images.len(), device, options.native_only)
                });
                report.served = served.map(|device| device.target().to_owned()).collect();
                devices::actions(input, coverage, devices, options, everything)?
            }
            _ => binary.images.iter().map(|image| Action::Keep(everything(image))).collect(),
        };

        if let Some(coverage) = &coverage
            && let spared @ 1.. = bundles::spare(binary, coverage, devices, config, &mut actions)
        {
            report.warnings.push(format!(
                "the SPIR-V stays in {}, since the runtime builds those for the kernel bundles of other GPUs too",
                count(spared, "image")
            ));
        }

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
                let copy = &JudgedFile::of(copy, config)?;
                devices.iter().try_for_each(|device| {
                    coverage.check_kept(copy, device, options.native_only)
                })?;
                report.losses = coverage.losses(copy, config);
            }
            Ok(())
        })?;
        Ok(report)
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
