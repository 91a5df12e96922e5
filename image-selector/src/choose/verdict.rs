//! What becomes of each kernel of a file on a device. `select`, `check`, `audit`, `shrink` and the
//! coverage call all rest on [`verdicts`].

use std::sync::Arc;

use fatlink_device_config::Family;
use rustc_hash::FxHashSet;

use super::assess::{Loadable, Refusal, Rules};
use super::explain::Question;
use super::fit::Route;
use super::imports::{Imports, Setting};
use super::plan::Plan;
use super::stock;
use crate::catalog::{Form, GroupId, Image, Library};
use crate::device::Device;
use crate::error::{ErrorKind, printable};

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
pub struct Verdicts<'a> {
    /// Each kernel of the file once, beside the others of its images.
    pub groups: Vec<(Vec<&'a str>, Verdict)>,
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
    let imports = Imports::new(libraries);
    let setting = Setting { device, rules, imports: Some(&imports) };
    let (mut groups, mut chosen) = (Vec::new(), Vec::new());
    for (group, kernels) in library.kernels.by_group() {
        let judged = judge(library, group, setting);
        let native = judged.code.iter().filter(|it| it.code.form() == Form::Native);
        let native: Vec<_> =
            native.filter(|_| device.description().entry.family() == Family::IntelGpu).collect();
        let is_absent = |kernel: &&str| native.iter().any(|it| it.image.lacks(it.member, kernel));
        let (absent, kernels): (Vec<_>, Vec<_>) = kernels.into_iter().partition(is_absent);
        if !absent.is_empty() {
            let reason = format!(
                "is listed for {}, but the GPU compiler left it out of the machine code",
                device.name()
            );
            groups.push((absent, Verdict::failure(Outcome::NoImage, &reason)));
        }
        groups.extend((!kernels.is_empty()).then_some((kernels, judged.verdict)));
        chosen.extend(judged.code);
    }

    let mut used = FxHashSet::default();
    for form in Form::ALL {
        let roots = chosen.iter().filter(|it| it.code.form() == form).cloned().collect();
        used.extend(setting.reached_from(roots, form).iter().map(|it| UsedCode::of(it, libraries)));
    }
    let mut used = Vec::from_iter(used);
    used.sort_unstable();
    Verdicts { groups, used }
}

struct Judged {
    verdict: Verdict,
    /// Several where link order decides among them.
    code: Vec<Loadable>,
}

fn judge(library: &Arc<Library>, group: GroupId, setting: Setting) -> Judged {
    let (images, device) = (library.images_in(group), setting.device.description());
    if setting.rules == Rules::Fatlink {
        return judge_plan(&Plan::new(images, device, Rules::Fatlink), setting);
    }
    let alone = |pick: Option<&Image>| {
        let mut plan = Plan::new(pick.cloned(), device, Rules::Stock);
        plan.others = images.clone().collect();
        judge_plan(&plan, setting)
    };
    let picks = stock::picks(images.clone(), device);
    let each: Vec<_> = picks.iter().map(|pick| alone(Some(pick))).collect();
    let outcomes: FxHashSet<_> = each.iter().map(|it| it.verdict.outcome).collect();
    let code = each.iter().flat_map(|it| it.code.clone()).collect();
    let worst = each.into_iter().max_by_key(|it| it.verdict.outcome);
    let mut verdict = worst.unwrap_or_else(|| alone(None)).verdict;

    // Where this library would do better, say what holds the runtime back.
    if outcomes.len() > 1 {
        verdict.reason += "; another image fits better, but the SYCL runtime takes any of them";
    } else if verdict.outcome != Outcome::Native {
        let fatlink = Setting { rules: Rules::Fatlink, imports: None, ..setting };
        let passed_over = images.clone().filter(|image| !picks.contains(image));
        let plan = Plan::new(passed_over, device, Rules::Fatlink);
        let helps = |route| route != Route::Jit || !verdict.outcome.runs();
        if let Some((_, choice)) = plan.best(fatlink, None).filter(|it| helps(it.1.route()))
            && verdict.missing_import.is_none()
        {
            verdict.reason += &printable(&match &choice.image().facts().compile_target {
                Some(target) if !stock::runtime_accepts(choice.image(), device) => {
                    format!("; the SYCL runtime uses the {target} image on that device only")
                }
                _ => format!("; the SYCL runtime does not go on to the {} image", choice.target()),
            });
        }
    }
    Judged { verdict, code }
}

fn judge_plan(plan: &Plan, setting: Setting) -> Judged {
    let question = Question::new(None, setting.device, None);
    let Some((_, choice)) = plan.best(setting, None) else {
        let (kind, reason) = question.why_not(plan);
        let outcome =
            if kind == ErrorKind::Unsupported { Outcome::Unsupported } else { Outcome::NoImage };
        let missing_import =
            plan.candidates.iter().find_map(|candidate| match candidate.refusal()? {
                Refusal::MissingImport(symbol) => Some(symbol.clone()),
                _ => None,
            });
        let verdict = Verdict { missing_import, ..Verdict::failure(outcome, &reason) };
        return Judged { verdict, code: Vec::new() };
    };
    let main = &choice.0.main;
    let verdict = Verdict {
        outcome: if choice.route() == Route::Jit { Outcome::Jit } else { Outcome::Native },
        reason: printable(&question.reason(plan, choice)),
        doubt: choice.doubt().map(str::to_owned),
        target: Some(choice.target().to_owned()),
        image: Some(main.image.index as usize),
        member: Some(main.member),
        missing_import: None,
    };
    Judged { verdict, code: vec![main.clone()] }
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
