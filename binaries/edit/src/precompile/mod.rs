//! Adds native code to built files, from the SPIR-V or PTX in them.
//!
//! An input is read twice. First each host file gets a `plan`, whose back-end runs go on one list
//! for the whole input, so that no file waits for another. When those `builds` are done, `write`
//! makes each file's copy.
//!
//! | File | Decides |
//! |---|---|
//! | `plan` | What each device would compile at run time |
//! | `twin` | Whether SPIR-V may get a native image beside it, and that image's properties |
//! | `imports` | What the runtime would link with that SPIR-V |
//! | `intel_gpu`, `nvidia` | What is compiled for a vendor's container, and how it gets in there |

mod builds;
mod imports;
mod intel_gpu;
mod nvidia;
mod plan;
mod report;
mod twin;
mod write;

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use fatlink_back_ends::{Runner, Slots, Toolchain, children};
use fatlink_catalog::Device;
use fatlink_device_config::{DeviceConfig, Family};
use fatlink_image_format::Release;
use fatlink_image_format::wheel::is_wheel;
use fatlink_image_format::words::{count, join};

use self::builds::Builds;
use self::plan::Plan;
pub use self::report::{DeviceTally, Obstacle, Precompiled, StillJit};
use self::write::Writer;
use crate::code::Compression;
use crate::error::{Error, FileError, Result};
use crate::folder::{Folder, may_hold_device_code};
use crate::publish::{Destination, unwritable};
use crate::source::Source;
use crate::wheel::{Visited, Wheel};
use crate::{DEFAULT_LEVEL, Progress};

pub struct Precompile<'p> {
    /// Code can be precompiled for each, and at most one is a CPU.
    pub devices: &'p [Device],
    /// If it is given, only the images are compiled that have a kernel which passes it.
    pub kernels: Option<&'p (dyn Fn(&str) -> bool + Sync)>,
    pub compress: bool,
    /// Whether new Intel GPU images go to every GPU. That fails on other vendors' OpenCL GPUs.
    pub unrestricted: bool,
    /// The oldest runtime that will load the file, where the file does not tell.
    pub release: Option<Release>,
    /// Whether it is an error if a kernel stays JIT.
    pub strict: bool,
    pub config: &'p Arc<DeviceConfig>,
    pub toolchain: &'p Toolchain,
    pub runner: &'p Runner,
    pub slots: &'p Slots,
    /// Counts the bytes that the back ends are given.
    pub progress: Progress<'p>,
}

fn family(device: &Device) -> Family {
    device.description().entry.family()
}

/// The hash of each host file, and its plan.
type Plans = Vec<(blake3::Hash, Plan)>;

fn hash(file: &Source) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    file.stream(file, |chunk| hasher.write_all(chunk))?;
    Ok(hasher.finalize())
}

impl Precompile<'_> {
    /// With no `output` it is a dry run, which starts no back end.
    pub fn run(
        &self,
        input: &Path,
        output: Option<&Path>,
    ) -> std::result::Result<Precompiled, Error> {
        if input.is_dir() {
            return self.folder(input, output);
        }
        let source = &Source(fatlink_files::read(input)?);
        let destination = Destination::new(input, output)?;
        let report = destination.publish(input, |copy| {
            let mut builds = Builds::new(&destination.folder)?;
            let phase = self.runner.timeline().phase("reading");
            let Visited { members, warnings } = self.read(source, &destination, &builds)?;
            drop(phase);
            let plans = Vec::from_iter(members.into_iter().map(|(_, plan)| plan));
            let mut report = self.build(&plans, &mut builds, warnings, output.is_none())?;
            report.size_before = source.len() as u64;
            if output.is_none() {
                return Ok(report);
            }
            let _phase = self.runner.timeline().phase("writing");
            report.add(&self.write(source, &destination, copy, &plans, &builds)?);
            if copy.metadata()?.len() == 0 {
                source.stream(source, |chunk| copy.write_all(chunk))?;
            }
            report.size_after = Some(copy.metadata()?.len());
            self.check_strictly(&report).map(|()| report)
        })?;
        Ok(Precompiled { output: destination.path, ..report })
    }

    fn folder(
        &self,
        input: &Path,
        output: Option<&Path>,
    ) -> std::result::Result<Precompiled, Error> {
        let failure = |cause: FileError| cause.in_file(input);
        let mut folder = Folder::open(input, output)?;
        let whole = output.map(|output| Path::new(".").join(output));
        let nearest =
            whole.as_ref().and_then(|output| output.ancestors().find(|path| path.is_dir()));
        let temporary = nearest.map_or_else(std::env::temp_dir, Path::to_owned);
        let mut builds = Builds::new(&temporary).map_err(|error| unwritable(&temporary, error))?;

        let phase = self.runner.timeline().phase("reading");
        let read = Folder::open(input, None)?
            .rewrite(may_hold_device_code, |file, destination, _| {
                Ok((file.len() as u64, self.read(file, destination, &builds)?))
            })?;
        drop(phase);
        let (mut plans, mut warnings, mut size) = (Plans::new(), read.warnings, 0);
        for (name, (bytes, file)) in read.members {
            size += bytes;
            plans.extend(file.members.into_iter().map(|(_, plan)| plan));
            warnings.extend(file.warnings.iter().map(|warning| format!("{name}: {warning}")));
        }
        let mut report =
            self.build(&plans, &mut builds, warnings, output.is_none()).map_err(failure)?;
        report.size_before = size;
        if output.is_none() {
            return Ok(report);
        }

        let _phase = self.runner.timeline().phase("writing");
        let written = folder.rewrite(may_hold_device_code, |file, destination, copy| {
            let report = self.write(file, destination, copy, &plans, &builds)?;
            Ok((copy.metadata()?.len(), file.len() as u64, report))
        })?;
        for (_, (after, before, own)) in &written.members {
            size = if *after == 0 { size } else { size + after - before };
            report.add(own);
        }
        report.warn(written.warnings);
        self.check_strictly(&report).map_err(failure)?;
        folder.finish()?;
        Ok(Precompiled { output: output.map(Path::to_owned), size_after: Some(size), ..report })
    }

    /// Plans for a host file, or for those in a wheel.
    fn read(
        &self,
        source: &Source,
        destination: &Destination,
        builds: &Builds,
    ) -> Result<Visited<(blake3::Hash, Plan)>> {
        let plan = |file: &Source| {
            children::check()?;
            Ok((hash(file)?, Plan::new(self, builds, file)?))
        };
        if is_wheel(source) {
            return Wheel::open(source, &destination.folder, &|_| {})?
                .map(|_, member| plan(member));
        }
        Ok(Visited { members: vec![(String::new(), plan(source)?)], warnings: Vec::new() })
    }

    /// Returns the report so far, which counts kernels only in a dry run.
    fn build(
        &self,
        plans: &Plans,
        builds: &mut Builds,
        warnings: Vec<String>,
        is_dry_run: bool,
    ) -> Result<Precompiled> {
        let foresee = |builds: &Builds| {
            let mut report = Precompiled::new(self.devices, builds, warnings.clone());
            plans.iter().for_each(|(_, plan)| report.add(&plan.foreseen(builds)));
            report
        };
        let foreseen = foresee(builds);
        check_request(plans, &foreseen, self.kernels.is_none())?;
        self.check_strictly(&foreseen)?;
        // So far each warning is of code that stays as it is, whose kernels are in no count.
        if self.strict
            && let Some(warning) = foreseen.warnings.first()
        {
            let cause = format!("kernels may still be compiled at run time: {warning}");
            return Err(FileError::Refused(cause));
        }
        if is_dry_run {
            return Ok(foreseen);
        }
        let _phase = self.runner.timeline().phase("back ends");
        builds.run(self)?;
        self.check_strictly(&foresee(builds))?;
        Ok(Precompiled::new(self.devices, builds, warnings))
    }

    /// Writes nothing for a host file that gains nothing.
    fn write(
        &self,
        source: &Source,
        destination: &Destination,
        copy: &mut File,
        plans: &Plans,
        builds: &Builds,
    ) -> Result<Precompiled> {
        let compression = Compression { level: DEFAULT_LEVEL, is_for_zip: is_wheel(source) };
        let writer = Writer { request: self, builds, compression, folder: &destination.folder };
        let write = |file: &Source, copy: &mut File| {
            let hash = hash(file)?;
            // A file with no plan has been warned of.
            let plan = plans.iter().find(|(own, _)| *own == hash);
            let report = plan.map(|(_, plan)| writer.write(file, plan, copy)).transpose()?;
            children::check()?;
            Ok(report.unwrap_or_default())
        };
        if !is_wheel(source) {
            return write(source, copy);
        }
        let wheel = Wheel::open(source, &destination.folder, &|_| {})?;
        let written = wheel.rewrite(destination.file(), copy, |_, file, copy| write(file, copy))?;
        let mut report = Precompiled::of_devices(self.devices);
        written.members.iter().for_each(|(_, own)| report.add(own));
        report.warn(written.warnings);
        children::check()?;
        Ok(report)
    }

    fn wants(&self, kernel: &str) -> bool {
        self.kernels.is_none_or(|passes| passes(kernel))
    }

    fn check_strictly(&self, report: &Precompiled) -> Result<()> {
        if !self.strict {
            return Ok(());
        }
        match report.devices.iter().find_map(|tally| Some((&tally.device, tally.jit.first()?))) {
            Some((device, StillJit { kernels, reason, .. })) => Err(FileError::Refused(format!(
                "{device} would still compile {} at run time, because {reason}",
                count(*kernels, "kernel")
            ))),
            None => Ok(()),
        }
    }
}

/// An input with nothing for a named device is a mistake, such as the wrong file or name.
fn check_request(plans: &Plans, foreseen: &Precompiled, wants_all: bool) -> Result<()> {
    let cause = if plans.iter().all(|(_, plan)| !plan.has_code) {
        "it holds no device code that can be precompiled".to_owned()
    } else if let Some(tally) = foreseen.devices.iter().find(|tally| tally.kernels() == 0) {
        let filter = if wants_all { "" } else { " for a kernel with such a name" };
        format!("it holds no code that {} can use{filter}", tally.device)
    } else {
        return Ok(());
    };
    Err(FileError::Refused(join([&cause].into_iter().chain(&foreseen.warnings), "; ")))
}
