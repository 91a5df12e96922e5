//! Decides which of a module's images the stock runtime gets to see.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use fatlink_device_config::{DeviceConfig, Family};
use rustc_hash::FxHashSet;

use crate::device::Device;
use crate::drivers::{cuda, opencl};
use crate::fallback::{Fallback, report};
use crate::messages;
use fatlink_catalog::Refusal;
use fatlink_catalog::fork::Lazy;
use fatlink_catalog::library::{Condition, Form, GroupId, Image, Library};
use fatlink_catalog::rules::sycl::runtime_accepts;
use fatlink_catalog::rules::{Candidate, Plan, Question, Route, Runtime, Setting, assess};

#[derive(Debug, PartialEq, Eq)]
pub enum Pass {
    Whole,
    /// Up to two copies, each with a mark for every entry that it keeps.
    Part {
        usable: Option<Vec<bool>>,
        /// Kernels that no device can run. The runtime must still know their names, or it throws
        /// where it should answer no.
        named: Option<Vec<bool>>,
    },
}

pub struct Winners<'a> {
    library: &'a Arc<Library>,
    devices: Vec<Device>,
    fallback: Fallback,
    /// For each group, the images that stay.
    kept: Vec<FxHashSet<u32>>,
}

/// Starting a driver is slow, so only those that the module has code for are asked.
fn devices_for(library: &Arc<Library>, fallback: Fallback) -> Vec<Device> {
    static OPENCL: Lazy<Vec<Device>> = Lazy::new();
    static CUDA: Lazy<Vec<Device>> = Lazy::new();
    let families: FxHashSet<_> =
        library.images().filter_map(|image| image.facts().label.family).collect();
    let ask = |cell: &'static Lazy<_>, probe: fn(&DeviceConfig) -> Result<Vec<Device>, _>| {
        cell.get_or_init(|| probe(&library.table).unwrap_or_default()).clone()
    };
    let mut devices = Vec::new();
    let has = |family| families.contains(&family);
    if has(Family::Cpu)
        || has(Family::IntelGpu)
        || has(Family::Spirv) && fallback != Fallback::Allow
    {
        devices.extend(ask(&OPENCL, opencl::devices));
    }
    if has(Family::Nvidia) {
        devices.extend(ask(&CUDA, cuda::devices));
    }
    devices
}

/// Whether the runtime may reach a device that we cannot ask: through Level Zero or HIP, or through
/// an OpenCL loader that we did not find.
fn has_hidden_device(family: Family, devices: &[Device]) -> bool {
    static INTEL_GPUS: Lazy<usize> = Lazy::new();
    let count_intel_gpus = || {
        let is_intel = |node: &fs::DirEntry| {
            node.file_name().to_string_lossy().starts_with("renderD")
                && fs::read(node.path().join("device/vendor"))
                    .is_ok_and(|id| id.starts_with(b"0x8086"))
        };
        match fs::read_dir("/sys/class/drm") {
            Ok(nodes) if !Path::new("/dev/dxg").exists() => {
                nodes.flatten().filter(is_intel).count()
            }
            _ => usize::from(["/dev/dri", "/dev/dxg"].iter().any(|node| Path::new(node).exists())),
        }
    };
    let is_identified = |device: &&Device| !device.description().entry.ip_versions.is_empty();
    match family {
        Family::IntelGpu => {
            *INTEL_GPUS.get_or_init(count_intel_gpus) > devices.iter().filter(is_identified).count()
        }
        Family::Amd | Family::NativeCpu => true,
        Family::Cpu => {
            devices.iter().all(|device| device.description().entry.family() != Family::Cpu)
        }
        Family::Spirv | Family::Nvidia => false,
    }
}

/// Whether a driver may take an image that we found no way to run: one that we cannot read, or any
/// for an Intel GPU, whose driver may know more compatible GPUs than the table.
fn might_run(candidate: &Candidate, device: &Device) -> bool {
    match candidate.refusal() {
        Some(Refusal::Unreadable(_)) => true,
        Some(Refusal::Misfit(_)) => device.description().entry.family() == Family::IntelGpu,
        _ => false,
    }
}

impl<'a> Winners<'a> {
    pub fn of(library: &'a Arc<Library>, fallback: Fallback, reports: bool) -> Self {
        let devices = devices_for(library, fallback);
        let mut winners = Self { library, devices, fallback, kept: Vec::new() };
        let kept = library.kernels.by_group().map(|(group, kernels)| {
            winners.keep(group, if reports { kernels.into_iter().min() } else { None })
        });
        winners.kept = kept.collect();
        winners
    }

    /// What we cannot judge stays. So does SPIR-V: the runtime takes it only when no native code
    /// is left, and needs it for kernel bundles that are not yet built.
    fn stays_anyway(&self, image: &Image) -> bool {
        match image.facts().label.family {
            Some(Family::Spirv) => self.fallback != Fallback::Forbid,
            Some(family) => has_hidden_device(family, &self.devices),
            None => true,
        }
    }

    fn keep(&self, group: GroupId, reported_kernel: Option<&str>) -> FxHashSet<u32> {
        let images = || self.library.images_in(group);
        let mut kept: FxHashSet<_> =
            images().filter(|image| self.stays_anyway(image)).map(|image| image.index).collect();
        let mut last_resorts = Vec::new();
        for device in &self.devices {
            let accepted = images().filter(|image| runtime_accepts(image, device.description()));
            let plan = Plan::new(accepted, device.description(), Runtime::Sycl);
            let setting = Setting { device: device.facts(), runtime: Runtime::Sycl, imports: None };
            let question = Question::new(reported_kernel, device.facts(), None);
            let say = |level, text: &dyn Fn() -> String| {
                if reported_kernel.is_some() {
                    report(None, level, &text());
                }
            };
            match plan.best_where(setting, |candidate| candidate.condition.is_always()) {
                Some((_, choice))
                    if choice.route() == Route::Jit && self.fallback == Fallback::Forbid =>
                {
                    say("warning", &|| messages::forbidden(question, &plan, choice).to_string());
                }
                Some((winner, choice)) => {
                    kept.insert(winner.image.index);
                    // The runtime swaps in the default-value twin by itself.
                    let is_twin = |candidate: &Candidate| !candidate.condition.is_always();
                    let twin = plan
                        .best_where(setting, is_twin)
                        .filter(|best| best.1.route() == choice.route());
                    kept.extend(twin.map(|(twin, _)| twin.image.index));
                    if let Some(level) = self.fallback.level(choice.route()) {
                        say(level, &|| messages::chosen(question, &plan, choice));
                    }
                }
                None => {
                    // From these the runtime words its own refusal.
                    let lacking = |candidate: &&Candidate| {
                        matches!(candidate.refusal(), Some(Refusal::Unmet(_)))
                    };
                    kept.extend(
                        plan.candidates
                            .iter()
                            .filter(lacking)
                            .map(|candidate| candidate.image.index),
                    );
                    let doubtful =
                        plan.candidates.iter().filter(|candidate| might_run(candidate, device));
                    last_resorts.push((
                        device,
                        Vec::from_iter(doubtful.map(|candidate| candidate.image.index)),
                    ));
                    if self.fallback == Fallback::Trace {
                        say("trace", &|| messages::refusal(question, &plan).to_string());
                    }
                }
            }
        }
        // The runtime could take a last resort in place of another device's winner, so these are
        // passed on only for a device that would be left with nothing.
        for (device, indices) in last_resorts {
            let serves = |image: Image| {
                kept.contains(&image.index) && runtime_accepts(&image, device.description())
            };
            if !images().any(serves) {
                kept.extend(indices);
            }
        }
        kept
    }

    fn is_loadable(&self, image: &Image) -> bool {
        let loads = |device: &Device| {
            Form::ALL
                .into_iter()
                .any(|form| assess(image, form, device.description(), Runtime::Sycl).is_ok())
        };
        self.stays_anyway(image)
            || Condition::of(image).is_always() && self.devices.iter().any(loads)
    }

    pub fn pass(&self, index: u32) -> Pass {
        let image = Image::new(self.library, index);
        let is_needed = (image.kernels().next().is_none() || image.facts().linkage.is_provider())
            && self.is_loadable(&image);
        let groups =
            image.stored().entries.iter().map(|entry| self.library.kernels.group_of(entry));
        let kept_for = |group: GroupId| &self.kept[group.0 as usize];
        let usable: Vec<_> = groups
            .clone()
            .map(|group| group.map_or(is_needed, |group| kept_for(group).contains(&index)))
            .collect();
        let is_first = |group| self.library.images_in(group).next().as_ref() == Some(&image);
        let named: Vec<_> = groups
            .map(|group| group.is_some_and(|group| kept_for(group).is_empty() && is_first(group)))
            .collect();
        let is_used = is_needed || usable.contains(&true);
        if is_used && !usable.contains(&false) {
            return Pass::Whole;
        }
        Pass::Part {
            usable: is_used.then_some(usable),
            named: named.contains(&true).then_some(named),
        }
    }
}
