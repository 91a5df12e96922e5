//! Draws the reason for a choice or a refusal from its plan.

use std::collections::BTreeSet;

use fatlink_device_config::{Family, Unmet};

use super::fit::Route;
use super::plan::{Candidate, Choice, Plan};
use crate::device::Device;
use crate::library::{Constants, Form, Image};
use crate::reason::{Cause, Misfit, Objection, Reason, Refusal};

/// Sorted and distinct.
pub fn targets_of<'a>(images: impl IntoIterator<Item = &'a Image>) -> Vec<String> {
    let name = |image: &'a Image| match image.known_target() {
        "" => "unknown",
        name => name,
    };
    BTreeSet::from_iter(images.into_iter().map(name)).into_iter().map(str::to_owned).collect()
}

/// One query, with what is needed to explain its answer.
#[derive(Clone, Copy)]
pub struct Question<'a> {
    /// `None` when images are asked about.
    pub kernel: Option<&'a str>,
    pub device: &'a Device,
    pub constants: Option<&'a Constants>,
    /// A driver's refusals during one load.
    pub failures: &'a [(&'a Candidate, String)],
}

impl<'a> Question<'a> {
    pub fn new(
        kernel: Option<&'a str>,
        device: &'a Device,
        constants: Option<&'a Constants>,
    ) -> Self {
        Self { kernel, device, constants, failures: &[] }
    }

    fn failure(&self, candidate: &Candidate) -> Option<String> {
        let recent = self.failures.iter().find(|(failed, _)| std::ptr::eq(*failed, candidate));
        let lasting = || candidate.image.refusal(self.device, candidate.form);
        recent.map(|(_, message)| message.clone()).or_else(lasting)
    }

    /// `None` if it merely lost, or is plainly for another device.
    fn objection(&self, candidate: &Candidate) -> Option<(String, Objection)> {
        let objection = match (self.failure(candidate), candidate.refusal()) {
            (Some(message), _) => Objection::Driver(message),
            (_, Some(Refusal::Misfit(Misfit::OtherDevice))) => return None,
            _ if !candidate.condition.holds(self.constants) => Objection::OtherConstants,
            (_, refusal) => Objection::Refused(refusal?.clone()),
        };
        Some((candidate.image.known_target().to_owned(), objection))
    }

    pub fn unmet<'p>(&self, plan: &'p Plan) -> Option<&'p Vec<Unmet>> {
        plan.candidates.iter().find_map(|candidate| match candidate.refusal()? {
            Refusal::Unmet(unmet) if candidate.condition.holds(self.constants) => Some(unmet),
            _ => None,
        })
    }

    fn cause(&self, plan: &Plan, choice: Option<&Choice>) -> Cause {
        let Some(choice) = choice else {
            if plan.candidates.iter().any(|candidate| self.failure(candidate).is_some()) {
                return Cause::RefusedByDriver;
            }
            return self.unmet(plan).cloned().map_or(Cause::NoImage, Cause::Unmet);
        };
        let target = choice.target().to_owned();
        if let Some(cause) = choice.0.main.fit.rebuild {
            return Cause::Rebuilt(target, cause);
        }
        match choice.route() {
            Route::Exact => Cause::Exact(target),
            Route::Compatible => Cause::Compatible(target),
            Route::Jit if choice.0.main.code.form() == Form::Embedded => {
                Cause::EmbeddedSpirv(choice.image().target().to_owned())
            }
            Route::Jit if Family::of_target_name(&target) == Some(Family::Nvidia) => {
                Cause::Ptx(target)
            }
            Route::Jit => Cause::Spirv(target),
        }
    }

    /// Why `choice` was made, or why none was. It holds for every kernel of the plan.
    pub fn reason(&self, plan: &Plan, choice: Option<&Choice>) -> Reason {
        let images = plan.candidates.iter().map(|candidate| &candidate.image).chain(&plan.others);
        Reason {
            cause: self.cause(plan, choice),
            targets_present: targets_of(images),
            objections: plan
                .candidates
                .iter()
                .filter_map(|candidate| self.objection(candidate))
                .collect(),
            doubt: choice.and_then(Choice::doubt).cloned(),
            hindrance: None,
        }
    }
}
