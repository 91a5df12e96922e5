//! Decides which device code stays, and keeps count.

use fatlink_device_config::{DeviceConfig, target_for_cpu};
use fatlink_image_format::layout::target_strings;
use fatlink_image_selector::internal::target_names;
use fatlink_offload_wrapper::Part;
use indexmap::IndexMap;

pub struct Choice<'a> {
    config: &'a DeviceConfig,
    wanted: Vec<Wanted<'a>>,
    /// By target, and by whether it stays.
    pub seen: IndexMap<(String, bool), Tally>,
    /// Of each kernel that had code: whether some of it stays.
    kernels: IndexMap<String, bool>,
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
        }
    }

    pub fn keeps(&mut self, part: Part) -> bool {
        let (family, targets) = match part {
            Part::Image(image) => {
                (image.target_string.to_string(), target_names(image, self.config))
            }
            Part::Unlinked(triple) => self.names_of_triple(triple),
        };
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
        kept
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
