//! `fatlink devices`: list the table, show one resolved entry, compare two, or probe this machine.

mod compare;

use std::process::ExitCode;

use fatlink_device_config::{Device, SCHEMA, aspect_by_name, to_yaml};
use fatlink_image_selector::internal;
use serde_json::{Map, Value, json};

use crate::config::ConfigFiles;
use crate::{Outcome, console};

#[derive(clap::Args)]
pub struct DevicesArgs {
    /// Show this target, with all that it inherits, as YAML
    name: Option<String>,
    /// Show how this target differs from the first
    other: Option<String>,
    /// Print this machine's devices as YAML, instead of the table's
    #[arg(long, conflicts_with_all = ["name", "schema"])]
    probe: bool,
    /// Print the JSON Schema of a configuration file, for editors
    #[arg(long, conflicts_with = "name")]
    schema: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn devices(args: DevicesArgs, files: &ConfigFiles) -> Outcome {
    if args.schema {
        console::print(SCHEMA)?;
        return Ok(ExitCode::SUCCESS);
    }
    let config = files.load()?;
    if args.probe {
        let live = internal::probe(&config)?;
        let entries = live.iter().map(internal::table_entry);
        match args.json {
            true => console::print_json(&report(entries))?,
            false => console::print(to_yaml(entries))?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    let named = args.name.iter().chain(&args.other).map(|name| config.get(name));
    let named = named.collect::<Result<Vec<_>, _>>()?;
    match (named.as_slice(), args.json) {
        ([], true) => console::print_json(&report(config.iter())),
        ([], false) => console::print(list(config.iter())),
        (&[one], true) => console::print_json(&report([one])),
        (&[one], false) => console::print(show(one)),
        (&[first, second, ..], true) => {
            let mut report = report([first, second]);
            report["differences"] = compare::as_json(first, second);
            console::print_json(&report)
        }
        (&[first, second, ..], false) => console::print(compare::as_text(first, second)),
    }?;
    Ok(ExitCode::SUCCESS)
}

fn report<'a>(devices: impl IntoIterator<Item = &'a Device>) -> Value {
    let entry = |device: &Device| {
        let facts = std::iter::once(("name", json!(device.name))).chain(device.facts());
        with_json_keys(facts.collect())
    };
    json!({"devices": devices.into_iter().map(entry).collect::<Value>()})
}

/// JSON keys have `_` where the YAML file has `-`.
fn with_json_keys(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(with_json_keys).collect(),
        Value::Object(fields) => {
            let rename =
                |(key, value): (String, Value)| (key.replace('-', "_"), with_json_keys(value));
            fields.into_iter().map(rename).collect::<Map<_, _>>().into()
        }
        other => other,
    }
}

fn show(device: &Device) -> String {
    let limits = [
        ("sub-group-sizes", device.sub_group_sizes.is_none()),
        ("max-work-group-size", device.max_work_group_size.is_none()),
        ("max-argument-bytes", device.max_argument_bytes.is_none()),
        ("joint-matrix", device.joint_matrix.is_none()),
    ];
    let unknown = limits.iter().filter(|(_, unknown)| *unknown);
    unknown.fold(to_yaml([device]), |text, (key, _)| format!("{text}  {key}: unknown\n"))
}

fn list<'a>(devices: impl Iterator<Item = &'a Device>) -> String {
    const ASPECTS: [&str; 3] = ["fp16", "fp64", "atomic64"];
    let row = |device: &Device| {
        let or_unknown = |fact: Option<String>| fact.unwrap_or_else(|| "?".to_owned());
        let yes_or_no = |has: Option<bool>| or_unknown(has.map(|has| answer(has).to_owned()));
        let sizes =
            |sizes: &Vec<u32>| sizes.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let mut row = vec![device.name.clone()];
        row.push(device.ip_versions.first().map_or_else(|| "-".to_owned(), ToString::to_string));
        row.extend(
            ASPECTS
                .map(|name| yes_or_no(aspect_by_name(name).and_then(|it| device.aspects.has(it)))),
        );
        row.extend([
            yes_or_no(device.joint_matrix.as_ref().map(|shapes| !shapes.is_empty())),
            or_unknown(device.sub_group_sizes.as_ref().map(sizes)),
            or_unknown(device.max_work_group_size.map(|size| size.to_string())),
            or_unknown(device.max_argument_bytes.map(|bytes| bytes.to_string())),
            device.aliases.join(", "),
        ]);
        row
    };
    let limits = ["matrix", "sub-groups", "work-group", "arguments", "aliases"];
    let header = ["target", "IP"].into_iter().chain(ASPECTS).chain(limits).map(str::to_owned);
    let rows: Vec<_> = std::iter::once(header.collect()).chain(devices.map(row)).collect();
    columns(&rows) + "\n? is unknown: kernels that need it are kept.\n"
}

fn answer(has: bool) -> &'static str {
    if has { "yes" } else { "no" }
}

fn columns(rows: &[Vec<String>]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max();
    let widths: Vec<_> = (0..rows[0].len()).filter_map(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}  "));
        console::escape(cells.collect::<String>().trim_end()) + "\n"
    };
    rows.iter().map(line).collect()
}
