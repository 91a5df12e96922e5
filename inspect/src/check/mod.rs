//! `fatlink check`: fails a build whose kernels would not run where they should.

mod clash;
mod devices;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::layout::target_strings;
use fatlink_image_selector::Device;
use indexmap::IndexSet;

use crate::catalog::Catalog;
use crate::filter::{KernelFilter, TargetFilter};
use crate::input::{DeviceCode, Input};
use crate::page::{Page, Style, Tone};
use crate::words::{self, count, join};
use clash::Likeness;

/// Lines of each kind for people; JSON has them all.
const MAX_LINES: usize = 50;

pub struct Options {
    pub devices: Vec<Device>,
    pub native: bool,
    pub kernels: KernelFilter,
}

#[derive(serde::Serialize)]
pub struct Report {
    pub ok: bool,
    pub kernel_count: usize,
    pub problems: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

#[derive(serde::Serialize)]
pub struct Finding {
    kind: Problem,
    files: Vec<String>,
    kernel: Option<String>,
    pub device: Option<String>,
    reason: String,
}

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Problem {
    NoImage,
    Unsupported,
    Jit,
    Uncertain,
    Unlinked,
    Clash,
    PossibleClash,
}

impl Finding {
    pub fn new(kind: Problem, files: &[&Catalog], kernel: Option<&str>, reason: String) -> Self {
        let files = files.iter().map(|file| file.path.display().to_string()).collect();
        Self { kind, files, kernel: kernel.map(str::to_owned), device: None, reason }
    }

    fn line(&self) -> String {
        let kernel =
            self.kernel.as_deref().map(|name| format!(" kernel {}", words::readable(name)));
        let device = self.device.as_ref().map(|device| format!(" on {device}"));
        let subject = join(kernel.iter().chain(&device), "");
        let colon = if subject.is_empty() { "" } else { ":" };
        format!("{}:{subject}{colon} {}", self.files.join(" and "), self.reason)
    }
}

pub fn check(files: &[PathBuf], args: &Options, config: &Arc<DeviceConfig>) -> Result<Report> {
    let devices = &args.devices;
    let inputs = files.iter().map(|path| Input::open(path)).collect::<Result<Vec<_>>>()?;
    let held = inputs.iter().map(Input::device_code).collect::<Result<Vec<_>>>()?;
    held.iter().try_for_each(DeviceCode::require_images)?;
    let catalog = |held| Catalog::new(held, config, &TargetFilter::default(), &args.kernels);
    let catalogs = held.iter().map(catalog).collect::<Result<Vec<_>>>()?;
    if catalogs.iter().all(|catalog| catalog.entries.is_empty()) {
        catalogs.iter().try_for_each(Catalog::require_matches)?;
    }

    let mut findings = Vec::new();
    for (held, catalog) in held.iter().zip(&catalogs) {
        let unlinked = held.never_linked();
        findings.extend(unlinked.map(|why| Finding::new(Problem::Unlinked, &[catalog], None, why)));
        if args.devices.is_empty() {
            findings.extend(missing_targets(held, catalog));
        }
    }
    if !devices.is_empty() {
        findings.extend(devices::findings(
            &inputs,
            &held,
            &catalogs,
            devices,
            args.native,
            config,
        )?);
    }
    findings.extend(clashes(&catalogs)?);

    let (warnings, problems): (Vec<_>, Vec<_>) = findings
        .into_iter()
        .partition(|it| matches!(it.kind, Problem::PossibleClash | Problem::Uncertain));
    let kernels = catalogs.iter().map(|catalog| catalog.kernels.len()).sum();
    Ok(Report { ok: problems.is_empty(), kernel_count: kernels, problems, warnings })
}

impl Report {
    pub fn text(&self, args: &Options, style: Style) -> String {
        let Self { kernel_count: kernels, problems, warnings, .. } = self;
        let mut page = Page::new(style);
        for (level, findings) in [("warning: ", warnings), ("", problems)] {
            for finding in findings.iter().take(MAX_LINES) {
                page.line(format!("{level}{}", finding.line()), Tone::Plain);
            }
            if let Some(more @ 1..) = findings.len().checked_sub(MAX_LINES) {
                page.line(format!("and {more} more; --json lists all"), Tone::Faint);
            }
        }
        let devices = match join(args.devices.iter().map(Device::name), ", ") {
            none if none.is_empty() => none,
            list => format!(" on {list}"),
        };
        let natively = if args.native { ", native code only" } else { "" };
        let scope = format!("{}{devices}{natively}", count(*kernels, "kernel"));
        match problems.len() {
            0 => page.line(format!("ok: checked {scope}"), Tone::Good),
            number => page
                .line(format!("failed: {} in {scope}", count(number, "problem")), Tone::Attention),
        }
        page.finish()
    }
}

/// Kernels that a kind of target in the file lacks, as when an object was compiled for fewer
/// targets than it was linked for. A placeholder was put there on purpose, and counts.
fn missing_targets(held: &DeviceCode, catalog: &Catalog) -> Vec<Finding> {
    let mut listed = vec![IndexSet::new(); catalog.kernels.len()];
    for entry in &catalog.entries {
        let family = &*entry.image.target_string;
        entry.kernels.iter().for_each(|&kernel| listed[kernel].extend([family]));
    }
    let strings = held.images.iter().map(|image| &*image.target_string);
    let runnable =
        |name: &&str| !name.is_empty() && !name.starts_with(target_strings::EMBEDDED_IR_PREFIX);
    let families: IndexSet<_> = strings.filter(runnable).collect();
    let mut findings = Vec::new();
    for (kernel, has) in catalog.kernels.iter().zip(listed) {
        let falls_back = |family| {
            let takes_spirv = [target_strings::INTEL_GPU, target_strings::CPU].contains(&family);
            takes_spirv && has.contains(target_strings::SPIRV)
        };
        for family in families.iter().filter(|&&it| !has.contains(it) && !falls_back(it)) {
            let reason = format!(
                "it has no {family} image, though the file was linked for that target; \
                 compile its source with the -fsycl-targets of the link"
            );
            findings.push(Finding::new(Problem::NoImage, &[catalog], Some(kernel), reason));
        }
    }
    findings
}

fn clashes(catalogs: &[Catalog]) -> Result<Vec<Finding>> {
    let finding = |shared: clash::SharedKernel| {
        let (kind, reason) = match shared.likeness {
            Likeness::Same => return None,
            Likeness::Different => (
                Problem::Clash,
                "the two define it differently, and the SYCL runtime will run one for both; rename one",
            ),
            Likeness::Unknown => {
                (Problem::PossibleClash, "both define it, in code that cannot be compared")
            }
        };
        let files = shared.files.map(|file| &catalogs[file]);
        Some(Finding::new(kind, &files, Some(shared.name), reason.to_owned()))
    };
    Ok(clash::shared_kernels(catalogs)?.into_iter().filter_map(finding).collect())
}
