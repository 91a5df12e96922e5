//! Everything that is wrong with a build, one finding for each kernel.

use fatlink_catalog::library::Image;
use fatlink_catalog::{Cause, Device, Doubt, Outcome, Verdicts, never_linked};
use fatlink_image_format::layout::target_strings::{CPU, EMBEDDED_IR_PREFIX, INTEL_GPU, SPIRV};
use fatlink_report::reason;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::model::Sentence::{self, Predicate};
use super::model::{Finding, Options, Problem};
use super::modules;
use crate::build::{Build, FileFacts};
use crate::compare::{self, Likeness};
use crate::filter::KernelFilter;

pub(super) fn find(build: &Build, options: &Options) -> Vec<Finding> {
    let mut findings = Vec::new();
    for index in 0..build.files.len() {
        findings.extend(lost_code(build, index));
        findings.extend(modules::unread(build, index));
        if options.devices.is_empty() {
            findings.extend(modules::on_own_targets(build, index, options));
            findings.extend(foreign_records(build, index));
            findings.extend(missing_targets(build, index));
            findings.extend(faulty_images(build, index));
        }
    }
    findings.par_extend(
        options.devices.par_iter().flat_map_iter(|device| on_device(build, device, options)),
    );
    findings.extend(clashes(build));
    findings.retain(|finding| {
        finding.kernel.as_ref().is_none_or(|kernel| options.kernels.keeps(kernel))
    });
    findings
}

fn finding(
    kind: Problem,
    files: &[&FileFacts],
    kernel: Option<&str>,
    reason: impl Into<Sentence>,
) -> Finding {
    let files = files.iter().map(|file| file.path.display().to_string()).collect();
    Finding { kind, files, kernel: kernel.map(str::to_owned), device: None, reason: reason.into() }
}

fn lost_code(build: &Build, file: usize) -> Vec<Finding> {
    let (files, unlinked) = (&[&build.files[file]], build.catalog.unlinked(file));
    let mut findings = Vec::from_iter(
        never_linked(&unlinked).map(|why| finding(Problem::Unlinked, files, None, why)),
    );
    for launch in build.catalog.lost_kernels(file) {
        if unlinked.iter().all(|code| code.member != launch.member) {
            let why = Predicate(reason::cause(&Cause::NotListed, None));
            findings.push(finding(Problem::NoImage, files, Some(&launch.kernel), why));
        }
    }
    findings
}

fn on_device(build: &Build, device: &Device, options: &Options) -> Vec<Finding> {
    let verdicts = build.catalog.verdicts(device, options.runtime);
    let mut findings = modules::warnings(build, device, &verdicts, options);
    findings.extend(named_but_left_out(build, device, &verdicts, options));
    for group in verdicts.groups.into_iter().filter(|group| !modules::is_tolerated(group, options))
    {
        let why = &group.verdict.reason;
        let failure = || Predicate(reason::full(why, device));
        let (kind, reason) = match (&why.cause, group.outcome, &why.doubt) {
            // Reported once, for no device.
            (Cause::NotListed, ..) => continue,
            (Cause::Unresolved(_), ..) => (Problem::Undefined, failure()),
            (_, Outcome::NoImage, _) => (Problem::NoImage, failure()),
            (_, Outcome::Unsupported, _) => (Problem::Unsupported, failure()),
            (_, Outcome::Jit, _) if options.native => {
                (Problem::Jit, reason::full(why, device).into())
            }
            (_, _, Some(Doubt::Unresolved(symbol))) => {
                (Problem::Uncertain, Predicate(reason::unresolved(symbol)))
            }
            (_, _, Some(doubt)) => (Problem::Uncertain, reason::doubt(doubt).into()),
            (_, _, None) => continue,
        };
        for kernel in group.kernels {
            let finding = finding(kind, &[&build.files[group.file]], Some(kernel), reason.clone());
            findings.push(Finding { device: Some(device.name().to_owned()), ..finding });
        }
    }
    findings
}

/// The kernels of each `--kernel` that matches only in files for other vendors' GPUs.
fn named_but_left_out(
    build: &Build,
    device: &Device,
    verdicts: &Verdicts,
    options: &Options,
) -> Vec<Finding> {
    let mut unjudged = KernelFilter::default();
    for text in &options.kernels.texts {
        let filter = KernelFilter { texts: vec![text.clone()] };
        let mut judged = verdicts.groups.iter().flat_map(|group| &group.kernels);
        if !judged.any(|kernel| filter.keeps(kernel)) {
            unjudged.texts.push(text.clone());
        }
    }
    if !unjudged.is_set() {
        return Vec::new();
    }
    let why = Predicate(reason::cause(&Cause::NothingInFile, Some(device)));
    let mut findings = Vec::new();
    for (index, file) in build.files.iter().enumerate() {
        for kernel in build.catalog.kernels(index).filter(|kernel| unjudged.keeps(kernel)) {
            let finding = finding(Problem::NoImage, &[file], Some(kernel), why.clone());
            findings.push(Finding { device: Some(device.name().to_owned()), ..finding });
        }
    }
    findings
}

fn foreign_records(build: &Build, index: usize) -> Option<Finding> {
    let images = build.catalog.libraries()[index].stored();
    images.iter().any(|image| image.has_foreign_record()).then(|| {
        let why = format!("an image {}", reason::OTHER_RUNTIME);
        finding(Problem::NoImage, &[&build.files[index]], None, why)
    })
}

/// Images that fail on whatever device takes them.
fn faulty_images(build: &Build, index: usize) -> Vec<Finding> {
    let (file, mut faults) = (&build.files[index], IndexSet::new());
    for (image, handle) in file.images.iter().zip(build.catalog.libraries()[index].images()) {
        if let Some(symbol) = build.catalog.unresolved(index, &handle) {
            let kind = if symbol.is_certain() { Problem::Undefined } else { Problem::Uncertain };
            let why = Predicate(reason::unresolved(&symbol));
            faults.extend(image.kernels.iter().map(|&kernel| (kind, kernel, why.clone())));
        }
        for (kernel, target) in &image.absent {
            faults.insert((Problem::NoImage, *kernel, Predicate(reason::left_out(target))));
        }
    }
    let report = |(kind, kernel, reason): (_, usize, Sentence)| {
        finding(kind, &[file], Some(&file.kernels[kernel]), reason)
    };
    faults.into_iter().map(report).collect()
}

/// Kernels that a kind of target in the file lacks, as when an object was compiled for fewer
/// targets than it was linked for. A placeholder was put there on purpose, and counts.
fn missing_targets(build: &Build, index: usize) -> Vec<Finding> {
    let file = &build.files[index];
    let mut listed = vec![IndexSet::new(); file.kernels.len()];
    for image in &file.images {
        image.kernels.iter().for_each(|&kernel| listed[kernel].extend([&*image.target_string]));
    }
    // These stand beside other images, under strings that the file was not linked for.
    let is_extra = |image: &Image| image.is_placeholder() || image.facts().is_variant;
    let images = file.images.iter().zip(build.catalog.libraries()[index].images());
    let strings =
        images.filter(|(_, handle)| !is_extra(handle)).map(|(image, _)| &*image.target_string);
    let families: IndexSet<_> =
        strings.filter(|name| !name.is_empty() && !name.starts_with(EMBEDDED_IR_PREFIX)).collect();
    let mut findings = Vec::new();
    for (kernel, has) in file.kernels.iter().zip(listed) {
        // CUDA and HIP have no target strings.
        if has.iter().all(|name| name.is_empty()) {
            continue;
        }
        for &family in families.iter().filter(|&family| !has.contains(family)) {
            let kind = match family {
                INTEL_GPU | CPU if has.contains(SPIRV) => continue,
                // The driver adds this target by itself if any input has it, and it names no device.
                SPIRV if has.contains(INTEL_GPU) || has.contains(CPU) => Problem::NoFallback,
                _ => Problem::NoImage,
            };
            let reason = Predicate(format!(
                "has no {family} image, though the file was linked for that target; \
                 compile its source with the -fsycl-targets of the link"
            ));
            findings.push(finding(kind, &[file], Some(kernel), reason));
        }
    }
    findings
}

/// The SYCL runtime knows kernels by name alone, so of two in one process, one silently runs in
/// place of the other.
fn clashes(build: &Build) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (kernel, definitions) in build.definitions() {
        let by_file = Vec::from_iter(definitions.chunk_by(|one, next| one.file == next.file));
        for (index, ours) in by_file.iter().enumerate() {
            let file = &build.files[ours[0].file];
            findings.extend(clash(&[file], kernel, compare::compare_within_file(kernel, ours)));
            for theirs in &by_file[index + 1..] {
                if build.catalog.can_share_process(ours[0].file, theirs[0].file) {
                    let files = [file, &build.files[theirs[0].file]];
                    findings.extend(clash(&files, kernel, compare::compare(kernel, ours, theirs)));
                }
            }
        }
    }
    findings
}

fn clash(files: &[&FileFacts], kernel: &str, likeness: Likeness) -> Option<Finding> {
    let who = if files.len() == 1 { "two of its images" } else { "the two" };
    let how = match likeness {
        Likeness::Same => return None,
        Likeness::Unknown => {
            let reason = format!("{who} define it, in code that cannot be compared");
            return Some(finding(Problem::PossibleClash, files, Some(kernel), reason));
        }
        Likeness::OtherCode | Likeness::OtherImage => "differently",
        Likeness::OtherArguments => "with different arguments",
        Likeness::OtherOptions => "with different build options",
        Likeness::OtherRequirements => "with different requirements",
    };
    let reason =
        format!("{who} define it {how}, and the SYCL runtime will run one for both; rename one");
    Some(finding(Problem::Clash, files, Some(kernel), reason))
}
