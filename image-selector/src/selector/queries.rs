//! Choosing and loading.

use std::sync::atomic::Ordering;

use fatlink_image_format::demangle;

use super::Selector;
use super::source::Snapshot;
use crate::choice::Choice;
use crate::device::Device;
use crate::fallback::{Fallback, report};
use crate::load::Program;
use crate::messages;
use fatlink_catalog::library::{Constants, Form, GroupId, Image};
use fatlink_catalog::rules::{
    self, Candidate, Execution, Plan, Question, Runtime, Setting, targets_of,
};
use fatlink_catalog::{Error, ErrorKind, Result};

/// The index of a kernel's library, and its group there.
type Place = (usize, GroupId);

/// Why a kernel's name leads to no plan.
enum NotFound {
    Nowhere,
    Several,
}

impl Selector {
    /// Whether [`Self::select`] would succeed, be it with a [doubt](Choice::doubt). Once warm, it
    /// allocates nothing for either answer.
    pub fn is_compatible(
        &self,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> bool {
        self.0.source.with(|snapshot| {
            self.find(snapshot, kernel)
                .is_ok_and(|place| self.runs(snapshot, place, kernel, device, constants))
        })
    }

    /// The best image of a kernel. Once warm, it allocates nothing unless it fails.
    pub fn select(
        &self,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> Result<Choice> {
        self.0.source.with(|snapshot| {
            let locate = |_| self.locate(snapshot, kernel, Some(device));
            let place = self.find(snapshot, kernel).or_else(locate)?;
            self.select_at(snapshot, place, kernel, device, constants)
        })
    }

    /// Whether [`Self::best`] would succeed with this image alone. Once warm, it allocates nothing.
    pub fn is_image_compatible(
        &self,
        image: &Image,
        device: &Device,
        constants: Option<&Constants>,
    ) -> bool {
        self.0.source.with(|snapshot| {
            let execution =
                |plan: &Plan| Execution::of(plan, snapshot.setting(device), None, constants);
            let afresh =
                || execution(&Plan::new([image.clone()], device.description(), Runtime::Fatlink));
            self.allows(snapshot.plan_of_image(image, device).map_or_else(afresh, execution))
        })
    }

    /// The best of the given images, or the reason why none will do.
    pub fn best<'a>(
        &self,
        images: impl IntoIterator<Item = &'a Image, IntoIter: Clone>,
        device: &Device,
        constants: Option<&Constants>,
    ) -> Result<Choice> {
        let images = images.into_iter();
        self.0.source.with(|snapshot| {
            let setting = snapshot.setting(device);
            let plans = images.clone().map(|image| snapshot.plan_of_image(image, device));
            if plans.clone().all(|plan| plan.is_some())
                && let Some((candidate, choice)) =
                    Plan::best_among(plans.flatten(), setting, constants)
                && !self.forbids(candidate)
                && choice.unmet(None).is_none()
                && !(self.0.fallback.level(choice.route()).is_some() && candidate.claim_report())
            {
                return Ok(Choice(choice.clone()));
            }
            // An error or a report lists every image, so it needs one plan of them all.
            let plan = Plan::new(images.cloned(), device.description(), Runtime::Fatlink);
            let question = Question::new(None, device.facts(), constants);
            Ok(Choice(self.choose(&plan, setting, question)?.1.clone()))
        })
    }

    /// Resolves every kernel for every device, as a task graph needs before it submits anything.
    /// Kernel `k` on device `d` is choice `k * devices.len() + d`. If any fails, the result holds
    /// every failure.
    pub fn select_all(
        &self,
        kernels: &[&str],
        devices: &[Device],
        constants: Option<&Constants>,
    ) -> std::result::Result<Vec<Choice>, Vec<Error>> {
        let answers = self.select_each(kernels, devices, constants);
        let errors: Vec<_> =
            answers.iter().filter_map(|answer| answer.as_ref().err()).cloned().collect();
        if errors.is_empty() { Ok(answers.into_iter().flatten().collect()) } else { Err(errors) }
    }

    pub(crate) fn select_each(
        &self,
        kernels: &[&str],
        devices: &[Device],
        constants: Option<&Constants>,
    ) -> Vec<Result<Choice>> {
        let pairs =
            kernels.iter().flat_map(|kernel| devices.iter().map(move |device| (kernel, device)));
        pairs.map(|(kernel, device)| self.select(kernel, device, constants)).collect()
    }

    /// Loads the best image of a kernel that the driver accepts, with its imports. While a program
    /// lives, the other kernels of its image get the same one.
    pub fn load(
        &self,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> Result<Program> {
        // A device that cannot load at all is an error whatever the kernel.
        device.shared_context()?;
        let question = Question::new(Some(kernel), device.facts(), constants);
        self.with_plan(kernel, device, |plan, setting| {
            let mut failures = Vec::new();
            loop {
                let (candidate, choice) =
                    self.choose(plan, setting, Question { failures: &failures, ..question })?;
                let imports =
                    setting.linked_with(&choice.0.main).expect("a choice has its imports");
                let is_alone = imports.is_empty();
                match Program::load(
                    &Choice(choice.clone()),
                    imports,
                    device,
                    constants,
                    self.0.cache.as_ref(),
                )? {
                    Ok(program) => return Ok(program),
                    // With imports, the fault may be that of a library that is later replaced.
                    Err(error) if error.blames_image && is_alone => {
                        candidate.image.refuse(device.facts(), candidate.form, &error.message);
                    }
                    Err(error) => failures.push((candidate, error.message)),
                }
            }
        })
    }

    fn with_plan<T>(
        &self,
        kernel: &str,
        device: &Device,
        work: impl FnOnce(&Plan, Setting) -> Result<T>,
    ) -> Result<T> {
        self.0.source.with(|snapshot| {
            let (library, group) = self.locate(snapshot, kernel, Some(device))?;
            work(snapshot.plan(library, group, device), snapshot.setting(device))
        })
    }

    /// As [`Self::find`], with the reason in words.
    pub(super) fn locate(
        &self,
        snapshot: &Snapshot,
        kernel: &str,
        device: Option<&Device>,
    ) -> Result<Place> {
        self.find(snapshot, kernel).map_err(|not_found| {
            let error = |kind, predicate: String| {
                let error = Error::new(kind, format!("Kernel {} {predicate}", demangle(kernel)));
                error.about(Some(kernel), device.map(Device::name))
            };
            if let NotFound::Several = not_found {
                let path = |(index, _): Place| snapshot.libraries[index].path.to_string_lossy();
                let paths = self.holders(snapshot, kernel).map(path).collect::<Vec<_>>().join(", ");
                return error(
                    ErrorKind::Ambiguous,
                    format!("is in several libraries; select one of {paths}"),
                );
            }
            let notes: String = snapshot.notes.iter().map(|note| format!("; {note}")).collect();
            let Some(device) = device else {
                return error(ErrorKind::NoImage, format!("is in no image{notes}"));
            };
            let own = self.0.scope.as_ref().map(|_| targets_of(&self.images()));
            let targets = own.unwrap_or_else(|| snapshot.targets().to_vec());
            let notes = format!("; no image has a kernel of this name{notes}");
            messages::no_image(Question::new(Some(kernel), device.facts(), None), targets, &notes)
        })
    }

    #[inline]
    pub(super) fn runs(
        &self,
        snapshot: &Snapshot,
        (library, group): Place,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> bool {
        let plan = || (snapshot.plan(library, group, device), snapshot.setting(device));
        if snapshot.libraries[library].has_refusals.load(Ordering::Relaxed) {
            let (plan, setting) = plan();
            return self.allows(Execution::of(plan, setting, Some(kernel), constants));
        }
        self.allows(snapshot.plans(library, device).execution((group, kernel), constants, plan))
    }

    #[inline]
    pub(super) fn select_at(
        &self,
        snapshot: &Snapshot,
        (library, group): Place,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> Result<Choice> {
        let (plan, setting) = (snapshot.plan(library, group, device), || snapshot.setting(device));
        if constants.is_none()
            && !snapshot.libraries[library].has_refusals.load(Ordering::Relaxed)
            && let Some(choice) = plan.at_defaults(setting)
            && self.0.fallback.accepts_in_silence(choice.route())
            && choice.unmet(Some(kernel)).is_none()
        {
            return Ok(Choice(choice.clone()));
        }
        let question = Question::new(Some(kernel), device.facts(), constants);
        Ok(Choice(self.choose(plan, setting(), question)?.1.clone()))
    }

    fn choose<'p>(
        &self,
        plan: &'p Plan,
        setting: Setting,
        question: Question,
    ) -> Result<(&'p Candidate, &'p rules::Choice)> {
        let has_failed = |candidate: &Candidate| {
            question.failures.iter().any(|(failed, _)| std::ptr::eq(*failed, candidate))
        };
        let admits = |candidate: &Candidate| {
            candidate.condition.holds(question.constants) && !has_failed(candidate)
        };
        let (candidate, choice) =
            plan.best_where(setting, admits).ok_or_else(|| messages::refusal(question, plan))?;
        if let Some(unmet) = choice.unmet(question.kernel) {
            return Err(messages::unlaunchable(question, plan, unmet));
        }
        if self.forbids(candidate) {
            return Err(messages::forbidden(question, plan, choice));
        }
        if let Some(level) = self.0.fallback.level(choice.route())
            && candidate.claim_report()
        {
            report(self.0.reporter.as_ref(), level, &messages::chosen(question, plan, choice));
        }
        Ok((candidate, choice))
    }

    #[inline]
    fn allows(&self, execution: Option<Execution>) -> bool {
        execution.is_some_and(|execution| {
            execution == Execution::Native || self.0.fallback != Fallback::Forbid
        })
    }

    fn forbids(&self, candidate: &Candidate) -> bool {
        candidate.form != Form::Native && self.0.fallback == Fallback::Forbid
    }

    #[inline]
    fn find(&self, snapshot: &Snapshot, kernel: &str) -> std::result::Result<Place, NotFound> {
        let mut found = Err(NotFound::Nowhere);
        for holder in self.holders(snapshot, kernel) {
            if found.is_ok() {
                return Err(NotFound::Several);
            }
            found = Ok(holder);
        }
        found
    }
}
