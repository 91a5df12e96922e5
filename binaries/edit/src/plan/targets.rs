//! Keeps the code of named targets, as `prune` does, and keeps count.

use std::collections::BTreeSet;

use fatlink_catalog::library::target_names;
use fatlink_device_config::{DeviceConfig, Triple, target_for_cpu};
use fatlink_image_format::layout::target_strings;
use fatlink_image_format::{Image, PropertySets, intel_gpu_members, write_archive};
use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use crate::code::{Action, Keep, containers};
use crate::error::Result;

/// By target, and by whether it stays.
pub type Seen = IndexMap<(String, bool), Counts>;

#[derive(Default)]
pub struct Counts {
    pub images: usize,
    pub unlinked: usize,
}

pub struct Choice<'a> {
    config: &'a DeviceConfig,
    wanted: Vec<Wanted<'a>>,
    pub seen: Seen,
    /// Of each kernel that had code: whether some of it stays.
    kernels: IndexMap<String, bool>,
}

struct Wanted<'a> {
    name: &'a str,
    /// The runtime's target string for it.
    family: &'a str,
    matched: bool,
}

impl<'a> Choice<'a> {
    pub fn new(names: &'a [String], config: &'a DeviceConfig) -> Self {
        let resolve = |name: &'a String| match config.find(name) {
            Some(device) => {
                Wanted { name: &device.name, family: device.runtime_target(), matched: false }
            }
            None => Wanted { name, family: name, matched: false },
        };
        Self {
            config,
            wanted: names.iter().map(resolve).collect(),
            seen: IndexMap::new(),
            kernels: IndexMap::new(),
        }
    }

    pub fn image(&mut self, image: &Image) -> Result<Action> {
        let mut targets = target_names(image, self.config);
        let kept = self.wants(&image.sycl().target_string, &targets);
        let mut keep = Keep::default();
        if kept && targets.len() > 1 {
            let binaries = self.targets_of_binaries(image)?;
            let is_wanted =
                |number: &usize| self.wants(&image.sycl().target_string, &binaries[*number]);
            let wanted: BTreeSet<_> = (0..binaries.len()).filter(is_wanted).collect();
            if !wanted.is_empty() && wanted.len() < binaries.len() {
                let stays = |target: &String| {
                    wanted.iter().any(|&binary| binaries[binary].contains(target))
                };
                let gone: Vec<_> = targets.extract_if(.., |target| !stays(target)).collect();
                self.seen.entry((targets.join(", "), true)).or_default();
                if !gone.is_empty() {
                    self.seen.entry((gone.join(", "), false)).or_default().images += 1;
                }
                keep.binaries = Some(wanted);
            }
        }
        self.seen.entry((targets.join(", "), kept)).or_default().images += 1;
        if !image.is_placeholder() {
            for kernel in image.kernels() {
                *self.kernels.entry(kernel.to_string()).or_default() |= kept;
            }
        }
        Ok(if kept { Action::Keep(keep) } else { Action::Drop })
    }

    /// Each member of an Intel GPU archive, a fatbin or a bundle, named as it would be alone.
    fn targets_of_binaries(&self, image: &Image) -> Result<Vec<Vec<String>>> {
        Ok(image.read_code(|code| {
            let members = intel_gpu_members(code)?.into_iter();
            let binaries =
                members.filter(|member| member.arch.is_some() && !member.name.is_empty());
            let archives = binaries.map(|binary| write_archive(&[(binary.name, binary.bytes)]));
            let targets = archives.chain(containers::members(code)?).map(|member| {
                let mut alone = Image::bare(&member, PropertySets::default());
                if let Some(record) = alone.sycl_mut() {
                    record.target_string = image.sycl().target_string.clone();
                }
                target_names(&alone, self.config)
            });
            Ok(targets.collect())
        })?)
    }

    /// `triple` is such as `spir64_gen-unknown-unknown-pvc`.
    pub fn keeps_unlinked(&mut self, triple: &str) -> bool {
        let Triple { architecture: family, processor } = Triple::parse(triple);
        let intel =
            |processor| self.config.by_ocloc_name(processor).map(|device| device.name.clone());
        let target = processor.and_then(|name| target_for_cpu(name).or_else(|| intel(name)));
        let target = target.unwrap_or_else(|| family.to_owned());
        let kept = self.wants(family, std::slice::from_ref(&target));
        self.seen.entry((target, kept)).or_default().unlinked += 1;
        kept
    }

    fn wants(&mut self, family: &str, targets: &[String]) -> bool {
        // IR from -fsycl-embed-ir goes with the code that it was kept for.
        let embedded_for = family.strip_prefix(target_strings::EMBEDDED_IR_PREFIX);
        let mut kept = false;
        for wanted in &mut self.wanted {
            // Code that tells no more than its family may be the very code that is wanted.
            let may_serve = |own: &String| own == wanted.name || own == wanted.family;
            if wanted.name == family || targets.iter().any(may_serve) {
                (kept, wanted.matched) = (true, true);
            }
            kept |= embedded_for == Some(wanted.family);
        }
        kept
    }

    pub fn unmatched(&self) -> Option<&str> {
        self.wanted.iter().find(|wanted| !wanted.matched).map(|wanted| wanted.name)
    }

    pub fn lost_kernels(&self) -> Vec<String> {
        self.kernels.iter().filter(|(_, kept)| !**kept).map(|(name, _)| name.clone()).collect()
    }
}

/// A placeholder that gave way leaves it to another image to tell the runtime what its kernels need.
/// If that one goes, it leaves a placeholder of its own.
pub fn keep_needs_known(images: &[Image], actions: &mut [Action]) {
    let (mut unheard, mut heard) = (FxHashSet::default(), FxHashSet::default());
    for (image, _) in images.iter().zip(&*actions).filter(|(_, action)| **action != Action::Drop) {
        let gave_way = image.sycl().target_string == target_strings::PLACEHOLDER;
        if gave_way { &mut unheard } else { &mut heard }.extend(image.kernels());
    }
    for (image, action) in images.iter().zip(actions) {
        if *action == Action::Drop
            && image.sycl().target_string != target_strings::PLACEHOLDER
            && image.kernels().any(|kernel| unheard.contains(kernel))
            && !image.kernels().any(|kernel| heard.contains(kernel))
        {
            *action = Action::Placeholder;
        }
    }
}
