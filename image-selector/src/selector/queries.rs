//! Choosing and loading.

use crate::explain::{Question, targets_of};
use crate::plan::{Candidate, Plan, Setting};
use crate::source::Snapshot;
use crate::{
    Choice, Constants, Device, Error, ErrorKind, Fallback, Image, Program, Result, Selector,
    fallback,
};

/// Why a kernel's name leads to no plan.
enum NotFound {
    Nowhere,
    Several,
}

impl Selector {
    /// Whether [`Self::select`] would succeed. Once warm, it allocates nothing for either answer.
    pub fn is_compatible(
        &self,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> bool {
        self.0.source.with(|snapshot| {
            let plan = self.find(snapshot, kernel, device);
            plan.is_ok_and(|plan| self.allows(plan, snapshot.setting(device), constants))
        })
    }

    /// The best image of a kernel. Once warm, it allocates nothing unless it fails.
    pub fn select(
        &self,
        kernel: &str,
        device: &Device,
        constants: Option<&Constants>,
    ) -> Result<Choice> {
        let question = Question::new(Some(kernel), device, constants);
        self.with_plan(question, |plan, setting| {
            Ok(self.choose(plan, setting, question)?.1.clone())
        })
    }

    /// Whether [`Self::best`] would succeed with this image alone. Once warm, it allocates nothing.
    pub fn is_image_compatible(
        &self,
        image: &Image,
        device: &Device,
        constants: Option<&Constants>,
    ) -> bool {
        self.0.source.with(|snapshot| match snapshot.plan_of_image(image, device) {
            Some(plan) => self.allows(plan, snapshot.setting(device), constants),
            None => self.allows(
                &Plan::new([image.clone()], device.description()),
                snapshot.setting(device),
                constants,
            ),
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
                && !(self.0.fallback.level(choice.route()).is_some() && candidate.is_news())
            {
                return Ok(choice.clone());
            }
            // Words are needed, and they come from one plan of all the images.
            let plan = Plan::new(images.cloned(), device.description());
            Ok(self.choose(&plan, setting, Question::new(None, device, constants))?.1.clone())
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
        let errors: Vec<_> = answers.iter().filter_map(|it| it.as_ref().err()).cloned().collect();
        if errors.is_empty() { Ok(answers.into_iter().flatten().collect()) } else { Err(errors) }
    }

    pub(crate) fn select_each(
        &self,
        kernels: &[&str],
        devices: &[Device],
        constants: Option<&Constants>,
    ) -> Vec<Result<Choice>> {
        let pairs = kernels.iter().flat_map(|kernel| devices.iter().map(move |it| (kernel, it)));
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
        let context = device.shared_context()?;
        let question = Question::new(Some(kernel), device, constants);
        self.with_plan(question, |plan, setting| {
            let mut failures = Vec::new();
            loop {
                let (candidate, choice) =
                    self.choose(plan, setting, Question { failures: &failures, ..question })?;
                match Program::load(choice, device, context, constants, self.0.cache.as_ref())? {
                    Ok(program) => return Ok(program),
                    Err(error) if error.blames_image => drop(candidate.refused.set(error.message)),
                    Err(error) => failures.push((candidate, error.message)),
                }
            }
        })
    }

    pub(crate) fn with_plan<T>(
        &self,
        question: Question,
        work: impl FnOnce(&Plan, Setting) -> Result<T>,
    ) -> Result<T> {
        let kernel = question.kernel.unwrap_or_default();
        self.0.source.with(|snapshot| match self.find(snapshot, kernel, question.device) {
            Ok(plan) => work(plan, snapshot.setting(question.device)),
            Err(NotFound::Nowhere) => {
                let own = self.0.scope.as_ref().map(|_| targets_of(&self.images()));
                let notes = snapshot.notes.iter().map(|note| format!("; {note}"));
                let notes =
                    "; no image has a kernel of this name".to_owned() + &notes.collect::<String>();
                Err(question.no_image(own.as_deref().unwrap_or_else(|| snapshot.targets()), &notes))
            }
            Err(NotFound::Several) => {
                let path =
                    |(index, _): (usize, _)| snapshot.libraries[index].path.to_string_lossy();
                let paths = self.holders(snapshot, kernel).map(path).collect::<Vec<_>>();
                let predicate =
                    format!("is in several libraries; select one of {}", paths.join(", "));
                Err(question.error(ErrorKind::Ambiguous, &predicate))
            }
        })
    }

    pub(crate) fn choose<'p>(
        &self,
        plan: &'p Plan,
        setting: Setting,
        question: Question,
    ) -> Result<(&'p Candidate, &'p Choice)> {
        let has_failed =
            |it: &Candidate| question.failures.iter().any(|(failed, _)| std::ptr::eq(*failed, it));
        let admits = |it: &Candidate| it.condition.holds(question.constants) && !has_failed(it);
        let (candidate, choice) =
            plan.best_where(setting, admits).ok_or_else(|| question.refusal(plan))?;
        if self.forbids(candidate) {
            return Err(question.forbidden(plan, choice));
        }
        if let Some(level) = self.0.fallback.level(choice.route())
            && candidate.is_news()
        {
            fallback::report(self.0.reporter.as_ref(), level, &question.report(plan, choice));
        }
        Ok((candidate, choice))
    }

    fn allows(&self, plan: &Plan, setting: Setting, constants: Option<&Constants>) -> bool {
        plan.best(setting, constants).is_some_and(|(candidate, _)| !self.forbids(candidate))
    }

    fn forbids(&self, candidate: &Candidate) -> bool {
        candidate.is_portable && self.0.fallback == Fallback::Forbid
    }

    fn find<'s>(
        &self,
        snapshot: &'s Snapshot,
        kernel: &str,
        device: &Device,
    ) -> std::result::Result<&'s Plan, NotFound> {
        let mut holders = self.holders(snapshot, kernel);
        match (holders.next(), holders.next()) {
            (Some((library, group)), None) => Ok(snapshot.plan(library, group, device)),
            (Some(_), Some(_)) => Err(NotFound::Several),
            (None, _) => Err(NotFound::Nowhere),
        }
    }
}
