//! Which member of each module NVIDIA's driver or AMD's runtime takes.
//!
//! They go by the members' headers, take native code before any that must be compiled, and make no
//! second choice: a kernel that the member lacks is missing, whatever the others hold.

use std::collections::BTreeMap;

use fatlink_device_config::{Architecture, Family, Suffix};
use fatlink_image_format::module::{MemberCode, ModuleMember, Role};
use fatlink_image_format::{AmdFeature, Image, NvidiaCode, NvidiaKind};

use super::fit::{Route, fit};
use crate::device::Description;
use crate::library::Code;
use crate::outcome::Outcome;
use crate::reason::Misfit;

/// A member, after the index of its image.
type Indexed<'i> = (usize, &'i ModuleMember<'i>);

/// What one device gets from the modules of one file.
pub struct Choices<'i> {
    /// As the table has it, with the usual value of each setting that is not named.
    device: Description,
    newest_ptx: Option<(u16, u16)>,
    images: &'i [Image<'i>],
    modules: BTreeMap<usize, Vec<Indexed<'i>>>,
    /// The image of each module that has one for the device.
    taken: BTreeMap<usize, (usize, Route)>,
    /// Whether the driver links the inputs of the file's device links anew.
    relinks: bool,
}

/// What becomes of a kernel. Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    /// It is in this image, which the driver takes.
    Taken(Route, usize),
    /// By the worst route of the inputs.
    Relinked(Route),
    Missing,
}

impl Fate {
    pub fn outcome(self) -> Outcome {
        match self {
            Self::Taken(Route::Jit, _) | Self::Relinked(Route::Jit) => Outcome::Jit,
            Self::Taken(..) | Self::Relinked(_) => Outcome::Native,
            Self::Missing => Outcome::NoImage,
        }
    }
}

/// The route, and the distance within it.
fn rank(code: &MemberCode, device: &Description) -> Result<(Route, u32), Misfit> {
    match Code::of_member(code) {
        Some(code) => fit(&code, device).map(|fit| (fit.route, fit.distance)),
        None if *code == MemberCode::AmdSpirv && device.entry.family() == Family::Amd => {
            Ok((Route::Jit, 0))
        }
        None => Err(Misfit::OtherDevice),
    }
}

/// Of equals, the last.
fn best<'i>(
    members: impl DoubleEndedIterator<Item = Indexed<'i>>,
    device: &Description,
) -> Option<(usize, Route)> {
    let fitting =
        members.rev().filter_map(|(image, member)| Some((image, rank(&member.code, device).ok()?)));
    fitting.min_by_key(|&(_, rank)| rank).map(|(image, (route, _))| (image, route))
}

fn is_input(role: Role) -> bool {
    matches!(role, Role::LinkInput | Role::Relocatable)
}

impl<'i> Choices<'i> {
    /// As if the file had only the images for which `is_present` holds.
    pub fn new(
        images: &'i [Image<'i>],
        device: &Description,
        is_present: impl Fn(usize) -> bool,
    ) -> Self {
        let usual = |setting, usual| if setting == AmdFeature::Any { usual } else { setting };
        let newest_ptx = device.newest_ptx;
        let device = Description {
            xnack: usual(device.xnack, AmdFeature::Off),
            sramecc: usual(device.sramecc, AmdFeature::On),
            // The driver takes the nearest PTX, and only then finds it too new.
            newest_ptx: None,
            ..device.clone()
        };
        let mut modules: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (index, image) in images.iter().enumerate().filter(|&(index, _)| is_present(index)) {
            if let Some(member) = image.module_member() {
                modules.entry(member.module).or_default().push((index, member));
            }
        }
        let mut choices =
            Self { device, newest_ptx, images, modules, taken: BTreeMap::new(), relinks: false };
        for (&module, members) in &choices.modules {
            let taken = best(members.iter().copied(), &choices.device);
            let taken = taken.filter(|&(image, _)| choices.too_new(image).is_none());
            choices.taken.extend(taken.map(|taken| (module, taken)));
        }
        let with_role = |has: fn(Role) -> bool| {
            let modules = choices.modules.iter().filter(move |(_, members)| has(members[0].1.role));
            modules.map(|(module, _)| choices.taken.contains_key(module))
        };
        let relinks = with_role(|role| role == Role::Linked).any(|is_served| !is_served)
            && with_role(is_input).next().is_some()
            && with_role(is_input).all(|is_served| is_served);
        Self { relinks, ..choices }
    }

    pub fn member(&self, image: usize) -> &'i ModuleMember<'i> {
        self.images[image].module_member().expect("only a module's images are chosen")
    }

    fn too_new(&self, image: usize) -> Option<(u16, u16)> {
        match self.member(image).code {
            MemberCode::Nvidia(NvidiaCode { kind: NvidiaKind::Ptx { version }, .. })
                if self.newest_ptx.is_some_and(|newest| version > newest) =>
            {
                Some(version)
            }
            _ => None,
        }
    }

    /// For a kernel that lies in these images. Several modules may have a kernel of one name: a
    /// library that `picks` uses one that runs, and any other file may launch each of them.
    pub fn fate(&self, holders: &[u32], picks: bool) -> Fate {
        let module_of =
            |image: u32| self.images[image as usize].module_member().map(|member| member.module);
        let in_module = |holders: &[u32]| {
            let member = self.images[holders[0] as usize].module_member()?;
            Some(match (member.role, self.taken.get(&member.module)) {
                (Role::Linked, None) | (Role::LinkInput, _) if self.relinks => {
                    let inputs = self
                        .taken
                        .values()
                        .filter(|&&(image, _)| is_input(self.member(image).role));
                    Fate::Relinked(inputs.map(|&(_, route)| route).max()?)
                }
                (Role::LinkInput, _) | (_, None) => Fate::Missing,
                (_, Some(&(image, route))) => {
                    let has_it =
                        self.member(image).kernels.is_none() || holders.contains(&(image as u32));
                    if has_it { Fate::Taken(route, image) } else { Fate::Missing }
                }
            })
        };
        let fates =
            holders.chunk_by(|&one, &next| module_of(one) == module_of(next)).filter_map(in_module);
        if picks { fates.min() } else { fates.max() }.unwrap_or(Fate::Missing)
    }

    /// The images that the driver loads, or links anew.
    pub fn loaded(&self) -> impl Iterator<Item = (usize, Route)> {
        let is_loaded = |&(image, _): &(usize, Route)| {
            self.relinks || self.member(image).role != Role::LinkInput
        };
        self.taken.values().copied().filter(is_loaded)
    }

    /// Why the device does not get a member that is for its kind of GPU.
    pub fn objection(&self, image: usize) -> Option<Misfit> {
        match rank(&self.member(image).code, &self.device) {
            Ok(_) => self.too_new(image).map(|(major, minor)| Misfit::NewerPtx(major, minor)),
            Err(Misfit::OtherDevice) => None,
            Err(misfit) => Some(misfit),
        }
    }
}

/// The images that a copy for `device` must keep: what its driver may take under any value of a
/// setting that is not named, and what we cannot judge. A module that `is_open` to other code
/// keeps all that fits, since that code may choose otherwise.
pub fn needed(
    images: &[Image],
    device: &Description,
    is_open: impl Fn(usize) -> bool,
) -> Vec<usize> {
    let values = |setting| match setting {
        AmdFeature::Any if device.entry.family() == Family::Amd => {
            vec![AmdFeature::Off, AmdFeature::On]
        }
        named => vec![named],
    };
    let mut needed = Vec::new();
    for xnack in values(device.xnack) {
        for sramecc in values(device.sramecc) {
            let choices =
                Choices::new(images, &Description { xnack, sramecc, ..device.clone() }, |_| true);
            for (&module, members) in &choices.modules {
                // The result of a device link names the kernels that the driver links anew.
                if choices.relinks
                    && members[0].1.role == Role::Linked
                    && !choices.taken.contains_key(&module)
                {
                    needed.extend(
                        members
                            .iter()
                            .min_by_key(|(_, member)| member.size)
                            .map(|&(image, _)| image),
                    );
                }
                if members[0].1.role != Role::LinkInput || choices.relinks || is_open(module) {
                    needed.extend(choices.needed_of(members, is_open(module)));
                }
            }
        }
    }
    needed
}

impl Choices<'_> {
    fn needed_of(&self, members: &[Indexed], is_open: bool) -> impl Iterator<Item = usize> {
        let rank = |member: &ModuleMember| rank(&member.code, &self.device).ok();
        let suffix = |member: &ModuleMember| match Code::of_member(&member.code) {
            Some(Code::Cubin(capability) | Code::Ptx { capability, .. }) => Some(capability.suffix),
            _ => None,
        };
        let taken = best(members.iter().copied(), &self.device);
        let is_needed = move |member: &ModuleMember| match (&member.code, rank(member), taken) {
            (MemberCode::Unknown, ..) => true,
            (&MemberCode::Lto(arch), ..) => {
                let ptx = Code::capability(arch);
                matches!(self.device.entry.architecture, Architecture::Nvidia(own) if ptx.ptx_runs_on(own))
            }
            (_, Some(_), _) if is_open => true,
            // Whether an `f` member beats a nearer plain one has not been seen, so the best of each stays.
            (_, Some(own), Some((image, route))) => {
                let is_rival = |other: &ModuleMember| {
                    suffix(other) == suffix(member)
                        || suffix(self.member(image)) == Some(Suffix::Exact)
                };
                let mut rivals = members.iter().filter(|(_, other)| is_rival(other));
                (own.0 == Route::Jit) == (route == Route::Jit)
                    && rivals.all(|(_, other)| rank(other).is_none_or(|theirs| own <= theirs))
            }
            _ => false,
        };
        members.iter().filter(move |(_, member)| is_needed(member)).map(|&(image, _)| image)
    }
}
