//! Keeps `schema.json` in step with the reader.

use serde_json::{Value, json};

use crate::entry::{ENTRY_KEYS, MATRIX_KEYS};
use crate::yaml::{self, Node};
use crate::{DeviceConfig, Family, InstructionSet, MatrixType, SCHEMA, all_aspects, to_yaml};

fn schema() -> Value {
    serde_json::from_str(SCHEMA).unwrap()
}

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

fn schema_accepts(file: &Value) -> Result<(), String> {
    let (mut schemas, mut compiler) = (boon::Schemas::new(), boon::Compiler::new());
    compiler.add_resource("urn:fatlink:devices", schema()).unwrap();
    let index = compiler.compile("urn:fatlink:devices", &mut schemas).unwrap();
    schemas.validate(file, index).map_err(|error| format!("{error:#}"))
}

/// As an editor would read it, given that no number in the file is quoted.
fn as_json(node: &Node) -> Value {
    match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Scalar(text) => serde_json::from_str(text).unwrap_or_else(|_| json!(**text)),
        yaml::Value::List(items) => items.iter().map(as_json).collect(),
        yaml::Value::Map(pairs) => {
            pairs.iter().map(|(key, value)| (key.text("a key").unwrap(), as_json(value))).collect()
        }
    }
}

#[test]
fn the_schema_lists_the_readers_keys_and_names() {
    let definitions = &schema()["definitions"];
    let entry = &definitions["entry"]["properties"];
    assert_eq!(keys(entry), ENTRY_KEYS);
    assert_eq!(keys(&definitions["shape"]["properties"]), MATRIX_KEYS);
    let aspects: Value = all_aspects().map(|(_, name)| name).collect();
    assert_eq!(definitions["aspect"]["anyOf"][0]["enum"], aspects);
    assert_eq!(definitions["matrix-type"]["enum"], json!(MatrixType::NAMED.map(|row| row.1)));
    let sets: Value = InstructionSet::ALL.iter().map(|set| set.name()).chain(["unknown"]).collect();
    assert_eq!(entry["instruction-set"]["enum"], sets);
    let generic =
        Family::ALL.into_iter().filter(|&it| it != Family::Cpu).map(Family::runtime_target);
    let architectures: Value = ["intel_gpu", "cpu"].into_iter().chain(generic).collect();
    assert_eq!(entry["architecture"]["anyOf"][0]["enum"], architectures);
}

#[test]
fn the_schema_accepts_our_own_files() {
    let written = to_yaml(DeviceConfig::builtin().iter());
    let stored = include_str!("../tests/fixtures/version-1.yaml");
    for text in [include_str!("../devices.yaml"), stored, &written] {
        schema_accepts(&as_json(&yaml::parse(text.as_bytes()).unwrap()[0])).unwrap();
    }
}

#[test]
fn the_schema_and_the_reader_agree_on_values() {
    let shape = json!({"a": "fp16", "c": ["fp32"], "max-m": 8, "n": 16, "k": 16});
    let good_and_bad = [
        ("extends", json!(["spir64_x86_64"]), json!(vec!["spir64"; 17])),
        ("aliases", json!("other"), json!("two words")),
        ("architecture", json!("sm_90a"), json!("sm_9")),
        ("aspects", json!(["fp64", 1023]), json!([1024])),
        ("absent-aspects", json!("fp64"), json!(["fp46"])),
        ("may_support_other_aspects", json!(true), json!("maybe")),
        ("sub-group-sizes", json!("unknown"), json!([8, 0])),
        ("max-work-group-size", json!(1024), json!(-1)),
        ("max-work-item-sizes", json!([4, 2, 1]), json!([4, 2])),
        ("joint-matrix", json!([shape]), json!([{"a": "fp16", "c": "fp32", "m": 8, "n": 8}])),
        ("max-argument-bytes", json!("unknown"), json!(1.5)),
        ("ip-versions", json!(["40.1.0", 0x0a00_8000]), json!(["40.1"])),
        ("compatible-binaries", json!("12.60.7"), json!([12])),
        ("aot-toolchain-options", json!(["-device", "x"]), json!({"device": "x"})),
    ];
    let builtin = DeviceConfig::builtin();
    for (key, good, bad) in good_and_bad {
        for (value, valid) in [(good, true), (bad, false)] {
            let file = json!({"card": {key: value}});
            assert_eq!(schema_accepts(&file).is_ok(), valid, "schema: {file}");
            let read = builtin.clone().layer("file", file.to_string().as_bytes());
            assert_eq!(read.is_ok(), valid, "reader: {file}: {read:?}");
        }
    }
}
