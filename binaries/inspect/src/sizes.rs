//! Where a file's device bytes go: by kind, by target and by kernel template. All are bytes as
//! stored, so the parts of a compressed image get shares in proportion to their plain sizes.

use std::cell::RefCell;
use std::collections::BTreeMap;

use fatlink_device_config::DeviceConfig;
use fatlink_image_format::layout::target_strings::SPIRV;
use fatlink_image_format::{
    CodePart, Content, IntelGpuMember, KernelCode, ReadError, code_parts, intel_gpu_members,
};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::image_table::{Entry, ImageTable};
use crate::machine_code::MachineCode;
use crate::template::template;

/// The fastest that still searches for matches; `shrink` compresses harder.
const ZSTD_LEVEL: i32 = 1;
/// The template of an image that has only functions.
const NO_KERNEL: &str = "(no kernel)";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    MachineCode,
    /// SPIR-V or PTX that is an image by itself.
    PortableCode,
    /// The same, or LLVM IR, kept beside machine code that was made from it.
    PortableCopies,
    Metadata,
    DebugInfo,
    /// Members equal to another of their archive, and images equal to another of their file.
    Duplicates,
}

#[derive(Clone, Copy, Default, Serialize)]
pub struct TemplateSize {
    pub kernels: usize,
    /// Its kernels' share of their images.
    pub size: u64,
    /// Its kernels' own machine code, for all targets and before compression.
    pub machine_code: u64,
}

#[derive(Default)]
pub(crate) struct FileSizes {
    pub kinds: BTreeMap<Kind, u64>,
    /// What [`Kind::Duplicates`] is made of.
    pub duplicates: BTreeMap<Kind, u64>,
    pub targets: BTreeMap<String, u64>,
    pub templates: FxHashMap<String, TemplateSize>,
    /// What compressing the plain images would save, if the file's runtime can read them then.
    pub compression_saving: u64,
    images: Vec<MemberSizes>,
    /// The binaries in which some kernel spills, each with only those kernels.
    pub spills: Vec<MachineCode>,
}

struct MemberSizes {
    /// The plain size of each native member.
    members: Vec<u64>,
    plain: u64,
    /// 0 if it shares the bytes of an earlier image.
    stored: u64,
}

pub(crate) struct ImageSizes {
    parts: Vec<Part>,
    members: Vec<u64>,
    /// For each of the entry's kernels: its code of any kind, and its machine code.
    kernels: Vec<(u64, u64)>,
    compressed: Option<u64>,
    spills: Vec<MachineCode>,
}

struct Part {
    target: String,
    is_duplicate: bool,
    kinds: Vec<(Kind, u64)>,
}

fn share(whole: u64, part: u64, of: u64) -> u64 {
    (u128::from(whole) * u128::from(part)).checked_div(of.into()).unwrap_or_default() as u64
}

fn compressed_length(bytes: &[u8]) -> u64 {
    thread_local! {
        static COMPRESSOR: RefCell<Option<zstd::bulk::Compressor<'static>>> = RefCell::new(zstd::bulk::Compressor::new(ZSTD_LEVEL).ok());
    }
    let frame = COMPRESSOR.with_borrow_mut(|compressor| compressor.as_mut()?.compress(bytes).ok());
    frame.map_or(bytes.len(), |frame| frame.len()) as u64
}

impl ImageSizes {
    pub fn new(
        entry: &Entry,
        code: &[u8],
        config: &DeviceConfig,
        compress: bool,
    ) -> Result<Self, ReadError> {
        let found = code_parts(code)?;
        let has_native = found.iter().any(|part| part.machine_code > 0)
            || matches!(entry.content, Content::IntelGpu(_));
        let portable = if has_native { Kind::PortableCopies } else { Kind::PortableCode };
        let (mut seen, mut distinct) = (FxHashSet::default(), Vec::new());
        let (mut parts, mut spills) = (Vec::new(), Vec::new());
        for part in &found {
            let is_duplicate = found.len() > 1 && !seen.insert(part.bytes);
            distinct.extend((!is_duplicate).then_some(part.bytes));
            let rest =
                part.bytes.len() as u64 - part.machine_code - part.portable_code - part.debug_info;
            let kinds = vec![
                (Kind::MachineCode, part.machine_code),
                (portable, part.portable_code),
                (Kind::DebugInfo, part.debug_info),
                (Kind::Metadata, rest),
            ];
            let target = match part.member {
                None if found.len() > 1 => SPIRV,
                _ => entry
                    .target_of(part.bytes, config)
                    .map_or(entry.target(), |index| &entry.targets[index]),
            };
            let spills_some =
                |kernel: &KernelCode| kernel.resources.is_some_and(|own| own.spilled_bytes > 0);
            if !is_duplicate && part.kernels.iter().any(spills_some) {
                let options =
                    intel_gpu_members(part.bytes)?.first().and_then(IntelGpuMember::build_options);
                let mut binary = MachineCode::new(target, options, &part.kernels);
                binary.kernels.retain(|kernel| kernel.spilled_bytes > 0);
                spills.push(binary);
            }
            parts.push(Part { target: target.to_owned(), is_duplicate, kinds });
        }
        let inside: usize = found.iter().map(|part| part.bytes.len()).sum();
        let headers = (Kind::Metadata, code.len().saturating_sub(inside) as u64);
        match parts.iter_mut().find(|part| !part.is_duplicate) {
            Some(first) => first.kinds.push(headers),
            None => parts.push(Part {
                target: entry.target().to_owned(),
                is_duplicate: false,
                kinds: vec![headers],
            }),
        }
        let compress = compress && !entry.image.is_compressed();
        Ok(Self {
            members: found
                .iter()
                .filter(|part| part.member.is_some())
                .map(|part| part.bytes.len() as u64)
                .collect(),
            kernels: kernel_sizes(entry, &found),
            compressed: compress
                .then(|| distinct.into_iter().map(compressed_length).sum::<u64>() + headers.1),
            parts,
            spills,
        })
    }
}

fn kernel_sizes(entry: &Entry, parts: &[CodePart]) -> Vec<(u64, u64)> {
    let mut sizes: FxHashMap<&str, (u64, u64)> = FxHashMap::default();
    for kernel in parts.iter().flat_map(|part| &part.kernels) {
        let (any, native) = sizes.entry(&kernel.name).or_default();
        *any += kernel.bytes;
        *native += kernel.digest.map_or(0, |_| kernel.bytes);
    }
    entry.image.kernels().map(|name| sizes.get(&**name).copied().unwrap_or_default()).collect()
}

impl FileSizes {
    /// `images` has an item for each entry of the unfiltered table, or none at all.
    pub fn new(table: &ImageTable, images: Vec<ImageSizes>) -> Self {
        let mut sizes = Self::default();
        if images.is_empty() {
            return sizes;
        }
        let mut kernels =
            vec![TemplateSize { kernels: 1, ..TemplateSize::default() }; table.kernels.len()];
        let (mut places, mut contents) = (FxHashSet::default(), FxHashSet::default());
        for (entry, image) in table.entries.iter().zip(images) {
            let stored = entry.image.stored;
            let is_first = places.insert(stored.as_ptr_range());
            if is_first {
                let length = stored.len() as u64;
                let is_duplicate = !contents.insert(stored);
                sizes.add_parts(entry, &image.parts, is_duplicate);
                let after = image.compressed.map(|size| if is_duplicate { 0 } else { size });
                sizes.compression_saving += after.map_or(0, |after| length.saturating_sub(after));

                let weights = image.kernels.iter().map(|&(any, _)| any.max(1));
                for ((&kernel, size), &(_, native)) in
                    entry.kernels.iter().zip(shares(length, weights)).zip(&image.kernels)
                {
                    kernels[kernel].size += size;
                    kernels[kernel].machine_code += native;
                }
                if entry.kernels.is_empty() {
                    sizes.templates.entry(NO_KERNEL.to_owned()).or_default().size += length;
                }
            }
            let stored = if is_first { stored.len() as u64 } else { 0 };
            sizes.images.push(MemberSizes { members: image.members, plain: entry.size, stored });
            sizes.spills.extend(image.spills);
        }
        for (name, size) in table.kernels.iter().zip(kernels) {
            *sizes.templates.entry(template(name)).or_default() += size;
        }
        sizes
    }

    fn add_parts(&mut self, entry: &Entry, parts: &[Part], is_duplicate: bool) {
        // A repeated member costs next to nothing once its image is compressed.
        let parts = parts.iter().filter(|part| !(part.is_duplicate && entry.image.is_compressed()));
        let pieces =
            parts.flat_map(|part| part.kinds.iter().map(move |&(kind, bytes)| (part, kind, bytes)));
        let stored = shares(entry.image.stored.len() as u64, pieces.clone().map(|piece| piece.2));
        for ((part, mut kind, _), bytes) in pieces.zip(stored).filter(|piece| piece.1 > 0) {
            if is_duplicate || part.is_duplicate {
                *self.duplicates.entry(kind).or_default() += bytes;
                kind = Kind::Duplicates;
            }
            *self.kinds.entry(kind).or_default() += bytes;
            *self.targets.entry(part.target.clone()).or_default() += bytes;
        }
    }

    /// The plain size of what a device loads from an image.
    pub fn member_bytes(&self, image: usize, member: usize) -> u64 {
        let MemberSizes { members, plain, .. } = &self.images[image];
        members.get(member).copied().unwrap_or(*plain)
    }

    /// The stored bytes that go if an image keeps only these native members, or with `None` goes whole.
    pub fn saving(&self, image: usize, kept: Option<&[usize]>) -> u64 {
        let MemberSizes { members, plain, stored } = &self.images[image];
        match kept {
            None => *stored,
            // The driver compiles the SPIR-V inside a lone binary.
            Some(_) if members.len() == 1 => 0,
            Some(kept) => {
                let others =
                    members.iter().enumerate().filter(|(member, _)| !kept.contains(member));
                share(*stored, others.map(|(_, bytes)| bytes).sum(), *plain)
            }
        }
    }
}

/// Divides `whole` by `weights` so that no byte is lost to rounding.
fn shares(whole: u64, weights: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = u64> {
    let (total, mut before) = (weights.clone().sum(), 0);
    weights.map(move |weight| {
        before += weight;
        share(whole, before, total) - share(whole, before - weight, total)
    })
}

impl std::ops::AddAssign for TemplateSize {
    fn add_assign(&mut self, other: Self) {
        self.kernels += other.kernels;
        self.size += other.size;
        self.machine_code += other.machine_code;
    }
}

/// The templates of several files together. A kernel counts once for each file that holds it.
pub(crate) fn templates<'a>(
    files: impl Iterator<Item = &'a FileSizes>,
) -> BTreeMap<&'a str, TemplateSize> {
    let mut all: BTreeMap<_, TemplateSize> = BTreeMap::new();
    for (name, &size) in files.flat_map(|file| &file.templates) {
        *all.entry(name.as_str()).or_default() += size;
    }
    all
}
