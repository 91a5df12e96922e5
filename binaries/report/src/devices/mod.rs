//! Entries of the table as people and scripts read them.

mod compare;

use fatlink_device_config::{Device, to_yaml};
use fatlink_image_format::AspectId;
use serde::Serialize;
use serde_json::{Map, Value};

pub use compare::{comparison, comparison_as_json};

use crate::page::{Align, Cell, table};

#[derive(Serialize)]
pub struct DevicesJson {
    /// The keys are those of the YAML file.
    devices: Vec<Value>,
}

pub fn as_json<'a>(devices: impl IntoIterator<Item = &'a Device>) -> DevicesJson {
    let entry = |device: &Device| {
        let facts = std::iter::once(("name", device.name.as_str().into())).chain(device.facts());
        with_json_keys(facts.collect())
    };
    DevicesJson { devices: devices.into_iter().map(entry).collect() }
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

/// As YAML that loads back.
pub fn entry(device: &Device) -> String {
    let limits = [
        ("sub-group-sizes", device.sub_group_sizes.is_none()),
        ("max-work-group-size", device.max_work_group_size.is_none()),
        ("max-argument-bytes", device.max_argument_bytes.is_none()),
        ("joint-matrix", device.joint_matrix.is_none()),
    ];
    let unknown = limits.iter().filter(|(_, unknown)| *unknown);
    unknown.fold(to_yaml([device]), |text, (key, _)| format!("{text}  {key}: unknown\n"))
}

/// One line for each.
pub fn list<'a>(devices: impl Iterator<Item = &'a Device>) -> String {
    const ASPECTS: [AspectId; 3] = [AspectId::FP16, AspectId::FP64, AspectId::ATOMIC64];
    let row = |device: &Device| {
        let or_unknown = |fact: Option<String>| fact.unwrap_or_else(|| "?".to_owned());
        let yes_or_no = |has: Option<bool>| or_unknown(has.map(|has| answer(has).to_owned()));
        let sizes =
            |sizes: &Vec<u32>| sizes.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        let mut row = vec![device.name.clone()];
        row.push(device.ip_versions.first().map_or_else(|| "-".to_owned(), ToString::to_string));
        row.extend(ASPECTS.map(|aspect| yes_or_no(device.aspects.has(aspect))));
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
    let header = ["target", "IP"]
        .into_iter()
        .chain(ASPECTS.into_iter().filter_map(AspectId::name))
        .chain(limits)
        .map(str::to_owned);
    let rows: Vec<_> = std::iter::once(header.collect()).chain(devices.map(row)).collect();
    columns(&rows) + "\n? is unknown: kernels that need it are kept.\n"
}

fn answer(has: bool) -> &'static str {
    if has { "yes" } else { "no" }
}

/// The first row has the titles.
fn columns(rows: &[Vec<String>]) -> String {
    let titles = Vec::from_iter(rows[0].iter().map(|title| (title.as_str(), Align::Left)));
    table(&titles, rows[1..].iter().map(|row| row.iter().map(Cell::from).collect()))
}
