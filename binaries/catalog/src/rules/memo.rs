//! The plans that have been made for each device. Reading takes no lock and allocates nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use super::fit::Route;
use super::imports::{Imports, Setting};
use super::launch::Launches;
use super::plan::{Choice, Plan};
use super::runtime::Runtime;
use crate::device::{Device, Fingerprint};
use crate::fork::{Lazy, defaults};
use crate::library::{Constants, GroupId, Image, Library};

/// A list that only grows.
#[derive(Default)]
pub struct Memo(Lazy<Node>);

struct Node {
    device: Fingerprint,
    by_library: Box<[Plans]>,
    imports: Imports,
    next: Memo,
}

/// The plans of one library for one device.
pub struct Plans {
    of_group: Box<[Lazy<Plan>]>,
    of_image: Lazy<Box<[Lazy<Plan>]>>,
    /// How each group runs, as in [`answer`]. At one byte each, these stay in the processor's
    /// cache even for a vast library, which the plans do not.
    answers: Box<[AtomicU8]>,
}

/// Zero until it is known.
mod answer {
    pub const NO: u8 = 1;
    pub const NATIVE: u8 = 2;
    pub const JIT: u8 = 3;
    /// Added if the answer holds only at the constants' defaults.
    pub const AT_DEFAULTS: u8 = 4;
}

/// How a kernel would run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Execution {
    Native,
    Jit,
}

impl Execution {
    /// With no `kernel`, it is about the plan's images as a whole.
    pub fn of(
        plan: &Plan,
        setting: Setting,
        kernel: Option<&str>,
        constants: Option<&Constants>,
    ) -> Option<Self> {
        Self::of_choice(plan.best(setting, constants)?.1, kernel)
    }

    fn of_choice(choice: &Choice, kernel: Option<&str>) -> Option<Self> {
        if choice.unmet(kernel).is_some() {
            return None;
        }
        Some(if choice.route() == Route::Jit { Self::Jit } else { Self::Native })
    }
}

impl Memo {
    /// `libraries` is the same in every call.
    #[inline]
    pub fn plans(&self, libraries: &[Arc<Library>], library: usize, device: &Device) -> &Plans {
        &self.node(libraries, device).by_library[library]
    }

    pub fn setting<'a>(&'a self, libraries: &[Arc<Library>], device: &'a Device) -> Setting<'a> {
        let imports = Some(&self.node(libraries, device).imports);
        Setting { device, runtime: Runtime::Fatlink, imports }
    }

    #[inline]
    fn node(&self, libraries: &[Arc<Library>], device: &Device) -> &Node {
        let mut list = self;
        loop {
            let node = list.0.get_or_init(|| Node::new(libraries, device));
            if node.device == *device.fingerprint() {
                return node;
            }
            list = &node.next;
        }
    }
}

impl Node {
    fn new(libraries: &[Arc<Library>], device: &Device) -> Self {
        let plans = |library: &Arc<Library>| {
            let groups = library.kernels.group_count();
            Plans { of_group: defaults(groups), of_image: Lazy::new(), answers: defaults(groups) }
        };
        let by_library = libraries.iter().map(plans).collect();
        Self {
            device: *device.fingerprint(),
            by_library,
            imports: Imports::new(libraries),
            next: Memo::default(),
        }
    }
}

impl Plans {
    #[inline]
    pub fn of_group(&self, library: &Arc<Library>, group: GroupId, device: &Device) -> &Plan {
        let plan = || Plan::new(library.images_in(group), device.description(), Runtime::Fatlink);
        self.of_group[group.0 as usize].get_or_init(plan)
    }

    pub fn of_image(&self, image: &Image, device: &Device) -> &Plan {
        let all = self.of_image.get_or_init(|| defaults(image.library.stored().len()));
        all[image.index as usize]
            .get_or_init(|| Plan::new([image.clone()], device.description(), Runtime::Fatlink))
    }

    /// [`Execution::of`] the group's plan, calling `plan` only if that is not known yet. It holds
    /// only until a driver refuses one of the library's images.
    #[inline]
    pub fn execution<'p>(
        &self,
        (group, kernel): (GroupId, &str),
        constants: Option<&Constants>,
        plan: impl FnOnce() -> (&'p Plan, Setting<'p>),
    ) -> Option<Execution> {
        let known = self.answers[group.0 as usize].load(Ordering::Relaxed);
        match if constants.is_none() { known & !answer::AT_DEFAULTS } else { known } {
            answer::NO => None,
            answer::NATIVE => Some(Execution::Native),
            answer::JIT => Some(Execution::Jit),
            _ => self.learn((group, kernel), plan(), constants),
        }
    }

    fn learn(
        &self,
        (group, kernel): (GroupId, &str),
        (plan, setting): (&Plan, Setting),
        constants: Option<&Constants>,
    ) -> Option<Execution> {
        let best = plan.best(setting, constants).map(|(_, choice)| choice);
        let execution = best.and_then(|choice| Execution::of_choice(choice, Some(kernel)));
        // The kernels of such a group do not share their answer.
        let launches = best.and_then(|choice| choice.0.launches.as_ref());
        if launches.is_some_and(Launches::stops_any) {
            return execution;
        }
        let is_general = plan.candidates.iter().all(|candidate| candidate.condition.is_always());
        if is_general || constants.is_none() {
            let known = execution.map_or(answer::NO, |execution| {
                if execution == Execution::Jit { answer::JIT } else { answer::NATIVE }
            });
            let learnt = if is_general { known } else { known | answer::AT_DEFAULTS };
            self.answers[group.0 as usize].store(learnt, Ordering::Relaxed);
        }
        execution
    }
}
