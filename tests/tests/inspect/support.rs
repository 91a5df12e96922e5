//! Small inputs that need no SYCL compile, and ways to look at the answers.

use std::path::PathBuf;

use fatlink_image_format::{PropertySets, PropertyValue, names};
use fatlink_tests::{Dpcpp, OLD_OCLOC, Run, Scratch, case, repository};
use serde_json::Value;

pub fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/inspect").join(name)
}

/// Compiles `kernels.cl` to `STEM.bc` and `STEM.spv`.
pub fn spirv(scratch: &Scratch, stem: &str, flags: &str) {
    let mut clang = scratch.stock("clang");
    clang.words(&format!("-cc1 -triple spir64 -emit-llvm-bc -O1 {flags} -o {stem}.bc"));
    clang.arg(fixture("kernels.cl")).succeeds();
    scratch.stock("llvm-spirv").words(&format!("{stem}.bc -o {stem}.spv")).succeeds();
}

/// Compiles OpenCL C to `STEM.bc` and `STEM.spv`.
pub fn spirv_of(scratch: &Scratch, stem: &str, source: &str) {
    scratch.write(format!("{stem}.cl"), source);
    let line = format!("-cc1 -triple spir64 -emit-llvm-bc -O1 {stem}.cl -o {stem}.bc");
    scratch.stock("clang").words(&line).succeeds();
    scratch.stock("llvm-spirv").words(&format!("{stem}.bc -o {stem}.spv")).succeeds();
}

/// Compiles `STEM.spv` for Intel GPUs.
pub fn ocloc(scratch: &Scratch, stem: &str, output: &str, flags: &str) {
    run_ocloc(scratch, "ocloc", stem, output, flags);
}

/// The same with the old release, for the GPUs and formats that the current one has dropped.
pub fn old_ocloc(scratch: &Scratch, stem: &str, output: &str, flags: &str) {
    run_ocloc(scratch, OLD_OCLOC, stem, output, flags);
}

fn run_ocloc(scratch: &Scratch, program: &str, stem: &str, output: &str, flags: &str) {
    // The current release adds `.bin` to any name that does not end in `.out`.
    let line =
        format!("compile -q -spirv_input -file {stem}.spv -output_no_suffix -output {output}.out");
    scratch.command(program).words(&line).words(flags).succeeds();
    std::fs::rename(scratch.path(format!("{output}.out")), scratch.path(output)).unwrap();
}

/// Writes `STEM.table`; each row is a file of code, its entries and its properties.
pub fn table(scratch: &Scratch, stem: &str, rows: &[(&str, &str, PropertySets)]) {
    let mut text = String::from("[Code|Properties|Symbols]\n");
    for (index, (code, entries, properties)) in rows.iter().enumerate() {
        scratch.write(format!("{stem}{index}.prop"), properties.to_text());
        scratch.write(format!("{stem}{index}.sym"), entries.replace(' ', "\n") + "\n");
        text += &format!("{code}|{stem}{index}.prop|{stem}{index}.sym\n");
    }
    scratch.write(format!("{stem}.table"), text);
}

/// Makes `STEM.o` with the stock wrapper.
pub fn stock_object(scratch: &Scratch, stem: &str, flags: &str) {
    let line = format!("-o={stem}.w.bc -host=x86_64-unknown-linux-gnu -kind=sycl {flags}");
    scratch.stock("clang-offload-wrapper").words(&line).succeeds();
    scratch.stock("clang").words(&format!("-c -fPIC {stem}.w.bc -o {stem}.o")).succeeds();
}

pub fn for_target(target: &str, aspects: &[u32], placeholder: bool) -> PropertySets {
    let mut sets = PropertySets::default();
    sets.insert(names::DEVICE_REQUIREMENTS, "aspects", PropertyValue::u32s(aspects.to_vec()));
    if !target.is_empty() {
        sets.insert(
            names::DEVICE_REQUIREMENTS,
            names::COMPILE_TARGET,
            PropertyValue::bytes(target),
        );
    }
    if placeholder {
        sets.insert(names::IMAGE_FACTS, names::PLACEHOLDER, PropertyValue::U32(1));
    }
    sets
}

/// `fat.o`: SPIR-V for `shared` and `small`, filler for `Halve` and `Third` on pvc, and on dg1
/// `Halve` with a placeholder for `Third`, which needs fp64.
pub fn fat_object(scratch: &Scratch, flags: &str) {
    spirv(scratch, "k", "");
    scratch.write("filler", "native code ".repeat(100));
    scratch.write("stub", "nothing");
    table(scratch, "jit", &[("k.spv", "shared small", for_target("", &[], false))]);
    let rows = [
        ("filler", "_ZTS5Halve _ZTS5Third", for_target("intel_gpu_pvc", &[6], false)),
        ("filler", "_ZTS5Halve", for_target("intel_gpu_dg1", &[], false)),
        ("stub", "_ZTS5Third", for_target("intel_gpu_dg1", &[6], true)),
    ];
    table(scratch, "gpu", &rows);
    let inputs = "-target=spir64 -batch jit.table -kind=sycl -target=spir64_gen -batch gpu.table";
    stock_object(scratch, "fat", &format!("{flags} {inputs}"));
}

pub const FAT_LISTING: [&str; 4] = [
    "spir64: shared small",
    "intel_gpu_pvc: _ZTS5Halve _ZTS5Third",
    "intel_gpu_dg1: _ZTS5Halve",
    "intel_gpu_dg1: _ZTS5Third",
];

pub fn stamp_object(value: u32, flags: &str) -> PathBuf {
    let flags = format!("-c -fPIC -DVALUE={value} {flags}");
    Dpcpp::default().compile(&case("stamp.cpp"), flags.trim_end())
}

pub fn report(scratch: &Scratch, arguments: &str) -> Value {
    scratch.fatlink().words("inspect --json").words(arguments).succeeds().json()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap_or_else(|| panic!("not a list: {list}")).iter()
}

/// `TARGET: KERNEL...` for each image.
pub fn listing(scratch: &Scratch, arguments: &str) -> Vec<String> {
    let line = |image: &Value| {
        let kernels = Vec::from_iter(items(&image["kernels"]).filter_map(Value::as_str));
        format!("{}: {}", image["target"].as_str().unwrap(), kernels.join(" "))
    };
    items(&report(scratch, arguments)["images"]).map(line).collect()
}

/// The one line with which the command fails.
pub fn refusal(scratch: &Scratch, arguments: &str) -> String {
    let ran = scratch.fatlink().words(arguments).exits(1);
    assert_eq!(ran.stderr.lines().count(), 1, "{ran:?}");
    ran.stderr
}

#[track_caller]
pub fn assert_holds(text: &str, parts: &[&str]) {
    let squeezed = text.split([' ']).filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    for part in parts {
        assert!(squeezed.contains(part), "{part:?} is not in:\n{text}");
    }
}

/// `KIND KERNEL` for each problem, then each warning. Only problems fail the check.
pub fn findings(scratch: &Scratch, arguments: &str) -> Vec<String> {
    let ran = scratch.fatlink().words("check --json").words(arguments).ran();
    let report = ran.json();
    assert_eq!(ran.status, Some(i32::from(report["problems"] != serde_json::json!([]))), "{ran:?}");
    let all = items(&report["problems"]).chain(items(&report["warnings"]));
    all.map(|it| format!("{} {}", it["kind"], it["kernel"]).replace('"', "")).collect()
}

pub const NONE: [&str; 0] = [];

/// A shared library that links the SYCL runtime. Each image is a target string and a row.
pub fn library(scratch: &Scratch, name: &str, images: &[(&str, (&str, &str, PropertySets))]) {
    wrapped(scratch, "wrapped", images);
    std::fs::create_dir_all(scratch.path(name).parent().unwrap()).unwrap();
    let mut link = scratch.command("cc");
    link.words(&format!("-shared wrapped.o -o {name} -lsycl -L")).arg(runtime_folder()).succeeds();
}

pub fn runtime_folder() -> PathBuf {
    Dpcpp::default().root().join("lib")
}

/// Makes `STEM.o`, with the images exactly as given.
pub fn wrapped(scratch: &Scratch, stem: &str, images: &[(&str, (&str, &str, PropertySets))]) {
    let mut wrap = scratch.fatlink();
    wrap.words(&format!("wrap -o {stem}.o"));
    for (index, (target, row)) in images.iter().enumerate() {
        table(scratch, &format!("row{index}"), std::slice::from_ref(row));
        wrap.words(&format!("-kind=sycl -target={target} -batch row{index}.table"));
    }
    wrap.succeeds();
}

pub fn plain() -> PropertySets {
    PropertySets::default()
}

/// Packs the folder `from` as Python's own tools do.
pub fn wheel(scratch: &Scratch, name: &str, from: &str) {
    scratch.command("python3").words(&format!("-m zipfile -c {name} {from}")).succeeds();
}
