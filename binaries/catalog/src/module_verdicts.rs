//! What becomes of the kernels of CUDA and HIP modules, and which files are for other vendors' GPUs.

use std::collections::BTreeSet;

use fatlink_device_config::Family;
use fatlink_image_format::module::{MemberCode, Role};
use fatlink_image_format::{NvidiaCode, NvidiaKind};

use crate::answer::{UsedCode, Verdict};
use crate::catalog::Catalog;
use crate::device::Device;
use crate::library::{GroupId, Library};
use crate::reason::{Cause, Objection, Reason, Refusal};
use crate::rules::Route;
use crate::rules::module::{Choices, Fate};

/// The modules of one file on one device.
pub(crate) struct ModuleVerdicts<'a> {
    library: &'a Library,
    choices: Choices<'a>,
    /// Whether any kernel of those modules runs.
    is_served: bool,
}

impl<'a> ModuleVerdicts<'a> {
    /// `None` for a file with no modules.
    pub fn new(library: &'a Library, device: &Device) -> Option<Self> {
        library.stored().last()?.module_member()?;
        let choices = Choices::new(library.stored(), device.description(), |_| true);
        let mut verdicts = Self { library, choices, is_served: false };
        let mut groups = (0..library.kernels.group_count() as u32).map(GroupId);
        verdicts.is_served =
            groups.any(|group| verdicts.fate(group).is_some_and(|fate| fate != Fate::Missing));
        Some(verdicts)
    }

    /// `None` for SYCL's kernels.
    pub fn fate(&self, group: GroupId) -> Option<Fate> {
        let holders = self.library.kernels.images_in(group);
        self.library.stored()[holders[0] as usize].module_member()?;
        Some(self.choices.fate(holders, !self.library.host.is_program))
    }

    pub fn is_for_others(&self, fate: Fate) -> bool {
        fate == Fate::Missing && self.is_served && !self.library.host.is_program
    }

    pub fn used(&self, file: usize) -> impl Iterator<Item = UsedCode> {
        self.choices.loaded().map(move |(image, route)| {
            let jit_bytes = if route == Route::Jit { self.choices.member(image).size } else { 0 };
            UsedCode { file, image, member: 0, jit_bytes }
        })
    }

    fn target(&self, image: usize) -> String {
        self.library.facts(image as u32).label.name.clone()
    }

    fn ptx_version(&self, image: usize) -> Option<(u16, u16)> {
        match self.choices.member(image).code {
            MemberCode::Nvidia(NvidiaCode { kind: NvidiaKind::Ptx { version }, .. }) => {
                Some(version)
            }
            _ => None,
        }
    }

    pub fn explain(&self, group: GroupId, fate: Fate) -> Verdict {
        let cause = match fate {
            Fate::Taken(Route::Exact, image) => Cause::Exact(self.target(image)),
            Fate::Taken(Route::Compatible, image) => Cause::Compatible(self.target(image)),
            Fate::Taken(Route::Jit, image) => match self.ptx_version(image) {
                Some(version) => Cause::ModulePtx(self.target(image), version),
                None => Cause::Spirv(self.target(image)),
            },
            Fate::Relinked(_) => {
                let images = self.choices.loaded().map(|(image, _)| image);
                let inputs = images.filter(|&image| self.choices.member(image).role != Role::Whole);
                Cause::Relinked(inputs.filter_map(|image| self.ptx_version(image)).max())
            }
            Fate::Missing if self.is_served => Cause::ForOthers,
            Fate::Missing => Cause::NothingInFile,
        };
        let holders = self.library.kernels.images_in(group).iter().map(|&image| image as usize);
        let mut reason = Reason::from(cause);
        if fate == Fate::Missing {
            let objection = |image| {
                let refusal = Refusal::Misfit(self.choices.objection(image)?);
                Some((self.target(image), Objection::Refused(refusal)))
            };
            reason.objections = holders.clone().filter_map(objection).collect();
            let targets = BTreeSet::from_iter(holders.map(|image| self.target(image)));
            reason.targets_present = targets.into_iter().collect();
        }
        let image = if let Fate::Taken(_, image) = fate { Some(image) } else { None };
        Verdict { reason, target: image.map(|image| self.target(image)), image }
    }
}

impl Catalog {
    /// For each file, whether it is left out of the verdicts on `device`. A package with CUDA or HIP
    /// in it may ship a library for each vendor, and loads the one for the GPU that it finds.
    pub fn for_other_vendors(&self, device: &Device) -> Vec<bool> {
        let (libraries, device) = (self.libraries(), device.description());
        let has_modules = |library: &Library| library.stored().iter().any(|image| !image.is_sycl());
        if !libraries.iter().any(|library| has_modules(library)) {
            return vec![false; libraries.len()];
        }
        let suits = |family: Option<Family>| match family {
            Some(Family::Spirv) => device.takes_spirv,
            family => family.is_none_or(|family| family == device.entry.family()),
        };
        let is_for_vendor = |library: &Library| {
            (0..library.stored().len() as u32).any(|image| suits(library.facts(image).label.family))
        };
        let has_kernels = |library: &Library| library.kernels.group_count() > 0;
        let is_served =
            libraries.iter().any(|library| has_kernels(library) && is_for_vendor(library));
        let is_left_out = |library: &Library| {
            is_served && !library.host.is_program && has_kernels(library) && !is_for_vendor(library)
        };
        libraries.iter().map(|library| is_left_out(library)).collect()
    }
}
