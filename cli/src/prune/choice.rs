//! Decides which device code stays, and keeps count.

use std::collections::hash_map::Entry;

use fatlink_device_config::{DeviceConfig, target_for_cpu};
use fatlink_image_format::{Content, Image, ReadError};
use fatlink_offload_wrapper::Part;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::inspect::naming;

pub struct Choice<'a> {
    config: &'a DeviceConfig,
    wanted: Vec<Wanted<'a>>,
    /// By target, and by whether it stays.
    pub seen: IndexMap<(String, bool), Tally>,
    /// Of each kernel that had code: whether some of it stays.
    kernels: IndexMap<String, bool>,
    /// By address, since many images may share one piece of compressed code.
    contents: FxHashMap<(usize, usize), Content>,
}

struct Wanted<'a> {
    name: &'a str,
    /// The runtime's target string for it.
    family: &'a str,
    matched: bool,
}

#[derive(Default)]
pub struct Tally {
    pub images: usize,
    pub unlinked: usize,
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
            contents: FxHashMap::default(),
        }
    }

    pub fn keeps(&mut self, part: Part) -> Result<bool, ReadError> {
        let (family, targets) = match part {
            Part::Image(image) => self.names_of_image(image)?,
            Part::Unlinked(triple) => self.names_of_triple(triple),
        };
        let mut kept = false;
        for wanted in &mut self.wanted {
            // Code that tells no more than its family may be the very code that is wanted.
            let may_serve = |own: &String| own == wanted.name || own == wanted.family;
            if wanted.name == family || targets.iter().any(may_serve) {
                (kept, wanted.matched) = (true, true);
            }
        }
        let tally = self.seen.entry((targets.join(", "), kept)).or_default();
        match part {
            Part::Unlinked(_) => tally.unlinked += 1,
            Part::Image(image) => {
                tally.images += 1;
                if !image.is_placeholder() {
                    for kernel in image.kernels() {
                        *self.kernels.entry(kernel.to_string()).or_default() |= kept;
                    }
                }
            }
        }
        Ok(kept)
    }

    fn names_of_image(&mut self, image: &Image) -> Result<(String, Vec<String>), ReadError> {
        let content = match self.contents.entry((image.stored.as_ptr().addr(), image.stored.len()))
        {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(slot) => slot.insert(image.content()?),
        };
        Ok((naming::family(image, content).into(), naming::targets(image, content, self.config)))
    }

    /// Such as `spir64_gen-unknown-unknown-pvc`: the processor, if any, follows the system.
    fn names_of_triple(&self, triple: &str) -> (String, Vec<String>) {
        let mut parts = triple.splitn(4, '-');
        let family = parts.next().unwrap_or_default().to_owned();
        let processor = parts.nth(2).unwrap_or_default().trim_start_matches('-');
        let intel = || self.config.by_ocloc_name(processor).map(|device| device.name.clone());
        let target = target_for_cpu(processor).or_else(intel).unwrap_or_else(|| family.clone());
        (family, vec![target])
    }

    pub fn unmatched(&self) -> Option<&str> {
        self.wanted.iter().find(|wanted| !wanted.matched).map(|wanted| wanted.name)
    }

    pub fn lost_kernels(&self) -> Vec<&str> {
        self.kernels.iter().filter(|(_, kept)| !**kept).map(|(name, _)| name.as_str()).collect()
    }
}
