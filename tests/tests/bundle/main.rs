//! `fatlink bundle`.

mod constants;
mod examples;
mod inputs;
#[allow(dead_code, reason = "only the installed C library is needed here")]
#[path = "../select/support.rs"]
mod libfatlink;
mod options;
mod programs;
mod scheduling;

use std::process::Command;

use fatlink_image_format::Binary;
use fatlink_tests::{Run, Scratch, case};

/// A scratch folder with `k.bc`: four OpenCL C kernels, of which one needs fp64.
fn with_opencl_kernels() -> Scratch {
    let scratch = Scratch::default();
    let mut clang = scratch.stock("clang");
    clang.words("-x cl -cl-std=CL2.0 -target spir64 -O2 -c -emit-llvm -o k.bc");
    clang.arg(case("clang/kernels.cl")).succeeds();
    scratch
}

/// Textual IR with one kernel, marked as DPC++ marks those of a file `k.cpp`.
fn sycl_module(triple: &str, kernel: &str, level: u8, body: &str, rest: &str) -> String {
    format!(
        "target triple = \"{triple}-unknown-unknown\"
         define weak_odr spir_kernel void @{kernel}(ptr addrspace(1) %p) #0 {{\n{body}\nret void\n}}
         attributes #0 = {{ \"sycl-module-id\"=\"k.cpp\" \"sycl-optlevel\"=\"{level}\" }}\n{rest}"
    )
}

/// The code of each image in `device.o`.
fn codes(scratch: &Scratch) -> Vec<Vec<u8>> {
    let object = scratch.read("device.o");
    let images = Binary::read(&object).unwrap().images;
    images.iter().map(|image| image.code().unwrap().to_vec()).collect()
}

fn holds(code: &[u8], part: &[u8]) -> bool {
    code.windows(part.len()).any(|window| window == part)
}

/// Writes `device.o`, and its temporary files in `tmp`.
fn bundle(scratch: &Scratch, flags: &str) -> Command {
    std::fs::create_dir_all(scratch.path("tmp")).unwrap();
    let mut command = scratch.knowing_the_tools().fatlink();
    command.words("bundle -o device.o").words(flags).env("TMPDIR", scratch.path("tmp"));
    command.env_remove("MAKEFLAGS").env_remove("CARGO_MAKEFLAGS");
    command
}

/// `TARGET BUILT CACHED LEFT-OUT` for each target.
fn table(bundle: &mut Command) -> Vec<String> {
    let report = bundle.arg("--json").succeeds().json();
    let row = |it: &serde_json::Value| {
        let target = it["target"].as_str().unwrap();
        assert!(it["failed"] == 0 && it["bytes"].is_u64(), "{it}");
        format!("{target} {} {} {}", it["built"], it["cached"], it["left_out"])
    };
    report["targets"].as_array().unwrap().iter().map(row).collect()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}
