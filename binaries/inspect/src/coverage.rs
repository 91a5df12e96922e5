//! What becomes of a build's kernels on one device: the run-time rules, and what only the code tells.

use fatlink_image_selector::Device;
use fatlink_image_selector::internal::{self, Outcome, Rules, UsedCode};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::build::Build;

pub(crate) const NOT_LISTED: &str = "is launched by the host code, but no image holds it: its device \
    code was not linked, the host linker left out an archive member with its images, or no target can run it";

/// Kernels of one file that share a verdict.
pub(crate) struct KernelGroup<'a> {
    pub file: usize,
    pub kernels: Vec<&'a str>,
    pub outcome: Outcome,
    pub cause: Cause,
    /// A predicate, unless the kernels run.
    pub reason: String,
    pub doubt: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cause {
    Device,
    UndefinedFunction,
    NotListed,
}

pub(crate) struct Coverage<'a> {
    pub groups: Vec<KernelGroup<'a>>,
    /// Distinct.
    pub used: Vec<UsedCode>,
}

/// Of distinct kernels.
#[derive(Clone, Copy, Default, PartialEq, Serialize)]
pub struct Counts {
    pub native: usize,
    pub jit: usize,
    pub unsupported: usize,
    pub no_image: usize,
}

impl Counts {
    pub(crate) fn add(&mut self, outcome: Outcome, kernels: usize) {
        *match outcome {
            Outcome::Native => &mut self.native,
            Outcome::Jit => &mut self.jit,
            Outcome::Unsupported => &mut self.unsupported,
            Outcome::NoImage => &mut self.no_image,
        } += kernels;
    }

    pub(crate) fn of(outcomes: &FxHashMap<&str, &KernelGroup>) -> Self {
        let mut counts = Self::default();
        outcomes.values().for_each(|group| counts.add(group.outcome, 1));
        counts
    }

    pub fn all(self) -> [usize; 4] {
        [self.native, self.jit, self.unsupported, self.no_image]
    }
}

impl<'a> Coverage<'a> {
    /// With no `rules`, each file is judged by those of its own runtime.
    pub fn new(build: &'a Build, device: &Device, rules: Option<Rules>) -> Self {
        let (mut groups, mut used) = (Vec::new(), Vec::new());
        for (file, facts) in build.files.iter().enumerate() {
            let verdicts =
                internal::verdicts(&build.summaries, file, device, rules.unwrap_or(facts.rules));
            used.extend(verdicts.used);
            for (kernels, verdict) in verdicts.groups {
                let (outcome, reason, doubt) = (verdict.outcome, verdict.reason, verdict.doubt);
                let group =
                    KernelGroup { file, kernels, outcome, cause: Cause::Device, reason, doubt };
                groups.push(
                    match verdict.image.and_then(|image| facts.images[image].unresolved.as_ref()) {
                        Some(fault) if fault.is_certain() => KernelGroup {
                            outcome: Outcome::NoImage,
                            cause: Cause::UndefinedFunction,
                            reason: fault.reason(),
                            doubt: None,
                            ..group
                        },
                        Some(fault) => {
                            KernelGroup { doubt: Some(format!("it {}", fault.reason())), ..group }
                        }
                        None => group,
                    },
                );
            }
            let kernels = Vec::from_iter(facts.lost_kernels.iter().map(|it| it.1.as_str()));
            if !kernels.is_empty() {
                let (outcome, cause, reason) =
                    (Outcome::NoImage, Cause::NotListed, NOT_LISTED.to_owned());
                groups.push(KernelGroup { file, kernels, outcome, cause, reason, doubt: None });
            }
        }
        used.sort_unstable();
        used.dedup();
        Self { groups, used }
    }

    /// A kernel that several files hold gets the worst of its verdicts, since any of them may be
    /// the one that is loaded.
    pub fn by_kernel(&self) -> FxHashMap<&'a str, &KernelGroup<'a>> {
        let mut worst = FxHashMap::default();
        for group in &self.groups {
            for &kernel in &group.kernels {
                let known: &mut &KernelGroup = worst.entry(kernel).or_insert(group);
                if group.outcome > known.outcome {
                    *known = group;
                }
            }
        }
        worst
    }
}
