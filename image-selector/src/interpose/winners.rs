//! Decides which of a module's images the stock runtime gets to see.

use std::fs;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use fatlink_device_config::{DeviceConfig, Family};
use fatlink_image_format::names;
use rustc_hash::FxHashSet;

use crate::constants::Condition;
use crate::explain::Question;
use crate::kernel_index::GroupId;
use crate::library::Library;
use crate::plan::{Candidate, Plan, Refusal, Setting, assess};
use crate::{Device, Fallback, Image, Route, fallback, imports, probe};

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
    static OPENCL: OnceLock<Vec<Device>> = OnceLock::new();
    static CUDA: OnceLock<Vec<Device>> = OnceLock::new();
    let families: FxHashSet<_> =
        library.images().filter_map(|it| it.facts().label.family).collect();
    let ask = |cell: &'static OnceLock<_>, probe: fn(&DeviceConfig) -> Result<Vec<Device>, _>| {
        // Probed outside the cell, for the reason that drivers are opened outside theirs.
        let found =
            cell.get().cloned().unwrap_or_else(|| probe(&library.table).unwrap_or_default());
        cell.get_or_init(|| found).clone()
    };
    let mut devices = Vec::new();
    let has = |family| families.contains(&family);
    if has(Family::Cpu)
        || has(Family::IntelGpu)
        || has(Family::Spirv) && fallback != Fallback::Allow
    {
        devices.extend(ask(&OPENCL, probe::opencl_devices));
    }
    if has(Family::Nvidia) {
        devices.extend(ask(&CUDA, probe::cuda_devices));
    }
    devices
}

/// Whether the runtime may reach a device that we cannot ask: through Level Zero or HIP, or through
/// an OpenCL loader that we did not find.
fn has_hidden_device(family: Family, devices: &[Device]) -> bool {
    static INTEL_GPUS: OnceLock<usize> = OnceLock::new();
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
        Family::Cpu => devices.iter().all(|it| it.description().entry.family() != Family::Cpu),
        Family::Spirv | Family::Nvidia => false,
    }
}

/// The runtime's own filter, which a winner must also get through.
fn runtime_accepts(image: &Image, device: &Device) -> bool {
    let stored = image.stored();
    let family = image.facts().label.family;
    let wanted = stored.property(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET);
    family.is_some_and(|family| stored.target_string == family.runtime_target())
        && wanted.is_none_or(|wanted| wanted.as_str() == Some(device.target()))
}

impl<'a> Winners<'a> {
    pub fn of(library: &'a Arc<Library>, fallback: Fallback, reports: bool) -> Self {
        let devices = devices_for(library, fallback);
        let mut winners = Self { library, devices, fallback, kept: Vec::new() };
        let mut first_kernels = vec![None::<&str>; library.kernels.group_count()];
        for (kernel, group) in library.kernels.iter() {
            let first = &mut first_kernels[group.0 as usize];
            *first = Some(first.map_or(kernel, |first| first.min(kernel)));
        }
        let kept = (0..)
            .zip(first_kernels)
            .map(|(group, kernel)| winners.keep(GroupId(group), kernel.filter(|_| reports)));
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
            images().filter(|it| self.stays_anyway(it)).map(|it| it.index).collect();
        for device in &self.devices {
            let plan =
                Plan::new(images().filter(|it| runtime_accepts(it, device)), device.description());
            let setting = Setting { device, libraries: None };
            let question = Question::new(reported_kernel, device, None);
            let say = |level, text: &dyn Fn() -> String| {
                if reported_kernel.is_some() {
                    fallback::report(None, level, &text());
                }
            };
            match plan.best_where(setting, |candidate| candidate.condition.is_always()) {
                Some((_, choice))
                    if choice.route() == Route::Jit && self.fallback == Fallback::Forbid =>
                {
                    say("warning", &|| question.forbidden(&plan, choice).to_string());
                }
                Some((winner, choice)) => {
                    kept.insert(winner.image.index);
                    // The runtime swaps in the default-value twin by itself.
                    let is_twin = |it: &Candidate| !it.condition.is_always();
                    let twin = plan
                        .best_where(setting, is_twin)
                        .filter(|it| it.1.route() == choice.route());
                    kept.extend(twin.map(|(twin, _)| twin.image.index));
                    if let Some(level) = self.fallback.level(choice.route()) {
                        say(level, &|| question.report(&plan, choice));
                    }
                }
                None => {
                    // From these the runtime words its own refusal.
                    let lacking = |it: &&Candidate| matches!(it.refusal(), Some(Refusal::Unmet(_)));
                    kept.extend(plan.candidates.iter().filter(lacking).map(|it| it.image.index));
                    if self.fallback == Fallback::Trace {
                        say("trace", &|| question.refusal(&plan).to_string());
                    }
                }
            }
        }
        kept
    }

    fn is_loadable(&self, image: &Image) -> bool {
        let loads = |device: &Device| {
            [false, true].into_iter().any(|form| assess(image, form, device.description()).is_ok())
        };
        self.stays_anyway(image)
            || Condition::of(image).is_always() && self.devices.iter().any(loads)
    }

    pub fn pass(&self, index: u32) -> Pass {
        let image = Image::new(self.library, index);
        let is_needed = (image.kernels().next().is_none() || imports::is_provider(image.stored()))
            && self.is_loadable(&image);
        let groups =
            image.stored().entries.iter().map(|entry| self.library.kernels.group_of(entry));
        let kept_for = |group: GroupId| &self.kept[group.0 as usize];
        let usable: Vec<_> = groups
            .clone()
            .map(|group| group.map_or(is_needed, |it| kept_for(it).contains(&index)))
            .collect();
        let is_first = |group| self.library.images_in(group).next().as_ref() == Some(&image);
        let named: Vec<_> = groups
            .map(|group| group.is_some_and(|it| kept_for(it).is_empty() && is_first(it)))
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
