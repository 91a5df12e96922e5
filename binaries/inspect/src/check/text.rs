//! `check` for people: findings grouped by their cause, and cut to what a CI log can carry.

use std::cmp::Reverse;

use fatlink_catalog::Device;
use indexmap::IndexMap;

use super::model::{Check, Finding, Options};
use fatlink_image_format::words::{count, join};
use fatlink_report::{Page, Style, Tone};

const MAX_GROUPS: usize = 12;
const MAX_KERNELS: usize = 3;

impl Check {
    pub fn text(&self, options: &Options, style: Style) -> String {
        let mut page = Page::new(style);
        groups(&mut page, "warning: ", &self.warnings, style);
        groups(&mut page, "", &self.problems, style);
        if let Some(baseline) = &self.baseline {
            let mut line = format!("the baseline accepts {}", count(baseline.accepted, "finding"));
            if baseline.unused > 0 {
                line += &format!(
                    "; {} of its entries matched nothing, and --write-baseline drops those",
                    baseline.unused
                );
            }
            page.line(line, Tone::Faint);
        }
        let devices = match join(options.devices.iter().map(Device::name), ", ") {
            none if none.is_empty() => none,
            list => format!(" on {list}"),
        };
        let natively = if options.native { ", native code only" } else { "" };
        let scope = format!("{}{devices}{natively}", count(self.kernel_count, "kernel"));
        match self.problems.len() {
            0 => page.line(format!("ok: checked {scope}"), Tone::Good),
            number => page
                .line(format!("failed: {} in {scope}", count(number, "problem")), Tone::Attention),
        }
        page.finish()
    }
}

fn groups(page: &mut Page, level: &str, findings: &[Finding], style: Style) {
    let mut groups: IndexMap<_, Vec<&str>> = IndexMap::new();
    for finding in findings {
        groups
            .entry((&finding.files, &finding.device, &finding.reason))
            .or_default()
            .extend(finding.kernel.as_deref());
    }
    // What concerns a whole file comes first, then what concerns the most kernels.
    groups.sort_by_key(|_, kernels| (!kernels.is_empty(), Reverse(kernels.len())));
    let shown = style.limit(MAX_GROUPS);
    for ((files, device, reason), kernels) in groups.iter().take(shown) {
        let mut subject = match kernels[..] {
            [] => String::new(),
            [only] => format!(" kernel {}", page.name(only)),
            _ => format!(" {}", count(kernels.len(), "kernel")),
        };
        subject.extend(device.iter().map(|device| format!(" on {device}")));
        let colon = if subject.is_empty() { "" } else { ":" };
        let reason = reason.about(kernels.len());
        page.line(format!("{level}{}:{subject}{colon} {reason}", files.join(" and ")), Tone::Plain);
        if kernels.len() > 1 {
            for kernel in kernels.iter().take(style.limit(MAX_KERNELS)) {
                page.line(format!("    {}", page.name(kernel)), Tone::Faint);
            }
            if let more @ 1.. = kernels.len().saturating_sub(style.limit(MAX_KERNELS)) {
                page.line(format!("    and {more} more; --all lists them"), Tone::Faint);
            }
        }
    }
    if let more @ 1.. = groups.values().skip(shown).map(|kernels| kernels.len().max(1)).sum() {
        page.line(
            format!(
                "{level}and {more} more in {} other groups; --all lists them",
                groups.len() - shown
            ),
            Tone::Faint,
        );
    }
}
