//! Placeholders, strict mode and mistakes, which hold alike for the shims, `link` and `bundle`.

use std::process::Command;

use fatlink_image_format::Binary;
use fatlink_tests::{Run, Scratch};

use crate::{assert_says, compile_kernels, has_native, kernels, link, write_kernels};

const GPU: &str = "-fsycl-targets=spir64_gen";
const DG2: &str = "intel_gpu_acm_g10";
const FP64: [(&str, &str); 3] = [
    ("Plain", "*p += 1;"),
    ("Convert", "*(float *)p = ((double *)p)[1];"),
    ("Divide", "((double *)p)[0] /= ((double *)p)[1];"),
];

const WIDE: &str = "struct Big { int values[700]; }; class Wide;
    void run(Big big, int *p) { launch<Wide>([=] { *p = big.values[*p]; }); }";

/// A link of `k.o` through the shims, and the same through `fatlink link`.
fn both_ways(scratch: &Scratch, flags: &[&str]) -> [Command; 2] {
    [scratch.icpx_with_fatlink(), scratch.link("")].map(|mut command| {
        command.words("-shared k.o").args(flags);
        command
    })
}

fn bundle(scratch: &Scratch, flags: &str) -> Command {
    let mut command = scratch.fatlink();
    command.words("bundle -q -o device.o").words(flags);
    command
}

#[track_caller]
fn assert_only_strict_fails(mut command: Command, parts: &[&str]) {
    assert_says(&command.succeeds().stderr, parts);
    assert_says(
        &command.env("FATLINK_STRICT", "1").exits(1).stderr,
        &["strict mode does not allow"],
    );
}

#[test]
fn a_device_list_is_narrowed_and_strict_mode_minds() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", GPU, &[FP64[0], FP64[2]]);
    for devices in ["acm-g10,pvc", "12.55.8,12.60.7", "acm-g12:pvc"] {
        for command in both_ways(&scratch, &[GPU, "-Xs", &format!("-device {devices}")]) {
            assert_only_strict_fails(command, &["left out", "Divide", "aspect fp64"]);
        }
    }
    for mut command in both_ways(&scratch, &[GPU, "-Xs", "-device acm-g10,pvc"]) {
        command.succeeds();
        let has = |device, kernel| has_native(&scratch, "a.out", device, kernel);
        assert!(has(DG2, "Plain") && !has(DG2, "Divide") && has("intel_gpu_pvc", "Divide"));
        assert_says(&command.words("-Xdevice-post-link -strict").exits(1).stderr, &["strict mode"]);
    }
}

#[test]
fn an_image_that_no_listed_device_runs_is_a_placeholder() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", GPU, &[FP64[0], FP64[2]]);
    for mut command in both_ways(&scratch, &[GPU, "-Xs", "-device acm-g10"]) {
        command.succeeds();
        let listed = scratch.fatlink().words("inspect --kernels a.out").succeeds().stdout;
        let has_code = |kernel| listed.lines().any(|it| it.contains("yes") && it.ends_with(kernel));
        assert!(has_code("Plain") && !has_code("Divide") && listed.contains("Divide"), "{listed}");
    }
}

#[test]
fn a_list_is_narrowed_for_needs_that_only_the_properties_state() {
    let scratch = Scratch::default();
    let before = "#ifdef __SYCL_DEVICE_ONLY__\n[[sycl::device_has(sycl::aspect::cpu)]]\n#endif
        void on_cpu(int *p) { *p = 1; }";
    write_kernels(&scratch, "k", before, &[FP64[0], ("Declared", "on_cpu(p);")]);
    scratch.icpx().words("-c -fPIC k.cpp").arg(GPU).succeeds();
    let mut command = link(&scratch, GPU);
    command.args(["-shared", "k.o", "-Xs", "-device pvc,bmg-g21"]);
    assert_only_strict_fails(
        command,
        &["intel_gpu_pvc: left out", "intel_gpu_bmg_g21: left out", "aspect cpu"],
    );
}

#[test]
fn emulated_conversions_keep_a_kernel_and_do_not_cover_arithmetic() {
    let (scratch, emulation) = (Scratch::default(), "-fsycl-fp64-conv-emu");
    compile_kernels(&scratch, "k", &format!("{GPU} {emulation}"), &FP64);
    let check = |file| {
        let has = |device, kernel| has_native(&scratch, file, device, kernel);
        assert!(has(DG2, "Convert") && !has(DG2, "Divide") && has("intel_gpu_pvc", "Divide"));
    };
    for mut command in both_ways(&scratch, &[GPU, emulation, "-Xs", "-device acm-g10,pvc"]) {
        command.succeeds();
        check("a.out");
    }
    bundle(&scratch, "k.o --targets intel_gpu_acm_g10,intel_gpu_pvc").succeeds();
    check("device.o");
}

#[test]
fn full_emulation_keeps_the_kernels_of_the_target_that_it_is_asked_for() {
    let (scratch, targets) = (Scratch::default(), "-fsycl-targets=intel_gpu_acm_g10,intel_gpu_dg1");
    compile_kernels(&scratch, "k", targets, &[FP64[0], FP64[2]]);
    let flags = [targets, "-Xsycl-target-backend=intel_gpu_acm_g10", "-options -ze-fp64-gen-emu"];
    for mut command in both_ways(&scratch, &flags) {
        let said = command.succeeds().stderr;
        assert_says(
            &said,
            &["warning: intel_gpu_acm_g10: kept kernel Divide", "intel_gpu_dg1: left out"],
        );
        assert!(!said.contains("intel_gpu_acm_g10: left out"), "{said}");
        assert!(kernels(&scratch, "a.out").contains("spir64_gen Divide"));
    }
    scratch.write(
        "emulate.yaml",
        "intel_gpu_acm_g10: {aot-toolchain-options: -device acm-g10 -options -ze-fp64-gen-emu}",
    );
    bundle(
        &scratch,
        "k.o --strict --no-fallback --targets intel_gpu_acm_g10 --device-config emulate.yaml",
    )
    .succeeds();
}

#[test]
fn a_raised_argument_limit_keeps_the_kernels_under_it() {
    let (scratch, target) = (Scratch::default(), "-fsycl-targets=intel_gpu_pvc");
    write_kernels(&scratch, "k", WIDE, &[FP64[0]]);
    scratch.icpx().words("-w -c -fPIC k.cpp").arg(target).succeeds();
    let [shims, whole] = both_ways(&scratch, &[target]);
    let bundle = bundle(&scratch, "k.o --no-fallback --targets intel_gpu_pvc");
    // The shims see one target at a time, so they cannot know that no other keeps the kernel.
    for (mut command, output, status) in
        [(shims, "a.out", 0), (whole, "a.out", 1), (bundle, "device.o", 1)]
    {
        let said = command.env("IGC_OverrideOCLMaxParamSize", "4096").succeeds().stderr;
        assert_says(&said, &["kept kernel Wide"]);
        assert!(kernels(&scratch, output).contains("spir64_gen Wide"));
        let said = command.env("IGC_OverrideOCLMaxParamSize", "2500").exits(status).stderr;
        assert_says(&said, &["the limit is 2500"]);
        assert!(status == 1 || !kernels(&scratch, output).contains("spir64_gen Wide"));
    }
}

#[test]
fn a_target_that_an_object_was_not_compiled_for_is_a_fault() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", GPU, &[("OnlyGpu", "*p = 1;")]);
    let flags = [&format!("{GPU},spir64"), "-Xsycl-target-backend=spir64_gen", "-device bmg-g21"];
    for command in both_ways(&scratch, &flags) {
        assert_only_strict_fails(command, &["spir64: k.o was not compiled for", "kernel OnlyGpu"]);
    }
    compile_kernels(&scratch, "both", flags[0], &[("Everywhere", "*p = 2;")]);
    let mut command = link(&scratch, "-shared both.o k.o");
    command.args(flags);
    assert_only_strict_fails(command, &["spir64: k.o was not compiled for", "kernel OnlyGpu"]);

    // The driver adds spir64 by itself here, and nobody asked for it.
    let mut command = link(&scratch, "-shared both.o k.o");
    command.args([GPU, flags[1], flags[2]]).env("FATLINK_STRICT", "1").succeeds();

    let nvidia = format!("-fsycl-targets=nvidia_gpu_sm_86 {}", fatlink_tests::cuda_flag());
    compile_kernels(&scratch, "cuda", &nvidia, &[("OnlyCuda", "*p = 3;")]);
    let command = bundle(&scratch, "cuda.o both.o --targets spir64");
    assert_only_strict_fails(command, &["spir64: cuda.o", "kernel OnlyCuda"]);
}

#[test]
fn a_function_that_nothing_defines_is_one_warning_and_a_fault() {
    let (scratch, targets) = (Scratch::default(), "-fsycl-targets=spir64");
    let before = "__attribute__((sycl_device)) int missing(int);";
    write_kernels(&scratch, "k", before, &[("Calls", "*p = missing(*p);"), FP64[0]]);
    scratch.icpx().words("-c -fPIC k.cpp").succeeds();
    let [shims, whole] = both_ways(&scratch, &[targets]);
    for mut command in [shims, whole, bundle(&scratch, "k.o --targets spir64")] {
        let said = command.succeeds().stderr;
        assert!(said.lines().count() == 1 && !said.contains("Plain"), "{said}");
        assert_only_strict_fails(command, &["function missing(int)", "kernel Calls"]);
    }
}

#[test]
fn a_kernel_that_is_too_big_for_every_target_fails_the_link() {
    let (scratch, both) = (Scratch::default(), "-fsycl-targets=intel_gpu_pvc,spir64_x86_64");
    write_kernels(&scratch, "k", WIDE, &[FP64[0]]);
    scratch.icpx().words("-w -c -fPIC k.cpp").arg(both).succeeds();
    assert_says(
        &link(&scratch, both).words("-shared k.o").succeeds().stderr,
        &["left out kernel Wide"],
    );
    let old = scratch.read("a.out");
    let whole = link(&scratch, "-fsycl-targets=intel_gpu_pvc -shared k.o");
    for mut command in [whole, bundle(&scratch, "k.o --no-fallback --targets intel_gpu_pvc")] {
        assert_says(&command.exits(1).stderr, &["no target keeps kernel Wide", "launch.hpp"]);
    }
    assert!(scratch.read("a.out") == old && !scratch.path("device.o").exists());
}

#[test]
fn each_image_is_compiled_at_the_level_of_its_source() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "slow", &format!("{GPU} -O0"), &[("Slow", "*p = 1;")]);
    compile_kernels(&scratch, "fast", &format!("{GPU} -O2"), &[("Fast", "*p = 2;")]);
    let mut whole = link(&scratch, "-shared slow.o fast.o -o device.o");
    whole.args([GPU, "-Xs", "-device bmg-g21"]);
    for mut command in
        [whole, bundle(&scratch, "slow.o fast.o --no-fallback --targets intel_gpu_bmg_g21")]
    {
        command.succeeds();
        let bytes = scratch.read("device.o");
        // `ocloc` records its options in what it writes.
        let is_unoptimized = |code: &[u8]| code.windows(11).any(|it| it == b"opt-disable");
        let images = Binary::read(&bytes).unwrap().images;
        let levels: Vec<_> = images.iter().map(|it| is_unoptimized(&it.code().unwrap())).collect();
        assert_eq!(levels, [true, false]);
    }
}

#[test]
fn bundle_says_when_there_is_no_kernel_and_follows_the_placement() {
    let scratch = Scratch::default();
    scratch.icpx().arg("-c").arg(fatlink_tests::case("link/functions.cpp")).succeeds();
    assert_only_strict_fails(
        bundle(&scratch, "functions.o --targets spir64"),
        &["no input has a kernel"],
    );

    compile_kernels(&scratch, "k", "", &[FP64[0]]);
    for mut command in
        [bundle(&scratch, "k.o --targets spir64"), link(&scratch, "-fsycl-link k.o -o device.o")]
    {
        for placement in ["ordinary", "note"] {
            command.env("FATLINK_IMAGE_PLACEMENT", placement).succeeds();
            let sections = scratch.command("readelf").words("-SW device.o").succeeds().stdout;
            let notes =
                sections.lines().filter(|it| it.contains(" NOTE ") && !it.contains("gnu")).count();
            assert_eq!(notes > 0, placement == "note", "{sections}");
        }
        assert_says(
            &command.env("FATLINK_IMAGE_PLACEMENT", "far").exits(2).stderr,
            &["FATLINK_IMAGE_PLACEMENT"],
        );
    }
}
