//! `fatlink devices`, and how every command finds configuration files.

use fatlink_tests::{Run, Scratch};
use serde_json::json;

fn row<'a>(table: &'a str, label: &str) -> Vec<&'a str> {
    let rest = table.lines().find_map(|line| line.strip_prefix(label)?.strip_prefix("  "));
    rest.unwrap_or_else(|| panic!("no {label} in\n{table}")).split_whitespace().collect()
}

#[test]
fn the_list_tells_no_from_unknown() {
    let list = Scratch::default().fatlink().arg("devices").succeeds().stdout;
    let tgllp = ["12.0.0", "yes", "no", "yes", "no", "8,16,32", "512", "2048", "intel_gpu_tgl"];
    assert_eq!(row(&list, "intel_gpu_tgllp"), tgllp);
    assert_eq!(row(&list, "spir64_gen"), ["-", "?", "?", "?", "?", "?", "?", "?"]);
}

#[test]
fn json_keys_are_stable() {
    let scratch = Scratch::default();
    let all = scratch.fatlink().words("devices --json").succeeds().json();
    let one = scratch.fatlink().words("devices intel_gpu_dg2_g11 --json").succeeds().json();
    let device = &one["devices"][0];
    assert!(all["devices"].as_array().unwrap().contains(device));
    let keys: Vec<_> = device.as_object().unwrap().keys().map(String::as_str).collect();
    let expected = "name aliases products architecture instruction_set ip_versions compatible_binaries \
        aspects absent_aspects may_support_other_aspects sub_group_sizes max_work_group_size \
        max_work_item_sizes max_argument_bytes joint_matrix aot_toolchain aot_toolchain_options \
        source";
    assert_eq!(keys.join(" "), expected);
    assert_eq!(device["name"], "intel_gpu_acm_g11");
    let shape = json!({"a": ["fp16"], "b": ["fp16"], "c": ["fp32"], "d": ["fp32"], "max_m": 8, "n": 8, "k": 16});
    assert_eq!(device["joint_matrix"][1], shape);
}

#[test]
fn a_shown_entry_is_a_file_that_changes_nothing() {
    let scratch = Scratch::default();
    for target in ["intel_gpu_pvc", "spir64_x86_64"] {
        let shown = scratch.fatlink().args(["devices", target]).succeeds();
        scratch.write("shown.yaml", &shown.stdout);
        let mut again = scratch.fatlink();
        assert_eq!(again.args(["devices", target, "--device-config=shown.yaml"]).succeeds(), shown);
    }
}

#[test]
fn a_comparison_holds_only_differences() {
    let scratch = Scratch::default();
    let compare = |rest| scratch.fatlink().words("devices intel_gpu_dg1").words(rest).succeeds();
    let text = compare("intel_gpu_pvc").stdout;
    assert_eq!(row(&text, "aspect fp64"), ["no", "yes"]);
    assert_eq!(row(&text, "sub-group-sizes"), ["8,16,32", "16,32"]);
    assert_eq!(compare("data-center-gpu-max").stdout, text);
    assert!(!text.contains("aspect fp16") && !text.contains("max-argument-bytes"), "{text}");
    let report = compare("spir64_gen --json").json();
    let differences = report["differences"].as_array().unwrap();
    assert!(
        differences.contains(&json!({"key": "aspects", "aspect": "fp64", "values": [false, null]}))
    );
    assert!(differences.contains(&json!({"key": "max_argument_bytes", "values": [2048, null]})));
    assert!(compare("intel_gpu_12_10_0").stdout.ends_with("do not differ\n"));
}

#[test]
fn the_variables_files_come_before_the_flags() {
    let scratch = Scratch::default();
    scratch.write(
        "a.yaml",
        "card: {max-work-group-size: 1, max-argument-bytes: 1, sub-group-sizes: 1}",
    );
    scratch.write("b b.yaml", "card: {max-work-group-size: 2, max-argument-bytes: 2}");
    scratch.write("c.yaml", "card: {}\ncard: {max-work-group-size: 3}");
    let mut command = scratch.fatlink();
    command.env("FATLINK_DEVICE_CONFIG", "a.yaml:b b.yaml");
    let ran = command.words("--device-config c.yaml devices card --json").succeeds();
    let card = &ran.json()["devices"][0];
    let facts =
        ["sub_group_sizes", "max_argument_bytes", "max_work_group_size"].map(|key| &card[key]);
    assert_eq!(json!(facts), json!([[1], 2, 3]));
    assert!(ran.stderr.starts_with("fatlink: warning: c.yaml:2:1: `card` is repeated"), "{ran:?}");
}

#[test]
fn mistakes_get_one_line_and_status_1() {
    let scratch = Scratch::default();
    scratch.write("bad.yaml", "card:\n  aspects: [fp46]\n");
    for (arguments, expected) in [
        ("arc-b850", "unknown target `arc-b850`; did you mean `Arc B580`?"),
        ("intel_gpu_pcv", "unknown target `intel_gpu_pcv`; did you mean `intel_gpu_pvc`?"),
        ("--device-config bad.yaml", "bad.yaml:2:13: unknown aspect `fp46`; did you mean `fp64`?"),
        ("--device-config gone.yaml", "cannot read the device configuration gone.yaml: "),
        ("--device-config .", "cannot read the device configuration .: "),
        ("--device-config /dev/zero", "/dev/zero:1:1: the file is larger than the limit"),
    ] {
        let ran = scratch.fatlink().arg("devices").words(arguments).exits(1);
        assert!(ran.stderr.starts_with(&format!("fatlink: error: {expected}")), "{ran:?}");
        assert_eq!((ran.stderr.lines().count(), ran.stdout.as_str()), (1, ""));
    }
}

#[test]
fn the_schema_is_printed() {
    let schema = Scratch::default().fatlink().words("devices --schema").succeeds().json();
    assert!(schema["definitions"]["entry"]["properties"]["aspects"].is_object());
}

#[test]
fn the_probed_cpu_loads_back_as_it_was_printed() {
    let scratch = Scratch::default();
    scratch.write("here.yaml", scratch.fatlink().words("devices --probe").succeeds().stdout);
    let probed = scratch.fatlink().words("devices --probe --json").succeeds().json();
    let mut devices = probed["devices"].as_array().unwrap().iter();
    let mut cpu = devices.find(|device| device["name"] == "spir64_x86_64").unwrap().clone();
    assert!(cpu["max_work_group_size"].is_u64() && cpu["instruction_set"].is_string(), "{cpu}");

    let ran = scratch.fatlink().words("devices x86_64 --json --device-config here.yaml").succeeds();
    cpu["aliases"] = json!(["x86_64"]);
    assert_eq!((&ran.json()["devices"][0], ran.stderr.as_str()), (&cpu, ""));
}
