//! What becomes of each kernel of a file on a device. `select`, `check`, `audit`, `shrink` and the
//! coverage call all rest on this.

use std::sync::Arc;

use fatlink_device_config::Family;

use super::assess::{Loadable, Refusal, Rules};
use super::explain::Question;
use super::fit::Route;
use super::imports::{Imports, Setting};
use super::plan::Plan;
use super::stock;
use crate::catalog::{Form, GroupId, Library};
use crate::device::Device;
use crate::error::printable;

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Outcome {
    Native,
    Jit,
    /// The device lacks something that the kernel needs.
    Unsupported,
    NoImage,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Jit => "jit",
            Self::Unsupported => "unsupported",
            Self::NoImage => "no-image",
        }
    }

    pub fn runs(self) -> bool {
        self <= Self::Jit
    }
}

#[derive(Clone, Debug)]
pub struct Verdict {
    pub outcome: Outcome,
    /// Names no kernel. For a kernel that does not run it is a predicate, as in "has no image".
    pub reason: String,
    /// What is not known, and could still stop the kernel.
    pub doubt: Option<String>,
    /// The target of the code that runs.
    pub target: Option<String>,
    /// The index of the image that runs, among those of the file.
    pub image: Option<usize>,
    /// The index of the code that runs among the image's binaries, cubins and PTX. Embedded SPIR-V
    /// comes after the last binary.
    pub member: Option<usize>,
    /// A symbol that the kernel needs and no usable image exports, if that is why it does not run.
    pub missing_import: Option<String>,
}

/// Code that the device may be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UsedCode {
    pub file: usize,
    pub image: usize,
    pub member: usize,
    /// What the driver compiles when it loads the code; 0 if it is native.
    pub jit_bytes: u64,
}

#[derive(Debug)]
pub struct Verdicts<'a, T = Verdict> {
    /// Each kernel of the file once, beside the others of its images.
    pub groups: Vec<(Vec<&'a str>, T)>,
    /// Sorted and distinct, imports included.
    pub used: Vec<UsedCode>,
}

impl Verdicts<'_> {
    pub fn count(&self, outcome: Outcome) -> usize {
        self.groups.iter().filter(|it| it.1.outcome == outcome).map(|it| it.0.len()).sum()
    }

    pub fn jit_bytes(&self) -> u64 {
        self.used.iter().map(|code| code.jit_bytes).sum()
    }
}

/// The verdict on each kernel of `library`, with the specialization constants at their defaults.
/// Imports come from `libraries`, which include it.
pub fn verdicts<'a>(
    libraries: &[Arc<Library>],
    library: &'a Arc<Library>,
    device: &Device,
    rules: Rules,
) -> Verdicts<'a> {
    let left_out = || {
        let device = device.name();
        let reason =
            format!("is listed for {device}, but the GPU compiler left it out of the machine code");
        Verdict::failure(Outcome::NoImage, &reason)
    };
    let conclude = |group, plans: Vec<Plan>, setting: Setting| match rules {
        Rules::Stock => explain_picks(library, group, plans, setting),
        Rules::Fatlink => explain(&plans[0], setting),
    };
    judge(libraries, library, device, rules, conclude, left_out)
}

/// As [`verdicts`] without the reasons, which take longer to word than to find.
pub fn outcomes<'a>(
    libraries: &[Arc<Library>],
    library: &'a Arc<Library>,
    device: &Device,
    rules: Rules,
) -> Verdicts<'a, Outcome> {
    let worst = |_, plans: Vec<Plan>, setting: Setting| {
        plans.iter().map(|plan| outcome(plan, setting)).fold(Outcome::Native, Outcome::max)
    };
    judge(libraries, library, device, rules, worst, || Outcome::NoImage)
}

/// `conclude` sums up a group's [`plans`]. `left_out` is for a kernel that `ocloc` did not build.
fn judge<'a, T>(
    libraries: &[Arc<Library>],
    library: &'a Arc<Library>,
    device: &Device,
    rules: Rules,
    conclude: impl Fn(GroupId, Vec<Plan>, Setting) -> T,
    left_out: impl Fn() -> T,
) -> Verdicts<'a, T> {
    let imports = Imports::new(libraries);
    let setting = Setting { device, rules, imports: Some(&imports) };
    let is_intel_gpu = device.description().entry.family() == Family::IntelGpu;
    let (mut groups, mut used) = (Vec::new(), Vec::new());
    let mut importers = Form::ALL.map(|_| Vec::new());
    for (group, mut kernels) in library.kernels.by_group() {
        let (plans, mut absent) = (plans(library, group, setting), Vec::new());
        for (_, choice) in plans.iter().filter_map(|plan| plan.best(setting, None)) {
            let main @ Loadable { image, member, code, .. } = &choice.0.main;
            if is_intel_gpu && code.form() == Form::Native {
                absent.extend(kernels.extract_if(.., |kernel| image.lacks(*member, kernel)));
            }
            match image.facts().linkage.is_alone() {
                true => used.push(UsedCode::of(main, libraries)),
                false => importers[code.form() as usize].push(main.clone()),
            }
        }
        groups.extend((!absent.is_empty()).then(|| (absent, left_out())));
        groups.extend((!kernels.is_empty()).then(|| (kernels, conclude(group, plans, setting))));
    }
    for (form, roots) in Form::ALL.into_iter().zip(importers) {
        used.extend(setting.reached_from(roots, form).iter().map(|it| UsedCode::of(it, libraries)));
    }
    used.sort_unstable();
    used.dedup();
    Verdicts { groups, used }
}

/// Never empty. The SYCL runtime makes no second choice, so each image that it may pick gets a
/// plan of its own, and link order decides among them.
fn plans(library: &Arc<Library>, group: GroupId, setting: Setting) -> Vec<Plan> {
    let (images, device) = (library.images_in(group), setting.device.description());
    if setting.rules == Rules::Fatlink {
        return vec![Plan::new(images, device, Rules::Fatlink)];
    }
    let picks = stock::picks(images, device);
    match picks.is_empty() {
        true => vec![Plan::new(picks, device, Rules::Stock)],
        false => picks.into_iter().map(|pick| Plan::new([pick], device, Rules::Stock)).collect(),
    }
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

/// The worst of the SYCL runtime's picks, with what holds it back where this library would do better.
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

    if best != Some(verdict.outcome) {
        verdict.reason += "; another image fits better, but the SYCL runtime takes any of them";
    } else if verdict.outcome != Outcome::Native && verdict.missing_import.is_none() {
        let fatlink = Setting { rules: Rules::Fatlink, imports: None, ..setting };
        let picks = stock::picks(images.clone(), device);
        let plan = Plan::new(images.filter(|it| !picks.contains(it)), device, Rules::Fatlink);
        let helps = |route| route != Route::Jit || !verdict.outcome.runs();
        if let Some((_, choice)) = plan.best(fatlink, None).filter(|it| helps(it.1.route())) {
            verdict.reason += &printable(&match &choice.image().facts().compile_target {
                Some(target) if !stock::runtime_accepts(choice.image(), device) => {
                    format!("; the SYCL runtime uses the {target} image on that device only")
                }
                _ => format!("; the SYCL runtime does not go on to the {} image", choice.target()),
            });
        }
    }
    verdict
}

fn explain(plan: &Plan, setting: Setting) -> Verdict {
    let (question, outcome) = (Question::new(None, setting.device, None), outcome(plan, setting));
    let Some((_, choice)) = plan.best(setting, None) else {
        let missing_import =
            plan.candidates.iter().find_map(|candidate| match candidate.refusal()? {
                Refusal::MissingImport(symbol) => Some(symbol.clone()),
                _ => None,
            });
        return Verdict { missing_import, ..Verdict::failure(outcome, &question.why_not(plan).1) };
    };
    let main = &choice.0.main;
    Verdict {
        outcome,
        reason: printable(&question.reason(plan, choice)),
        doubt: choice.doubt().map(str::to_owned),
        target: Some(choice.target().to_owned()),
        image: Some(main.image.index as usize),
        member: Some(main.member),
        missing_import: None,
    }
}

impl Verdict {
    fn failure(outcome: Outcome, reason: &str) -> Self {
        let reason = printable(reason);
        Self {
            outcome,
            reason,
            doubt: None,
            target: None,
            image: None,
            member: None,
            missing_import: None,
        }
    }
}

impl UsedCode {
    fn of(code: &Loadable, libraries: &[Arc<Library>]) -> Self {
        let file = libraries.iter().position(|it| Arc::ptr_eq(it, &code.image.library));
        let members = code.image.members().iter().flatten();
        Self {
            file: file.expect("every image comes from the libraries"),
            image: code.image.index as usize,
            member: code.member,
            jit_bytes: members.map(|members| members.jit_bytes[code.member]).sum(),
        }
    }
}
