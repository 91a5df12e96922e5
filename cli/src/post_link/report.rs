//! Tells the user which kernels each target goes without, in a few lines however many they are.

use anyhow::{Result, bail};
use fatlink_device_config::Unmet;
use fatlink_image_format::{PropertySets, PropertyValue, names};
use fatlink_post_link::{Argument, Program, Row, SplitMode};
use indexmap::{IndexMap, IndexSet};

use crate::console::{self, count};

const STRICT_VARIABLE: &str = "FATLINK_STRICT";
const MAX_NAMES: usize = 3;
const MAX_NAME_LENGTH: usize = 80;
const MAX_LINES: usize = 5;

/// An image that became a placeholder.
#[derive(Clone)]
pub struct LeftOut {
    unmet: Vec<Unmet>,
    noun: &'static str,
    /// With the bytes of their arguments, where those are known.
    names: Vec<(String, Option<u32>)>,
}

impl LeftOut {
    /// `None` if the row keeps its code.
    pub fn of(row: &Row, symbols: &[&str]) -> Option<Self> {
        if row.unmet.is_empty() {
            return None;
        }
        let sets = &row.properties;
        let sized = |name: &str| {
            (name.to_owned(), sets.get(names::ARGUMENT_BYTES, name).and_then(PropertyValue::as_u32))
        };
        let kernels = kernels_among(symbols, sets);
        // Other entry points matter only if some image may link to them.
        let is_linked_to = [names::EXPORTED_SYMBOLS, names::VIRTUAL_FUNCTIONS]
            .iter()
            .any(|set| sets.set(set).is_some());
        let (noun, names) = if kernels.is_empty() && is_linked_to {
            ("function", symbols)
        } else {
            ("kernel", &*kernels)
        };
        Some(Self {
            unmet: row.unmet.clone(),
            noun,
            names: names.iter().copied().map(sized).collect(),
        })
    }
}

pub fn kernels_among<'s>(symbols: &[&'s str], sets: &PropertySets) -> Vec<&'s str> {
    let sizes = sets.set(names::ARGUMENT_BYTES);
    symbols
        .iter()
        .copied()
        .filter(|&symbol| sizes.is_none_or(|sizes| sizes.contains_key(symbol)))
        .collect()
}

#[derive(Default)]
struct TargetReport {
    keeps_any: bool,
    /// Kernels by what they need. Variants of an image repeat its kernels, hence the sets.
    by_reason: IndexMap<(&'static str, String), IndexSet<String>>,
    /// The bytes of each kernel's arguments, and the limit.
    oversized: IndexMap<String, (u32, u32)>,
}

#[derive(Default)]
pub struct Report(IndexMap<String, TargetReport>);

impl Report {
    /// Once for each image and target.
    pub fn add(&mut self, target: &str, kernel_count: usize, left_out: Option<LeftOut>) {
        let report = self.0.entry(target.to_owned()).or_default();
        let Some(LeftOut { unmet, noun, names }) = left_out else {
            report.keeps_any |= kernel_count > 0;
            return;
        };
        let reason = unmet.iter().map(Unmet::to_string).collect::<Vec<_>>().join(" and ");
        let limit = unmet.iter().find_map(|unmet| match *unmet {
            Unmet::ArgumentBytes { limit, .. } => Some(limit),
            _ => None,
        });
        for (name, bytes) in names {
            match bytes.zip(limit).filter(|(bytes, limit)| bytes > limit && unmet.len() == 1) {
                Some(excess) => _ = report.oversized.insert(name, excess),
                None => {
                    _ = report.by_reason.entry((noun, reason.clone())).or_default().insert(name)
                }
            }
        }
    }

    /// Under `strict`, or with `FATLINK_STRICT` set, anything left out is then an error.
    pub fn print(&self, mode: SplitMode, program: Option<&Program>, strict: bool) -> Result<()> {
        let mut incomplete = Vec::new();
        for (target, report) in self.0.iter().filter(|(_, report)| report.total() > 0) {
            report.print_reasons(target);
            report.print_oversized(target, program);
            if !report.keeps_any {
                let cure = match mode {
                    SplitMode::Off => {
                        "the kernels share one image, so each needs what any needs; build with -fsycl-device-code-split=auto or per_kernel"
                    }
                    _ => "remove the target, or correct its entry with FATLINK_DEVICE_CONFIG",
                };
                console::warning(format_args!("no kernel is left for {target}: {cure}"));
            }
            incomplete.push(format!("{} for {target}", count(report.total(), "kernel")));
        }
        let by_variable = std::env::var_os(STRICT_VARIABLE)
            .is_some_and(|value| !value.is_empty() && value != "0");
        if (strict || by_variable) && !incomplete.is_empty() {
            bail!("strict mode does not allow leaving out {}", incomplete.join(", "));
        }
        Ok(())
    }
}

impl TargetReport {
    fn total(&self) -> usize {
        self.by_reason.values().map(IndexSet::len).sum::<usize>() + self.oversized.len()
    }

    fn print_reasons(&self, target: &str) {
        let mut reasons: Vec<_> = self.by_reason.iter().collect();
        reasons.sort_by_key(|(_, kernels)| std::cmp::Reverse(kernels.len()));
        for ((noun, reason), kernels) in reasons.iter().take(MAX_LINES) {
            let mut list = kernels
                .iter()
                .take(MAX_NAMES)
                .map(|kernel| short_name(kernel))
                .collect::<Vec<_>>()
                .join(", ");
            if kernels.len() > MAX_NAMES {
                list += &format!(" and {} more", kernels.len() - MAX_NAMES);
            }
            console::note(format_args!(
                "{target}: left out {}, which would need {reason}: {list}",
                count(kernels.len(), noun)
            ));
        }
        print_rest(
            target,
            reasons.iter().skip(MAX_LINES).map(|(_, kernels)| kernels.len()).sum(),
            "for other reasons",
        );
    }

    fn print_oversized(&self, target: &str, program: Option<&Program>) {
        for (kernel, (bytes, limit)) in self.oversized.iter().take(MAX_LINES) {
            let arguments =
                program.map(|program| program.largest_arguments(kernel)).unwrap_or_default();
            let largest: Vec<_> = arguments.iter().take(MAX_NAMES).map(describe).collect();
            console::note(format_args!(
                "{target}: left out kernel {}: its arguments take {bytes} bytes and the limit is {limit} \
                 (largest: {}); pass the big object through a buffer or a USM pointer",
                short_name(kernel),
                largest.join(", ")
            ));
        }
        print_rest(
            target,
            self.oversized.len().saturating_sub(MAX_LINES),
            "whose arguments are too big",
        );
    }
}

fn print_rest(target: &str, kernels: usize, why: &str) {
    if kernels > 0 {
        console::note(format_args!(
            "{target}: left out {kernels} more {why}; `fatlink inspect` lists them all"
        ));
    }
}

fn describe(Argument { position, bytes, type_name }: &Argument) -> String {
    let name = type_name.split_once('.').map(|(_, name)| format!(" ({name})"));
    format!("argument {position}{} with {bytes}", name.unwrap_or_default())
}

/// Kernel names can run to thousands of characters; both ends tell more than the middle.
pub fn short_name(symbol: &str) -> String {
    let name: Vec<char> = console::readable(symbol).chars().collect();
    if name.len() <= MAX_NAME_LENGTH {
        return name.into_iter().collect();
    }
    let (head, tail) = (&name[..MAX_NAME_LENGTH / 2], &name[name.len() - MAX_NAME_LENGTH / 2..]);
    head.iter().copied().chain("...".chars()).chain(tail.iter().copied()).collect()
}
