//! Keeps what given devices can use, and tells what the others lose. The rules are those of `check`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use fatlink_catalog::library::{Code, Form};
use fatlink_catalog::rules::{fitting_members, rebuilt_by_default, usability};
use fatlink_catalog::{
    Catalog, Device, DeviceCode, Library, Outcome, Runtime, Usability, Verdicts,
    is_linked_at_run_time, library,
};
use fatlink_device_config::{DeviceConfig, Family};
use fatlink_image_format::layout::target_strings;
use fatlink_image_format::{AspectId, Image, intel_gpu_members};
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Options;
use crate::code::{Action, Keep};
use crate::error::{FileError, Result};
use crate::report::{Change, Losses};
use crate::verify::HostFile;

/// A file as the rules see it.
pub struct JudgedFile {
    catalog: Catalog,
    /// The runtime that edits must also be safe for. An object that names none may yet be linked
    /// with the SYCL runtime, which takes less than libfatlink.
    strictest: Option<Runtime>,
}

impl JudgedFile {
    pub fn of(file: HostFile, config: &Arc<DeviceConfig>) -> Result<Self> {
        let summarize = || {
            let code = DeviceCode::of_binary(Path::new(""), file.source, file.binary.clone());
            code.map(|code| Library::summarize(&code, config))
        };
        let library = file
            .source
            .releasing(summarize)
            .map_err(|error| FileError::Refused(format!("{error:#}")))?;
        let strictest = file.binary.needed.is_empty().then_some(Runtime::Sycl);
        Ok(Self { catalog: Catalog::new(vec![library]), strictest })
    }

    /// Each kernel's outcome, and whether it is certain.
    fn outcomes(
        &self,
        device: &Device,
        runtime: Option<Runtime>,
    ) -> FxHashMap<&str, (Outcome, bool)> {
        let verdicts = self.catalog.verdicts(device, runtime);
        let each = verdicts.by_kernel().into_iter();
        each.map(|(kernel, group)| (kernel, (group.outcome, group.verdict.reason.doubt.is_none())))
            .collect()
    }

    pub fn verdicts(&self, device: &Device) -> Verdicts<'_> {
        self.catalog.verdicts(device, self.strictest)
    }

    pub fn usability(&self, image: usize, device: &Device) -> Usability {
        usability(&self.image(image), device.description())
    }

    pub(super) fn image(&self, number: usize) -> library::Image {
        library::Image::new(&self.catalog.libraries()[0], number as u32)
    }

    /// Whether some binary that OpenCL must rebuild has the SPIR-V for that.
    pub fn needs_spirv_for_opencl(&self) -> bool {
        let needs = |code: &Code| matches!(code, Code::IntelGpu(binary) if binary.is_bindless && binary.spirv_bytes.is_some());
        let mut images = self.catalog.libraries()[0].images();
        images.any(|image| {
            image.members().iter().flatten().flat_map(|members| &members.codes).any(needs)
        })
    }

    pub fn serves(&self, images: usize, device: &Device, native_only: bool) -> bool {
        (0..images).any(|image| match self.usability(image, device) {
            Usability::Usable { native, .. } => !native_only || !native.is_empty(),
            Usability::OtherDevice | Usability::Unsupported => false,
        })
    }

    /// How many kernels fare worse in `copy` on `device`.
    fn changes(
        &self,
        copy: &Self,
        device: &Device,
        runtime: Option<Runtime>,
    ) -> BTreeMap<Change, usize> {
        let mut changes = BTreeMap::new();
        let mut before = self.outcomes(device, runtime);
        before.retain(|_, (outcome, _)| matches!(outcome, Outcome::Native | Outcome::Jit));
        let after =
            if before.is_empty() { FxHashMap::default() } else { copy.outcomes(device, runtime) };
        for (kernel, (before, _)) in before {
            let after = after.get(kernel).map_or(Outcome::NoImage, |(outcome, _)| *outcome);
            if let Some(change) = Change::between(before, after) {
                *changes.entry(change).or_default() += 1;
            }
        }
        changes
    }

    /// Fails if `device` loses anything that the user has not given up.
    pub fn check_kept(&self, copy: &Self, device: &Device, native_only: bool) -> Result<()> {
        let is_meant = |change| native_only && change == Change::JitLost;
        match [None, self.strictest]
            .into_iter()
            .flat_map(|runtime| self.changes(copy, device, runtime).into_keys())
            .all(is_meant)
        {
            true => Ok(()),
            false => Err(FileError::Mismatch(format!("kernels fare worse on {}", device.target()))),
        }
    }

    /// A device of `family` on which some kernel fares worse in `copy`.
    pub fn loser(&self, copy: &Self, family: Family, config: &DeviceConfig) -> Option<String> {
        let names = config.iter().filter(|entry| entry.family() == family).map(|entry| &entry.name);
        let devices = Vec::from_iter(names.filter_map(|name| Device::named(name, config).ok()));
        let loser =
            devices.par_iter().find_first(|device| !self.changes(copy, device, None).is_empty());
        loser.map(|device| device.target().to_owned())
    }

    /// For every device of the table.
    pub fn losses(&self, copy: &Self, config: &DeviceConfig) -> Losses {
        let all: Vec<_> =
            config.iter().filter_map(|entry| Device::named(&entry.name, config).ok()).collect();
        let of = |device: &Device| (device.target().to_owned(), self.changes(copy, device, None));
        let all: Vec<_> = all.par_iter().map(of).collect();
        all.into_iter().filter(|(_, changes)| !changes.is_empty()).collect()
    }
}

/// `everything` is what stays of an image that every device needs.
pub fn actions(
    input: HostFile,
    coverage: &JudgedFile,
    devices: &[Device],
    options: &Options,
    everything: impl Fn(&Image) -> Keep,
) -> Result<Vec<Action>> {
    let images = &input.binary.images;
    let outcomes: Vec<_> =
        devices.iter().map(|device| coverage.outcomes(device, coverage.strictest)).collect();
    let stand_ins = images.iter().filter(|image| image.has_default_constants());
    let with_defaults: FxHashSet<_> = stand_ins.flat_map(|image| &image.entries).collect();
    let (mut actions, mut may_be_placeholder) = (Vec::new(), Vec::new());
    for (number, image) in images.iter().enumerate() {
        let (mut binaries, mut needs_jit, mut is_unsupported) = (BTreeSet::new(), false, false);
        let (handle, mut portable) = (coverage.image(number), BTreeSet::new());
        let is_spare_spirv = options.drop_spirv
            && image.sycl().target_string == target_strings::SPIRV
            && !is_linked_at_run_time(image);
        for (device, outcomes) in devices.iter().zip(&outcomes) {
            let is_native = |kernel: &str| outcomes.get(kernel) == Some(&(Outcome::Native, true));
            let is_jit = |kernel: &str| matches!(outcomes.get(kernel), Some((Outcome::Jit, _)));
            let fitting = |form| fitting_members(&handle, form, device.description());
            match coverage.usability(number, device) {
                Usability::OtherDevice => {}
                _ if is_spare_spirv
                    && !image.entries.iter().any(|kernel| with_defaults.contains(kernel))
                    && !image.entries.is_empty()
                    && image.entries.iter().all(|kernel| is_native(kernel)) => {}
                Usability::Unsupported
                    if may_be_emulated(image, device, options)
                        && Form::ALL.into_iter().any(|form| !fitting(form).is_empty()) =>
                {
                    needs_jit = true;
                    binaries.extend(fitting(Form::Native));
                }
                Usability::Unsupported => is_unsupported = true,
                Usability::Usable { native, jit } => {
                    // As in `check`, an early stepping that would compile the SPIR-V does not count.
                    let is_judged_native =
                        !native.is_empty() && !image.entries.iter().any(|kernel| is_jit(kernel));
                    needs_jit |= jit && !is_judged_native;
                    binaries.extend(native);
                    portable.extend(fitting(Form::Portable));
                    if everything(image).drops_spirv
                        && let Some(why) = rebuilt_by_default(&handle, device.description())
                    {
                        let (device, why) = (device.target(), fatlink_report::reason::rebuild(why));
                        return Err(FileError::Refused(format!(
                            "{device} needs the SPIR-V that --drop-spirv would remove: {why}"
                        )));
                    }
                }
            }
        }
        // Without this image, the runtime would take the stand-in whatever constants are set.
        let has_stand_in = image.sycl().target_string == target_strings::SPIRV
            && image.entries.iter().any(|kernel| with_defaults.contains(kernel));
        let gives_up_jit =
            needs_jit && options.native_only && !is_linked_at_run_time(image) && !has_stand_in;
        let needs_jit = needs_jit && !gives_up_jit;
        // The runtime would try to build an empty image, and not look for the kernel elsewhere.
        may_be_placeholder.push(!gives_up_jit);
        let mut keep = everything(image);
        actions.push(if needs_jit || !binaries.is_empty() {
            keep.drops_spirv &= !needs_jit;
            // PTX stays beside the cubins, as SPIR-V does beside Intel's binaries.
            let is_whole =
                needs_jit && portable.is_empty() && !has_shared_spirv(image).unwrap_or(false);
            if needs_jit || !options.native_only {
                binaries.extend(portable);
            }
            keep.binaries = (!is_whole).then_some(binaries);
            input.source.release(image.stored);
            Action::Keep(keep)
        } else if !is_unsupported || gives_up_jit {
            Action::Drop
        } else if image.is_placeholder() {
            Action::Keep(keep)
        } else {
            // The runtime checks the requirements first, and names the one that is not met.
            Action::Placeholder
        });
    }
    keep_every_kernel_known(images, &mut actions, &may_be_placeholder);
    Ok(actions)
}

/// Intel's driver can be told at run time to emulate fp64, and then compiles such an image's SPIR-V.
fn may_be_emulated(image: &Image, device: &Device, options: &Options) -> bool {
    let mut needs = image.requirements();
    needs.aspects.retain(|&aspect| aspect != AspectId::FP64);
    let entry = &device.description().entry;
    !(options.drop_spirv || options.native_only || image.is_placeholder())
        && entry.family() == Family::IntelGpu
        && !entry.evaluate(&needs).is_no()
}

/// Whether it is an archive with a member that holds SPIR-V for all devices.
pub(super) fn has_shared_spirv(image: &Image) -> Result<bool> {
    Ok(image.read_code(|code| {
        let members = intel_gpu_members(code)?;
        Ok(members.iter().any(|member| {
            !member.name.is_empty() && member.arch.is_none() && member.spirv.is_some()
        }))
    })?)
}

/// For a kernel in no image at all, `is_compatible` throws instead of answering no.
fn keep_every_kernel_known(images: &[Image], actions: &mut [Action], may_be_placeholder: &[bool]) {
    let kept = images.iter().zip(&*actions).filter(|(_, action)| **action != Action::Drop);
    let mut known: FxHashSet<_> = kept.flat_map(|(image, _)| &image.entries).collect();
    for ((image, action), &may) in images.iter().zip(actions).zip(may_be_placeholder) {
        if may && image.kernels().any(|kernel| !known.contains(kernel)) {
            *action = Action::Placeholder;
            known.extend(&image.entries);
        }
    }
}
