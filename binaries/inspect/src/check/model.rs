//! What a check is asked, and what it finds.

use fatlink_catalog::{Device, Runtime};
use serde::{Deserialize, Serialize};

use crate::filter::KernelFilter;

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
pub struct Check {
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
    pub reason: Sentence,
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
    pub(super) fn is_warning(self) -> bool {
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

/// What a finding says.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Sentence {
    Whole(String),
    /// Its subject is the kernel, or each of those that share it.
    Predicate(String),
}

impl Sentence {
    pub fn about(&self, kernels: usize) -> String {
        match self {
            Self::Whole(text) => text.clone(),
            Self::Predicate(text) => format!("{} {text}", if kernels > 1 { "each" } else { "it" }),
        }
    }
}

impl From<String> for Sentence {
    fn from(text: String) -> Self {
        Self::Whole(text)
    }
}

impl Serialize for Sentence {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.about(1).serialize(serializer)
    }
}
