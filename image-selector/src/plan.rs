//! Ranks the images of one kernel for one device.
//!
//! Each image starts with a promise: the best rank that its label allows. Its code is looked at
//! only while that promise beats what has been found, so losers stay compressed.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use fatlink_device_config::{Family, Unmet, Verdict};
use fatlink_image_format::SpecConstants;

use crate::code::Code;
use crate::constants::Condition;
use crate::device::Description;
use crate::fit::{self, Fit, Misfit, Route};
use crate::library::Library;
use crate::{Constants, Device, Image, imports};

/// An image that a device can run, and how. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Choice(pub(crate) Arc<Chosen>);

#[derive(Debug)]
pub struct Chosen {
    pub main: Piece,
    /// What must be linked with it.
    pub imports: Vec<Piece>,
    target: String,
}

/// The part of an image that suits a device.
#[derive(Debug)]
pub struct Piece {
    pub image: Image,
    pub code: Code,
    /// Its position among the image's [`Code`]s.
    pub member: usize,
    pub fit: Fit,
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

    /// What is not known about the device or the code, and could still stop the kernel.
    pub fn doubt(&self) -> Option<&str> {
        self.pieces().find_map(|piece| piece.fit.doubt.as_deref())
    }

    pub(crate) fn pieces(&self) -> impl Iterator<Item = &Piece> {
        std::iter::once(&self.0.main).chain(&self.0.imports)
    }
}

/// Why an image is not used.
#[derive(Clone, Debug)]
pub enum Refusal {
    Misfit(Misfit),
    Unmet(Vec<Unmet>),
    /// A placeholder, for a device that turns out to meet its requirements.
    NoCode,
}

pub fn because(clause: String) -> Refusal {
    Refusal::Misfit(Misfit::Because(clause))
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

/// An image's native code, or its portable code.
pub struct Candidate {
    pub image: Image,
    pub is_portable: bool,
    pub condition: Condition,
    promise: Rank,
    verdict: OnceLock<Result<(Rank, Choice), Refusal>>,
    reported: AtomicBool,
}

pub struct Plan {
    /// Best promise first.
    pub candidates: Box<[Candidate]>,
    /// Those that their labels rule out.
    pub others: Box<[Image]>,
    usual: OnceLock<Option<Choice>>,
}

/// What a verdict depends on, besides the image.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub device: &'a Device,
    /// Where imports may come from; `None` leaves them to someone else.
    pub libraries: Option<&'a [Arc<Library>]>,
}

/// The best of the codes of one form, or the most telling reason why there is none.
fn nearest(
    codes: &[Code],
    is_portable: bool,
    device: &Description,
) -> Result<(usize, Fit), Misfit> {
    let (mut best, mut reason) = (None::<(usize, Fit)>, Misfit::OtherDevice);
    let key = |fit: &Fit| (fit.route, fit.distance);
    for (member, code) in codes.iter().enumerate().filter(|it| it.1.is_portable() == is_portable) {
        match fit::fit(code, device) {
            Ok(fit) if best.as_ref().is_none_or(|best| key(&fit) < key(&best.1)) => {
                best = Some((member, fit));
            }
            Err(misfit @ Misfit::Because(_)) => reason = misfit,
            Ok(_) | Err(Misfit::OtherDevice) => {}
        }
    }
    best.ok_or(reason)
}

/// `None` if the label rules the image out.
fn promise(image: &Image, is_portable: bool, device: &Description) -> Option<Route> {
    let label = &image.facts().label;
    if !label.codes.is_empty() {
        return nearest(&label.codes, is_portable, device).ok().map(|(_, fit)| fit.route);
    }
    let is_possible = match label.family {
        Some(family) => fit::serves(family, device) && (!is_portable || family == Family::Nvidia),
        None => label.name.is_empty(),
    };
    is_possible.then_some(if is_portable { Route::Jit } else { Route::Exact })
}

/// Whether the device can load the image and meets its requirements, imports aside.
pub fn assess(image: &Image, is_portable: bool, device: &Description) -> Result<Piece, Refusal> {
    promise(image, is_portable, device).ok_or(Refusal::Misfit(Misfit::OtherDevice))?;
    let facts = image.facts();
    let unknown = match device.entry.evaluate(&facts.requirements) {
        Verdict::No(unmet) => return Err(Refusal::Unmet(unmet)),
        _ if facts.is_placeholder => return Err(Refusal::NoCode),
        Verdict::Unknown => Some("the device is not known to meet every requirement"),
        Verdict::Yes => None,
    };
    let (codes, doubt) = match image.codes() {
        Ok(Some(codes)) => (codes, None),
        // A newer driver may know a native format that we do not. SPIR-V and CUDA have no others.
        Ok(None)
            if matches!(
                facts.label.codes[..],
                [Code::Cpu(_) | Code::IntelProduct(_) | Code::Amd(_)]
            ) =>
        {
            (&facts.label.codes, Some("the code is in no format that fatlink knows"))
        }
        Ok(None) => return Err(because("is in no format that fatlink knows".to_owned())),
        Err(damage) => return Err(because(format!("is damaged at {damage}"))),
    };
    let (member, mut fit) = nearest(codes, is_portable, device).map_err(|misfit| {
        let seems_to_fit = !facts.label.codes.is_empty() || image.target() == device.entry.name;
        match misfit {
            _ if codes.is_empty() => because("holds no code that a driver loads".to_owned()),
            Misfit::OtherDevice if seems_to_fit => {
                let codes: Vec<_> =
                    codes.iter().map(|it| it.in_words(&image.library.table)).collect();
                because(format!("holds only {}", codes.join(" and ")))
            }
            misfit => Refusal::Misfit(misfit),
        }
    })?;
    SpecConstants::from_properties(&image.stored().properties())
        .map_err(|damage| because(format!("has a damaged {damage}")))?;
    fit.doubt = fit.doubt.or(doubt.or(unknown).map(str::to_owned));
    Ok(Piece { image: image.clone(), code: codes[member].clone(), member, fit })
}

impl Candidate {
    fn new(image: &Image, is_portable: bool, device: &Description) -> Option<Self> {
        let route = promise(image, is_portable, device)?;
        let label = &image.facts().label;
        // Only NVIDIA's labels tell how near the code is.
        let stated = nearest(&label.codes, is_portable, device).ok();
        let stated = stated.filter(|_| label.family == Some(Family::Nvidia));
        let distance = stated.map_or(0, |(_, fit)| fit.distance);
        let condition = Condition::of(image);
        Some(Self {
            image: image.clone(),
            is_portable,
            promise: Rank {
                route,
                distance,
                is_doubtful: false,
                is_general: condition.is_always(),
            },
            condition,
            verdict: OnceLock::new(),
            reported: AtomicBool::new(false),
        })
    }

    fn order(&self, other: &Self) -> std::cmp::Ordering {
        self.promise.cmp(&other.promise).then_with(|| self.image.canonical_order(&other.image))
    }

    fn judge(&self, setting: Setting) -> Result<(Rank, Choice), Refusal> {
        let main = assess(&self.image, self.is_portable, setting.device.description())?;
        let imports = imports::resolve(&main, setting)?;
        let Fit { route, distance, ref doubt } = main.fit;
        let rank = Rank { route, distance, is_doubtful: doubt.is_some(), ..self.promise };
        let label = &self.image.facts().label;
        let target = match label.is_vague() {
            true => main.code.target(&self.image.library.table),
            false => label.name.clone(),
        };
        Ok((rank, Choice(Arc::new(Chosen { main, imports, target }))))
    }

    fn ranked(&self, setting: Setting) -> Result<&(Rank, Choice), &Refusal> {
        self.verdict.get_or_init(|| self.judge(setting)).as_ref()
    }

    /// `None` also if the candidate was never judged.
    pub fn refusal(&self) -> Option<&Refusal> {
        self.verdict.get()?.as_ref().err()
    }

    fn is_refused(&self, device: &Device) -> bool {
        self.image.refusal(device, self.is_portable).is_some()
    }

    /// True once only.
    pub fn is_news(&self) -> bool {
        !self.reported.load(Ordering::Relaxed) && !self.reported.swap(true, Ordering::Relaxed)
    }
}

impl Plan {
    pub fn new(images: impl IntoIterator<Item = Image>, device: &Description) -> Self {
        let (mut candidates, mut others) = (Vec::new(), Vec::new());
        for image in images {
            let before = candidates.len();
            candidates.extend(
                [false, true].into_iter().filter_map(|form| Candidate::new(&image, form, device)),
            );
            if candidates.len() == before {
                others.push(image);
            }
        }
        candidates.sort_by(Candidate::order);
        Self { candidates: candidates.into(), others: others.into(), usual: OnceLock::new() }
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
            if !beats(candidate.promise) {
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
    pub fn usual(&self, setting: Setting) -> Option<&Choice> {
        self.usual.get_or_init(|| Some(self.best(setting, None)?.1.clone())).as_ref()
    }

    /// What [`Self::best`] would give for one plan of all their images, with nothing allocated.
    pub fn best_among<'p>(
        plans: impl Iterator<Item = &'p Self> + Clone,
        setting: Setting,
        constants: Option<&Constants>,
    ) -> Option<(&'p Candidate, &'p Choice)> {
        let admits =
            |it: &&Candidate| it.condition.holds(constants) && !it.is_refused(setting.device);
        let admitted = plans.flat_map(|plan| &plan.candidates).filter(admits);
        let most_promising = admitted.clone().min_by_key(|candidate| candidate.promise);
        let mut best: Option<(&Candidate, &(Rank, Choice))> = None;
        for candidate in most_promising.into_iter().chain(admitted) {
            if best.is_none_or(|(_, best)| candidate.promise <= best.0)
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
