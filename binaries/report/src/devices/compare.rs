//! How two devices differ.

use std::collections::BTreeSet;

use fatlink_device_config::Device;
use serde::Serialize;
use serde_json::Value;

use super::{DevicesJson, answer, as_json, columns, with_json_keys};

/// A fact, and its value for each device. Null is unknown.
struct Difference {
    subject: Subject,
    values: [Value; 2],
}

enum Subject {
    Aspect(String),
    Key(&'static str),
}

fn differences(first: &Device, second: &Device) -> Vec<Difference> {
    let pair = [first, second];
    let stated =
        pair.iter().flat_map(|device| device.aspects.present.iter().chain(&device.aspects.absent));
    let aspects = stated.copied().collect::<BTreeSet<_>>().into_iter().map(|aspect| Difference {
        subject: Subject::Aspect(aspect.to_string()),
        values: pair.map(|device| device.aspects.has(aspect).into()),
    });
    let facts = first.facts().into_iter().zip(second.facts());
    let others = facts
        .filter(|((key, _), _)| {
            !matches!(*key, "aliases" | "products" | "aspects" | "absent-aspects" | "source")
        })
        .map(|((key, one), (_, other))| Difference {
            subject: Subject::Key(key),
            values: [one, other],
        });
    aspects
        .chain(others)
        .filter(|difference| difference.values[0] != difference.values[1])
        .collect()
}

#[derive(Serialize)]
struct ComparisonJson {
    #[serde(flatten)]
    devices: DevicesJson,
    differences: Vec<DifferenceJson>,
}

#[derive(Serialize)]
struct DifferenceJson {
    key: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    aspect: Option<String>,
    values: [Value; 2],
}

pub fn comparison_as_json(first: &Device, second: &Device) -> impl Serialize {
    let entry = |Difference { subject, values }| {
        let (key, aspect) = match subject {
            Subject::Aspect(name) => ("aspects", Some(name)),
            Subject::Key(key) => (key, None),
        };
        DifferenceJson { key: key.replace('-', "_"), aspect, values: values.map(with_json_keys) }
    };
    let differences = differences(first, second).into_iter().map(entry).collect();
    ComparisonJson { devices: as_json([first, second]), differences }
}

pub fn comparison(first: &Device, second: &Device) -> String {
    let mut rows = vec![vec![String::new(), first.name.clone(), second.name.clone()]];
    for Difference { subject, values } in differences(first, second) {
        let label = match subject {
            Subject::Aspect(name) => format!("aspect {name}"),
            Subject::Key(key) => key.to_owned(),
        };
        let [left, right] = values.map(|value| lines(&value));
        for index in 0..left.len().max(right.len()) {
            let label = if index == 0 { label.clone() } else { String::new() };
            let cell = |lines: &[String]| lines.get(index).cloned().unwrap_or_default();
            rows.push(vec![label, cell(&left), cell(&right)]);
        }
    }
    match rows.len() {
        1 => format!("{} and {} do not differ\n", first.name, second.name),
        _ => columns(&rows),
    }
}

/// Matrix shapes get a line each.
fn lines(value: &Value) -> Vec<String> {
    match value.as_array() {
        Some(items) if items.iter().any(Value::is_object) => items.iter().map(plain).collect(),
        _ => vec![plain(value)],
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::Null => "?".to_owned(),
        Value::Bool(has) => answer(*has).to_owned(),
        Value::Number(number) => number.to_string(),
        Value::String(text) => text.clone(),
        Value::Array(items) if items.is_empty() => "none".to_owned(),
        Value::Array(items) => items.iter().map(plain).collect::<Vec<_>>().join(","),
        Value::Object(fields) => {
            // As in the file, B and D are left out where they repeat A and C.
            let repeats = |key: &str, of: &str| key == "b" && of == "a" || key == "d" && of == "c";
            let needed = fields.iter().filter(|(key, value)| {
                !fields.iter().any(|(of, same)| repeats(key, of) && same == *value)
            });
            needed
                .map(|(key, value)| format!("{key}={}", plain(value)))
                .collect::<Vec<_>>()
                .join(" ")
        }
    }
}
