//! Puts choices and refusals into words.

use std::collections::BTreeSet;

use fatlink_device_config::{Unmet, aspect_label};
use fatlink_image_format::demangle;

use crate::fit::Misfit;
use crate::plan::{Candidate, Plan, Refusal};
use crate::{Choice, Constants, Device, Error, ErrorKind, Image, Route};

fn requirement(unmet: &Unmet) -> String {
    match unmet {
        Unmet::Aspect(aspect) => format!("aspect::{}", aspect_label(*aspect)),
        other => other.to_string(),
    }
}

fn requirements(unmet: &[Unmet]) -> String {
    unmet.iter().map(requirement).collect::<Vec<_>>().join(" and ")
}

pub fn targets_of<'a>(images: impl IntoIterator<Item = &'a Image>) -> String {
    let name = |image: &'a Image| Some(image.known_target()).filter(|name| !name.is_empty());
    let targets: BTreeSet<_> = images.into_iter().map(|it| name(it).unwrap_or("unknown")).collect();
    match targets.is_empty() {
        true => "none".to_owned(),
        false => Vec::from_iter(targets).join(", "),
    }
}

/// A driver's refusals during one load.
pub type Failures<'a> = [(&'a Candidate, String)];

/// One query, with all that its answer is told from.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// `None` when images are asked about.
    pub kernel: Option<&'a str>,
    pub device: &'a Device,
    pub constants: Option<&'a Constants>,
    pub failures: &'a Failures<'a>,
}

impl<'a> Question<'a> {
    pub fn new(
        kernel: Option<&'a str>,
        device: &'a Device,
        constants: Option<&'a Constants>,
    ) -> Self {
        Self { kernel, device, constants, failures: &[] }
    }

    fn subject(&self) -> String {
        self.kernel.map_or_else(|| "The code".to_owned(), |it| format!("Kernel {}", demangle(it)))
    }

    fn device_name(&self) -> String {
        let (name, target) = (self.device.name(), self.device.target());
        if name.starts_with(target) { name.to_owned() } else { format!("{name} ({target})") }
    }

    pub fn error(&self, kind: ErrorKind, predicate: &str) -> Error {
        let message = format!("{} {predicate}", self.subject());
        Error::new(kind, message).about(self.kernel, Some(self.device.name()))
    }

    pub fn no_image(&self, targets: &str, notes: &str) -> Error {
        let device = self.device_name();
        self.error(
            ErrorKind::NoImage,
            &format!("has no image for {device}; targets present: {targets}{notes}"),
        )
    }

    fn failure(&self, candidate: &Candidate) -> Option<String> {
        let recent = self.failures.iter().find(|(failed, _)| std::ptr::eq(*failed, candidate));
        let lasting =
            || Some(candidate.image.refusal(self.device, candidate.is_portable)?.to_string());
        recent.map(|(_, message)| message.clone()).or_else(lasting)
    }

    /// `None` if it merely lost, or is plainly for another device.
    fn objection(&self, candidate: &Candidate) -> Option<String> {
        let clause = match (self.failure(candidate), candidate.refusal()) {
            (Some(failure), _) => format!("was refused by the driver: {failure}"),
            (_, Some(Refusal::Misfit(Misfit::OtherDevice))) => return None,
            _ if !candidate.condition.holds(self.constants) => {
                "was built for other values of the specialization constants".to_owned()
            }
            (_, Some(Refusal::Misfit(Misfit::Because(clause)))) => clause.clone(),
            (_, Some(Refusal::Unmet(unmet))) => format!("needs {}", requirements(unmet)),
            (_, Some(Refusal::NoCode)) => "is a placeholder".to_owned(),
            (_, None) => return None,
        };
        Some(format!("; the {} image {clause}", candidate.image.known_target()))
    }

    fn objections(&self, plan: &Plan) -> String {
        let objections = plan.candidates.iter().filter_map(|it| self.objection(it));
        objections.collect::<BTreeSet<_>>().into_iter().collect()
    }

    fn present(plan: &Plan) -> String {
        targets_of(plan.candidates.iter().map(|candidate| &candidate.image).chain(&plan.others))
    }

    /// Why nothing was chosen.
    pub fn refusal(&self, plan: &Plan) -> Error {
        if plan.candidates.iter().any(|candidate| self.failure(candidate).is_some()) {
            let (device, objections) = (self.device_name(), self.objections(plan));
            return self
                .error(ErrorKind::Driver, &format!("cannot be loaded on {device}{objections}"));
        }
        let unmet = plan.candidates.iter().find_map(|candidate| match candidate.refusal()? {
            Refusal::Unmet(unmet) if candidate.condition.holds(self.constants) => Some(unmet),
            _ => None,
        });
        let Some(unmet) = unmet else {
            return self.no_image(&Self::present(plan), &self.objections(plan));
        };
        let (needs, device) = (requirements(unmet), self.device.name());
        let predicate = format!("uses {needs}, which this device does not support ({device})");
        let error = self.error(ErrorKind::Unsupported, &predicate);
        error.with_unmet(unmet.iter().map(requirement).collect())
    }

    /// Why `choice` was made, in words that hold for every kernel of the plan.
    pub fn reason(&self, plan: &Plan, choice: &Choice) -> String {
        let target = choice.target();
        let mut reason = match choice.route() {
            Route::Exact => format!("native code for {target}"),
            Route::Compatible => format!("native code for {target}, which the device also runs"),
            Route::Jit => {
                let form = if target.starts_with("nvidia") { "PTX" } else { "SPIR-V" };
                format!(
                    "JIT from {form} for {target}, as no native code fits; targets present: {}",
                    Self::present(plan)
                )
            }
        };
        reason += &self.objections(plan);
        reason.extend(choice.doubt().map(|doubt| format!("; but {doubt}")));
        reason
    }

    pub fn forbidden(&self, plan: &Plan, choice: &Choice) -> Error {
        let (device, reason) = (self.device_name(), self.reason(plan, choice));
        let predicate =
            format!("cannot run on {device}, because the fallback is forbidden: it needs {reason}");
        self.error(ErrorKind::FallbackForbidden, &predicate)
    }

    pub fn report(&self, plan: &Plan, choice: &Choice) -> String {
        format!("{} on {}: {}", self.subject(), self.device_name(), self.reason(plan, choice))
    }
}
