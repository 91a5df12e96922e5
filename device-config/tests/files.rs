//! Users' files: what they mean, the forms they come in, and what is refused.

use fatlink_device_config::*;
use fatlink_image_format::AspectId;

fn layered(files: &[&str]) -> DeviceConfig {
    let mut config = DeviceConfig::builtin();
    for text in files {
        assert_eq!(config.layer("f.yaml", text.as_bytes()), Ok(vec![]), "{text}");
    }
    config
}

fn device(files: &[&str], name: &str) -> Device {
    layered(files).get(name).unwrap().clone()
}

fn has(device: &Device, aspect: &str) -> Option<bool> {
    device.aspects.has(aspect_by_name(aspect).unwrap())
}

fn refusal(bytes: impl AsRef<[u8]>) -> String {
    DeviceConfig::builtin().layer("f.yaml", bytes.as_ref()).unwrap_err().to_string()
}

#[test]
fn a_version_1_file_keeps_its_meaning() {
    let config = layered(&[include_str!("fixtures/version-1.yaml")]);
    let next = config.get("intel_gpu_nxt").unwrap();
    assert_eq!(config.get("intel_gpu_40_1_4").unwrap(), next);
    assert_eq!(
        [has(next, "fp16"), has(next, "fp64"), has(next, "image")],
        [Some(true), Some(false), None]
    );
    assert_eq!(next.aspects.has(AspectId::unnamed(200)), Some(true));
    assert_eq!(next.max_work_item_sizes, Some([4096, 1024, 64]));
    assert_eq!((next.max_work_group_size, next.max_argument_bytes), (Some(4096), Some(8192)));
    assert_eq!(next.joint_matrix.as_ref().unwrap()[1].n, Extent::UpTo(16));
    assert!(next.accepts_binary(IpVersion::parse("30.0.4").unwrap()));
    assert!(!next.accepts_binary(IpVersion::parse("12.60.7").unwrap()));
    assert_eq!(next.ocloc_device(), Some("next"), "it must not be compiled as its parent");
    assert_eq!(next.source.as_deref(), Some("Measured in our lab"));
    let server = config.get("old_server").unwrap();
    assert_eq!(server.architecture, Architecture::Cpu(Some(InstructionSet::Avx2)));
    assert_eq!(config.get("laptop").unwrap().runtime_target(), "spir64_gen");
    assert_eq!(config.get("desktop").unwrap().ocloc_device(), Some("dg1"));
}

#[test]
fn upstreams_form_lists_all_that_a_device_has() {
    let file = "intel_gpu_12_0_0:\n  aspects: [2, fp16]\n  sub-group-sizes: [8, 16]\n\
                intel_gpu_xe9:\n  aspects: []\n  sub-group-sizes: []\n  aot-toolchain: ''\n  \
                may_support_other_aspects: true\n";
    let updated = device(&[file], "intel_gpu_tgllp");
    assert_eq!([has(&updated, "gpu"), has(&updated, "atomic64")], [Some(true), Some(false)]);
    assert_eq!(updated.sub_group_sizes, Some(vec![8, 16]));
    assert_eq!(updated.max_argument_bytes, Some(2048), "keys that are left out stay");
    assert_eq!(updated.source.as_deref(), Some("f.yaml"));
    let added = device(&[file], "intel_gpu_xe9");
    assert_eq!((has(&added, "fp64"), &added.sub_group_sizes), (None, &None));
    assert_eq!(added.aot_toolchain.as_deref(), Some("ocloc"));
    assert_eq!(added.aot_toolchain_options.as_deref(), Some("-device xe9"));
}

#[test]
fn files_layer_in_order() {
    let emulated =
        "intel_gpu_dg1: {extends: intel_gpu_dg1, aspects: fp64, max-argument-bytes: 4096}";
    let dg1 = device(&[emulated], "intel_gpu_dg1");
    assert_eq!(
        [has(&dg1, "fp64"), has(&dg1, "fp16"), has(&dg1, "image")],
        [Some(true), Some(true), None]
    );
    let later = "intel_gpu_dg1: {absent-aspects: fp16, max-argument-bytes: unknown}";
    let dg1 = device(&[emulated, later], "intel_gpu_dg1");
    assert_eq!([has(&dg1, "fp64"), has(&dg1, "fp16")], [Some(true), Some(false)]);
    assert_eq!((dg1.max_argument_bytes, dg1.ocloc_device()), (None, Some("dg1")));
}

#[test]
fn a_new_gpu_needs_one_line() {
    assert_eq!(device(&["card: {aot-toolchain: OCLOC}"], "card").family(), Family::IntelGpu);
    let gpu = device(&["nvidia_gpu_sm_130: {extends: nvidia_gpu_sm_120}"], "nvidia_gpu_sm_130");
    assert_eq!(gpu.architecture.to_string(), "sm_130");
    let ours = device(&["ours: {extends: [later]}\nlater: {extends: intel_gpu_pvc}"], "ours");
    assert_eq!((ours.family(), ours.ocloc_device()), (Family::IntelGpu, Some("pvc")));
    assert_eq!((ours.aliases.len(), ours.ip_versions.len()), (0, 0));
}

#[test]
fn doubtful_files_load_with_a_warning() {
    let warned = |text: &str| {
        let mut config = DeviceConfig::builtin();
        let warnings = config.layer("f.yaml", text.as_bytes()).unwrap();
        (warnings.iter().map(ToString::to_string).collect::<Vec<_>>(), config)
    };
    let (warnings, config) =
        warned("intel_gpu_tgl: {max-argument-bytes: 1}\nintel_gpu_tgllp: {sub-group-sizes: 4}");
    assert_eq!(
        warnings,
        ["f.yaml:2:1: `intel_gpu_tgllp` is repeated; this entry replaces the one on line 1"]
    );
    let last = config.get("intel_gpu_tgl").unwrap();
    assert_eq!((last.max_argument_bytes, &last.sub_group_sizes), (Some(2048), &Some(vec![4])));
    assert_eq!(warned("# nothing\n").0, ["f.yaml:1:1: the file has no entries"]);
    for slip in ["pvc", "intel_gpu_pcv"] {
        let expected =
            format!("f.yaml:1:1: `{slip}` makes a new target; did you mean `intel_gpu_pvc`?");
        assert_eq!(warned(&format!("{slip}: {{aspects: [gpu]}}")).0, [expected]);
    }
}

#[test]
fn a_slip_in_a_name_is_told_from_a_new_product() {
    let update = "max-argument-bytes: 4096";
    for (name, entry, meant) in [
        ("intel_gpu_dgl", update, "intel_gpu_dg1"),
        ("intel_gpu_dgl", "extends: intel_gpu_dg1", "intel_gpu_dg1"),
        ("intel_gpu_pvcc", update, "intel_gpu_pvc"),
        ("intel_gpu_pvx", "aspects: gpu", "intel_gpu_pvc"),
        ("intel_pvc", "extends: intel_gpu_pvc", ""),
        ("intle_gpu_tglp", update, "intel_gpu_tgllp"),
        ("nvidia_gpu_sm86", update, "nvidia_gpu_sm_86"),
        ("nvidia_gpu_sm_68", update, "nvidia_gpu_sm_86"),
        ("amd_gpu_gfx9oa", "aspects: gpu", "amd_gpu_gfx90a"),
        ("spir64_x86", "architecture: cpu", ""),
        ("intel_gpu_dg3", "extends: intel_gpu_dg2", ""),
        ("intel_gpu_ptl_x", "extends: intel_gpu_ptl_h", ""),
        ("nvidia_gpu_sm_130", "aspects: gpu", ""),
    ] {
        let text = format!("{name}: {{{entry}}}");
        let warnings = DeviceConfig::builtin().layer("f.yaml", text.as_bytes()).unwrap();
        let found = warnings.first().and_then(|it| it.message.rsplit('`').nth(1));
        assert_eq!(found.unwrap_or_default(), meant, "{text}");
    }
}

#[test]
fn written_text_cannot_reorder_a_line() {
    let card = device(&["card: {aot-toolchain-options: \"a\u{202e}b\"}"], "card");
    assert!(to_yaml([&card]).contains("\"a b\""));
}

#[test]
fn an_item_of_a_list_of_options_is_one_argument() {
    let words = |options: &str| {
        let card = device(&[&format!("card:\n  aot-toolchain-options: {options}")], "card");
        assert_eq!(device(&[&to_yaml([&card])], "card"), card);
        card.toolchain_words().unwrap()
    };
    for options in [
        r#"[-device, pvc, -options, "-g -O0"]"#,
        r#"-device pvc -options "-g -O0""#,
        r#"["-device pvc", "-options '-g -O0'"]"#,
        r#"[-device, pvc, -options, '"-g -O0"']"#,
    ] {
        assert_eq!(words(options), ["-device", "pvc", "-options", "-g -O0"], "{options}");
    }
    assert_eq!(
        words("[\"it's\", '', '#1', 'a\\b', ' x', '-DA=\"b\"', a\u{a0}b]"),
        ["it's", "", "#1", "a\\b", " x", "-DA=\"b\"", "a b"]
    );
}

#[test]
fn a_file_that_is_not_text_is_refused_at_its_first_bad_character() {
    let file = "card:\n\u{a0}\u{a0}source:\u{a0}caf\u{e9}\u{a0}\u{fffd}\u{a0}#\u{a0}ours\n";
    assert_eq!(device(&[file], "card").source.unwrap(), "caf\u{e9} \u{fffd}");
    assert_eq!(
        refusal(b"x:\n  source: ours # caf\xe9\n"),
        "f.yaml:2:21: this character is not UTF-8; save the file as UTF-8"
    );
    let unmarked_utf16 = refusal(b"x\0:\0");
    assert!(unmarked_utf16.ends_with("save the file as UTF-8"), "{unmarked_utf16}");
}

#[test]
fn a_file_as_people_save_or_type_it_means_the_same() {
    let clean = "card:\n  aspects: [gpu, fp16]\n  may_support_other_aspects: true\n  sub-group-sizes: [8, 16]\n";
    let utf16 = |text: &str, unit: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(unit).collect();
    let marked = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let typed = [
        marked.as_str(),
        &clean.replace('\n', "\r"),
        &clean.replace(' ', "\u{a0}"),
        &format!("%YAML 1.2\n# ours\n---\n{}...\n", clean.replace('\n', " # why\n\n")),
        &format!("---\n---\n{clean}"),
        "card:\n  aspects:\n  - gpu\n  - fp16\n  may_support_other_aspects: yes\n  sub-group-sizes:\n    - 16\n    - 8",
        "CARD:\n    Aspects: [GPU, Fp16,]\n    may-support-other-aspects: 'True'\n    SUB_GROUP_SIZES: ['8', \"0x10\"]",
        "card: {aspects: ['2', aspect::fp16], may_support_other_aspects: On, sub-group-sizes: [8.0, 16]}",
        "card:\n  aspects: gpu, fp16\n  may_support_other_aspects: true\n  sub-group-sizes: 8, 16",
        r#"{"$schema": "s.json", "card": {"aspects": [2, 5], "may_support_other_aspects": true, "sub_group_sizes": [8, 16]}}"#,
        ".a: &a {aspects: [gpu, fp16], sub-group-sizes: 4}\n.b: {sub-group-sizes: &s [8, 16]}\n\
         card: {<<: [*a, {aspects: cpu}], sub-group-sizes: *s, may_support_other_aspects: true}",
    ];
    let saved: [Vec<u8>; 2] = [utf16(&marked, u16::to_le_bytes), utf16(&marked, u16::to_be_bytes)];
    let expected = device(&[clean], "card");
    assert_eq!(
        (expected.aspects.present.len(), &expected.sub_group_sizes),
        (2, &Some(vec![8, 16]))
    );
    for bytes in typed.map(str::as_bytes).into_iter().chain(saved.iter().map(Vec::as_slice)) {
        let (mut config, shown) = (DeviceConfig::builtin(), String::from_utf8_lossy(bytes));
        assert_eq!(config.layer("f.yaml", bytes), Ok(vec![]), "{shown}");
        assert_eq!(config.get("card").unwrap(), &expected, "{shown}");
    }
}

#[test]
fn errors_give_the_place_the_cause_and_the_cure() {
    for (text, expected) in [
        ("x:\n  aspect: [gpu]", "2:3: unknown key `aspect`; did you mean `aspects`?"),
        (
            "x:\n  subgroup_sizes: 8",
            "2:3: unknown key `subgroup_sizes`; did you mean `sub-group-sizes`?",
        ),
        ("x:\r\n  aspects: [gpu, fp46]", "2:18: unknown aspect `fp46`; did you mean `fp64`?"),
        ("x: {aspects: esimd}", "1:14: unknown aspect `esimd`; did you mean `ext_intel_esimd`?"),
        ("x: {aspects: [-1]}", "1:15: expected an aspect number from 0 to 1023, found `-1`"),
        ("x:\naspects: [gpu]", "2:1: `aspects` must be indented under a target's name"),
        ("x:\n  aspects:\n", "2:3: `aspects` has no value"),
        ("x:\n  aspects: 1\n  Aspects: 2", "3:3: `aspects` is given twice; it is also on line 2"),
        (
            "x: {sub-group-sizes: [8, 0]}",
            "1:26: expected a whole number from 1 to 4294967295, found `0`",
        ),
        (
            "x: {max-work-group-size: '1,024'}",
            "1:26: expected a whole number above 0, found `1,024`",
        ),
        ("- x", "1:1: expected a mapping of target names, found a list"),
        (
            "x: {extends: intel_gpu_pcv}",
            "1:14: unknown parent `intel_gpu_pcv`; did you mean `intel_gpu_pvc`?",
        ),
        ("x: {extends: x}", "1:14: `extends` forms a cycle: x -> x"),
        (
            "w: {extends: x}\nx: {extends: y}\ny: {extends: x}",
            "3:14: `extends` forms a cycle: x -> y -> x",
        ),
        (
            "x: {aspects: 6, absent-aspects: fp64}",
            "1:33: `fp64` is in both `aspects` and `absent-aspects`",
        ),
        (
            "x: {extends: [intel_gpu_skl, intel_gpu_dg1]}",
            "1:30: `intel_gpu_skl` and `intel_gpu_dg1` contradict each other on `fp64`",
        ),
        (
            "x: {aliases: intel_gpu_tgl}",
            "1:14: the alias `intel_gpu_tgl` already names `intel_gpu_tgllp`",
        ),
        (
            "x: {ip-versions: 40.0.0}\ny: {ip-versions: 40.0.0}",
            "2:18: IP version 40.0.0 also belongs to `x`",
        ),
        (
            "intel_gpu_pvc: {instruction-set: avx}",
            "1:34: `intel_gpu_pvc` has an instruction set but is not a CPU",
        ),
        (
            "x: {joint-matrix: {a: fp16, c: fp32, m: 8, max-m: 8}}",
            "1:19: this matrix shape needs either `m` or `max-m`",
        ),
        ("schema-version: 2", "1:17: schema version 2 needs a newer fatlink"),
        ("x:\n\taspects: []", "2:2: not valid YAML: "),
        ("x: &a {aspects: *a}", "1:17: this alias is inside its own anchor"),
        ("x:\n\u{7f}ELF\0", "2:5: not a text file"),
    ] {
        let error = refusal(text);
        assert!(error.starts_with(&format!("f.yaml:{expected}")), "{text}\n{error}");
    }
    device(&["x: {extends: [intel_gpu_skl, intel_gpu_dg1], absent-aspects: fp64}"], "x");
}

#[test]
fn a_refused_file_changes_nothing() {
    let mut config = DeviceConfig::builtin();
    config.layer("f.yaml", b"x: {}\ny: {aliases: spir64}").unwrap_err();
    assert!(config.find("x").is_none());
}

#[test]
fn limits_are_named_when_they_refuse() {
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
    let laughs = format!("a0: &a0 ha\n{}", (1..12).map(level).collect::<String>());
    let many: String = (0..1025).map(|n| format!("x{n}:\n")).collect();
    for (text, expected) in [
        ("#".repeat(MAX_FILE_BYTES + 1), "larger than the limit of 1048576 bytes"),
        (format!("x: {}{}", "[".repeat(20), "]".repeat(20)), "limit of 16 levels"),
        ("- ".repeat(100_000), "limit of 16 levels"),
        (laughs, "aliases expand the file beyond the limit of 4194304 bytes"),
        (many, "limit of 1024 entries"),
        (format!("x: {{aspects: [{}]}}", "1,".repeat(257)), "limit of 256 items"),
        (format!("x: {{source: {}}}", "y".repeat(4097)), "limit of 4096 bytes"),
    ] {
        let error = refusal(text);
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_longest_chain_of_parents_resolves() {
    let chain: String = (0..1023).map(|n| format!("x{n}: {{extends: x{}}}\n", n + 1)).collect();
    let last = device(&[&format!("{chain}x1023: {{extends: intel_gpu_pvc}}")], "x0");
    assert_eq!(has(&last, "fp64"), Some(true));
    assert!(
        refusal(format!("{chain}x1023: {{extends: x0}}")).ends_with("x10 -> ... -> x1023 -> x0")
    );
}

#[test]
fn a_damaged_file_gives_one_line_or_loads() {
    let (builtin, whole) = (DeviceConfig::builtin(), include_bytes!("fixtures/version-1.yaml"));
    for at in 0..whole.len() {
        let mut changed = whole.to_vec();
        changed[at] = b"[]{}:,&*-\n\xff'"[at % 12];
        for bytes in [&whole[..at], &changed] {
            if let Err(error) = builtin.clone().layer("f.yaml", bytes) {
                assert!(error.line > 0 && error.column > 0 && !error.message.contains('\n'));
            }
        }
    }
}
