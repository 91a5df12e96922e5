//! What becomes of each kernel of a file on a device. `select`, `check`, `audit`, `shrink` and the
//! coverage call all rest on this.

use std::sync::Arc;

use fatlink_device_config::Family;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::answer::{UsedCode, Verdict};
use crate::catalog::Catalog;
use crate::device::Device;
use crate::library::{Code, Form, GroupId, Library};
use crate::module_verdicts::ModuleVerdicts;
use crate::outcome::{Counts, Outcome};
use crate::reason::{Cause, Doubt, Hindrance};
use crate::rules::{Imports, Loadable, Plan, Question, Route, Runtime, Setting, sycl};

/// Kernels of one file that share their fate.
#[derive(Debug)]
pub struct Group<'a, T = Verdict> {
    pub file: usize,
    pub kernels: Vec<&'a str>,
    pub outcome: Outcome,
    /// They have no code, in a library that runs others and may well pick among its kernels.
    pub is_for_others: bool,
    pub verdict: T,
}

/// What becomes of a catalog's kernels on one device.
#[derive(Debug)]
pub struct Verdicts<'a, T = Verdict> {
    /// Each kernel is here once for each file that holds it.
    pub groups: Vec<Group<'a, T>>,
    /// Sorted and distinct, imports included.
    pub used: Vec<UsedCode>,
}

impl<'a, T> Verdicts<'a, T> {
    /// A kernel that several files hold gets the worst of its verdicts, since any of them may be
    /// the one that is loaded.
    pub fn by_kernel(&self) -> FxHashMap<&'a str, &Group<'a, T>> {
        let mut worst = FxHashMap::default();
        for group in &self.groups {
            for &kernel in &group.kernels {
                let known: &mut &Group<T> = worst.entry(kernel).or_insert(group);
                if (group.outcome, !group.is_for_others) > (known.outcome, !known.is_for_others) {
                    *known = group;
                }
            }
        }
        worst
    }

    /// Of distinct kernels.
    pub fn counts(&self) -> Counts {
        // Names can be long, and within one file each comes once.
        match self.groups.first() {
            Some(first) if self.groups.iter().all(|group| group.file == first.file) => {
                self.counts_in(first.file)
            }
            _ => self.by_kernel().values().map(|group| group.outcome).collect(),
        }
    }

    pub fn counts_in(&self, file: usize) -> Counts {
        let mut counts = Counts::default();
        for group in self.groups.iter().filter(|group| group.file == file) {
            counts.add(group.outcome, group.kernels.len());
        }
        counts
    }

    /// How many of the distinct kernels with no image are [`Group::is_for_others`].
    pub fn for_others(&self) -> usize {
        if !self.groups.iter().any(|group| group.is_for_others) {
            return 0;
        }
        self.by_kernel().values().filter(|group| group.is_for_others).count()
    }

    pub fn jit_bytes(&self) -> u64 {
        self.used.iter().map(|code| code.jit_bytes).sum()
    }
}

/// What the code of a group's chosen images adds to their properties.
#[derive(Default)]
struct FromCode {
    /// Whether the device is known to meet the kernels' own needs, if they have any.
    meets_needs: Option<bool>,
    doubt: Option<Doubt>,
}

/// What is kept of a judgement besides its outcome.
trait Explanation {
    fn of_cause(cause: Cause) -> Self;
    fn of_verdict(verdict: impl FnOnce() -> Verdict) -> Self;
    fn of_plans(
        library: &Arc<Library>,
        group: GroupId,
        plans: Vec<Plan>,
        setting: Setting,
        own: FromCode,
    ) -> Self;
}

impl Explanation for () {
    fn of_cause(_: Cause) {}
    fn of_verdict(_: impl FnOnce() -> Verdict) {}
    fn of_plans(_: &Arc<Library>, _: GroupId, _: Vec<Plan>, _: Setting, _: FromCode) {}
}

impl Explanation for Verdict {
    fn of_cause(cause: Cause) -> Self {
        Self { reason: cause.into(), target: None, image: None }
    }

    fn of_verdict(verdict: impl FnOnce() -> Verdict) -> Self {
        verdict()
    }

    fn of_plans(
        library: &Arc<Library>,
        group: GroupId,
        plans: Vec<Plan>,
        setting: Setting,
        own: FromCode,
    ) -> Self {
        let mut verdict = match setting.runtime {
            Runtime::Sycl => explain_picks(library, group, plans, setting),
            Runtime::Fatlink => explain(&plans[0], setting),
        };
        let doubt = match (verdict.reason.doubt, own.meets_needs) {
            (Some(Doubt::Requirements), Some(true)) => None,
            (None, Some(false)) => Some(Doubt::Requirements),
            (doubt, _) => doubt,
        };
        verdict.reason.doubt = own.doubt.or(doubt);
        verdict
    }
}

impl Catalog {
    /// The verdict on each kernel, with the specialization constants at their defaults. With no
    /// `runtime`, each file is judged by its own.
    pub fn verdicts(&self, device: &Device, runtime: Option<Runtime>) -> Verdicts<'_> {
        self.judge(device, runtime)
    }

    /// As [`Self::verdicts`] without the reasons, which take longer to gather than the outcomes.
    pub fn outcomes(&self, device: &Device, runtime: Option<Runtime>) -> Verdicts<'_, ()> {
        self.judge(device, runtime)
    }

    fn judge<T: Explanation>(&self, device: &Device, runtime: Option<Runtime>) -> Verdicts<'_, T> {
        let mut verdicts = Verdicts { groups: Vec::new(), used: Vec::new() };
        let left_out = self.for_other_vendors(device);
        for (file, library) in
            self.libraries().iter().enumerate().filter(|&(file, _)| !left_out[file])
        {
            let imports = Imports::new(self.companions(file));
            let runtime = runtime.unwrap_or(Runtime::of(library));
            self.judge_file(
                file,
                Setting { device, runtime, imports: Some(&imports) },
                &mut verdicts,
            );
            let mut lost =
                Vec::from_iter(self.lost_kernels(file).map(|launch| launch.kernel.as_str()));
            lost.sort_unstable();
            lost.dedup();
            verdicts.groups.extend(failure(file, lost, Cause::NotListed));
        }
        verdicts.used.sort_unstable();
        verdicts.used.dedup();
        verdicts
    }

    fn judge_file<'a, T: Explanation>(
        &'a self,
        file: usize,
        setting: Setting,
        verdicts: &mut Verdicts<'a, T>,
    ) {
        let (libraries, Verdicts { groups, used }) = (self.libraries(), verdicts);
        let library = &libraries[file];
        let is_intel_gpu = setting.device.description().entry.family() == Family::IntelGpu;
        let mut importers = Form::ALL.map(|_| Vec::new());
        let modules = ModuleVerdicts::new(library, setting.device);
        used.extend(modules.iter().flat_map(|modules| modules.used(file)));

        for (group, mut kernels) in library.kernels.by_group() {
            if let Some(modules) = &modules
                && let Some(fate) = modules.fate(group)
            {
                let (outcome, is_for_others) = (fate.outcome(), modules.is_for_others(fate));
                let verdict = T::of_verdict(|| modules.explain(group, fate));
                groups.push(Group { file, kernels, outcome, is_for_others, verdict });
                continue;
            }
            let (plans, mut own) = (plans(library, group, setting), FromCode::default());
            for (_, choice) in plans.iter().filter_map(|plan| plan.best(setting, None)) {
                let main @ Loadable { image, member, code, .. } = &choice.0.main;
                if is_intel_gpu && code.form() == Form::Native {
                    let absent = kernels.extract_if(.., |kernel| image.lacks(*member, kernel));
                    groups.extend(failure(file, absent.collect(), Cause::LeftOut));
                }
                if let Some(launches) = &choice.0.launches {
                    let mut stopped = IndexMap::<_, Vec<_>>::new();
                    kernels.retain(|&kernel| {
                        let unmet = launches.unmet(Some(kernel));
                        unmet
                            .inspect(|&unmet| stopped.entry(unmet).or_default().push(kernel))
                            .is_none()
                    });
                    for (unmet, names) in stopped {
                        groups.extend(failure(file, names, Cause::Unmet(unmet.clone())));
                    }
                    own.meets_needs = Some(launches.is_certain && own.meets_needs != Some(false));
                }
                match self.unresolved(file, image) {
                    Some(symbol) if symbol.is_certain() => {
                        groups.extend(failure(
                            file,
                            std::mem::take(&mut kernels),
                            Cause::Unresolved(symbol),
                        ));
                    }
                    Some(symbol) => own.doubt = Some(Doubt::Unresolved(symbol)),
                    None => {}
                }
                if image.facts().linkage.is_alone() {
                    used.push(UsedCode::of(main, libraries));
                } else {
                    importers[code.form() as usize].push(main.clone());
                }
            }
            if !kernels.is_empty() {
                let outcome = plans
                    .iter()
                    .map(|plan| outcome(plan, setting))
                    .fold(Outcome::Native, Outcome::max);
                let verdict = T::of_plans(library, group, plans, setting, own);
                groups.push(Group { file, kernels, outcome, is_for_others: false, verdict });
            }
        }
        for (form, roots) in Form::ALL.into_iter().zip(importers) {
            used.extend(
                setting.reached_from(roots, form).iter().map(|code| UsedCode::of(code, libraries)),
            );
        }
    }
}

/// `None` for no kernels.
fn failure<T: Explanation>(file: usize, kernels: Vec<&str>, cause: Cause) -> Option<Group<'_, T>> {
    if kernels.is_empty() {
        return None;
    }
    Some(Group {
        file,
        kernels,
        outcome: cause.outcome(),
        is_for_others: false,
        verdict: T::of_cause(cause),
    })
}

/// Never empty. The SYCL runtime makes no second choice, so each image that it may pick gets a
/// plan of its own, and link order decides among them.
fn plans(library: &Arc<Library>, group: GroupId, setting: Setting) -> Vec<Plan> {
    let (images, device) = (library.images_in(group), setting.device.description());
    if setting.runtime == Runtime::Fatlink {
        return vec![Plan::new(images, device, Runtime::Fatlink)];
    }
    let picks = sycl::picks(images, device);
    if picks.is_empty() {
        return vec![Plan::new(picks, device, Runtime::Sycl)];
    }
    picks.into_iter().map(|pick| Plan::new([pick], device, Runtime::Sycl)).collect()
}

fn outcome(plan: &Plan, setting: Setting) -> Outcome {
    match plan.best(setting, None) {
        Some((_, choice)) if choice.route() == Route::Jit => Outcome::Jit,
        Some(_) => Outcome::Native,
        None if Question::new(None, setting.device, None).unmet(plan).is_some() => {
            Outcome::Unsupported
        }
        None => Outcome::NoImage,
    }
}

/// The worst of the SYCL runtime's picks, with what holds it back where libfatlink would do better.
fn explain_picks(
    library: &Arc<Library>,
    group: GroupId,
    plans: Vec<Plan>,
    setting: Setting,
) -> Verdict {
    let (images, device) = (library.images_in(group), setting.device.description());
    let best = plans.iter().map(|plan| outcome(plan, setting)).min();
    let worst = plans.into_iter().max_by_key(|plan| outcome(plan, setting));
    let mut worst = worst.expect("a group has a plan");
    worst.others = images.clone().collect();
    let mut verdict = explain(&worst, setting);

    let outcome = verdict.reason.cause.outcome();
    if best != Some(outcome) {
        verdict.reason.hindrance = Some(Hindrance::LinkOrder);
    } else if outcome != Outcome::Native && verdict.reason.missing_import().is_none() {
        let fatlink = Setting { runtime: Runtime::Fatlink, imports: None, ..setting };
        let picks = sycl::picks(images.clone(), device);
        let plan =
            Plan::new(images.filter(|image| !picks.contains(image)), device, Runtime::Fatlink);
        if let Some((_, choice)) = plan.best(fatlink, None)
            && (choice.route() != Route::Jit || !outcome.runs())
        {
            verdict.reason.hindrance = Some(match &choice.image().facts().compile_target {
                Some(target) if !sycl::runtime_accepts(choice.image(), device) => {
                    Hindrance::CompileTarget(target.clone())
                }
                _ => Hindrance::NoSecondChoice(choice.target().to_owned()),
            });
        }
    }
    verdict
}

fn explain(plan: &Plan, setting: Setting) -> Verdict {
    let choice = plan.best(setting, None).map(|(_, choice)| choice);
    Verdict {
        reason: Question::new(None, setting.device, None).reason(plan, choice),
        target: choice.map(|choice| choice.target().to_owned()),
        image: choice.map(|choice| choice.image().index as usize),
    }
}

impl UsedCode {
    fn of(code: &Loadable, libraries: &[Arc<Library>]) -> Self {
        let file = libraries.iter().position(|library| Arc::ptr_eq(library, &code.image.library));
        let members = code.image.members().iter().flatten();
        Self {
            file: file.expect("every image comes from the libraries"),
            image: code.image.index as usize,
            member: code.member,
            jit_bytes: match &code.code {
                Code::IntelGpu(binary) if code.fit.rebuild.is_some() => {
                    binary.spirv_bytes.unwrap_or(0)
                }
                _ => members.map(|members| members.jit_bytes[code.member]).sum(),
            },
        }
    }
}
