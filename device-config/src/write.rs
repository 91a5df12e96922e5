//! Devices as data, and as YAML that the reader takes back.

use std::collections::{BTreeSet, HashSet};

use fatlink_image_format::AspectId;
use serde_json::{Map, Value, json};

use crate::aspect::NUMBERED_AS;
use crate::{Architecture, Device, Extent, IpVersion, MatrixCombination, MatrixType};

impl Device {
    /// Everything but the name, under the keys of the YAML file. What is unknown is null.
    pub fn facts(&self) -> Vec<(&'static str, Value)> {
        let aspects = |set: &BTreeSet<AspectId>| {
            let number = |aspect| json!(NUMBERED_AS.aspect_number(aspect));
            set.iter()
                .map(|&aspect| aspect.name().map_or_else(|| number(aspect), Value::from))
                .collect()
        };
        let versions = |list: &[IpVersion]| list.iter().map(IpVersion::to_string).collect();
        let instruction_set = match self.architecture {
            Architecture::Cpu(set) => set.map(|set| set.name()),
            _ => None,
        };
        let shapes = self.joint_matrix.as_ref().map(|all| all.iter().map(shape).collect());
        vec![
            ("aliases", json!(self.aliases)),
            ("products", json!(self.products)),
            ("architecture", json!(self.architecture.to_string())),
            ("instruction-set", json!(instruction_set)),
            ("ip-versions", versions(&self.ip_versions)),
            ("compatible-binaries", versions(&self.compatible_binaries)),
            ("aspects", aspects(&self.aspects.present)),
            ("absent-aspects", aspects(&self.aspects.absent)),
            ("may_support_other_aspects", json!(!self.aspects.complete)),
            ("sub-group-sizes", json!(self.sub_group_sizes)),
            ("max-work-group-size", json!(self.max_work_group_size)),
            ("max-work-item-sizes", json!(self.max_work_item_sizes)),
            ("max-argument-bytes", json!(self.max_argument_bytes)),
            ("joint-matrix", shapes.unwrap_or_default()),
            ("aot-toolchain", json!(self.aot_toolchain)),
            ("aot-toolchain-options", json!(self.aot_toolchain_options)),
            ("source", json!(self.source)),
        ]
    }
}

fn shape(combination: &MatrixCombination) -> Value {
    let MatrixCombination { a, b, c, d, m, n, k } = combination;
    let mut fields = Map::new();
    for (key, types) in [("a", a), ("b", b), ("c", c), ("d", d)] {
        fields.insert(key.to_owned(), types.iter().copied().map(MatrixType::name).collect());
    }
    for (key, extent) in [("m", m), ("n", n), ("k", k)] {
        match extent {
            Extent::Exactly(size) => fields.insert(key.to_owned(), json!(size)),
            Extent::UpTo(size) => fields.insert(format!("max-{key}"), json!(size)),
        };
    }
    fields.into()
}

/// A configuration file that holds these devices. Equal devices are written once, and others
/// that share a name get `_2`, `_3` and so on.
pub fn to_yaml<'a>(devices: impl IntoIterator<Item = &'a Device>) -> String {
    let mut written: Vec<&Device> = Vec::new();
    let mut names = HashSet::new();
    let mut text = String::new();
    for device in devices {
        if written.contains(&device) {
            continue;
        }
        let plain = entry_name(&device.name);
        let numbered = (2..).map(|number| format!("{plain}_{number}"));
        let name =
            std::iter::once(plain.clone()).chain(numbered).find(|name| names.insert(name.clone()));
        // One file may give an alias or a version to one target only.
        let mut unique = device.clone();
        unique.aliases.retain(|alias| written.iter().all(|other| !other.aliases.contains(alias)));
        unique
            .ip_versions
            .retain(|version| written.iter().all(|other| !other.ip_versions.contains(version)));
        if !text.is_empty() {
            text.push('\n');
        }
        text += &entry(&name.unwrap_or(plain), &unique);
        written.push(device);
    }
    text
}

fn entry_name(name: &str) -> String {
    let words = name
        .split(|character: char| !character.is_ascii_alphanumeric() && !"-.".contains(character));
    let mut name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    name.truncate(76);
    if name.is_empty() { "device".to_owned() } else { name.to_ascii_lowercase() }
}

fn entry(name: &str, device: &Device) -> String {
    let mut text = format!("{}:\n", scalar(name));
    for (key, value) in device.facts() {
        let on_one_line = format!("  {key}: {}\n", flow(&value));
        match &value {
            Value::Null => {}
            Value::Array(items)
                if items.is_empty() && !matches!(key, "aspects" | "joint-matrix") => {}
            Value::Array(items) if on_one_line.len() > 100 => {
                text += &format!("  {key}:\n");
                text.extend(items.iter().map(|item| format!("    - {}\n", flow(item))));
            }
            _ => text += &on_one_line,
        }
    }
    text
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(text) => scalar(text),
        Value::Array(items) => {
            format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", "))
        }
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| match value.as_array().map(Vec::as_slice)
            {
                Some([only]) => format!("{key}: {}", flow(only)),
                _ => format!("{key}: {}", flow(value)),
            };
            format!("{{{}}}", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        _ => value.to_string(),
    }
}

fn scalar(text: &str) -> String {
    let plain = text.starts_with(|first: char| first.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        && !text.eq_ignore_ascii_case("null");
    // A JSON string is a YAML string.
    if plain {
        text.to_owned()
    } else {
        Value::from(text.replace(fatlink_image_format::words::is_control, " ")).to_string()
    }
}
