//! What `fatlink bundle` prints: notes, progress, the back ends' messages, failures and the table.

use anyhow::Result;
use fatlink_back_ends::{ActionId, Graph};
use indexmap::{IndexMap, IndexSet};
use indicatif::{BinaryBytes, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use super::plan::Plan;
use super::rows::{Entry, Fate};
use crate::cache::name_kernels;
use crate::console;
use crate::post_link::report::{LeftOut, Report};
use fatlink_post_link::SplitMode;

/// Counts images.
#[derive(Serialize)]
struct TargetSummary<'a> {
    target: &'a str,
    built: usize,
    cached: usize,
    left_out: usize,
    failed: usize,
    bytes: usize,
}

/// What is known before any back end runs. Fails if something is left out under `strict`.
pub fn plan(plan: &Plan, entries: &[Entry], mode: SplitMode, strict: bool) -> Result<()> {
    for input in &plan.unused_inputs {
        console::warning(format_args!("{} serves none of the targets", input.name));
    }
    if let Some((first, rest)) = plan.unused_constants.split_first() {
        let others =
            if rest.is_empty() { String::new() } else { format!(" or {} more", rest.len()) };
        console::warning(format_args!("--spec: no kernel reads {first}{others}"));
    }
    let splits = || plan.splits.iter().filter_map(|pieces| pieces.split.as_ref());
    for function in splits().flat_map(|split| split.undefined_functions()).collect::<IndexSet<_>>()
    {
        console::warning(format_args!(
            "no input defines the function {}",
            console::readable(function)
        ));
    }
    let mut report = Report::default();
    for Entry { device, piece, row, .. } in entries {
        let symbols: Vec<_> = piece.symbols.iter().map(String::as_str).collect();
        report.add(&device.name, symbols.len(), LeftOut::of(row, &symbols));
    }
    report.print(mode, splits().next().map(|split| split.program()), strict)
}

/// It shows only on a terminal, and vanishes when dropped.
pub fn progress(runs: usize, quiet: bool) -> ProgressBar {
    let style = ProgressStyle::with_template("Back ends {wide_bar} {pos}/{len} {elapsed}");
    let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(runs as u64) };
    let bar = bar.with_style(style.expect("the template is valid"));
    bar.tick();
    bar.with_finish(ProgressFinish::AndClear)
}

/// Prints the warnings and the failure of each run, and returns how many failed.
pub fn runs(entries: &[Entry], graph: &Graph) -> usize {
    let mut users = IndexMap::<ActionId, Vec<&Entry>>::new();
    for entry in entries {
        entry.runs.iter().for_each(|&run| users.entry(run).or_default().push(entry));
    }
    let mut failures = 0;
    for (run, entries) in users {
        let subject = || {
            let targets: IndexSet<_> = entries.iter().map(|it| it.device.name.as_str()).collect();
            let kernels = name_kernels(&entries[0].piece.symbols);
            format!("{kernels} for {}", Vec::from_iter(targets).join(", "))
        };
        match graph.result(run) {
            Some(Ok(made)) => {
                let warnings = made.warnings();
                if !warnings.is_empty() {
                    console::warning(format_args!("{}:{warnings}", subject()));
                }
            }
            Some(Err(failure)) => {
                failures += 1;
                console::error(format_args!("cannot build {}: {failure}", subject()));
            }
            None => {}
        }
    }
    failures
}

pub fn table(plan: &Plan, entries: &[Entry], graph: &Graph, json: bool) -> Result<()> {
    let summaries = plan.targets.iter().map(|target| {
        let own = || entries.iter().filter(|entry| entry.device.name == target.device.name);
        let [built, cached, left_out, failed] =
            [Fate::Built, Fate::Cached, Fate::LeftOut, Fate::Failed]
                .map(|fate| own().filter(|entry| entry.fate(graph) == fate).count());
        let bytes = own().map(|entry| entry.code(graph).len()).sum();
        TargetSummary { target: &target.device.name, built, cached, left_out, failed, bytes }
    });
    let summaries: Vec<_> = summaries.collect();
    if json {
        return console::print_json(&serde_json::json!({ "targets": summaries }));
    }
    let width = summaries.iter().map(|it| it.target.len()).fold("Target".len(), usize::max);
    let mut text = format!("{:width$}  Built  Cached  Left out  Failed        Size\n", "Target");
    for TargetSummary { target, built, cached, left_out, failed, bytes } in summaries {
        let (target, size) = (console::escape(target), BinaryBytes(bytes as u64).to_string());
        text +=
            &format!("{target:width$} {built:6} {cached:7} {left_out:9} {failed:7} {size:>11}\n");
    }
    console::print(text)
}
