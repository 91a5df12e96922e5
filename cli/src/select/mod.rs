//! `fatlink select`: which image each kernel gets on a device, and why.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use fatlink_catalog::{Catalog, Device, Group, Input, Library, Purpose, Runtime};
use fatlink_report::reason;
use indexmap::IndexMap;
use serde::Serialize;

use crate::config::ConfigFiles;
use crate::console::{self, count};
use crate::files;
use crate::{CommandResult, UsageError};

#[derive(clap::Args)]
pub struct SelectArgs {
    /// A program, shared library, object or archive
    file: PathBuf,
    /// Choose for this target or product; may be repeated [default: this machine's devices]
    #[arg(long = "device", value_name = "NAME", value_delimiter = ',')]
    devices: Vec<String>,
    /// Only kernels whose name, mangled or not, holds this text
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Answer<'a> {
    name: &'a str,
    device: &'a str,
    outcome: &'static str,
    target: Option<String>,
    reason: String,
    /// False if the answer rests on something that is not known.
    certain: bool,
}

pub fn select(args: SelectArgs, config: &ConfigFiles) -> CommandResult {
    let table = Arc::new(config.load()?);
    let named = |name: &String| {
        Device::named(name.trim(), &table).map_err(|error| UsageError(error.to_string()))
    };
    let named = args.devices.iter().map(named).collect::<Result<Vec<_>, _>>()?;
    let input = Input::host_file(&args.file, files::read(&args.file)?);
    let catalog = Catalog::new(vec![Library::read(input, Purpose::Loading, &table)?]);

    let (mut kernels, file) = (BTreeSet::from_iter(catalog.kernels(0)), args.file.display());
    if kernels.is_empty() {
        return Err(anyhow!(
            "{file} holds no SYCL image with a kernel; `fatlink inspect` says more, and `fatlink check` takes CUDA and HIP too"
        )
        .into());
    }
    if let Some(text) = &args.kernel {
        kernels.retain(|name| name.contains(text) || console::readable(name).contains(text));
        if kernels.is_empty() {
            return Err(anyhow!("no kernel of {file} has `{text}` in its name").into());
        }
    }
    let probe = || fatlink_image_selector::Device::probe_with(&table);
    let devices = if named.is_empty() {
        probe()?.iter().map(|device| device.facts().clone()).collect()
    } else {
        named
    };
    let judge = |device| catalog.verdicts(device, Some(Runtime::Fatlink));
    let judged: Vec<_> = devices.iter().map(judge).collect();
    let by_name: Vec<BTreeMap<_, _>> = judged
        .iter()
        .map(|verdicts| {
            verdicts.by_kernel().into_iter().filter(|(name, _)| kernels.contains(name)).collect()
        })
        .collect();

    let reports = devices.iter().zip(&by_name);
    if args.json {
        let answers = reports
            .flat_map(|(device, all)| all.iter().map(|judged| answer(judged.0, device, judged.1)));
        console::print_json_list("kernels", &Vec::from_iter(answers))?;
    } else {
        console::print(Vec::from_iter(reports.map(|(device, all)| page(device, all))).join("\n"))?;
    }
    let all_run = by_name.iter().flat_map(BTreeMap::values).all(|group| group.outcome.runs());
    Ok(if all_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn answer<'a>(name: &'a str, device: &'a Device, group: &Group) -> Answer<'a> {
    let Group { outcome, verdict, .. } = group;
    let mut reason = reason::full(&verdict.reason, device);
    if !outcome.runs() {
        reason = format!("Kernel {} {reason}", console::readable(name));
    }
    Answer {
        name,
        device: device.name(),
        outcome: outcome.name(),
        target: verdict.target.clone(),
        reason,
        certain: verdict.reason.doubt.is_none(),
    }
}

/// Kernels with the same answer are listed under it.
fn page(device: &Device, verdicts: &BTreeMap<&str, &Group>) -> String {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for (name, group) in verdicts {
        let answer = (group.outcome, reason::full(&group.verdict.reason, device));
        groups.entry(answer).or_default().push(console::readable(name));
    }
    groups.sort_by_key(|(outcome, _), _| *outcome);
    let mut lines = vec![format!("{}: {}", device.name(), count(verdicts.len(), "kernel"))];
    for ((outcome, reason), names) in groups {
        lines.push(format!("  {}: {reason}", outcome.name()));
        lines.extend(names.iter().map(|name| format!("    {name}")));
    }
    lines.iter().map(|line| console::escape(line) + "\n").collect()
}
