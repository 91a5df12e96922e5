//! `fatlink check`: fails a build whose kernels would not run where they should.

mod baseline;
mod findings;
mod model;
mod modules;
mod text;

use std::sync::Arc;

use anyhow::{Result, bail};
use fatlink_catalog::Inputs;
use fatlink_device_config::DeviceConfig;

pub use baseline::Baseline;
pub use model::{BaselineUse, Check, Finding, Options, Problem, Sentence};

use crate::build::{Build, Detail};
use fatlink_image_format::words::{bytes, join};

pub fn check(inputs: &Inputs, options: &Options, config: &Arc<DeviceConfig>) -> Result<Check> {
    let detail = Detail { fingerprints: inputs.count() > 1, rivals: true, ..Detail::default() };
    let build = Build::read(inputs, config, detail)?;
    let paths = Vec::from_iter(inputs.paths.iter().map(|path| path.display().to_string()));
    let judged =
        modules::judged_files(&build, options).flat_map(|file| build.catalog.kernels(file));
    let kernel_count = judged.filter(|kernel| options.kernels.keeps(kernel)).count();
    if kernel_count == 0 && options.kernels.is_set() {
        let is_left_out = build.kernels().any(|kernel| options.kernels.keeps(kernel));
        let but = if is_left_out { ", except in code for other vendors' GPUs" } else { "" };
        let (paths, texts) = (join(&paths, ", "), options.kernels.texts.join(" or "));
        bail!("{paths}: no kernel's name holds {texts}{but}");
    }

    let mut unread = (0..build.files.len()).flat_map(|file| modules::unread(&build, file));
    if kernel_count == 0
        && let Some(first) = unread.next()
    {
        bail!("{}: no kernel could be checked: {}", first.files[0], first.reason.about(1));
    }

    let mut findings = findings::find(&build, options);
    if let Some(budget) = options.max_size.filter(|&budget| build.stored_bytes() > budget) {
        let size = build.stored_bytes();
        let reason = format!(
            "the device code takes {}, which is {} over the budget of {}; `fatlink audit` shows where it goes",
            bytes(size),
            bytes(size - budget),
            bytes(budget)
        );
        findings.push(Finding {
            kind: Problem::TooLarge,
            files: paths,
            kernel: None,
            device: None,
            reason: reason.into(),
        });
    }
    let (warnings, problems): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|finding| finding.kind.is_warning());
    Ok(Check { ok: problems.is_empty(), kernel_count, problems, warnings, baseline: None })
}
