//! Whether two definitions of a kernel are the same in all that the runtime uses.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::BuildHasher;

use fatlink_image_format::layout::target_strings::INTEL_GPU;
use fatlink_image_format::{
    Content, IntelGpuArch, IntelGpuMember, KernelCode, PropertySets, ReadError, Requirements,
    Resources, SpecConstants, intel_gpu_members, kernel_code, names, spirv_fingerprints_with,
};
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::image_table::Entry;

/// The worst last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Likeness {
    Same,
    /// The code is the same, but the images ask different things of a device.
    OtherRequirements,
    /// The code cannot be compared kernel by kernel.
    Unknown,
    /// Two images list the same kernels and differ, but it cannot be told in which.
    OtherImage,
    OtherOptions,
    OtherArguments,
    OtherCode,
}

/// Hashes of what one image tells of each kernel in it.
pub(crate) struct Fingerprints {
    bytes: blake3::Hash,
    /// Of each Intel GPU's binary, less the SPIR-V and debug info that `shrink` can take out.
    binaries: Vec<(IntelGpuArch, u64)>,
    entries: u64,
    targets: Vec<String>,
    /// For code that differs with the machine's settings, even if its source does not.
    machine: Option<Content>,
    /// With no `compile_target`, the SYCL runtime gives any Intel GPU image to any Intel GPU.
    is_for_any_intel_gpu: bool,
    /// Of the values of specialization constants that it was built for.
    variant: u64,
    kernel_count: usize,
    /// For each kernel, after the machine that it was built for.
    resources: FxHashMap<String, Vec<(String, Resources)>>,
    /// Decisive: it covers all that the kernel reaches.
    spirv: HashMap<String, u64>,
    /// Of the kernel's machine code, for each architecture. It may miss callees and constants.
    native: FxHashMap<String, Vec<u64>>,
    /// Of the properties that say how to pass a kernel's arguments.
    arguments: FxHashMap<String, u64>,
    runtime_options: u64,
    back_end_options: u64,
    /// Machine code reads specialization constants from one buffer, so any kernel may read any.
    emulated_constants: SpecConstants,
    requirements: Requirements,
}

impl Fingerprints {
    pub fn new(entry: &Entry, code: &[u8], properties: &PropertySets) -> Result<Self, ReadError> {
        let (image, members) = (entry.image, intel_gpu_members(code)?);
        let is_spirv = entry.content == Content::SpirV;
        let mut constants = SpecConstants::from_properties(properties).unwrap_or_default();
        let spirv =
            if is_spirv { Some(code) } else { members.iter().find_map(|member| member.spirv) };
        let spirv = spirv.map(|module| spirv_fingerprints_with(module, &constants.constants));
        let mut native: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut resources: FxHashMap<_, Vec<_>> = FxHashMap::default();
        let mut add = |machine: &str, kernels: Vec<KernelCode>| {
            for kernel in kernels {
                if let Some(own) = kernel.resources {
                    resources
                        .entry(kernel.name.clone())
                        .or_default()
                        .push((machine.to_owned(), own));
                }
                native.entry(kernel.name).or_default().extend(kernel.digest);
            }
        };
        if is_spirv {
            constants = SpecConstants::default();
        } else if members.is_empty() {
            add(entry.label(), kernel_code(code)?);
        }
        for member in &members {
            add(&format!("{:?}", member.arch), member.kernels()?);
        }
        let hash =
            |set, key: &str| properties.get(set, key).map(|value| FxBuildHasher.hash_one(value));
        let arguments = |kernel: &str| {
            let (removed, local) =
                (hash(names::KERNEL_PARAM_OPT, kernel)?, hash("SYCL/implicit local arg", kernel));
            Some((kernel.to_owned(), FxBuildHasher.hash_one((removed, local))))
        };
        let steering = ["optLevel", "sycl-register-alloc-mode", "sycl-grf-size", "sanUsed"];
        let steering = steering.map(|key| hash(names::MISC_PROPERTIES, key));
        let native_members = members.iter().filter(|member| member.arch.is_some());
        let back_end_options = Vec::from_iter(native_members.map(|member| member.build_options()));
        let binary = |member: &IntelGpuMember| {
            let arch = member.arch.clone()?;
            Some(member.native_digest().map(|digest| (arch, digest)))
        };
        Ok(Self {
            bytes: blake3::hash(code),
            binaries: members.iter().filter_map(binary).collect::<Result<_, _>>()?,
            entries: FxBuildHasher.hash_one(&image.entries),
            targets: entry.targets.clone(),
            machine: matches!(entry.content, Content::Cpu(_) | Content::Amd { .. })
                .then(|| entry.content.clone()),
            is_for_any_intel_gpu: is_for_any_intel_gpu(entry),
            variant: FxBuildHasher.hash_one(image.property_set(names::BAKED_CONSTANTS)),
            kernel_count: entry.kernels.len(),
            resources,
            spirv: spirv.transpose()?.unwrap_or_default(),
            native,
            arguments: image.kernels().filter_map(|kernel| arguments(kernel)).collect(),
            runtime_options: FxBuildHasher.hash_one((
                image.sycl().compile_options.trim(),
                image.sycl().link_options.trim(),
                steering,
            )),
            back_end_options: FxBuildHasher.hash_one(back_end_options),
            emulated_constants: constants,
            // Only fatlink records the arguments' bytes, and the SYCL runtime ignores them.
            requirements: Requirements { argument_bytes: None, ..image.requirements() },
        })
    }

    /// Whether they have binaries for some GPU in common, and all of those are equal.
    fn has_binaries_of(&self, other: &Self) -> bool {
        let pairs = self
            .binaries
            .iter()
            .flat_map(|own| other.binaries.iter().map(move |theirs| (own, theirs)));
        let mut common = pairs.filter(|(own, other)| own.0 == other.0).peekable();
        common.peek().is_some() && common.all(|(own, other)| own.1 == other.1)
    }

    fn arguments_differ(&self, other: &Self, kernel: &str) -> bool {
        self.arguments.get(kernel).zip(other.arguments.get(kernel)).is_some_and(|(a, b)| a != b)
    }
}

pub(crate) fn is_for_any_intel_gpu(entry: &Entry) -> bool {
    entry.image.sycl().target_string == INTEL_GPU
        && entry.image.property(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET).is_none()
}

/// One image's code for a kernel.
#[derive(Clone, Copy)]
pub(crate) struct Definition<'a> {
    pub file: usize,
    pub prints: &'a Fingerprints,
}

/// Whether the kernel has other registers or spills on some machine that both sides are built for.
pub(crate) fn resources_differ(kernel: &str, ours: &[Definition], theirs: &[Definition]) -> bool {
    let [ours, theirs] = [ours, theirs].map(|side| {
        let mut by_machine = BTreeMap::<_, BTreeSet<_>>::new();
        for (machine, resources) in
            side.iter().filter_map(|own| own.prints.resources.get(kernel)).flatten()
        {
            by_machine.entry(machine).or_default().insert(resources);
        }
        by_machine
    });
    ours.iter().any(|(machine, own)| theirs.get(machine).is_some_and(|other| own != other))
}

/// The worst likeness among one file's definitions that compete for a device. Those for different
/// devices, or for different constants, are there on purpose.
pub(crate) fn compare_within_file(kernel: &str, definitions: &[Definition]) -> Likeness {
    let (mut firsts, mut worst) = (Vec::<&Definition>::new(), Likeness::Same);
    for own in definitions {
        let competes = |first: &&&Definition| {
            first.is_rival_of(own) && first.prints.variant == own.prints.variant
        };
        let Some(first) = firsts.iter().find(competes) else {
            firsts.push(own);
            continue;
        };
        worst = match first.compare(own, kernel) {
            // The verdict tells what an image's requirements cost.
            Likeness::OtherRequirements => worst,
            Likeness::OtherOptions | Likeness::Unknown
                if first.prints.targets != own.prints.targets =>
            {
                worst
            }
            likeness => worst.max(likeness),
        };
    }
    worst
}

/// Each definition is held against the closest of its rivals, and the worst result counts.
pub(crate) fn compare(kernel: &str, ours: &[Definition], theirs: &[Definition]) -> Likeness {
    let closest = |own: &Definition, others: &[Definition]| {
        let rivals = others.iter().filter(|other| own.is_rival_of(other));
        rivals.map(|other| own.compare(other, kernel)).min()
    };
    let each = ours.iter().filter_map(|own| closest(own, theirs));
    let worst = each.chain(theirs.iter().filter_map(|own| closest(own, ours))).max();
    if let Some(decided) = worst.filter(|&likeness| likeness != Likeness::Unknown) {
        return decided;
    }
    // Code for different targets may differ in any case, so only a match tells anything.
    let pairs =
        ours.iter().flat_map(|own| theirs.iter().map(move |other| (own.prints, other.prints)));
    let mut matches = pairs.filter(|(own, other)| {
        own.spirv.get(kernel).is_some_and(|hash| other.spirv.get(kernel) == Some(hash))
            && own.emulated_constants == other.emulated_constants
    });
    match matches.next() {
        Some((own, other)) if own.arguments_differ(other, kernel) => Likeness::OtherArguments,
        Some(_) => Likeness::Same,
        None => Likeness::Unknown,
    }
}

impl Definition<'_> {
    /// Whether the two are for the same devices.
    fn is_rival_of(&self, other: &Self) -> bool {
        let (ours, theirs) = (self.prints, other.prints);
        ours.machine == theirs.machine
            && (ours.targets == theirs.targets
                || ours.is_for_any_intel_gpu && theirs.is_for_any_intel_gpu)
    }

    fn compare(&self, other: &Self, kernel: &str) -> Likeness {
        let (ours, theirs) = (self.prints, other.prints);
        let same_targets = ours.targets == theirs.targets;
        let native = if same_targets {
            ours.native.get(kernel).zip(theirs.native.get(kernel))
        } else {
            None
        };
        let in_image = match (ours.entries == theirs.entries && same_targets, ours.kernel_count) {
            (true, 1) => Likeness::OtherCode,
            (true, _) => Likeness::OtherImage,
            (false, _) => Likeness::Unknown,
        };
        let code = match ours.spirv.get(kernel).zip(theirs.spirv.get(kernel)) {
            _ if ours.bytes == theirs.bytes => Likeness::Same,
            Some((ours, theirs)) if ours == theirs => Likeness::Same,
            Some(_) => Likeness::OtherCode,
            None if native.is_some_and(|(ours, theirs)| ours != theirs) => Likeness::OtherCode,
            None if ours.has_binaries_of(theirs) => Likeness::Same,
            None => in_image,
        };
        let other_options = ours.runtime_options != theirs.runtime_options
            || same_targets && ours.back_end_options != theirs.back_end_options;
        let differences = [
            (ours.arguments_differ(theirs, kernel), Likeness::OtherArguments),
            (other_options, Likeness::OtherOptions),
            (ours.emulated_constants != theirs.emulated_constants, in_image),
            (ours.requirements != theirs.requirements, Likeness::OtherRequirements),
        ];
        differences
            .into_iter()
            .filter(|difference| difference.0)
            .map(|difference| difference.1)
            .fold(code, Likeness::max)
    }
}
