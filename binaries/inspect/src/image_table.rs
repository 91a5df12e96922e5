//! A file's images with their targets named and their kernels numbered, after the filters.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
use fatlink_catalog::library::{target_name, target_names};
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{
    Content, Image, PropertySets, ReadError, SpecConstant, SpirvModule, intel_gpu_members,
    kernel_code,
};
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use crate::filter::{KernelFilter, TargetFilter};
use fatlink_catalog::{DeviceCode, check_work};
use fatlink_image_format::words::join;

/// Different kinds of code that the summary names for one target.
const MAX_CONTENTS_SHOWN: usize = 3;

pub struct ImageTable<'a> {
    pub path: &'a Path,
    pub kind: &'static str,
    pub entries: Vec<Entry<'a>>,
    /// In the order first met.
    pub kernels: IndexSet<&'a str, FxBuildHasher>,
    /// Why the filters left nothing.
    mismatch: Option<String>,
}

pub struct Entry<'a> {
    /// Among all images of the file, so that filters do not change it.
    pub index: usize,
    pub image: &'a Image<'a>,
    pub content: Content,
    /// Canonical names; more than one if the image holds code for several. Never empty.
    pub targets: Vec<String>,
    /// For several targets, the name of their family and their list.
    several: Option<(String, String)>,
    pub placeholder: bool,
    /// Decompressed.
    pub size: u64,
    /// Indices into [`ImageTable::kernels`].
    pub kernels: Vec<usize>,
    /// Kernels that it lists and `ocloc` left out, after the index of the target that lacks them.
    pub absent: FxHashSet<(usize, &'a str)>,
}

#[derive(Default)]
pub struct Totals<'a> {
    pub images: usize,
    /// Those that have code.
    pub kernels: usize,
    pub placeholders: usize,
    /// Images that share their bytes count once in both sizes.
    pub size: u64,
    pub stored_size: u64,
    pub contents: Vec<&'a Content>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Presence {
    /// Listed, but not in the code.
    Absent,
    Placeholder,
    Code,
}

#[derive(serde::Serialize)]
pub struct KernelSize<'a> {
    pub name: &'a str,
    pub target: &'a str,
    #[serde(rename = "size")]
    pub bytes: u64,
    /// An even share of the image, whose code does not tell.
    pub estimated: bool,
}

impl<'a> Entry<'a> {
    /// With no kernels yet.
    fn new(index: usize, image: &'a Image<'a>, config: &DeviceConfig) -> Result<Self, ReadError> {
        if image.is_sycl() {
            return image.read_code(|code| Self::with_code(index, image, code, config));
        }
        Ok(Self::with_content(index, image, image.content()?, image.size()?, config))
    }

    fn with_content(
        index: usize,
        image: &'a Image<'a>,
        content: Content,
        size: u64,
        config: &DeviceConfig,
    ) -> Self {
        let mut targets = target_names(image, config);
        targets.iter_mut().filter(|name| name.is_empty()).for_each(|name| *name = "unknown".into());
        let several = (targets.len() > 1).then(|| (target_name(image, config), targets.join(", ")));
        let (placeholder, kernels) = (image.is_placeholder(), Vec::new());
        let absent = FxHashSet::default();
        Self { index, image, content, targets, several, placeholder, size, kernels, absent }
    }

    fn with_code(
        index: usize,
        image: &'a Image<'a>,
        code: &[u8],
        config: &DeviceConfig,
    ) -> Result<Self, ReadError> {
        let mut entry =
            Self::with_content(index, image, Content::identify(code)?, code.len() as u64, config);
        if matches!(entry.content, Content::IntelGpu(_)) && !entry.placeholder {
            entry.absent = entry.find_absent(code, config)?;
        }
        Ok(entry)
    }

    fn find_absent(
        &self,
        code: &[u8],
        config: &DeviceConfig,
    ) -> Result<FxHashSet<(usize, &'a str)>, ReadError> {
        let (listed, mut binaries) = (Vec::from_iter(self.image.kernels()), Vec::new());
        for member in intel_gpu_members(code)?.into_iter().filter(|member| member.arch.is_some()) {
            binaries.push((member.bytes, FxHashSet::from_iter(member.kernel_names()?)));
        }
        let mut absent = FxHashSet::default();
        if binaries.iter().all(|(_, has)| listed.iter().all(|&kernel| has.contains(kernel))) {
            return Ok(absent);
        }
        for (bytes, has) in binaries {
            let targets = self
                .target_of(bytes, config)
                .map_or(0..self.targets.len(), |target| target..target + 1);
            for &kernel in listed.iter().filter(|&&kernel| !has.contains(kernel)) {
                absent.extend(targets.clone().map(|target| (target, &**kernel)));
            }
        }
        Ok(absent)
    }

    /// Which of its targets one member of its code is for, where the member tells.
    pub fn target_of(&self, member: &[u8], config: &DeviceConfig) -> Option<usize> {
        if self.targets.len() == 1 {
            return Some(0);
        }
        let name = target_name(&Image::bare(member, PropertySets::default()), config);
        self.targets.iter().position(|target| *target == name)
    }

    /// Whether one of its kernels has code for any of its targets.
    pub fn has_code(&self, kernel: &str) -> bool {
        let has = |target| self.absent.is_empty() || !self.absent.contains(&(target, kernel));
        !self.placeholder && (0..self.targets.len()).any(has)
    }

    /// `name` is a target, or the target string of a family.
    fn serves(&self, name: &str, config: &DeviceConfig) -> bool {
        let in_family =
            |own: &str| config.find(own).is_some_and(|device| device.runtime_target() == name);
        name == self.image.sycl().target_string
            || self.targets.iter().any(|own| own == name || in_family(own))
    }

    /// The targets as one text.
    pub fn label(&self) -> &str {
        self.several.as_ref().map_or(&self.targets[0], |(_, list)| list)
    }

    /// The one name that is true of the whole image.
    pub fn target(&self) -> &str {
        self.several.as_ref().map_or(&self.targets[0], |(family, _)| family)
    }

    /// Exported functions, which share the list of entries with kernels.
    pub fn functions(&self) -> impl Iterator<Item = &'a str> {
        let kernels: HashSet<_> = self.image.kernels().collect();
        self.image.entries.iter().filter(move |name| !kernels.contains(name)).map(|name| &**name)
    }
}

impl<'a> ImageTable<'a> {
    pub fn new(
        held: &'a DeviceCode<'a>,
        config: &DeviceConfig,
        targets: &TargetFilter,
        kernels: &KernelFilter,
    ) -> Result<Self> {
        let names = held.images.iter().map(|image| image.entries.len()).sum();
        let mut table = Self {
            path: held.path,
            kind: held.kind,
            entries: Vec::new(),
            kernels: IndexSet::with_capacity_and_hasher(names, FxBuildHasher),
            mismatch: None,
        };
        let images = held.images.par_iter().enumerate();
        let read: Vec<_> = images.map(|(index, image)| Entry::new(index, image, config)).collect();
        let placed = read
            .into_iter()
            .enumerate()
            .map(|(index, entry)| entry.with_context(|| table.place(index, &held.images[index])));
        table.entries = placed.collect::<Result<_>>()?;

        let wanted = targets.resolve(config);
        let mut passed_over = IndexSet::new();
        table.entries.retain_mut(|entry| {
            if !wanted.is_empty() && !wanted.iter().any(|name| entry.serves(name, config)) {
                passed_over.extend(entry.targets.drain(..));
                return false;
            }
            let kept = entry.image.kernels().filter(|name| kernels.keeps(name));
            entry.kernels = kept.map(|name| table.kernels.insert_full(name).0).collect();
            !entry.kernels.is_empty() || !kernels.is_set()
        });
        if table.entries.is_empty() && !held.images.is_empty() {
            table.mismatch = Some(if wanted.is_empty() {
                format!("no kernel's name holds {}", kernels.texts.join(" or "))
            } else {
                let such = if kernels.is_set() { "with such a kernel " } else { "" };
                let (wanted, others) = (targets.names.join(" or "), join(passed_over, ", "));
                let others = if others.is_empty() { others } else { format!("; it has {others}") };
                format!("no image {such}is for {wanted}{others}")
            });
        }
        Ok(table)
    }

    pub fn require_matches(&self) -> Result<()> {
        match &self.mismatch {
            Some(why) => bail!("{}: {why}", self.path.display()),
            None => Ok(()),
        }
    }

    /// Names an image in an error.
    pub fn place(&self, index: usize, image: &Image) -> String {
        let member = image.member.as_ref().map_or(String::new(), |name| format!(" ({name})"));
        format!("{}: image {index}{member}", self.path.display())
    }

    pub fn totals(&self) -> Totals<'_> {
        self.add_up(&Vec::from_iter(&self.entries))
    }

    pub fn totals_by_target(&self) -> IndexMap<&str, Totals<'_>> {
        let mut groups: IndexMap<&str, Vec<_>, FxBuildHasher> = IndexMap::default();
        for entry in &self.entries {
            groups.entry(entry.label()).or_default().push(entry);
        }
        groups.into_iter().map(|(label, entries)| (label, self.add_up(&entries))).collect()
    }

    fn add_up<'e>(&self, entries: &[&'e Entry]) -> Totals<'e> {
        let mut totals = Totals { images: entries.len(), ..Totals::default() };
        let mut stored = FxHashSet::with_capacity_and_hasher(entries.len(), FxBuildHasher);
        let mut kernels: Vec<usize> = Vec::new();
        for entry in entries {
            if stored.insert(entry.image.stored.as_ptr_range()) {
                totals.size += entry.size;
                totals.stored_size += entry.image.stored.len() as u64;
            }
            if entry.placeholder {
                totals.placeholders += 1;
                continue;
            }
            kernels.extend(
                entry.kernels.iter().filter(|&&kernel| entry.has_code(self.kernels[kernel])),
            );
            if totals.contents.len() < MAX_CONTENTS_SHOWN
                && !totals.contents.contains(&&entry.content)
            {
                totals.contents.push(&entry.content);
            }
        }
        kernels.sort_unstable();
        kernels.dedup();
        Totals { kernels: kernels.len(), ..totals }
    }

    /// Every target, and for each kernel what it has under the indices of those.
    pub fn matrix(&self) -> (Vec<&str>, Vec<BTreeMap<usize, Presence>>) {
        let mut targets = IndexSet::new();
        let mut rows = vec![BTreeMap::new(); self.kernels.len()];
        for entry in &self.entries {
            let presence = if entry.placeholder { Presence::Placeholder } else { Presence::Code };
            for (index, target) in entry.targets.iter().enumerate() {
                let column = targets.insert_full(target.as_str()).0;
                for &kernel in &entry.kernels {
                    let is_absent = entry.absent.contains(&(index, self.kernels[kernel]));
                    let presence = if is_absent { Presence::Absent } else { presence };
                    let cell = rows[kernel].entry(column).or_insert(presence);
                    *cell = presence.max(*cell);
                }
            }
        }
        (targets.into_iter().collect(), rows)
    }

    pub fn spirv(&self, entry: &Entry) -> Result<Option<SpirvModule>> {
        let parse = || entry.image.read_code(SpirvModule::parse);
        let module = (entry.content == Content::SpirV).then(parse).transpose();
        module.with_context(|| self.place(entry.index, entry.image))
    }

    pub fn spec_constants(&self, entry: &Entry) -> Result<Vec<SpecConstant>> {
        Ok(entry
            .image
            .spec_constants()
            .with_context(|| self.place(entry.index, entry.image))?
            .constants)
    }

    /// One item for each kernel and image, the largest first.
    pub fn largest(&self, limit: usize) -> Result<Vec<KernelSize<'_>>> {
        let real = Vec::from_iter(self.entries.iter().filter(|entry| !entry.placeholder));
        check_work(self.path, real.iter().map(|entry| entry.size))?;
        let sizes: Vec<_> = real.par_iter().map(|entry| self.kernel_sizes(entry)).collect();
        let sizes = sizes.into_iter().collect::<Result<Vec<_>>>()?;
        let mut sizes: Vec<_> = sizes.into_iter().flatten().collect();
        sizes.sort_by_key(|size| std::cmp::Reverse(size.bytes));
        sizes.truncate(limit);
        Ok(sizes)
    }

    fn kernel_sizes<'e>(&'e self, entry: &'e Entry) -> Result<Vec<KernelSize<'e>>> {
        let place = || self.place(entry.index, entry.image);
        let mut measured: FxHashMap<String, u64> = FxHashMap::default();
        for kernel in entry.image.read_code(kernel_code).with_context(place)? {
            *measured.entry(kernel.name).or_default() += kernel.bytes;
        }
        let size = |&kernel: &usize| {
            let name = self.kernels[kernel];
            let bytes = measured.get(name).copied();
            let share = entry.size / entry.image.entries.len().max(entry.kernels.len()) as u64;
            KernelSize {
                name,
                target: entry.label(),
                bytes: bytes.unwrap_or(share),
                estimated: bytes.is_none(),
            }
        };
        Ok(entry
            .kernels
            .iter()
            .filter(|&&kernel| entry.has_code(self.kernels[kernel]))
            .map(size)
            .collect())
    }
}
