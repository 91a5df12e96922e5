//! `fatlink select`, on images from the real back ends.

use std::path::Path;

use fatlink_tests::{Dpcpp, Run, Scratch, case, cuda_flag};
use serde_json::json;

use crate::made_up::{self, intel, spirv};
use crate::support::*;

/// Such as `native intel_gpu_pvc`, for each kernel in the order of their names.
fn outcomes(scratch: &Scratch, file: &Path, device: &str) -> String {
    let report =
        scratch.fatlink().words("select --json --device").arg(device).arg(file).ran().json();
    let brief =
        |it: &serde_json::Value| format!("{} {}", it["outcome"], it["target"]).replace('"', "");
    report["kernels"].as_array().unwrap().iter().map(brief).collect::<Vec<_>>().join(", ")
}

#[test]
fn real_gpu_images_are_held_against_the_table() {
    let scratch = Scratch::default();
    let targets = "intel_gpu_acm_g10,intel_gpu_tgllp,nvidia_gpu_sm_86,amd_gpu_gfx90a";
    let flags = format!("-fsycl-targets={targets} -nogpulib -DVALUE=1 {}", cuda_flag());
    for link in ["-shared", "-shared --offload-compress"] {
        let file = stock_link(&case("stamp.cpp"), &flags, link);
        for (device, expected) in [
            ("intel_gpu_tgllp", "native intel_gpu_tgllp"),
            ("intel_gpu_acm_g11", "native intel_gpu_acm_g10"),
            ("intel_gpu_pvc", "no-image null"),
            ("nvidia_gpu_sm_89", "native nvidia_gpu_sm_86"),
            ("nvidia_gpu_sm_90", "jit nvidia_gpu_sm_86"),
            ("nvidia_gpu_sm_80", "no-image null"),
            ("amd_gpu_gfx90a", "native amd_gpu_gfx90a"),
            ("amd_gpu_gfx942", "no-image null"),
        ] {
            assert_eq!(outcomes(&scratch, &file, device), expected, "{device}, {link}");
        }
    }
}

#[test]
fn an_intel_archive_is_known_by_its_content() {
    let scratch = Scratch::default();
    let link = "-shared -Xsycl-target-backend=spir64_gen -device -Xsycl-target-backend=spir64_gen tgllp,dg1";
    let file = stock_link(&case("stamp.cpp"), "-fsycl-targets=spir64_gen,spir64 -DVALUE=1", link);
    assert_eq!(outcomes(&scratch, &file, "intel_gpu_dg1"), "native intel_gpu_dg1");
    assert_eq!(outcomes(&scratch, &file, "intel_gpu_tgllp"), "native intel_gpu_tgllp");
    assert_eq!(outcomes(&scratch, &file, "intel_gpu_pvc"), "jit spir64");
}

#[test]
fn a_placeholder_from_the_link_gives_the_reason_or_gives_way() {
    let scratch = Scratch::default();
    let targets = "-fsycl-targets=intel_gpu_dg1,spir64";
    let object = Dpcpp::default().compile(&case("mixed_fp64.cpp"), &format!("-c {targets}"));
    scratch.icpx_with_fatlink().arg(targets).arg(object).words("-o app").succeeds();
    let on = |device| outcomes(&scratch, Path::new("app"), device);
    assert_eq!(on("intel_gpu_dg1"), "native intel_gpu_dg1, unsupported null");

    scratch.write("better.yaml", "intel_gpu_dg1: {aspects: [gpu, fp64], absent-aspects: []}");
    let mut select = scratch.fatlink();
    select.words("select app --device intel_gpu_dg1 --device-config better.yaml --kernel Third");
    let report = select.succeeds().stdout;
    assert!(report.contains("jit: ") && report.contains("image is a placeholder"), "{report}");
}

#[test]
fn without_a_device_this_machine_is_asked() {
    let (scratch, file) = (Scratch::default(), cpu_images(""));
    let report = scratch.fatlink().words("select --json").arg(&file).succeeds().json();
    assert_eq!(report["kernels"][0]["outcome"], "native");

    let mut bare = scratch.fatlink();
    bare.env("OCL_ICD_VENDORS", "none").env("CUDA_VISIBLE_DEVICES", "").arg("select").arg(&file);
    assert!(bare.exits(1).stderr.starts_with("fatlink: error: No device was found (OpenCL: "));
}

#[test]
fn flags_keys_and_statuses_stay_as_they_are() {
    let scratch = Scratch::default();
    let third = intel("dg1").kernels(&["_ZTS5Third"]).needs(&["fp64"]).placeholder();
    scratch.write("app.o", made_up::object(&[intel("dg1"), third, spirv().kernels(&["late"])]));
    let select = |words: &str, status| scratch.fatlink().arg("select").words(words).exits(status);

    assert_eq!(
        select("app.o --device intel_gpu_dg1", 1).stdout,
        "intel_gpu_dg1: 3 kernels
  native: native code for intel_gpu_dg1
    K
  jit: JIT from SPIR-V for spir64, as no native code fits; targets present: spir64
    late
  unsupported: uses aspect::fp64, which this device does not support (intel_gpu_dg1)
    Third
"
    );
    assert_eq!(
        select("app.o --device intel_gpu_dg1 --kernel K --json", 0).json(),
        json!({"kernels": [{"name": "_ZTS1K", "device": "intel_gpu_dg1", "outcome": "native",
            "target": "intel_gpu_dg1", "reason": "native code for intel_gpu_dg1", "certain": true}]})
    );
    scratch.write("new.yaml", "my_gpu: {extends: intel_gpu_pvc}");
    select("app.o --device my_gpu,intel_gpu_pvc --kernel late --device-config new.yaml", 0);

    assert!(select("app.o --device A707", 2).stderr.contains("did you mean `Arc A770`?"));
    assert!(select("app.o --device intel_gpu_dg", 2).stderr.contains("did you mean"));
    assert!(select("new.yaml --device spir64", 1).stderr.contains("new.yaml: offset 0x0"));
    assert!(select("/bin/sh --device spir64", 1).stderr.contains("holds no SYCL image"));
    assert!(select("app.o --device spir64 --kernel zzz", 1).stderr.contains("no kernel"));
}
