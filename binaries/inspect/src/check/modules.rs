//! The findings that only CUDA and HIP have. Most are about a whole file, because a library may
//! hold thousands of kernels that it never launches on a given GPU.

use std::collections::BTreeMap;

use fatlink_catalog::{Catalog, Cause, Device, Group, Verdicts};
use fatlink_image_format::words::{count, short_name};
use fatlink_report::ptx::driver_for_ptx;
use indexmap::IndexSet;

use super::model::{Finding, Options, Problem};
use crate::build::Build;
use crate::devices::gpu_of;

fn about(
    build: &Build,
    file: usize,
    device: Option<&Device>,
    kind: Problem,
    reason: String,
) -> Finding {
    let files = vec![build.files[file].path.display().to_string()];
    Finding {
        kind,
        files,
        kernel: None,
        device: device.map(|device| device.name().to_owned()),
        reason: reason.into(),
    }
}

pub(super) fn unread(build: &Build, file: usize) -> impl Iterator<Item = Finding> {
    let unread = build.catalog.libraries()[file].host.unread.iter();
    unread.map(move |code| about(build, file, None, Problem::Unread, code.to_string()))
}

/// Whether a library may well do without these kernels. Whoever names kernels needs them.
pub(super) fn is_tolerated(group: &Group, options: &Options) -> bool {
    group.is_for_others && !options.kernels.is_set()
}

/// All but those that each named device leaves out, for being another vendor's.
pub(super) fn judged_files(build: &Build, options: &Options) -> impl Iterator<Item = usize> {
    let left_out = Vec::from_iter(
        options.devices.iter().map(|device| build.catalog.for_other_vendors(device)),
    );
    (0..build.files.len())
        .filter(move |&file| left_out.is_empty() || left_out.iter().any(|own| !own[file]))
}

pub(super) fn warnings(
    build: &Build,
    device: &Device,
    verdicts: &Verdicts,
    options: &Options,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (file, is_left_out) in build.catalog.for_other_vendors(device).into_iter().enumerate() {
        if is_left_out {
            let reason = "it is for the GPUs of other vendors, and was left out".to_owned();
            findings.push(about(build, file, Some(device), Problem::ForOthers, reason));
        }
    }
    for groups in verdicts.groups.chunk_by(|one, next| one.file == next.file) {
        let file = groups[0].file;
        let tolerated = groups.iter().filter(|group| is_tolerated(group, options));
        findings.extend(for_others(build, file, device, tolerated));
        // With `--native`, each kernel that is compiled is a problem of its own.
        if options.native {
            continue;
        }
        let mut by_version: BTreeMap<_, usize> = BTreeMap::new();
        for group in groups {
            if let Cause::ModulePtx(_, version) | Cause::Relinked(Some(version)) =
                group.verdict.reason.cause
            {
                *by_version.entry(version).or_default() += group.kernels.len();
            }
        }
        findings.extend(by_version.into_iter().map(|(version, kernels)| {
            let (kernels, driver) = (count(kernels, "kernel"), driver_for_ptx(version));
            let reason = format!("the driver compiles {kernels} at run time, and {driver}");
            about(build, file, Some(device), Problem::Uncertain, reason)
        }));
    }
    findings
}

fn for_others<'a>(
    build: &Build,
    file: usize,
    device: &Device,
    groups: impl Iterator<Item = &'a Group<'a>> + Clone,
) -> Option<Finding> {
    let kernels = groups.flat_map(|group| &group.kernels);
    let reason = format!(
        "some of its kernels are for other GPUs ({} of {}, such as {}); that is right only if the \
         library never launches them here, and --kernel with --device makes it an error",
        kernels.clone().count(),
        build.files[file].kernels.len(),
        short_name(kernels.min()?)
    );
    Some(about(build, file, Some(device), Problem::ForOthers, reason))
}

/// With no device named, a file's modules are held against each GPU that any of them is for.
pub(super) fn on_own_targets(build: &Build, file: usize, options: &Options) -> Vec<Finding> {
    let library = &build.catalog.libraries()[file];
    let table = &library.table;
    let images = build.files[file].images.iter().zip(library.stored());
    let targets =
        images.filter(|(_, image)| !image.is_sycl()).flat_map(|(facts, _)| &facts.targets);
    let gpus: IndexSet<_> = targets.filter_map(|target| gpu_of(table.find(target)?)).collect();
    let (alone, mut findings) = (Catalog::new(vec![library.clone()]), Vec::new());
    for name in gpus {
        let Ok(device) = Device::named(name, table) else { continue };
        let verdicts = alone.verdicts(&device, options.runtime);
        let is_wanted = |group: &&Group| {
            group.verdict.reason.cause == Cause::ForOthers
                && group.kernels.iter().any(|kernel| options.kernels.keeps(kernel))
        };
        findings.extend(for_others(build, file, &device, verdicts.groups.iter().filter(is_wanted)));
    }
    findings
}
