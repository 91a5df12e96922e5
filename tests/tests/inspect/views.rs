//! What `inspect` shows, to people and as JSON.

use std::process::Stdio;

use fatlink_image_format::{PropertyValue, names};
use fatlink_tests::{Dpcpp, Run, Scratch, case, fatlink_binary};
use serde_json::{Value, json};

use crate::support::*;

fn shown(scratch: &Scratch, arguments: &str) -> String {
    scratch.fatlink().arg("inspect").words(arguments).succeeds().stdout
}

#[test]
fn the_summary_and_the_matrix_show_placeholders_and_gaps() {
    let scratch = Scratch::default();
    fat_object(&scratch, "");
    let summary = shown(&scratch, "fat.o");
    let rows = ["object, 4 images, 4 kernels", "\nspir64 1 2 0 ", "\nintel_gpu_dg1 2 1 1 1.18 KiB"];
    assert_holds(&summary, &rows);
    assert!(!summary.contains("Halve") && !summary.contains('\x1b'), "{summary}");
    let matrix = ["spir64 intel_gpu_pvc intel_gpu_dg1 KERNEL", "\n- yes placeholder Third\n"];
    let with_matrix = shown(&scratch, "fat.o --kernels");
    assert_holds(&with_matrix, &matrix);
    assert!(summary.contains("--kernels shows") && !with_matrix.contains("--kernels"));
    assert_holds(&shown(&scratch, "fat.o --kernels --mangled"), &["yes yes _ZTS5Halve"]);
    let needs = ["Needs fp64: 2 kernels\n Halve (on intel_gpu_pvc)\n Third\n"];
    assert_holds(&shown(&scratch, "fat.o --requirements"), &needs);
    assert_holds(&shown(&scratch, "fat.o --images"), &["Image 3: intel_gpu_dg1, placeholder"]);
}

#[test]
fn filters_take_aliases_families_and_either_spelling_of_a_name() {
    let scratch = Scratch::default();
    fat_object(&scratch, "");
    assert_eq!(listing(&scratch, "fat.o --target intel_gpu_12_60_7"), FAT_LISTING[1..2]);
    assert_eq!(listing(&scratch, "fat.o --target spir64_gen"), FAT_LISTING[1..]);
    assert_eq!(listing(&scratch, "fat.o --target spir64 --kernel mall"), ["spir64: small"]);
    assert_eq!(listing(&scratch, "fat.o --kernel _ZTS5Th").len(), 2);
    let message = refusal(&scratch, "inspect fat.o --target intel_gpu_skl");
    assert_holds(&message, &["no image is for intel_gpu_skl; it has spir64, intel_gpu_pvc"]);
    assert_holds(&refusal(&scratch, "inspect fat.o --kernel Absent"), &["Absent"]);
}

#[test]
fn the_json_keys_stay() {
    let scratch = Scratch::default();
    fat_object(&scratch, "");
    let mut all = report(
        &scratch,
        "fat.o --kernels --properties --largest 1 --kernel Third --target intel_gpu_dg1",
    );
    assert!(all["images"][0]["offset"].take().is_u64());
    let expected = json!({
        "schema": 1, "file": "fat.o", "kind": "object", "kernel_count": 1, "unlinked": [],
        "targets": [{"target": "intel_gpu_dg1", "images": 1, "kernels": 0, "placeholders": 1,
                     "size": 7, "stored_size": 7}],
        "images": [{
            "index": 3, "target": "intel_gpu_dg1", "targets": ["intel_gpu_dg1"],
            "target_string": "spir64_gen", "size": 7, "stored_size": 7, "compressed": false,
            "offset": null, "member": null, "placeholder": true, "kernels": ["_ZTS5Third"],
            "functions": [], "compile_options": "", "link_options": "", "format": "unknown",
            "code": [], "spirv": null, "spec_constants": [],
            "requirements": {"aspects": ["fp64"], "sub_group_size": null, "work_group_size": null,
                             "joint_matrix": [], "joint_matrix_mad": [], "fixed_targets": [],
                             "argument_bytes": null, "esimd": false},
            "properties": {
                "SYCL/device requirements": {"aspects": ["fp64"], "compile_target": "intel_gpu_dg1"},
                "fatlink/image": {"placeholder": 1},
            },
        }],
        "kernels": [{"name": "_ZTS5Third", "demangled": "Third", "targets": [],
                     "placeholders": ["intel_gpu_dg1"]}],
        "largest": [],
    });
    assert_eq!(all, expected);
}

#[test]
fn the_largest_kernels_are_measured_within_their_image_where_the_code_tells() {
    let scratch = Scratch::default();
    fat_object(&scratch, "");
    let largest = report(&scratch, "fat.o --largest")["largest"].take();
    let first =
        json!({"name": "_ZTS5Halve", "target": "intel_gpu_dg1", "size": 1200, "estimated": true});
    assert_eq!(largest[0], first);
    let measured = Vec::from_iter(items(&largest).filter(|kernel| kernel["estimated"] == false));
    assert_eq!([&measured[0]["name"], &measured[1]["name"]], ["shared", "small"]);
    assert!(measured[0]["size"].as_u64() > measured[1]["size"].as_u64());
}

#[test]
fn a_real_program_shows_requirements_and_constants_in_both_forms() {
    let scratch = Scratch::default();
    let source = case("differential/spec_constants.cpp");
    let constants = |mode: &str, flags: &str| {
        let bitcode = Dpcpp::default().compile(&source, &format!("-fsycl-device-only{flags}"));
        let line = format!("-properties -symbols -spec-const={mode} -o {mode}.table");
        scratch.stock("sycl-post-link").words(&line).arg(bitcode).succeeds();
        let image = report(&scratch, &format!("{mode}.table"))["images"][0].take();
        let facts = |it: &Value| (it["size"].as_u64().unwrap(), it["default"].to_string());
        let mut all = Vec::from_iter(items(&image["spec_constants"]).map(facts));
        all.sort();
        all
    };
    let native = constants("native", "");
    assert!(native.len() > 3, "{native:?}");
    assert_eq!(native, constants("emulation", " -fsycl-targets=spir64_x86_64"));

    let tour = Dpcpp::default().compile(&case("tour.cpp"), "-c");
    scratch.icpx().arg(tour).words("-o tour").succeeds();
    let text = shown(&scratch, "tour --spec-constants --requirements --properties");
    let parts = [
        "spir64 0 0 4 3 scale\n",
        "sub-group size 8: 1 kernel\n main::Sg8",
        "\"image_scope\":false",
    ];
    assert_holds(&text, &parts);
    let image = report(&scratch, "tour --kernel ::Spec")["images"][0].take();
    assert_eq!(image["spec_constants"][0]["default"], "03000000");
    assert_eq!(image["spec_constants"][0]["leaves"], json!([{"id": 0, "offset": 0, "size": 4}]));
}

#[test]
fn exported_functions_are_not_kernels_and_work_group_sizes_are_in_sycl_order() {
    let scratch = Scratch::default();
    let mut sets = for_target("", &[999], false);
    sets.insert(names::EXPORTED_SYMBOLS, "helper", PropertyValue::U32(1));
    let sizes = PropertyValue::u64s([4, 2, 1]);
    sets.insert(names::DEVICE_REQUIREMENTS, "reqd_work_group_size_uint64_t", sizes);
    sets.insert(names::DEVICE_REQUIREMENTS, "work_group_num_dim", PropertyValue::U32(2));
    scratch.write("code", "filler");
    table(&scratch, "t", &[("code", "helper kernel", sets)]);
    stock_object(&scratch, "t", "-target=spir64 -batch t.table");
    for file in ["t.table", "t.o"] {
        let image = report(&scratch, file)["images"][0].take();
        assert_eq!(
            [&image["kernels"], &image["functions"]],
            [&json!(["kernel"]), &json!(["helper"])]
        );
        assert_eq!(image["requirements"]["work_group_size"], json!([2, 4]));
        assert_eq!(image["requirements"]["aspects"], json!(["999"]));
    }
}

#[test]
fn only_our_own_colour_reaches_a_terminal_and_a_closed_pipe_is_no_error() {
    let scratch = Scratch::default();
    scratch.write("code", "filler");
    table(&scratch, "t", &[("code", "a\x1b[2Jb\x07", for_target("x\x1b[2J", &[], false))]);
    let everything = "t.table --kernels --images --requirements --properties --largest";
    let piped = shown(&scratch, everything);
    assert!(piped.chars().all(|it| it == '\n' || !it.is_control()), "{piped:?}");
    assert_holds(&piped, &[r"a\u{1b}[2Jb\u{7}"]);

    let on_terminal = |no_color| {
        let mut script = scratch.command("script");
        script.arg("-qec").arg(format!("\"$FATLINK\" inspect {everything}")).arg("/dev/null");
        script.env("FATLINK", fatlink_binary()).env("TERM", "xterm").env("NO_COLOR", no_color);
        script.succeeds().stdout
    };
    let coloured = on_terminal("");
    assert!(
        coloured.contains("\x1b[32myes\x1b[0m") && !coloured.contains("\x1b[2J"),
        "{coloured:?}"
    );
    assert!(!on_terminal("1").contains('\x1b'));

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = scratch.fatlink();
    let ended =
        command.words("inspect t.table").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(ended.status.success() && ended.stderr.is_empty(), "{ended:?}");
}
