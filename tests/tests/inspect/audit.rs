//! `fatlink audit`.

use fatlink_image_format::{PropertyValue, names};
use fatlink_tests::{Run, Scratch};
use object::read::archive::ArchiveFile;
use object::{Object, ObjectSection};
use serde_json::{Value, json};

use crate::support::*;

const MARKUP: &str = "<img/src=x>|`\"&\u{1b}[2J";

/// `pkg`: GPU code for two GPUs, one of them named twice, and SPIR-V for a kernel that needs fp64.
fn package(scratch: &Scratch) {
    spirv(scratch, "k", "");
    ocloc(scratch, "k", "gpu", "-device pvc,bmg,bmg-g21-a0");
    library(scratch, "pkg/gpu.so", &[("spir64_gen", ("gpu", "small shared", plain()))]);
    library(scratch, "pkg/jit.so", &[("spir64", ("k.spv", MARKUP, for_target("", &[6], false)))]);
}

fn find<'a>(list: &'a Value, key: &str, value: &str) -> &'a Value {
    items(list).find(|it| it[key] == value).unwrap_or_else(|| panic!("no {value} in {list}"))
}

#[test]
fn kernels_and_bytes_are_counted_as_a_plain_reading_of_the_files_does() {
    let scratch = Scratch::default();
    package(&scratch);
    ocloc(&scratch, "k", "bare", "-device pvc -exclude_ir");
    library(&scratch, "pkg/bare.so", &[("spir64_gen", ("bare", "small", plain()))]);
    wheel(&scratch, "p.whl", "pkg");
    let audit = scratch.fatlink().words("audit p.whl --json").succeeds().json();
    let counts = |device| {
        let row = find(&audit["devices"], "device", device);
        json!([row["product"], row["native"], row["jit"], row["unsupported"], row["no_image"]])
    };
    // `small` is in two files, and gets the worse of its verdicts.
    assert_eq!(counts("intel_gpu_pvc"), json!(["Data Center GPU Max", 2, 1, 0, 0]));
    assert_eq!(counts("intel_gpu_bmg_g21"), json!(["Arc B580", 1, 1, 0, 1]));
    assert_eq!(counts("intel_gpu_acm_g10"), json!(["Arc A770", 0, 1, 1, 1]));

    let (archive, bare) = (scratch.read("gpu"), scratch.read("bare"));
    let members = ArchiveFile::parse(&*archive).unwrap().members().map(Result::unwrap);
    let native = Vec::from_iter(
        members.filter(|it| it.name().starts_with(b"64.")).map(|it| it.data(&*archive).unwrap()),
    );
    let [pvc, bmg, again] = native[..] else { panic!("{} members", native.len()) };
    assert_eq!(bmg, again);
    let text_bytes = |code: &[u8]| -> u64 {
        let file = object::File::parse(code).unwrap();
        let is_code = |name: &str| name.starts_with(".text") || name.starts_with(".data");
        file.sections().filter(|it| is_code(it.name().unwrap())).map(|it| it.size()).sum()
    };
    let kind = |name| find(&audit["kinds"], "kind", name)["size"].as_u64().unwrap();
    let spirv = scratch.read("k.spv").len() as u64;
    assert_eq!(kind("duplicates"), again.len() as u64);
    assert_eq!(kind("machine-code"), [pvc, bmg, &bare].map(text_bytes).iter().sum::<u64>());
    assert_eq!([kind("portable-code"), kind("portable-copies")], [spirv; 2]);
    assert_eq!(find(&audit["targets"], "target", "intel_gpu_bmg_g21")["size"], 2 * bmg.len());
    assert_eq!(
        find(&audit["devices"], "device", "intel_gpu_pvc")["native_bytes"],
        pvc.len() + bare.len()
    );
    let total = (archive.len() + bare.len()) as u64 + spirv;
    assert_eq!(audit["size"], total);
    for list in ["kinds", "targets", "templates", "files"] {
        assert_eq!(
            items(&audit[list]).filter_map(|it| it["size"].as_u64()).sum::<u64>(),
            total,
            "{list}"
        );
    }
    assert_eq!(find(&audit["advice"], "action", "remove-duplicates")["saving"], again.len());
    assert_eq!(
        find(&audit["advice"], "action", "fix-missing")["text"],
        "Fix the 1 kernel with no image on Arc B580, and those on 8 more devices:"
    );
}

#[test]
fn every_form_fits_its_place_and_keeps_names_as_text() {
    let scratch = Scratch::default();
    package(&scratch);
    std::fs::rename(scratch.path("pkg/jit.so"), scratch.path("pkg/<script>.so")).unwrap();
    let text = scratch.fatlink().words("audit pkg --html page.html").succeeds().stdout;
    assert!(text.lines().count() <= 45 && !text.contains('\u{1b}'), "{text}");
    assert_holds(
        &text,
        &["pkg: 3 kernels", "Arc B580 intel_gpu_bmg_g21 2 1 0 0", "fp64", "fatlink shrink"],
    );

    let page = scratch.text("page.html");
    assert_holds(&page, &["class=\"matrix\"", "class=\"tile\"", "&lt;img", "&lt;script&gt;.so"]);
    for foreign in ["<img", "<script", "http:", "https:", "url(", "\u{1b}"] {
        assert!(!page.contains(foreign), "{foreign}");
    }
    let markdown = scratch.fatlink().words("audit pkg --markdown --device B580").succeeds().stdout;
    assert_holds(
        &markdown,
        &["| Arc B580 | `intel_gpu_bmg_g21` | 2 | 1 | 0 | 0 |", "`` <img/src=x>\\|`"],
    );
    assert!(!markdown.contains("Arc A770"));
}

#[test]
fn registers_spills_and_build_options_are_shown() {
    let scratch = Scratch::default();
    let source = r#"
        #define EACH _Pragma("unroll") for (int i = 0; i < 80; i++)
        __attribute__((intel_reqd_sub_group_size(32))) kernel void heavy(global float *all, int rounds) {
          int get_lane(void) __asm__("_Z22get_sub_group_local_idv");
          global float *p = all + get_lane() * 80;
          float a[80];
          EACH a[i] = p[i];
          for (int k = 0; k < rounds; k++) { EACH a[i] = a[i] * a[(i + 7) % 80] + all[k]; }
          EACH p[i] = a[i];
        }
        kernel void light(global float *p) { p[0] = 1; }"#;
    spirv_of(&scratch, "k", source);
    ocloc(&scratch, "k", "gpu", "-device bmg-g21 -options -cl-mad-enable");
    let code = String::from_utf8_lossy(&scratch.read("gpu")).into_owned();
    let stated = code.split_once("spill_size:").unwrap().1.split_whitespace().next().unwrap();
    let spilled: u32 = stated.parse().unwrap();

    let binary = &report(&scratch, "gpu --images")["images"][0]["machine_code"][0];
    assert_holds(binary["build_options"].as_str().unwrap(), &["-cl-mad-enable"]);
    let kernel = |name, spilled| json!({"name": name, "registers": 128, "spilled_bytes": spilled});
    assert_eq!(binary["kernels"], json!([kernel("light", 0), kernel("heavy", spilled)]));
    let text = scratch.fatlink().words("inspect gpu --images").succeeds().stdout;
    assert_holds(
        &text,
        &["-cl-mad-enable", &format!("128 registers, {spilled} bytes spilled: heavy")],
    );
    let audit = scratch.fatlink().words("audit gpu --json").succeeds().json();
    let spills = Vec::from_iter(
        items(&audit["spills"]).map(|spill| json!([spill["kernel"], spill["spilled_bytes"]])),
    );
    assert_eq!(spills, [json!(["heavy", spilled])]);
    assert_holds(
        &scratch.fatlink().words("audit gpu").succeeds().stdout,
        &["Registers spill in 1 kernel"],
    );
}

#[test]
fn compressing_is_advised_exactly_where_shrink_would_do_it() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    wrapped(&scratch, "images", &[("spir64", ("k.spv", "small", plain()))]);
    scratch.write("mark.s", ".ident \"Intel(R) oneAPI DPC++/C++ Compiler 2025.3.2 (2025.3.2)\"\n");
    scratch.command("cc").words("-r -nostdlib mark.s images.o -o marked.o").succeeds();
    for (file, expected) in [("marked.o", true), ("images.o", false)] {
        let audit = scratch.fatlink().words("audit --json").arg(file).succeeds().json();
        let shrunk = scratch.fatlink().words("shrink --dry-run --json").arg(file).succeeds().json();
        let is_advised = items(&audit["advice"]).any(|advice| advice["action"] == "compress");
        assert_eq!([is_advised, shrunk["compressed"] == 1], [expected; 2], "{file}");
    }
}

#[test]
fn reasons_of_one_kind_share_a_line_with_an_example() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    let row = |kernel, size| {
        let mut sets = plain();
        sets.insert(names::DEVICE_REQUIREMENTS, "reqd_sub_group_size", PropertyValue::U32(size));
        ("spir64", ("k.spv", kernel, sets))
    };
    library(&scratch, "lib.so", &[row("evil\u{202e}", 2), row("a_longer_name", 4)]);
    let text = scratch.fatlink().words("audit lib.so --device B580,A770").succeeds().stdout;
    let why = Vec::from_iter(text.lines().filter(|line| line.contains("unsupported on")));
    let line = "  2 unsupported on Arc B580, Arc A770: each needs a sub-group size, which the device does not support. \
        Example: evil\\u{202e}";
    assert_eq!(why, [line]);
}
