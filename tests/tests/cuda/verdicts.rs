//! What `check`, `audit` and coverage say. `examples/cuda/check` holds the same against the driver.

use fatlink_image_selector::{Coverage, Device};
use fatlink_tests::{Dpcpp, Run, Scratch, repository};
use serde_json::Value;

use crate::*;

fn kinds(findings: &Value) -> Vec<&str> {
    items(findings).map(|finding| finding["kind"].as_str().unwrap()).collect()
}

#[test]
fn nvidias_driver_takes_a_cubin_of_the_family_or_else_the_nearest_ptx() {
    let scratch = Scratch::default();
    library(&scratch, "lib.so", &[cuda_object(CODES, PLAIN)]);
    let devices = ["V100", "T4", "A100", "H100", "B200", "B300", "RTX-5090"];
    let expected = [[0, 0, 3], [2, 0, 1], [0, 3, 0], [3, 0, 0], [3, 0, 0], [3, 0, 0], [0, 3, 0]];
    assert_eq!(fates(&scratch, "lib.so", devices), expected);
    for (name, expected) in devices.into_iter().zip(expected) {
        let coverage =
            Coverage::of_file(scratch.path("lib.so"), Some(&Device::named(name).unwrap())).unwrap();
        assert_eq!(
            [coverage.native(), coverage.jit(), coverage.no_image()].map(|count| count as u64),
            expected
        );
    }
    for command in [
        "check lib.so --device A100",
        "check lib.so --device A100 --native",
        "audit lib.so --device A100",
    ] {
        let text = scratch.fatlink().words(command).ran().stdout;
        assert!(text.contains("PTX 9.2 needs driver 595 (CUDA 13.2)"), "{text}");
    }
}

#[test]
fn the_driver_links_anew_only_if_every_input_has_code_for_the_gpu() {
    let scratch = Scratch::default();
    let portable = "sm_80 compute_80";
    library(&scratch, "all.so", &separately_compiled(portable, portable, "sm_80"));
    library(&scratch, "some.so", &separately_compiled(portable, "sm_80", "sm_80"));
    assert_eq!(fates(&scratch, "all.so", ["T4", "L4", "H100"]), [[0, 0, 3], [3, 0, 0], [0, 3, 0]]);
    library(&scratch, "cubins.so", &separately_compiled("sm_80 sm_90", "sm_80 sm_90", "sm_80"));
    assert_eq!(fates(&scratch, "cubins.so", ["H100"]), [[3, 0, 0]]);
    assert_eq!(fates(&scratch, "some.so", ["L4", "H100"]), [[3, 0, 0], [0, 0, 3]]);
}

#[test]
fn amds_runtime_takes_the_processor_or_its_generic_one_with_the_right_settings() {
    let scratch = Scratch::default();
    library(&scratch, "lib.so", &[hip_object("--offload-compress")]);
    let devices =
        ["MI210", "gfx90a:xnack+", "MI300X", "RX-7900-XTX", "gfx1151", "RX-9070", "MI100"];
    let native = fates(&scratch, "lib.so", devices).map(|[native, ..]| native);
    assert_eq!(native, [3, 3, 3, 3, 3, 0, 0]);
    let source = fatlink_tests::cuda::fixture("kernels.cu");
    library(
        &scratch,
        "xnack.so",
        &[fatlink_tests::cuda::clang_hip("--offload-arch=gfx90a:xnack+", &source)],
    );
    let text = scratch.fatlink().words("check xnack.so --device MI210").exits(1).stdout;
    assert!(text.contains(":xnack+"), "{text}");
    scratch.fatlink().words("check xnack.so --device MI210:xnack+").succeeds();
}

#[test]
fn a_library_with_nothing_for_the_gpu_fails_and_one_with_kernels_for_others_is_warned_of() {
    let scratch = Scratch::default();
    let objects = [lone_kernel("other", "sm_80"), lone_kernel("hopper", "sm_90")];
    library(&scratch, "lib.so", &objects);
    let some = json(&scratch, "check lib.so --device H100");
    assert_eq!((&some["ok"], kinds(&some["warnings"])), (&true.into(), vec!["for-others"]));
    assert_eq!(kinds(&json(&scratch, "check lib.so")["warnings"]), ["for-others"; 2]);
    let nothing = scratch.fatlink().words("check lib.so --device T4").exits(1).stdout;
    assert!(nothing.contains("has nothing for"), "{nothing}");
    // Whoever names a kernel needs it, and so does a program.
    scratch.fatlink().words("check lib.so --device H100 --kernel hopper").succeeds();
    scratch.fatlink().words("check lib.so --device H100 --kernel other").exits(1);
    program(&scratch, "program", "", &objects);
    let report = json(&scratch, "check program --device H100");
    assert_eq!(
        (kinds(&report["problems"]), &report["problems"][0]["kernel"]),
        (vec!["no-image"], &"other".into())
    );
}

#[test]
fn a_package_may_mix_all_three_and_kernels_of_one_name_do_not_clash() {
    let scratch = Scratch::default();
    library(&scratch, "package/cuda.so", &[lone_kernel("other", "sm_90")]);
    library(
        &scratch,
        "package/more.so",
        &[cuda_object("sm_90", "-DALONE -DNAME=other -DFACTOR=3")],
    );
    library(&scratch, "package/hip.so", &[hip_object("")]);
    let sycl = Dpcpp::default().compile(&repository().join("examples/c/kernels.cpp"), "-c -fPIC");
    scratch.icpx().words("-shared -o package/sycl.so").arg(sycl).succeeds();
    assert_eq!(
        fates(&scratch, "package", ["H100", "MI300X", "B580"]),
        [[1, 0, 0], [3, 0, 0], [0, 2, 0]]
    );
    let report = json(&scratch, "check package --device H100");
    assert_eq!((&report["ok"], kinds(&report["warnings"])), (&true.into(), vec!["for-others"; 2]));
    assert_eq!(report["kernel_count"], 2);
    let named = scratch.fatlink().words("check package --device MI300X --kernel other").exits(1);
    assert!(named.stderr.contains("except in code for other vendors"), "{named:?}");
    let audit = json(&scratch, "audit package");
    let mut runtimes =
        Vec::from_iter(items(&audit["files"]).map(|file| file["runtime"].as_str().unwrap()));
    runtimes.sort();
    assert_eq!(
        (runtimes, &audit["host_only_files"]),
        (vec!["cuda", "cuda", "hip", "sycl"], &0.into())
    );
    // A kernel that is named, or was there before, is not left out with its file. Nor is a program.
    scratch.fatlink().words("check package --device H100 --kernel from_ampere").exits(1);
    library(&scratch, "before/cuda.so", &[cuda_object("sm_90", "")]);
    library(&scratch, "before/other.so", &[lone_kernel("other", "sm_90")]);
    let change = json(&scratch, "diff before package --device H100");
    assert_eq!(items(&change["devices"][0]["lost"]).count(), 3, "{change:#}");
    program(&scratch, "program", "", &[lone_kernel("other", "sm_90")]);
    scratch.fatlink().words("check program package/hip.so --device MI300X").exits(1);
    // With no file for its vendor, nothing is left out.
    scratch.fatlink().words("check package/hip.so package/sycl.so --device H100").exits(1);
}
