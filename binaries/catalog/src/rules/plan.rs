//! Ranks the images of one kernel for one device.
//!
//! Each image has a bound: the best rank that its properties allow. Its code is read only if that
//! bound beats what has been found, so the images that lose stay compressed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use fatlink_device_config::{Family, Unmet};

use super::assess::{Loadable, assess, best_possible, nearest};
use super::fit::{Fit, Route};
use super::imports::Setting;
use super::launch::Launches;
use super::runtime::Runtime;
use crate::device::{Description, Device};
use crate::fork::Lazy;
use crate::library::{Condition, Constants, Form, Image};
use crate::reason::{Doubt, Refusal};

/// An image that a device can run, and how. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Choice(pub Arc<Chosen>);

#[derive(Debug)]
pub struct Chosen {
    pub main: Loadable,
    pub(crate) launches: Option<Launches>,
    /// About the image or its imports.
    doubt: Option<Doubt>,
    /// For those who lend out its words.
    pub doubt_in_words: Lazy<String>,
    target: String,
}

impl Choice {
    /// The image.
    pub fn image(&self) -> &Image {
        &self.0.main.image
    }

    /// Whether its code is native, and how near.
    #[inline]
    pub fn route(&self) -> Route {
        self.0.main.fit.route
    }

    /// The target of the chosen code: that of the image, or one of its several.
    pub fn target(&self) -> &str {
        &self.0.target
    }

    /// The needs of `kernel` itself that the device does not meet, though it loads the image.
    #[doc(hidden)]
    #[inline]
    pub fn unmet(&self, kernel: Option<&str>) -> Option<&Vec<Unmet>> {
        self.0.launches.as_ref()?.unmet(kernel)
    }

    /// What is not known about the device or the code, and could still stop the kernel.
    pub fn doubt(&self) -> Option<&Doubt> {
        self.0.doubt.as_ref()
    }
}

/// Less is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    route: Route,
    distance: u32,
    is_doubtful: bool,
    /// Code with the constants compiled in beats code that reads them.
    is_general: bool,
}

/// An image's code of one form.
pub struct Candidate {
    pub image: Image,
    pub form: Form,
    pub condition: Condition,
    bound: Rank,
    verdict: Lazy<Result<(Rank, Choice), Refusal>>,
    reported: AtomicBool,
}

pub struct Plan {
    /// Best bound first.
    pub candidates: Box<[Candidate]>,
    /// The images that their properties rule out.
    pub others: Box<[Image]>,
    at_defaults: Lazy<Option<Choice>>,
}

impl Candidate {
    fn new(image: &Image, form: Form, device: &Description, runtime: Runtime) -> Option<Self> {
        let route = best_possible(image, form, device, runtime)?;
        let label = &image.facts().label;
        // Only NVIDIA's labels tell how near the code is.
        let stated = if label.family == Some(Family::Nvidia) {
            nearest(&label.codes, form, device).ok()
        } else {
            None
        };
        let distance = stated.map_or(u32::from(form == Form::Embedded), |(_, fit)| fit.distance);
        let condition = Condition::of(image);
        Some(Self {
            image: image.clone(),
            form,
            bound: Rank { route, distance, is_doubtful: false, is_general: condition.is_always() },
            condition,
            verdict: Lazy::new(),
            reported: AtomicBool::new(false),
        })
    }

    fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.bound.cmp(&other.bound).then_with(|| self.image.canonical_order(&other.image))
    }

    fn judge(&self, setting: Setting) -> Result<(Rank, Choice), Refusal> {
        let main = assess(&self.image, self.form, setting.device.description(), setting.runtime)?;
        let doubt_about_imports = setting.status(&main)?;
        let Fit { route, distance, ref doubt, .. } = main.fit;
        let rank = Rank { route, distance, is_doubtful: doubt.is_some(), ..self.bound };
        let label = &self.image.facts().label;
        let target = if label.is_vague() || self.form == Form::Embedded {
            main.code.target(&self.image.library.table)
        } else {
            label.name.clone()
        };
        let doubt = doubt.clone().or(doubt_about_imports);
        let launches = Launches::of(&main, setting.device.description());
        Ok((
            rank,
            Choice(Arc::new(Chosen { main, launches, doubt, doubt_in_words: Lazy::new(), target })),
        ))
    }

    fn ranked(&self, setting: Setting) -> Result<&(Rank, Choice), &Refusal> {
        self.verdict.get_or_init(|| self.judge(setting)).as_ref()
    }

    /// `None` also if the candidate was never judged.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.verdict.get()?.as_ref().err()
    }

    fn is_refused(&self, device: &Device) -> bool {
        self.image.refusal(device, self.form).is_some()
    }

    /// True the first time only, so that a choice is reported once.
    pub fn claim_report(&self) -> bool {
        !self.reported.load(Ordering::Relaxed) && !self.reported.swap(true, Ordering::Relaxed)
    }
}

impl Plan {
    pub fn new(
        images: impl IntoIterator<Item = Image>,
        device: &Description,
        runtime: Runtime,
    ) -> Self {
        let (mut candidates, mut others) = (Vec::new(), Vec::new());
        for image in images {
            let before = candidates.len();
            candidates.extend(
                Form::ALL
                    .into_iter()
                    .filter_map(|form| Candidate::new(&image, form, device, runtime)),
            );
            if candidates.len() == before {
                others.push(image);
            }
        }
        candidates.sort_by(Candidate::order);
        Self { candidates: candidates.into(), others: others.into(), at_defaults: Lazy::new() }
    }

    /// The best of the candidates that `admits` lets through.
    pub fn best_where(
        &self,
        setting: Setting,
        admits: impl Fn(&Candidate) -> bool,
    ) -> Option<(&Candidate, &Choice)> {
        let mut best: Option<(&Candidate, &(Rank, Choice))> = None;
        for candidate in &self.candidates {
            let beats = |rank: Rank| best.is_none_or(|(_, best)| rank < best.0);
            if !beats(candidate.bound) {
                break;
            }
            if !candidate.is_refused(setting.device)
                && admits(candidate)
                && let Ok(ranked) = candidate.ranked(setting)
                && beats(ranked.0)
            {
                best = Some((candidate, ranked));
            }
        }
        best.map(|(candidate, (_, choice))| (candidate, choice))
    }

    pub fn best(
        &self,
        setting: Setting,
        constants: Option<&Constants>,
    ) -> Option<(&Candidate, &Choice)> {
        self.best_where(setting, |candidate| candidate.condition.holds(constants))
    }

    /// [`Self::best`] at the constants' defaults. It holds only until a driver refuses an image.
    #[inline]
    pub fn at_defaults<'s>(&self, setting: impl FnOnce() -> Setting<'s>) -> Option<&Choice> {
        self.at_defaults.get_or_init(|| Some(self.best(setting(), None)?.1.clone())).as_ref()
    }

    /// What [`Self::best`] would give for one plan of all their images, with nothing allocated.
    pub fn best_among<'p>(
        plans: impl Iterator<Item = &'p Self> + Clone,
        setting: Setting,
        constants: Option<&Constants>,
    ) -> Option<(&'p Candidate, &'p Choice)> {
        let admits = |candidate: &&Candidate| {
            candidate.condition.holds(constants) && !candidate.is_refused(setting.device)
        };
        let admitted = plans.flat_map(|plan| &plan.candidates).filter(admits);
        let likeliest = admitted.clone().min_by_key(|candidate| candidate.bound);
        let mut best: Option<(&Candidate, &(Rank, Choice))> = None;
        for candidate in likeliest.into_iter().chain(admitted) {
            if best.is_none_or(|(_, best)| candidate.bound <= best.0)
                && let Ok(ranked) = candidate.ranked(setting)
                && best.is_none_or(|(rival, best)| {
                    ranked.0.cmp(&best.0).then_with(|| candidate.order(rival)).is_lt()
                })
            {
                best = Some((candidate, ranked));
            }
        }
        best.map(|(candidate, (_, choice))| (candidate, choice))
    }
}
