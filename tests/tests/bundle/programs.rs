//! Real SYCL programs, bundled and then run by the stock runtime.

use fatlink_tests::post_link::{Build, Program};
use fatlink_tests::{Dpcpp, Ran, Run, Scratch, cuda_flag};

use crate::{assert_says, bundle, table};

pub fn build(case: &str, targets: &str) -> Build {
    Program::named(case).build(Dpcpp::default(), targets, "")
}

/// Links the host code with `device.o`, and runs it.
pub fn run(scratch: &Scratch, build: &Build) -> Ran {
    scratch.command("icpx").args(&build.objects).words("device.o -lsycl").succeeds();
    scratch.program("a.out").succeeds()
}

#[test]
fn four_vendors_in_one_command_and_nothing_to_build_the_second_time() {
    let scratch = Scratch::default();
    let [spir, nvidia, amd] =
        ["spir64", "nvidia_gpu_sm_86", "amd_gpu_gfx90a"].map(|it| build("mixed_fp64.cpp", it));
    let command = || {
        let targets =
            "intel_gpu_pvc,intel_gpu_dg1,nvidia_gpu_sm_86,nvidia_gpu_sm_90,amd_gpu_gfx90a";
        let mut command = bundle(&scratch, &format!("--targets {targets} {}", cuda_flag()));
        command.args([&spir, &nvidia, &amd].map(|build| &build.objects[0]));
        command
    };
    let cold = [
        "intel_gpu_pvc 2 0 0",
        "intel_gpu_dg1 1 0 1",
        "nvidia_gpu_sm_86 2 0 0",
        "nvidia_gpu_sm_90 2 0 0",
        "amd_gpu_gfx90a 2 0 0",
        "spir64 2 0 0",
    ];
    assert_eq!(table(&mut command()), cold);
    let first = scratch.read("device.o");

    let ran = command().succeeds();
    assert_says(&ran.stderr, &["intel_gpu_dg1", "fp64", "Third"]);
    assert_says(
        &ran.stdout,
        &["Built  Cached  Left out", "intel_gpu_dg1         0       1         1"],
    );
    assert_says(
        &ran.stdout,
        &["nvidia_gpu_sm_90      0       2", "amd_gpu_gfx90a        0       2"],
    );
    assert!(first == scratch.read("device.o"));

    command().env("FATLINK_CACHE", "off").succeeds();
    assert!(first == scratch.read("device.o"), "the back ends' output is reproducible");

    for (device, outcomes) in [
        ("intel_gpu_pvc", ["native", "native"]),
        ("intel_gpu_dg1", ["native", "unsupported"]),
        ("nvidia_gpu_sm_89", ["native", "native"]),
        ("nvidia_gpu_sm_120", ["jit", "jit"]),
        ("amd_gpu_gfx90a", ["native", "native"]),
        ("intel_gpu_skl", ["jit", "jit"]),
    ] {
        let report =
            scratch.fatlink().words("select device.o --json --device").arg(device).ran().json();
        assert_eq!([0, 1].map(|it| report["kernels"][it]["outcome"].clone()), outcomes, "{device}");
    }
    assert_eq!(run(&scratch, &spir).stdout, spir.stock_output(""));
}

#[test]
fn constants_libraries_and_several_units_print_what_the_stock_link_prints() {
    for (case, compiled_for, targets) in [
        ("spec_constants.cpp", "spir64_x86_64", &["spir64_x86_64", "spir64"][..]),
        ("device_libraries.cpp", "spir64", &["spir64_x86_64", "spir64"]),
        ("units", "spir64", &["spir64"]),
    ] {
        let build = build(&format!("differential/{case}"), compiled_for);
        for target in targets {
            let scratch = Scratch::default();
            let mut bundle = bundle(&scratch, "--no-fallback --compress --targets");
            bundle.arg(target).args(&build.objects).succeeds();
            assert_eq!(run(&scratch, &build).stdout, build.stock_output(""), "{case} {target}");
        }
    }
}

#[test]
fn a_placeholder_gives_the_error_that_jit_gives() {
    let (scratch, build) = (Scratch::default(), build("sub_groups.cpp", "spir64"));
    let rows = table(bundle(&scratch, "--targets spir64_x86_64").args(&build.objects));
    assert_eq!(rows, ["spir64_x86_64 2 0 1", "spir64 3 0 0"]);
    assert_eq!(run(&scratch, &build).stdout, build.stock_output(""));

    let ran = bundle(&scratch, "--strict --targets spir64_x86_64").args(&build.objects).exits(1);
    assert_says(&ran.stderr, &["strict"]);
}

#[test]
fn esimd_is_split_by_the_stock_tool() {
    let (scratch, build) = (Scratch::default(), build("handover/esimd.cpp", "spir64"));
    let mut command = bundle(&scratch, "--targets spir64");
    assert_says(&command.args(&build.objects).exits(1).stderr, &["uses ESIMD", "FATLINK_HANDOVER"]);
    assert_says(&command.env_remove("FATLINK_HANDOVER").succeeds().stderr, &["handing over"]);
    assert_eq!(run(&scratch, &build).stdout, "4.5 0.9\n");
}

#[test]
fn sanitized_code_gets_its_library() {
    let (scratch, build) = (Scratch::default(), build("handover/sanitizer.cpp", "spir64"));
    let mut command = bundle(&scratch, "--targets spir64");
    command.args(&build.objects).env_remove("FATLINK_HANDOVER").succeeds();
    assert_eq!(run(&scratch, &build).stdout, "4.5 0.9\n");
}

#[test]
fn an_older_translator_gets_only_the_extensions_that_it_knows() {
    let dpcpp = Dpcpp("2024.2.1");
    let (scratch, build) =
        (Scratch::with(dpcpp), Program::named("mixed_fp64.cpp").build(dpcpp, "spir64", ""));
    let rows = || table(bundle(&scratch, "--targets spir64").args(&build.objects));
    assert_eq!([rows(), rows()], [["spir64 2 0 0"], ["spir64 0 2 0"]]);
    assert_says(&run(&scratch, &build).stdout, &["Halve -> 4", "Third -> 3"]);
}
