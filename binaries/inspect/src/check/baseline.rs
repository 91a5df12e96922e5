//! Findings that a project has accepted, so that its gate fails only on new ones.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::model::{BaselineUse, Check, Finding, Problem};

const SCHEMA: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Baseline {
    schema: u32,
    accepted: BTreeSet<Accepted>,
}

/// A finding without what changes from one build to the next: its wording, and its files' folders
/// and suffixes.
#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Accepted {
    kind: Problem,
    files: BTreeSet<String>,
    device: Option<String>,
    kernel: Option<String>,
}

impl Accepted {
    /// A size budget is a limit of its own, so no baseline excuses going over it.
    fn of(finding: &Finding) -> Option<Self> {
        let stem =
            |path: &String| Some(Path::new(path).file_prefix()?.to_string_lossy().into_owned());
        (finding.kind != Problem::TooLarge).then(|| Self {
            kind: finding.kind,
            files: finding.files.iter().filter_map(stem).collect(),
            device: finding.device.clone(),
            kernel: finding.kernel.clone(),
        })
    }
}

impl Baseline {
    /// Accepts every finding of the report.
    pub fn of(report: &Check) -> Self {
        let accepted =
            report.problems.iter().chain(&report.warnings).filter_map(Accepted::of).collect();
        Self { schema: SCHEMA, accepted }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        ensure!(!is_malformed, "the baseline is not UTF-8 text");
        let baseline: Self =
            serde_json::from_str(&text).context("not a baseline from --write-baseline")?;
        ensure!(
            baseline.schema == SCHEMA,
            "the baseline has schema {}; this release reads {SCHEMA}",
            baseline.schema
        );
        Ok(baseline)
    }

    /// JSON with one sorted entry on each line, so that a change reads well in a review.
    pub fn to_text(&self) -> Result<String> {
        let line = |entry| Ok(format!("\n  {}", serde_json::to_string(entry)?));
        let lines = self.accepted.iter().map(line).collect::<Result<Vec<_>>>()?;
        Ok(format!("{{\"schema\": {SCHEMA}, \"accepted\": [{}\n]}}\n", lines.join(",")))
    }

    /// Takes the accepted findings out of the report.
    pub fn apply(&self, report: &mut Check) {
        let (mut accepted, mut used) = (0, BTreeSet::new());
        for findings in [&mut report.problems, &mut report.warnings] {
            findings.retain(|finding| {
                let entry = Accepted::of(finding).and_then(|entry| self.accepted.get(&entry));
                used.extend(entry);
                accepted += usize::from(entry.is_some());
                entry.is_none()
            });
        }
        report.ok = report.problems.is_empty();
        report.baseline = Some(BaselineUse { accepted, unused: self.accepted.len() - used.len() });
    }
}
