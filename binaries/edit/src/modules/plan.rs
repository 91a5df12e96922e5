//! Keeps the members that given devices' drivers would take, and tells what the others lose. The
//! rules are those of `check`.

use std::collections::BTreeMap;
use std::path::Path;

use fatlink_catalog::library::{KernelIndex, family_of};
use fatlink_catalog::rules::module::{Choices, needed};
use fatlink_catalog::{Device, Outcome, module_images};
use fatlink_device_config::Family;
use fatlink_image_format::module::{MemberCode, Platform};
use fatlink_image_format::words::{count, join};
use fatlink_image_format::{Image, Modules, NvidiaCode, NvidiaKind};
use rayon::prelude::*;

use super::{ModuleShrinker, Pin, Repacked};
use crate::error::{FileError, Result};
use crate::report::{Change, Report};

pub struct Plan<'a> {
    /// For each module, whether each member is to stay.
    pub kept: Vec<Vec<bool>>,
    pub report: Report,
    /// Empty unless devices are named.
    images: Vec<Image<'a>>,
    /// The images that hold some kernels, and how many those are.
    groups: Vec<(Vec<u32>, usize)>,
}

pub fn stays(repacked: &[Repacked], image: &Image) -> bool {
    image.module_member().is_some_and(|member| repacked[member.module].kept[member.position])
}

fn is_portable(code: &MemberCode) -> bool {
    matches!(
        code,
        MemberCode::AmdSpirv | MemberCode::Nvidia(NvidiaCode { kind: NvidiaKind::Ptx { .. }, .. })
    )
}

impl<'a> Plan<'a> {
    pub fn new(shrinker: &ModuleShrinker, modules: &Modules<'a>, pins: &[Pin]) -> Result<Self> {
        let &ModuleShrinker { options, devices, .. } = shrinker;
        let kept = modules.all.iter().map(|module| vec![true; module.members().len()]).collect();
        let mut plan =
            Self { kept, report: Report::default(), images: Vec::new(), groups: Vec::new() };
        if options.drop_debug_info {
            plan.report.warnings.push("the debug info of CUDA and HIP code stays as it is".into());
        }
        if devices.is_empty() {
            return Ok(plan);
        }
        plan.images = module_images(Path::new("its modules"), modules).map_err(|error| {
            error
                .downcast()
                .map_or_else(|limit| FileError::Refused(limit.to_string()), FileError::Damaged)
        })?;
        let index = KernelIndex::new(&plan.images);
        let group =
            |(group, kernels): (_, Vec<_>)| (index.images_in(group).to_vec(), kernels.len());
        plan.groups = index.by_group().map(group).collect();

        let mut is_needed = vec![false; plan.images.len()];
        let (mut unserved, mut is_any_served) = (Vec::new(), BTreeMap::<Platform, bool>::new());
        for device in devices {
            for image in
                needed(&plan.images, device.description(), |module| pins[module] != Pin::Free)
            {
                is_needed[image] = true;
            }
            let worst = if options.native_only { Outcome::Native } else { Outcome::Jit };
            let is_served = plan.outcomes(device, |_| true).any(|(outcome, _)| outcome <= worst);
            // Functions and variables for other objects are worth keeping too.
            let is_served = is_served
                || plan.groups.is_empty()
                    && !needed(&plan.images, device.description(), |_| false).is_empty();
            let family = device.description().entry.family();
            let mut platforms = modules.all.iter().map(|module| module.platform());
            if let Some(platform) = platforms.find(|&platform| family_of(platform) == family) {
                *is_any_served.entry(platform).or_default() |= is_served;
                unserved.extend((!is_served).then(|| device.target()));
            }
            let may_be_served = plan.groups.is_empty()
                && modules.unread.iter().any(|code| family_of(code.platform) == family);
            plan.report
                .served
                .extend((is_served || may_be_served).then(|| device.target().to_owned()));
        }
        if !unserved.is_empty() && !plan.groups.is_empty() {
            plan.report.warnings.push(format!("it has nothing for {}", join(unserved, " or ")));
        }
        for (image, is_needed) in plan.images.iter().zip(is_needed) {
            let Some(member) = image.module_member() else { continue };
            // With nothing for the GPUs of its own vendor, the wrong file or device has been named.
            let is_mistake = is_any_served.get(&member.platform) == Some(&false);
            let is_wanted = is_needed && !(options.native_only && is_portable(&member.code));
            plan.kept[member.module][member.position] = is_wanted || is_mistake;
        }
        Ok(plan)
    }

    /// The outcome of each group, with its number of kernels.
    fn outcomes(
        &self,
        device: &Device,
        is_present: impl Fn(usize) -> bool,
    ) -> impl Iterator<Item = (Outcome, usize)> {
        let choices = Choices::new(&self.images, device.description(), is_present);
        self.groups
            .iter()
            .map(move |(holders, kernels)| (choices.fate(holders, true).outcome(), *kernels))
    }

    fn changes(&self, device: &Device, repacked: &[Repacked]) -> BTreeMap<Change, usize> {
        let after = self.outcomes(device, |image| stays(repacked, &self.images[image]));
        let mut changes = BTreeMap::new();
        for ((before, kernels), (after, _)) in self.outcomes(device, |_| true).zip(after) {
            if let Some(change) = Change::between(before, after) {
                *changes.entry(change).or_default() += kernels;
            }
        }
        changes
    }

    /// Fails if a named device loses anything that the user has not given up.
    pub fn finish(mut self, shrinker: &ModuleShrinker, repacked: &[Repacked]) -> Result<Report> {
        for device in shrinker.devices {
            let is_meant = |change| shrinker.options.native_only && change == Change::JitLost;
            if !self.changes(device, repacked).into_keys().all(is_meant) {
                return Err(FileError::Mismatch(format!(
                    "kernels fare worse on {}",
                    device.target()
                )));
            }
        }
        let whole = repacked
            .iter()
            .zip(&self.kept)
            .filter(|(module, kept)| module.pin == Pin::Whole && kept.contains(&false));
        if let number @ 1.. = whole.count() {
            let modules = count(number, "module");
            self.report
                .warnings
                .push(format!("nothing is dropped from {modules} that host code may point into"));
        }
        if self.groups.is_empty() {
            return Ok(self.report);
        }
        let gpus = shrinker
            .config
            .iter()
            .filter(|entry| matches!(entry.family(), Family::Nvidia | Family::Amd));
        let devices = Vec::from_iter(
            gpus.filter_map(|entry| Device::named(&entry.name, shrinker.config).ok()),
        );
        let losses = devices
            .par_iter()
            .map(|device| (device.target().to_owned(), self.changes(device, repacked)));
        let losses: Vec<_> = losses.filter(|(_, changes)| !changes.is_empty()).collect();
        Ok(Report { losses: losses.into_iter().collect(), ..self.report })
    }
}
