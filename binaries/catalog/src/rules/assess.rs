//! Whether a device can load one image and meets its requirements, imports aside.

use std::borrow::Cow;

use fatlink_device_config::{Family, Support};

use super::fit::{self, Fit, Route};
use super::runtime::Runtime;
use super::{intel, sycl};
use crate::device::Description;
use crate::library::{Code, Form, Image};
use crate::reason::{Damage, Doubt, Misfit, Refusal};

/// The member of an image that suits a device.
#[derive(Clone, Debug)]
pub struct Loadable {
    pub image: Image,
    pub code: Code,
    /// Its position among the image's [`Code`]s.
    pub member: usize,
    pub fit: Fit,
}

/// The best of the codes of one form, or the most telling reason why there is none.
pub fn nearest(codes: &[Code], form: Form, device: &Description) -> Result<(usize, Fit), Misfit> {
    let (mut best, mut reason) = (None::<(usize, Fit)>, Misfit::OtherDevice);
    let key = |fit: &Fit| (fit.route, fit.distance);
    for (member, code) in codes.iter().enumerate().filter(|member| member.1.form() == form) {
        match fit::fit(code, device) {
            Ok(fit) if best.as_ref().is_none_or(|best| key(&fit) < key(&best.1)) => {
                best = Some((member, fit));
            }
            Ok(_) | Err(Misfit::OtherDevice) => {}
            Err(misfit) => reason = misfit,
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
    runtime: Runtime,
) -> Option<Route> {
    let facts = image.facts();
    let by_label = |form| nearest(&facts.label.codes, form, device).ok().map(|(_, fit)| fit.route);
    let is_possible = match (runtime, facts.label.family) {
        (Runtime::Sycl, _) => {
            sycl::family_on(image, device).is_some_and(|family| may_hold(family, form))
                && sycl::runtime_accepts(image, device)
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
    runtime: Runtime,
) -> Result<Loadable, Refusal> {
    best_possible(image, form, device, runtime).ok_or(Refusal::Misfit(Misfit::OtherDevice))?;
    let facts = image.facts();
    if runtime == Runtime::Sycl && image.stored().has_foreign_record() {
        return Err(Refusal::Misfit(Misfit::OtherRuntime));
    }
    let mut requirements = Cow::Borrowed(&facts.requirements);
    if runtime == Runtime::Sycl && !requirements.fixed_targets.is_empty() {
        // The runtime does not read this property.
        requirements.to_mut().fixed_targets.clear();
    }
    let unknown = match device.entry.evaluate(&requirements) {
        Support::No(unmet) => return Err(Refusal::Unmet(unmet)),
        _ if facts.is_placeholder => return Err(Refusal::NoCode),
        Support::Unknown => Some(Doubt::Requirements),
        Support::Yes => None,
    };
    let (codes, doubt) = match (image.members(), &facts.label.codes[..]) {
        (Ok(Some(members)), _) => (&members.codes[..], None),
        // A newer driver may know a native format that we do not. SPIR-V and CUDA have no others.
        (Ok(None), stated @ [Code::Cpu(_) | Code::IntelProduct(_) | Code::Amd(_)]) => {
            (stated, Some(Doubt::UnknownFormat))
        }
        (Ok(None), _) => {
            return Err(Refusal::Unreadable(Damage::UnknownFormat));
        }
        (Err(damage), _) => return Err(Refusal::Unreadable(Damage::Code(damage.clone()))),
    };
    let (member, fit) = nearest(codes, form, device).map_err(|reason| {
        let seems_to_fit = !facts.label.codes.is_empty() || image.target() == device.entry.name;
        match reason {
            _ if codes.is_empty() => Refusal::Misfit(Misfit::NothingLoadable),
            Misfit::OtherDevice if seems_to_fit && form != Form::Embedded => {
                let own = codes.iter().filter(|code| code.form() != Form::Embedded);
                let own = own.map(|code| (code.clone(), code.target(&image.library.table)));
                Refusal::Misfit(Misfit::HoldsOnly(own.collect()))
            }
            reason => Refusal::Misfit(reason),
        }
    })?;
    if let Some(damage) = &facts.constants_damage {
        return Err(Refusal::Unreadable(Damage::Constants(damage.clone())));
    }
    let fit = Fit { doubt: fit.doubt.or(doubt).or(unknown), ..fit };
    let fit =
        intel::settle(image, &codes[member], fit, device, runtime).map_err(Refusal::Misfit)?;
    Ok(Loadable { image: image.clone(), code: codes[member].clone(), member, fit })
}
