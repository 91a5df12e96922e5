//! Everything that is wrong with a build, one finding for each kernel.

use fatlink_image_format::layout::target_strings::{CPU, EMBEDDED_IR_PREFIX, INTEL_GPU, SPIRV};
use fatlink_image_selector::internal::Outcome;
use indexmap::IndexSet;
use rayon::prelude::*;

use super::{Finding, Options, Problem};
use crate::build::{Build, FileFacts};
use crate::compare::{self, Likeness};
use crate::coverage::{Cause, Coverage, NOT_LISTED};
use crate::input::never_linked;

pub(super) fn find(build: &Build, options: &Options) -> Vec<Finding> {
    let mut findings = Vec::new();
    for file in &build.files {
        findings.extend(lost_code(file));
        if options.devices.is_empty() {
            findings.extend(missing_targets(file));
            findings.extend(faulty_images(file));
        }
    }
    findings.par_extend(options.devices.par_iter().flat_map_iter(|device| {
        let coverage = Coverage::new(build, device, options.rules);
        let mut findings = on_device(build, coverage, options.native);
        findings.iter_mut().for_each(|it| it.device = Some(device.name().to_owned()));
        findings
    }));
    findings.extend(clashes(build));
    findings.retain(|it| it.kernel.as_ref().is_none_or(|kernel| options.kernels.keeps(kernel)));
    findings
}

fn finding(kind: Problem, files: &[&FileFacts], kernel: Option<&str>, reason: String) -> Finding {
    let files = files.iter().map(|file| file.path.display().to_string()).collect();
    Finding { kind, files, kernel: kernel.map(str::to_owned), device: None, reason }
}

fn lost_code(file: &FileFacts) -> impl Iterator<Item = Finding> {
    let unlinked =
        never_linked(&file.unlinked).map(|why| finding(Problem::Unlinked, &[file], None, why));
    let unexplained = file
        .lost_kernels
        .iter()
        .filter(|(member, _)| file.unlinked.iter().all(|code| code.member != *member));
    let lost = |(_, kernel): &(_, String)| {
        finding(Problem::NoImage, &[file], Some(kernel), format!("it {NOT_LISTED}"))
    };
    Vec::from_iter(unlinked.into_iter().chain(unexplained.map(lost))).into_iter()
}

fn on_device(build: &Build, coverage: Coverage, native: bool) -> Vec<Finding> {
    let mut findings = Vec::new();
    for group in coverage.groups {
        let failure = format!("it {}", group.reason);
        let (kind, reason) = match (group.cause, group.outcome, group.doubt) {
            // Reported once, for no device.
            (Cause::NotListed, ..) => continue,
            (Cause::UndefinedFunction, ..) => (Problem::Undefined, failure),
            (_, Outcome::NoImage, _) => (Problem::NoImage, failure),
            (_, Outcome::Unsupported, _) => (Problem::Unsupported, failure),
            (_, Outcome::Jit, _) if native => (Problem::Jit, group.reason),
            (_, _, Some(doubt)) => (Problem::Uncertain, doubt),
            (_, _, None) => continue,
        };
        let file = &build.files[group.file];
        findings.extend(
            group.kernels.iter().map(|it| finding(kind, &[file], Some(it), reason.clone())),
        );
    }
    findings
}

/// Images that fail on whatever device takes them.
fn faulty_images(file: &FileFacts) -> Vec<Finding> {
    let mut faults = IndexSet::new();
    for image in &file.images {
        if let Some(fault) = &image.unresolved {
            let kind = if fault.is_certain() { Problem::Undefined } else { Problem::Uncertain };
            let reason = format!("it {}", fault.reason());
            faults.extend(image.kernels.iter().map(|&kernel| (kind, kernel, reason.clone())));
        }
        for (kernel, target) in &image.absent {
            let reason = format!(
                "it is listed for {target}, but the GPU compiler left it out of the machine code"
            );
            faults.insert((Problem::NoImage, *kernel, reason));
        }
    }
    let report = |(kind, kernel, reason): (_, usize, _)| {
        finding(kind, &[file], Some(&file.kernels[kernel]), reason)
    };
    faults.into_iter().map(report).collect()
}

/// Kernels that a kind of target in the file lacks, as when an object was compiled for fewer
/// targets than it was linked for. A placeholder was put there on purpose, and counts.
fn missing_targets(file: &FileFacts) -> Vec<Finding> {
    let mut listed = vec![IndexSet::new(); file.kernels.len()];
    for image in &file.images {
        image.kernels.iter().for_each(|&kernel| listed[kernel].extend([&*image.target_string]));
    }
    let strings = file.images.iter().map(|image| &*image.target_string);
    let families: IndexSet<_> =
        strings.filter(|name| !name.is_empty() && !name.starts_with(EMBEDDED_IR_PREFIX)).collect();
    let mut findings = Vec::new();
    for (kernel, has) in file.kernels.iter().zip(listed) {
        for &family in families.iter().filter(|&family| !has.contains(family)) {
            let kind = match family {
                INTEL_GPU | CPU if has.contains(SPIRV) => continue,
                // The driver adds this target by itself if any input has it, and it names no device.
                SPIRV if has.contains(INTEL_GPU) || has.contains(CPU) => Problem::NoFallback,
                _ => Problem::NoImage,
            };
            let reason = format!(
                "it has no {family} image, though the file was linked for that target; \
                 compile its source with the -fsycl-targets of the link"
            );
            findings.push(finding(kind, &[file], Some(kernel), reason));
        }
    }
    findings
}

/// The SYCL runtime knows kernels by name alone, so in a process that loads two files, one's kernel
/// silently runs in place of the other's.
fn clashes(build: &Build) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (kernel, definitions) in compare::definitions(&build.files) {
        let by_file = Vec::from_iter(definitions.chunk_by(|a, b| a.file == b.file));
        for (index, ours) in by_file.iter().enumerate() {
            for theirs in &by_file[index + 1..] {
                let files = [ours, theirs].map(|it| &build.files[it[0].file]);
                let how = match compare::compare(kernel, ours, theirs) {
                    Likeness::Same => continue,
                    Likeness::Unknown => {
                        let reason = "both define it, in code that cannot be compared".to_owned();
                        findings.push(finding(
                            Problem::PossibleClash,
                            &files,
                            Some(kernel),
                            reason,
                        ));
                        continue;
                    }
                    Likeness::OtherCode | Likeness::OtherImage => "differently",
                    Likeness::OtherArguments => "with different arguments",
                    Likeness::OtherOptions => "with different build options",
                    Likeness::OtherRequirements => "with different requirements",
                };
                let reason = format!(
                    "the two define it {how}, and the SYCL runtime will run one for both; rename one"
                );
                findings.push(finding(Problem::Clash, &files, Some(kernel), reason));
            }
        }
    }
    findings
}
