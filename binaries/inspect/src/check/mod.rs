//! `fatlink check`: fails a build whose kernels would not run where they should.

mod baseline;
mod findings;
mod modules;
mod text;

use std::sync::Arc;

use anyhow::{Result, bail};
use fatlink_catalog::{Device, Inputs, Runtime};
use fatlink_device_config::DeviceConfig;
use serde::{Deserialize, Serialize};

pub use baseline::Baseline;

use crate::build::{Build, Detail};
use crate::filter::KernelFilter;
use fatlink_image_format::words::{bytes, join};

#[derive(Default)]
pub struct Options {
    /// With none, each file is checked against its own targets.
    pub devices: Vec<Device>,
    /// Compiling at run time does not count as running.
    pub native: bool,
    /// With none, each file is judged by the runtime that it uses.
    pub runtime: Option<Runtime>,
    pub kernels: KernelFilter,
    /// For the device code of all files, as stored.
    pub max_size: Option<u64>,
}

#[derive(Serialize)]
pub struct Report {
    pub ok: bool,
    pub kernel_count: usize,
    pub problems: Vec<Finding>,
    pub warnings: Vec<Finding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<BaselineUse>,
}

#[derive(Serialize)]
pub struct BaselineUse {
    /// Findings that were left out of the report.
    pub accepted: usize,
    /// Entries that matched no finding.
    pub unused: usize,
}

#[derive(Serialize)]
pub struct Finding {
    pub kind: Problem,
    pub files: Vec<String>,
    pub kernel: Option<String>,
    pub device: Option<String>,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Problem {
    NoImage,
    Unsupported,
    Jit,
    Undefined,
    Unlinked,
    Clash,
    TooLarge,
    Uncertain,
    NoFallback,
    PossibleClash,
    ForOthers,
    Unread,
}

impl Problem {
    fn is_warning(self) -> bool {
        matches!(
            self,
            Self::Uncertain
                | Self::NoFallback
                | Self::PossibleClash
                | Self::ForOthers
                | Self::Unread
        )
    }
}

pub fn check(inputs: &Inputs, options: &Options, config: &Arc<DeviceConfig>) -> Result<Report> {
    let detail = Detail { fingerprints: inputs.count() > 1, ..Detail::default() };
    let build = Build::read(inputs, config, detail)?;
    let paths = Vec::from_iter(inputs.paths.iter().map(|path| path.display().to_string()));
    let kernel_count = build.kernels().filter(|kernel| options.kernels.keeps(kernel)).count();
    if kernel_count == 0 && options.kernels.is_set() {
        bail!(
            "{}: no kernel's name holds {}",
            join(&paths, ", "),
            options.kernels.texts.join(" or ")
        );
    }

    let mut unread = (0..build.files.len()).flat_map(|file| modules::unread(&build, file));
    if let Some(first) = unread.next().filter(|_| kernel_count == 0) {
        bail!("{}: no kernel could be checked: {}", first.files[0], first.reason);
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
            reason,
        });
    }
    let (warnings, problems): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|it| it.kind.is_warning());
    Ok(Report { ok: problems.is_empty(), kernel_count, problems, warnings, baseline: None })
}
