//! `fatlink audit`: what runs on which GPU, where the bytes go, and what to do about it.

mod advice;
mod html;
mod model;
mod sections;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fatlink_catalog::Device;
use fatlink_catalog::{Group, Outcome, Runtime, Verdicts};
use fatlink_report::reason;
use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub use model::*;

use crate::build::{Build, Detail};
use crate::sizes;

/// Rises only if a key is removed or changes its meaning.
const SCHEMA: u32 = 1;

/// What [`audit`] needs of a [`Build`].
pub const DETAIL: Detail =
    Detail { fingerprints: false, rivals: false, sizes: true, compression: true };

/// With no `runtime`, each file is judged by the runtime that it uses.
pub fn audit(build: &Build, devices: &[Device], runtime: Option<Runtime>) -> Audit {
    let judge = |device| {
        let verdicts = build.catalog.verdicts(device, runtime);
        let by_file = Vec::from_iter((0..build.files.len()).map(|file| verdicts.counts_in(file)));
        (OnDevice::new(build, device, &verdicts), by_file)
    };
    let (on_devices, by_file): (Vec<_>, Vec<_>) = devices.par_iter().map(judge).unzip();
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
    let duplicated = |kind| sizes().filter_map(|file| file.duplicates.get(&kind)).sum();
    let kinds = added(sizes().map(|file| &file.kinds)).map(|(&kind, size)| KindSize {
        kind,
        size,
        duplicated: duplicated(kind),
    });
    let targets = added(sizes().map(|file| &file.targets))
        .map(|(target, size)| TargetSize { target: target.clone(), size });
    let mut audit = Audit {
        schema: SCHEMA,
        paths: build.paths.iter().map(|path| path.display().to_string()).collect(),
        kernel_count: FxHashSet::from_iter(build.kernels()).len(),
        size: build.stored_bytes(),
        host_only_files: build.host_only,
        unread: unread(build),
        devices: on_devices,
        kinds: kinds.collect(),
        targets: targets.collect(),
        templates: templates(sizes()),
        files,
        spills: spills(build),
        advice: Vec::new(),
    };
    audit.advice = advice::advise(build, devices, &audit);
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

fn spills(build: &Build) -> Vec<Spill> {
    let mut all = Vec::new();
    for file in &build.files {
        for binary in &file.sizes.spills {
            all.extend(binary.kernels.iter().map(|kernel| Spill {
                kernel: kernel.name.clone(),
                file: build.name_of(file),
                target: binary.target.clone(),
                registers: kernel.registers,
                spilled_bytes: kernel.spilled_bytes,
                build_options: binary.build_options.clone(),
            }));
        }
    }
    all.sort_by_key(|spill| Reverse(spill.spilled_bytes));
    let mut seen = FxHashSet::default();
    all.retain(|spill| seen.insert(spill.kernel.clone()));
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
    all.sort_by_key(|template| Reverse(template.size.size));
    all
}

impl OnDevice {
    fn new(build: &Build, device: &Device, verdicts: &Verdicts) -> Self {
        let by_kernel = verdicts.by_kernel();
        let mut causes: BTreeMap<_, (usize, &str, &Group)> = BTreeMap::new();
        for group in &verdicts.groups {
            let Some(cause) = reason::topic(&group.verdict.reason) else { continue };
            let kernels =
                group.kernels.iter().filter(|&kernel| std::ptr::eq(by_kernel[kernel], group));
            // The shortest name reads best.
            let Some(&example) = kernels.clone().min_by_key(|name| (name.len(), *name)) else {
                continue;
            };
            let known =
                causes.entry((Reverse(group.outcome), cause)).or_insert((0, example, group));
            known.0 += kernels.count();
            if (example.len(), example) < (known.1.len(), known.1) {
                (known.1, known.2) = (example, group);
            }
        }
        let mut causes = Vec::from_iter(causes);
        causes.sort_by_key(|&((outcome, _), (kernels, ..))| (outcome, Reverse(kernels)));
        let reasons =
            causes.into_iter().map(|((Reverse(outcome), cause), (kernels, example, group))| {
                let reason = match (outcome, &group.verdict.reason.doubt) {
                    (Outcome::Native, Some(doubt)) => reason::doubt(doubt),
                    _ => reason::full(&group.verdict.reason, device),
                };
                SharedCause { outcome, cause, reason, kernels, example: example.to_owned() }
            });
        let native = verdicts.used.iter().filter(|code| code.jit_bytes == 0);
        Self {
            device: device.name().to_owned(),
            product: device.product().map(str::to_owned),
            counts: by_kernel.values().map(|group| group.outcome).collect(),
            for_others: by_kernel.values().filter(|group| group.is_for_others).count(),
            native_bytes: native
                .map(|code| build.files[code.file].sizes.member_bytes(code.image, code.member))
                .sum(),
            jit_bytes: verdicts.jit_bytes(),
            reasons: reasons.collect(),
        }
    }
}
