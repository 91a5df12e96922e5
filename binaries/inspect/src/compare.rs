//! Whether two definitions of a kernel are the same in all that the runtime uses.

use std::collections::HashMap;
use std::hash::BuildHasher;

use fatlink_image_format::{
    Content, CpuIsa, IntelGpuArch, IntelGpuMember, PropertySets, ReadError, Requirements,
    SpecConstants, intel_gpu_members, kernel_code, names, spirv_fingerprints_with,
};
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::build::{FileFacts, ImageFacts};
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
    cpu: Option<CpuIsa>,
    is_for_one_device: bool,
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
        let spirv = if is_spirv { Some(code) } else { members.iter().find_map(|it| it.spirv) };
        let spirv = spirv.map(|module| spirv_fingerprints_with(module, &constants.constants));
        let mut native: FxHashMap<_, Vec<_>> = FxHashMap::default();
        match is_spirv {
            true => constants = SpecConstants::default(),
            false => kernel_code(code)?
                .into_iter()
                .for_each(|it| native.entry(it.name).or_default().extend(it.digest)),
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
        let native_members = members.iter().filter(|it| it.arch.is_some());
        let back_end_options = Vec::from_iter(native_members.map(|it| it.build_options()));
        let binary = |it: &IntelGpuMember| {
            let arch = it.arch.clone()?;
            Some(it.native_digest().map(|digest| (arch, digest)))
        };
        Ok(Self {
            bytes: blake3::hash(code),
            binaries: members.iter().filter_map(binary).collect::<Result<_, _>>()?,
            entries: FxBuildHasher.hash_one(&image.entries),
            cpu: if let Content::Cpu(isa) = entry.content { Some(isa) } else { None },
            is_for_one_device: properties
                .get(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET)
                .is_some(),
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
        let pairs =
            self.binaries.iter().flat_map(|own| other.binaries.iter().map(move |it| (own, it)));
        let mut common = pairs.filter(|(own, other)| own.0 == other.0).peekable();
        common.peek().is_some() && common.all(|(own, other)| own.1 == other.1)
    }

    fn arguments_differ(&self, other: &Self, kernel: &str) -> bool {
        self.arguments.get(kernel).zip(other.arguments.get(kernel)).is_some_and(|(a, b)| a != b)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Definition<'a> {
    pub file: usize,
    image: &'a ImageFacts,
    prints: &'a Fingerprints,
}

/// The images that have code for each kernel, in the order of the files.
pub(crate) fn definitions(
    files: &[FileFacts],
) -> IndexMap<&str, Vec<Definition<'_>>, FxBuildHasher> {
    let mut all: IndexMap<_, Vec<_>, _> = IndexMap::default();
    for (file, facts) in files.iter().enumerate() {
        for image in &facts.images {
            let definition =
                image.fingerprints.as_ref().map(|prints| Definition { file, image, prints });
            for &kernel in &image.kernels {
                all.entry(facts.kernels[kernel].as_str()).or_default().extend(definition);
            }
        }
    }
    all
}

/// Each definition is held against the closest of its rivals, and the worst result counts.
pub(crate) fn compare(kernel: &str, ours: &[Definition], theirs: &[Definition]) -> Likeness {
    let closest = |own: &Definition, others: &[Definition]| {
        let rivals = others.iter().filter(|other| own.is_rival_of(other));
        rivals.map(|other| own.compare(other, kernel)).min()
    };
    let each = ours.iter().filter_map(|own| closest(own, theirs));
    let worst = each.chain(theirs.iter().filter_map(|own| closest(own, ours))).max();
    if let Some(decided) = worst.filter(|&it| it != Likeness::Unknown) {
        return decided;
    }
    // Code for different targets may differ in any case, so only a match tells anything.
    let pairs =
        ours.iter().flat_map(|own| theirs.iter().map(move |other| (own.prints, other.prints)));
    let mut matches = pairs.filter(|(own, other)| {
        own.spirv.get(kernel).is_some_and(|it| other.spirv.get(kernel) == Some(it))
            && own.emulated_constants == other.emulated_constants
    });
    match matches.next() {
        Some((own, other)) if own.arguments_differ(other, kernel) => Likeness::OtherArguments,
        Some(_) => Likeness::Same,
        None => Likeness::Unknown,
    }
}

impl Definition<'_> {
    /// Whether the two are for the same devices. With no `compile_target`, the SYCL runtime gives
    /// any Intel GPU image to any Intel GPU.
    fn is_rival_of(&self, other: &Self) -> bool {
        let is_open = |it: &Self| {
            it.image.target_string == fatlink_image_format::layout::target_strings::INTEL_GPU
                && !it.prints.is_for_one_device
        };
        // CPU code for two instruction sets differs even if its source does not.
        self.prints.cpu == other.prints.cpu
            && (self.image.targets == other.image.targets || is_open(self) && is_open(other))
    }

    fn compare(&self, other: &Self, kernel: &str) -> Likeness {
        let (ours, theirs) = (self.prints, other.prints);
        let same_targets = self.image.targets == other.image.targets;
        let native =
            ours.native.get(kernel).zip(theirs.native.get(kernel)).filter(|_| same_targets);
        let in_image =
            match (ours.entries == theirs.entries && same_targets, self.image.kernels.len()) {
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
        differences.into_iter().filter(|it| it.0).map(|it| it.1).fold(code, Likeness::max)
    }
}
