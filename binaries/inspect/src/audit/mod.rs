//! `fatlink audit`: what runs on which GPU, where the bytes go, and what to do about it.
//! docs/audit.md documents every JSON key.

mod advice;
mod html;
mod sections;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fatlink_catalog::Device;
use fatlink_catalog::{Outcome, Runtime, Verdicts};
use fatlink_report::reason;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;

pub use advice::Advice;

use crate::sizes::{self, Kind, TemplateSize};
use crate::{Build, Detail};
use fatlink_catalog::Counts;

/// Rises only if a key is removed or changes its meaning.
const SCHEMA: u32 = 1;

/// What [`audit`] needs of a [`Build`].
pub const DETAIL: Detail = Detail { fingerprints: false, sizes: true, compression: true };

#[derive(Serialize)]
pub struct Audit {
    pub schema: u32,
    pub paths: Vec<String>,
    /// Distinct names.
    pub kernel_count: usize,
    /// Of all device code, as stored.
    pub size: u64,
    pub host_only_files: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unread: Vec<UnreadCode>,
    pub devices: Vec<DeviceCoverage>,
    pub kinds: Vec<KindSize>,
    pub targets: Vec<TargetSize>,
    pub templates: Vec<Template>,
    pub files: Vec<File>,
    pub advice: Vec<Advice>,
}

#[derive(Serialize)]
pub struct UnreadCode {
    pub file: String,
    pub size: u64,
    pub reason: String,
}

#[derive(Serialize)]
pub struct DeviceCoverage {
    pub device: String,
    pub product: Option<String>,
    #[serde(flatten)]
    pub counts: Counts,
    /// Of the kernels with no image, those in a library that runs others.
    pub for_others: usize,
    /// The native code that the device can load, before compression.
    pub native_bytes: u64,
    /// What its driver compiles if every kernel is launched.
    pub jit_bytes: u64,
    /// Why kernels are not native, or might not run.
    pub reasons: Vec<Reason>,
}

#[derive(Serialize)]
pub struct Reason {
    pub outcome: &'static str,
    pub reason: String,
    pub kernels: usize,
    pub example: String,
}

#[derive(Serialize)]
pub struct KindSize {
    pub kind: Kind,
    pub size: u64,
    /// More bytes of this kind, which count as [`Kind::Duplicates`].
    pub duplicated: u64,
}

#[derive(Serialize)]
pub struct TargetSize {
    pub target: String,
    pub size: u64,
}

#[derive(Serialize)]
pub struct Template {
    pub template: String,
    #[serde(flatten)]
    pub size: TemplateSize,
}

#[derive(Serialize)]
pub struct File {
    pub file: String,
    pub runtime: &'static str,
    pub file_size: u64,
    pub size: u64,
    pub kernel_count: usize,
    /// In the order of [`Audit::devices`].
    pub devices: Vec<Counts>,
    pub templates: Vec<Template>,
}

/// With no `rules`, each file is judged by the runtime that it uses.
pub fn audit(build: &Build, devices: &[Device], runtime: Option<Runtime>) -> Audit {
    let judge = |device| {
        let verdicts = build.catalog.verdicts(device, runtime);
        let by_file = Vec::from_iter((0..build.files.len()).map(|file| verdicts.counts_in(file)));
        (DeviceCoverage::new(build, device, &verdicts), by_file)
    };
    let (devices, by_file): (Vec<_>, Vec<_>) = devices.par_iter().map(judge).unzip();
    let files = build.files.iter().enumerate().map(|(index, file)| File {
        file: build.name_of(file),
        runtime: Runtime::name_for(&build.catalog.libraries()[index], runtime),
        file_size: file.file_bytes,
        size: file.stored_bytes,
        kernel_count: build.catalog.kernels(index).count(),
        devices: by_file.iter().map(|counts| counts[index]).collect(),
        templates: templates([&file.sizes].into_iter()),
    });
    let mut files = Vec::from_iter(files);
    files.sort_by_key(|file| Reverse(file.size));

    let sizes = || build.files.iter().map(|file| &file.sizes);
    let duplicated = |kind| sizes().filter_map(|it| it.duplicates.get(&kind)).sum();
    let kinds = added(sizes().map(|it| &it.kinds)).map(|(&kind, size)| KindSize {
        kind,
        size,
        duplicated: duplicated(kind),
    });
    let targets = added(sizes().map(|it| &it.targets))
        .map(|(target, size)| TargetSize { target: target.clone(), size });
    let mut audit = Audit {
        schema: SCHEMA,
        paths: build.paths.iter().map(|path| path.display().to_string()).collect(),
        kernel_count: FxHashSet::from_iter(build.kernels()).len(),
        size: build.stored_bytes(),
        host_only_files: build.host_only,
        unread: unread(build),
        devices,
        kinds: kinds.collect(),
        targets: targets.collect(),
        templates: templates(sizes()),
        files,
        advice: Vec::new(),
    };
    audit.advice = advice::advise(build, &audit);
    audit
}

/// The largest first.
fn unread(build: &Build) -> Vec<UnreadCode> {
    let mut all = Vec::new();
    for (file, library) in build.files.iter().zip(build.catalog.libraries()) {
        all.extend(library.host.unread.iter().map(|code| UnreadCode {
            file: build.name_of(file),
            size: code.bytes,
            reason: code.to_string(),
        }));
    }
    all.sort_by_key(|code| Reverse(code.size));
    all
}

/// The sum for each key, the largest first.
fn added<'a, K: Ord + 'a>(
    maps: impl Iterator<Item = &'a BTreeMap<K, u64>>,
) -> impl Iterator<Item = (&'a K, u64)> {
    let mut sums = BTreeMap::new();
    maps.flatten().for_each(|(key, size)| *sums.entry(key).or_default() += size);
    let mut sums = Vec::from_iter(sums);
    sums.sort_by_key(|&(_, size)| Reverse(size));
    sums.into_iter()
}

fn templates<'a>(files: impl Iterator<Item = &'a sizes::FileSizes>) -> Vec<Template> {
    let all = sizes::templates(files).into_iter();
    let mut all =
        Vec::from_iter(all.map(|(name, size)| Template { template: name.to_owned(), size }));
    all.sort_by_key(|it| Reverse(it.size.size));
    all
}

impl DeviceCoverage {
    fn new(build: &Build, device: &Device, verdicts: &Verdicts) -> Self {
        let by_kernel = verdicts.by_kernel();
        let mut reasons: BTreeMap<_, (usize, &str)> = BTreeMap::new();
        for group in &verdicts.groups {
            let why = &group.verdict.reason;
            let words = match (group.outcome, &why.doubt) {
                (Outcome::Native, None) => continue,
                (Outcome::Native, Some(doubt)) => reason::doubt(doubt),
                _ => reason::full(why, device),
            };
            let kernels =
                group.kernels.iter().filter(|&kernel| std::ptr::eq(by_kernel[kernel], group));
            if let Some(&first) = kernels.clone().min() {
                let (count, example) =
                    reasons.entry((Reverse(group.outcome), words)).or_insert((0, first));
                *count += kernels.count();
                *example = first.min(example);
            }
        }
        let mut reasons = Vec::from_iter(reasons);
        reasons.sort_by_key(|&((outcome, _), (count, _))| (outcome, Reverse(count)));
        let reasons =
            reasons.into_iter().map(|((Reverse(outcome), reason), (kernels, example))| Reason {
                outcome: outcome.name(),
                reason,
                kernels,
                example: example.to_owned(),
            });
        let native = verdicts.used.iter().filter(|code| code.jit_bytes == 0);
        Self {
            device: device.name().to_owned(),
            product: device.product().map(str::to_owned),
            counts: by_kernel.values().map(|group| group.outcome).collect(),
            for_others: by_kernel.values().filter(|group| group.is_for_others).count(),
            native_bytes: native
                .map(|it| build.files[it.file].sizes.member_bytes(it.image, it.member))
                .sum(),
            jit_bytes: verdicts.jit_bytes(),
            reasons: reasons.collect(),
        }
    }

    /// The name that its owner knows.
    fn label(&self) -> &str {
        self.product.as_deref().unwrap_or(&self.device)
    }
}
