//! What has been worked out for each device. Reading takes no lock and allocates nothing.

use std::sync::atomic::{AtomicU8, Ordering};
use std::sync::{Arc, OnceLock};

use crate::device::Fingerprint;
use crate::kernel_index::GroupId;
use crate::library::Library;
use crate::plan::{Plan, Setting};
use crate::{Constants, Device, Image, Route};

/// A list that only grows.
#[derive(Default)]
pub struct Memo(OnceLock<Box<Node>>);

struct Node {
    device: Fingerprint,
    by_library: Box<[Plans]>,
    next: Memo,
}

/// Those of one library for one device.
pub struct Plans {
    of_group: Box<[OnceLock<Plan>]>,
    of_image: OnceLock<Box<[OnceLock<Plan>]>>,
    /// The gist of each group's plan. At one byte each, even a vast library's stay in the
    /// processor's cache, which the plans do not.
    gists: Box<[AtomicU8]>,
}

/// Zero until it is known.
mod gist {
    pub const NO: u8 = 1;
    pub const NATIVE: u8 = 2;
    pub const JIT: u8 = 3;
    /// Added if the answer holds only at the constants' defaults.
    pub const AT_DEFAULTS: u8 = 4;
}

/// How a kernel would run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Way {
    Native,
    Jit,
}

impl Way {
    pub fn of(plan: &Plan, setting: Setting, constants: Option<&Constants>) -> Option<Self> {
        let (_, choice) = plan.best(setting, constants)?;
        Some(if choice.route() == Route::Jit { Self::Jit } else { Self::Native })
    }
}

fn blanks<T: Default>(count: usize) -> Box<[T]> {
    (0..count).map(|_| T::default()).collect()
}

impl Memo {
    /// `libraries` is the same in every call.
    #[inline]
    pub fn plans(&self, libraries: &[Arc<Library>], library: usize, device: &Device) -> &Plans {
        let mut list = self;
        loop {
            let node = list.0.get_or_init(|| Node::new(libraries, device));
            if node.device == *device.fingerprint() {
                return &node.by_library[library];
            }
            list = &node.next;
        }
    }
}

impl Node {
    fn new(libraries: &[Arc<Library>], device: &Device) -> Box<Self> {
        let plans = |library: &Arc<Library>| {
            let groups = library.kernels.group_count();
            Plans { of_group: blanks(groups), of_image: OnceLock::new(), gists: blanks(groups) }
        };
        let by_library = libraries.iter().map(plans).collect();
        Box::new(Self { device: *device.fingerprint(), by_library, next: Memo::default() })
    }
}

impl Plans {
    #[inline]
    pub fn of_group(&self, library: &Arc<Library>, group: GroupId, device: &Device) -> &Plan {
        let plan = || Plan::new(library.images_in(group), device.description());
        self.of_group[group.0 as usize].get_or_init(plan)
    }

    pub fn of_image(&self, image: &Image, device: &Device) -> &Plan {
        let all = self.of_image.get_or_init(|| blanks(image.library.stored().len()));
        all[image.index as usize].get_or_init(|| Plan::new([image.clone()], device.description()))
    }

    /// [`Way::of`] the group's plan, which `plan` is seldom asked for. It holds only until a
    /// driver refuses one of the library's images.
    #[inline]
    pub fn way<'p>(
        &self,
        group: GroupId,
        constants: Option<&Constants>,
        plan: impl FnOnce() -> (&'p Plan, Setting<'p>),
    ) -> Option<Way> {
        let known = self.gists[group.0 as usize].load(Ordering::Relaxed);
        match if constants.is_none() { known & !gist::AT_DEFAULTS } else { known } {
            gist::NO => None,
            gist::NATIVE => Some(Way::Native),
            gist::JIT => Some(Way::Jit),
            _ => self.learn(group, plan(), constants),
        }
    }

    fn learn(
        &self,
        group: GroupId,
        (plan, setting): (&Plan, Setting),
        constants: Option<&Constants>,
    ) -> Option<Way> {
        let (way, cell) = (Way::of(plan, setting, constants), &self.gists[group.0 as usize]);
        let is_general = plan.candidates.iter().all(|candidate| candidate.condition.is_always());
        if is_general || constants.is_none() {
            let answer =
                way.map_or(gist::NO, |way| if way == Way::Jit { gist::JIT } else { gist::NATIVE });
            let learnt = if is_general { answer } else { answer | gist::AT_DEFAULTS };
            cell.store(learnt, Ordering::Relaxed);
        }
        way
    }
}
