//! `fatlink diff`: what changed between two builds. docs/audit.md documents every JSON key.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use fatlink_catalog::Device;
use fatlink_catalog::{Outcome, Runtime, Verdicts};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;

use crate::build::{Build, Detail};
use crate::compare::{self, Likeness};
use crate::sizes;
use fatlink_catalog::Counts;
use fatlink_image_format::words::{bytes, count, join};
use fatlink_report::Align::{Left, Right};
use fatlink_report::Section;
use fatlink_report::{Cell, Style, Tone};

/// Rises only if a key is removed or changes its meaning.
const SCHEMA: u32 = 1;
const MAX_ROWS: usize = 8;

/// What [`diff`] needs of each [`Build`].
pub const DETAIL: Detail =
    Detail { fingerprints: true, rivals: false, sizes: true, compression: false };

/// Lists of kernels hold mangled names, sorted.
#[derive(Default, Serialize)]
pub struct Diff {
    pub schema: u32,
    pub old: String,
    pub new: String,
    pub added: Vec<String>,
    pub removed: Vec<String>,
    pub changed: Vec<String>,
    /// Their images differ, in code that does not tell which kernel did.
    pub undecided: Vec<String>,
    pub unchanged: usize,
    pub old_size: u64,
    pub new_size: u64,
    pub devices: Vec<CoverageChange>,
    /// Those whose size changed, the largest change first.
    pub templates: Vec<Growth>,
}

#[derive(Serialize)]
pub struct CoverageChange {
    pub device: String,
    pub product: Option<String>,
    pub old: Counts,
    pub new: Counts,
    /// Kernels of both builds that now run, or now run natively.
    pub won: Vec<String>,
    pub lost: Vec<String>,
}

#[derive(Serialize)]
pub struct Growth {
    pub template: String,
    pub old_size: u64,
    pub new_size: u64,
    pub old_kernels: usize,
    pub new_kernels: usize,
}

pub fn diff(old: &Build, new: &Build, devices: &[Device], runtime: Option<Runtime>) -> Diff {
    let name = |build: &Build| join(build.paths.iter().map(|path| path.display()), ", ");
    let mut diff = Diff {
        schema: SCHEMA,
        old: name(old),
        new: name(new),
        old_size: old.stored_bytes(),
        new_size: new.stored_bytes(),
        devices: devices
            .par_iter()
            .map(|device| coverage_change([old, new], device, runtime))
            .collect(),
        templates: growth([old, new]),
        ..Diff::default()
    };
    let [before, after] = [old, new].map(Build::definitions);
    for kernel in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let list = match (before.get(kernel), after.get(kernel)) {
            (None, _) => &mut diff.added,
            (_, None) => &mut diff.removed,
            (Some(before), Some(after)) if before.is_empty() != after.is_empty() => {
                &mut diff.changed
            }
            (Some(before), Some(after)) if compare::resources_differ(kernel, before, after) => {
                &mut diff.changed
            }
            (Some(before), Some(after)) => match compare::compare(kernel, before, after) {
                Likeness::Unknown | Likeness::OtherImage if !before.is_empty() => {
                    &mut diff.undecided
                }
                Likeness::OtherCode | Likeness::OtherArguments | Likeness::OtherOptions => {
                    &mut diff.changed
                }
                // An image's requirements may be a neighbour's; what they cost shows in the coverage.
                _ => {
                    diff.unchanged += 1;
                    continue;
                }
            },
        };
        list.push(kernel.to_string());
    }
    diff
}

fn coverage_change(
    builds: [&Build; 2],
    device: &Device,
    runtime: Option<Runtime>,
) -> CoverageChange {
    let verdicts = builds.map(|build| build.catalog.outcomes(device, runtime));
    let [old, new] = verdicts.each_ref().map(Verdicts::by_kernel);
    // One reason not to run is no better than another.
    let rank = |outcome: Outcome| outcome.min(Outcome::Unsupported);
    let [held_before, held_now] = builds.map(|build| FxHashSet::from_iter(build.kernels()));
    let moved = |order| {
        let both = held_before.intersection(&held_now).map(|&kernel| {
            // A kernel has no verdict if only files for other vendors' GPUs hold it.
            let was = old.get(kernel).map_or(Outcome::NoImage, |group| group.outcome);
            let is = new.get(kernel).map_or(Outcome::NoImage, |group| group.outcome);
            (kernel, was, is)
        });
        let kernels = both.filter(|&(_, was, is)| rank(is).cmp(&rank(was)) == order);
        BTreeSet::from_iter(kernels.map(|kernel| kernel.0.to_string())).into_iter().collect()
    };
    CoverageChange {
        device: device.name().to_owned(),
        product: device.product().map(str::to_owned),
        old: old.values().map(|group| group.outcome).collect(),
        new: new.values().map(|group| group.outcome).collect(),
        won: moved(std::cmp::Ordering::Less),
        lost: moved(std::cmp::Ordering::Greater),
    }
}

fn growth(builds: [&Build; 2]) -> Vec<Growth> {
    let [old, new] =
        builds.map(|build| sizes::templates(build.files.iter().map(|file| &file.sizes)));
    let all = BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().map(|name| {
        let [old, new] = [&old, &new].map(|all| all.get(name).copied().unwrap_or_default());
        Growth {
            template: name.to_string(),
            old_size: old.size,
            new_size: new.size,
            old_kernels: old.kernels,
            new_kernels: new.kernels,
        }
    });
    let mut all = Vec::from_iter(all.filter(|growth| growth.old_size != growth.new_size));
    all.sort_by_key(|growth| Reverse(growth.old_size.abs_diff(growth.new_size)));
    all
}

fn change_in_bytes(old: u64, new: u64) -> String {
    format!("{}{}", if new < old { "-" } else { "+" }, bytes(old.abs_diff(new)))
}

fn from_to(old: usize, new: usize) -> Cell {
    if old == new { Cell(new.to_string(), Tone::Faint) } else { format!("{old} -> {new}").into() }
}

impl Diff {
    pub fn text(&self, style: Style) -> String {
        fatlink_report::text(&self.headline(), &self.sections(style), style)
    }

    pub fn markdown(&self, style: Style) -> String {
        fatlink_report::markdown(&self.headline(), &self.sections(style))
    }

    fn headline(&self) -> String {
        let undecided = match self.undecided.len() {
            0 => String::new(),
            number => format!("{number} undecided, "),
        };
        format!(
            "{} added, {} removed, {} changed, {undecided}{} unchanged; device code {} ({})",
            count(self.added.len(), "kernel"),
            self.removed.len(),
            self.changed.len(),
            self.unchanged,
            bytes(self.new_size),
            change_in_bytes(self.old_size, self.new_size),
        )
    }

    fn sections(&self, style: Style) -> Vec<Section> {
        let limit = style.limit(MAX_ROWS);
        let columns = [
            ("GPU", Left),
            ("WON", Right),
            ("LOST", Right),
            ("NATIVE", Right),
            ("JIT", Right),
            ("UNSUPPORTED", Right),
            ("MISSING", Right),
        ];
        let devices = self.devices.iter().filter(|change| {
            change.old != change.new || !change.won.is_empty() || !change.lost.is_empty()
        });
        let rows = Vec::from_iter(devices).into_iter().map(|change| {
            let moved = [(&change.won, Tone::Good), (&change.lost, Tone::Attention)];
            let moved = moved.map(|(kernels, tone)| {
                Cell(kernels.len().to_string(), if kernels.is_empty() { Tone::Faint } else { tone })
            });
            let counts = change
                .old
                .all()
                .into_iter()
                .zip(change.new.all())
                .map(|(old, new)| from_to(old, new));
            [change.product.as_deref().unwrap_or(&change.device).into()]
                .into_iter()
                .chain(moved)
                .chain(counts)
                .collect()
        });
        let coverage = Section::new("Coverage", &columns, rows, usize::MAX);
        let rows = self.templates.iter().map(|growth| {
            let (change, size) =
                (change_in_bytes(growth.old_size, growth.new_size), bytes(growth.new_size));
            vec![
                change.into(),
                size.into(),
                from_to(growth.old_kernels, growth.new_kernels),
                Cell(growth.template.clone(), Tone::Code),
            ]
        });
        let columns = [("CHANGE", Right), ("BYTES", Right), ("KERNELS", Right), ("TEMPLATE", Left)];
        let mut sections =
            vec![coverage, Section::new("Change by template", &columns, rows, limit)];
        let lost = BTreeSet::from_iter(self.devices.iter().flat_map(|change| &change.lost));
        let lists = [
            ("Lost coverage on some device", Vec::from_iter(lost)),
            ("Added", self.added.iter().collect()),
            ("Removed", self.removed.iter().collect()),
            ("Changed", self.changed.iter().collect()),
            (
                "Undecided, since their code cannot be compared kernel by kernel",
                self.undecided.iter().collect(),
            ),
        ];
        for (title, kernels) in lists {
            let rows = kernels.into_iter().map(|kernel| vec![Cell(style.name(kernel), Tone::Code)]);
            sections.push(Section::new(title, &[], rows, limit));
        }
        sections
    }
}
