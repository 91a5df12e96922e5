//! Puts choices and refusals into words.

use std::collections::BTreeSet;

use fatlink_device_config::{Family, Unmet, aspect_label};
use fatlink_image_format::demangle;

use super::assess::Refusal;
use super::fit::{Misfit, Route};
use super::plan::{Candidate, Choice, Plan};
use crate::catalog::{Constants, Form, Image};
use crate::device::Device;
use crate::error::{Error, ErrorKind};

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

/// One query, with what is needed to explain its answer.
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
        self.error(ErrorKind::NoImage, &self.has_no_image(targets, notes))
    }

    fn has_no_image(&self, targets: &str, notes: &str) -> String {
        format!("has no image for {}; targets present: {targets}{notes}", self.device_name())
    }

    fn failure(&self, candidate: &Candidate) -> Option<String> {
        let recent = self.failures.iter().find(|(failed, _)| std::ptr::eq(*failed, candidate));
        let lasting = || candidate.image.refusal(self.device, candidate.form);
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
            (_, Some(Refusal::Misfit(Misfit::Because(clause)) | Refusal::Unreadable(clause))) => {
                clause.clone()
            }
            (_, Some(Refusal::MissingImport(symbol))) => {
                format!("imports {}, which no usable image exports", demangle(symbol))
            }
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

    pub fn unmet<'p>(&self, plan: &'p Plan) -> Option<&'p Vec<Unmet>> {
        plan.candidates.iter().find_map(|candidate| match candidate.refusal()? {
            Refusal::Unmet(unmet) if candidate.condition.holds(self.constants) => Some(unmet),
            _ => None,
        })
    }

    /// Why nothing was chosen, as a predicate that holds for every kernel of the plan.
    pub fn why_not(&self, plan: &Plan) -> (ErrorKind, String) {
        if plan.candidates.iter().any(|candidate| self.failure(candidate).is_some()) {
            let (device, objections) = (self.device_name(), self.objections(plan));
            return (ErrorKind::Driver, format!("cannot be loaded on {device}{objections}"));
        }
        let Some(unmet) = self.unmet(plan) else {
            let predicate = self.has_no_image(&Self::present(plan), &self.objections(plan));
            return (ErrorKind::NoImage, predicate);
        };
        let (needs, device) = (requirements(unmet), self.device.name());
        (
            ErrorKind::Unsupported,
            format!("uses {needs}, which this device does not support ({device})"),
        )
    }

    pub fn refusal(&self, plan: &Plan) -> Error {
        let (kind, predicate) = self.why_not(plan);
        let unmet = self.unmet(plan).filter(|_| kind == ErrorKind::Unsupported);
        let unmet = unmet.into_iter().flatten().map(requirement).collect();
        self.error(kind, &predicate).with_unmet(unmet)
    }

    /// Why `choice` was made, in words that hold for every kernel of the plan.
    pub fn reason(&self, plan: &Plan, choice: &Choice) -> String {
        let target = choice.target();
        let mut reason = match choice.route() {
            Route::Exact => format!("native code for {target}"),
            Route::Compatible => format!("native code for {target}, which the device also runs"),
            Route::Jit => {
                let source = match choice.0.main.code.form() {
                    Form::Embedded => {
                        format!("the SPIR-V inside the {} image", choice.image().target())
                    }
                    _ if Family::of_target_name(target) == Some(Family::Nvidia) => {
                        format!("PTX for {target}")
                    }
                    _ => format!("SPIR-V for {target}"),
                };
                let present = Self::present(plan);
                format!("JIT from {source}, as no native code fits; targets present: {present}")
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
