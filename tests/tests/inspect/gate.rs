//! `check` as a release gate: the GPU driver's rules, baselines, budgets and the length of its output.

use fatlink_image_format::{PropertySets, PropertyValue, names};
use fatlink_tests::{Run, Scratch};

use crate::support::*;

fn with(set: &str, keys: &[&str]) -> PropertySets {
    let mut sets = plain();
    keys.iter().for_each(|&key| sets.insert(set, key, PropertyValue::U32(1)));
    sets
}

#[test]
fn gpu_code_is_judged_by_the_runtime_and_the_driver() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    ocloc(&scratch, "k", "list", "-device pvc,bmg-g21");
    ocloc(&scratch, "k", "bmg", "-device bmg-g21");
    ocloc(&scratch, "k", "bare", "-device bmg-g21 -exclude_ir");
    let exact = for_target("intel_gpu_bmg_g21", &[], false);
    for (name, sets) in [("list", plain()), ("bare", plain()), ("bmg", exact)] {
        library(&scratch, &format!("{name}.so"), &[("spir64_gen", (name, "small", sets))]);
    }
    for (arguments, expected) in [
        ("list.so --device B580", &[][..]),
        ("list.so --device intel_gpu_acm_g10", &["jit small"]),
        ("bare.so --device intel_gpu_acm_g10", &["no-image small"]),
        ("bmg.so --device intel_gpu_lnl_m", &["no-image small"]),
        ("bmg.so --device intel_gpu_lnl_m --runtime fatlink", &[]),
    ] {
        assert_eq!(findings(&scratch, &format!("{arguments} --native")), expected, "{arguments}");
    }
}

#[test]
fn a_kernel_that_is_not_in_the_gpu_code_is_never_shown_as_present() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    spirv(&scratch, "more", "-DNEIGHBOUR");
    ocloc(&scratch, "k", "64.12.55.8", "-device acm-g10");
    ocloc(&scratch, "more", "64.12.60.7", "-device pvc");
    scratch.command("ar").words("rcS both 64.12.55.8 64.12.60.7").succeeds();
    library(&scratch, "lib.so", &[("spir64_gen", ("both", "small neighbour gone", plain()))]);

    let report = report(&scratch, "lib.so --kernels");
    assert_eq!(report["images"][0]["kernels"], serde_json::json!(["small", "neighbour"]));
    assert_eq!(report["kernels"][1]["targets"], serde_json::json!(["intel_gpu_pvc"]));
    let text = scratch.fatlink().words("inspect lib.so --kernels").succeeds().stdout;
    assert_holds(&text, &["yes yes small", "absent yes neighbour", "absent absent gone"]);
    assert_eq!(findings(&scratch, "lib.so --device intel_gpu_pvc"), ["no-image gone"]);
    assert_eq!(findings(&scratch, "lib.so --kernel neighbour"), ["no-image neighbour"]);
}

#[test]
fn a_missing_import_is_found_at_the_end_of_a_long_chain() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    let names = Vec::from_iter((0..=1500).map(|index| format!("f{index} k{index}")));
    let rows = names.windows(2).enumerate().map(|(index, pair)| {
        let mut sets = with(names::EXPORTED_SYMBOLS, &[&format!("f{index}")]);
        sets.insert(names::IMPORTED_SYMBOLS, format!("f{}", index + 1), PropertyValue::U32(1));
        ("k.spv", pair[0].as_str(), sets)
    });
    table(&scratch, "chain", &Vec::from_iter(rows));
    table(&scratch, "end", &[("k.spv", "f1500", with(names::EXPORTED_SYMBOLS, &["f1500"]))]);
    for device in ["", "--device intel_gpu_pvc"] {
        assert_eq!(findings(&scratch, &format!("chain.table {device}")).len(), 1500);
        assert_eq!(findings(&scratch, &format!("chain.table end.table {device}")), NONE);
    }
}

#[test]
fn kernels_clash_on_anything_that_the_runtime_uses() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    library(&scratch, "base.so", &[("spir64", ("k.spv", "small", plain()))]);
    for (sets, how) in [
        (for_target("", &[6], false), "requirements"),
        (with(names::MISC_PROPERTIES, &["optLevel"]), "build options"),
    ] {
        library(&scratch, "other.so", &[("spir64", ("k.spv", "small", sets))]);
        let text = scratch.fatlink().words("check base.so other.so").exits(1).stdout;
        assert_holds(&text, &[&format!("kernel small: the two define it with different {how}")]);
    }
}

#[test]
fn a_baseline_accepts_old_findings_and_no_new_ones() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    let fp64 = |kernels| [("spir64", ("k.spv", kernels, for_target("", &[6], false)))];
    library(&scratch, "v1/lib.so.1", &fp64("small"));
    library(&scratch, "v2/lib.so.2", &fp64("small shared"));
    let check = |arguments: &str, status| {
        scratch.fatlink().words("check --device A770").words(arguments).exits(status)
    };
    check("v1", 1);
    std::os::unix::fs::symlink("shared.json", scratch.path("known.json")).unwrap();
    check("v1 --write-baseline known.json", 0);
    assert!(scratch.path("known.json").is_symlink() && scratch.path("shared.json").is_file());
    assert_holds(&check("v1 --baseline known.json", 0).stdout, &["accepts 1 finding", "ok:"]);
    let gate = "v2 --device A770 --baseline known.json";
    assert_eq!(findings(&scratch, gate), ["unsupported shared"]);
    assert_eq!(findings(&scratch, "v1 --device A380 --baseline known.json"), ["unsupported small"]);
    assert_holds(
        &check("v2 --kernel shared --baseline known.json", 1).stdout,
        &["1 of its entries"],
    );

    let saved_on_windows = format!("\u{feff}{}", scratch.text("known.json").replace('\n', "\r\n"));
    scratch.write("known.json", saved_on_windows);
    assert_eq!(findings(&scratch, gate), ["unsupported shared"]);
    scratch.write("known.json", "{\"schema\": 1,\n\"accepted\": [<<<<<<<");
    assert_holds(&check("v1 --baseline known.json", 1).stderr, &["known.json", "line 2"]);
    assert_holds(&check("v1 --baseline absent.json", 1).stderr, &["absent.json"]);
}

#[test]
fn a_size_budget_holds_to_the_byte_and_no_baseline_lifts_it() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    library(&scratch, "lib.so", &[("spir64", ("k.spv", "small", plain()))]);
    let size = scratch.read("k.spv").len();
    for budget in [size.to_string(), "1MiB".to_owned(), "0.5MB".to_owned()] {
        assert_eq!(findings(&scratch, &format!("lib.so --max-size {budget}")), NONE);
    }
    let tight = format!("lib.so --max-size {} --write-baseline known.json", size - 1);
    assert_eq!(findings(&scratch, &tight), ["too-large null"]);
    scratch.fatlink().words("check lib.so --max-size much").exits(2);
}

#[test]
fn long_names_and_lists_are_cut_and_can_still_be_told_apart() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    let filler = "x".repeat(5500);
    let kernels = Vec::from_iter((0..200).map(|index| format!("{filler}{index}{filler}")));
    library(&scratch, "lib.so", &[("spir64", ("k.spv", &kernels.join(" "), plain()))]);
    let check =
        |flags| scratch.fatlink().words("check lib.so --device sm_86").words(flags).exits(1).stdout;
    let text = check("");
    assert!(text.len() < 1000, "{text}");
    assert_holds(&text, &["200 kernels on nvidia_gpu_sm_86", "and 197 more"]);
    let all = check("--all");
    assert!(kernels.iter().all(|kernel| all.contains(kernel.as_str())));

    let listed = scratch.fatlink().words("inspect lib.so --kernels").succeeds().stdout;
    let tags = Vec::from_iter(listed.lines().filter_map(|line| Some(&line[line.find('#')?..])));
    assert_eq!(std::collections::BTreeSet::from_iter(&tags).len(), 200);
    assert_eq!(
        listing(&scratch, &format!("lib.so --kernel {}", tags[7])),
        [format!("spir64: {}", kernels[7])]
    );
}
