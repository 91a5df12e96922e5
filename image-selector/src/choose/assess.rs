//! Whether a device can load one image and meets its requirements, imports aside.

use std::borrow::Cow;

use fatlink_device_config::{Family, Unmet, Verdict};

use super::fit::{self, Fit, Misfit, Route};
use super::stock;
use crate::catalog::{Code, Form, Image};
use crate::device::Description;

/// Who chooses a kernel's image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rules {
    /// The stock SYCL runtime, and then the driver.
    Stock,
    /// This library.
    Fatlink,
}

/// The member of an image that suits a device.
#[derive(Clone, Debug)]
pub struct Loadable {
    pub image: Image,
    pub code: Code,
    /// Its position among the image's [`Code`]s.
    pub member: usize,
    pub fit: Fit,
}

/// Why an image is not used.
#[derive(Clone, Debug)]
pub enum Refusal {
    Misfit(Misfit),
    Unmet(Vec<Unmet>),
    /// A placeholder, for a device that turns out to meet its requirements.
    NoCode,
    /// We cannot read the image; the clause says why. A driver still might.
    Unreadable(String),
    /// No usable image exports this symbol.
    MissingImport(String),
}

fn misfit(clause: String) -> Refusal {
    Refusal::Misfit(Misfit::Because(clause))
}

/// The best of the codes of one form, or the most telling reason why there is none.
pub fn nearest(codes: &[Code], form: Form, device: &Description) -> Result<(usize, Fit), Misfit> {
    let (mut best, mut reason) = (None::<(usize, Fit)>, Misfit::OtherDevice);
    let key = |fit: &Fit| (fit.route, fit.distance);
    for (member, code) in codes.iter().enumerate().filter(|it| it.1.form() == form) {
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

fn may_hold(family: Family, form: Form) -> bool {
    match form {
        Form::Native => family != Family::Spirv,
        Form::Portable => matches!(family, Family::Spirv | Family::Nvidia),
        Form::Embedded => family == Family::IntelGpu,
    }
}

/// The best route that the image's properties allow; `None` if they rule this form out.
pub fn best_possible(
    image: &Image,
    form: Form,
    device: &Description,
    rules: Rules,
) -> Option<Route> {
    let facts = image.facts();
    let by_label = |form| nearest(&facts.label.codes, form, device).ok().map(|(_, fit)| fit.route);
    let is_possible = match (rules, facts.label.family) {
        (Rules::Stock, _) => {
            stock::family_on(image, device).is_some_and(|family| may_hold(family, form))
                && stock::runtime_accepts(image, device)
        }
        // With a `compile_target`, the source saw that GPU in its macros and architecture queries,
        // so its SPIR-V may be wrong on a GPU that does not also run its binaries.
        (_, Some(Family::IntelGpu)) if form == Form::Embedded => {
            device.entry.family() == Family::IntelGpu
                && (facts.compile_target.is_none() || by_label(Form::Native).is_some())
        }
        _ if !facts.label.codes.is_empty() => return by_label(form),
        (_, Some(family)) => fit::serves(family, device) && may_hold(family, form),
        (_, None) => facts.label.name.is_empty(),
    };
    is_possible.then_some(if form == Form::Native { Route::Exact } else { Route::Jit })
}

pub fn assess(
    image: &Image,
    form: Form,
    device: &Description,
    rules: Rules,
) -> Result<Loadable, Refusal> {
    best_possible(image, form, device, rules).ok_or(Refusal::Misfit(Misfit::OtherDevice))?;
    let facts = image.facts();
    let mut requirements = Cow::Borrowed(&facts.requirements);
    if rules == Rules::Stock && !requirements.fixed_targets.is_empty() {
        // The runtime does not read this property.
        requirements.to_mut().fixed_targets.clear();
    }
    let unknown = match device.entry.evaluate(&requirements) {
        Verdict::No(unmet) => return Err(Refusal::Unmet(unmet)),
        _ if facts.is_placeholder => return Err(Refusal::NoCode),
        Verdict::Unknown => Some("the device is not known to meet every requirement"),
        Verdict::Yes => None,
    };
    let (codes, doubt) = match (image.members(), &facts.label.codes[..]) {
        (Ok(Some(members)), _) => (&members.codes[..], None),
        // A newer driver may know a native format that we do not. SPIR-V and CUDA have no others.
        (Ok(None), stated @ [Code::Cpu(_) | Code::IntelProduct(_) | Code::Amd(_)]) => {
            (stated, Some("the code is in no format that fatlink knows"))
        }
        (Ok(None), _) => {
            return Err(Refusal::Unreadable("is in no format that fatlink knows".to_owned()));
        }
        (Err(damage), _) => return Err(Refusal::Unreadable(format!("is damaged at {damage}"))),
    };
    let (member, mut fit) = nearest(codes, form, device).map_err(|reason| {
        let seems_to_fit = !facts.label.codes.is_empty() || image.target() == device.entry.name;
        match reason {
            _ if codes.is_empty() => misfit("holds no code that a driver loads".to_owned()),
            Misfit::OtherDevice if seems_to_fit && form != Form::Embedded => {
                let own = codes.iter().filter(|code| code.form() != Form::Embedded);
                let own: Vec<_> = own.map(|it| it.in_words(&image.library.table)).collect();
                misfit(format!("holds only {}", own.join(" and ")))
            }
            reason => Refusal::Misfit(reason),
        }
    })?;
    if let Some(damage) = &facts.constants_damage {
        return Err(Refusal::Unreadable(format!("has a damaged {damage}")));
    }
    fit.doubt = fit.doubt.or(doubt.or(unknown).map(str::to_owned));
    Ok(Loadable { image: image.clone(), code: codes[member].clone(), member, fit })
}
