//! Which GPUs take a new image: those that were named, and none of another vendor.

use fatlink_tests::gpu_driver::{Api, on_mesa};
use fatlink_tests::post_link::Program;

use crate::*;

/// With the stock JIT program `a.out`.
fn with_program(dpcpp: Dpcpp) -> Scratch {
    let scratch = Scratch::with(dpcpp);
    let build = Program::named("precompile/launch.cpp").build(dpcpp, "spir64", "-O2");
    fs::copy(build.stock_program(), scratch.path("a.out")).unwrap();
    scratch
}

fn launch_takes_spirv(scratch: &Scratch, gpu: Gpu, program: &str) -> bool {
    let mut command = gpu.command(scratch, program);
    command.arg("submit");
    scratch.compiles_spirv(command)
}

#[test]
fn another_vendors_opencl_gpu_keeps_its_spirv() {
    let scratch = with_program(Dpcpp::default());
    precompile(&scratch, &format!("a.out -o named {B580},intel_gpu_pvc")).succeeds();
    precompile(&scratch, &format!("a.out -o any {B580} --unrestricted")).succeeds();
    for mode in ["launch", "bundle"] {
        for program in ["a.out", "named"] {
            assert_eq!(on_mesa(&scratch, program).arg(mode).succeeds().stdout, "42\n");
        }
        assert_says(&on_mesa(&scratch, "any").arg(mode).ran().stderr, "INVALID_BINARY");
    }
}

#[test]
fn a_launch_takes_the_new_code_wherever_the_report_says_so() {
    let gpus = ["acm-g10", "bmg-g21", "bmg-g31", "ptl-u", "wcl", "nvl-s"];
    let unnamed = [
        ("2024.2.1", &gpus[..]),
        ("2025.1.0", &["bmg-g31", "wcl", "nvl-s"]),
        ("2025.2.0", &["wcl", "nvl-s"]),
        (Dpcpp::default().0, &["wcl", "nvl-s"]),
    ];
    for (release, unnamed) in unnamed {
        let scratch = with_program(Dpcpp(release));

        let report = report(&scratch, &format!("a.out -o new --device {}", gpus.join(",")));
        for (name, tally) in gpus.into_iter().zip(report["devices"].as_array().unwrap()) {
            let stays_jit = unnamed.contains(&name);
            assert_eq!(tally["jit"][0]["reason"] == "unnamed-gpu", stays_jit, "{release} {tally}");
            assert_eq!(
                launch_takes_spirv(&scratch, Gpu::new(name), "new"),
                stays_jit,
                "{release} {name}"
            );
        }
        assert!(launch_takes_spirv(&scratch, Gpu::new("pvc"), "new"), "{release}");
        // Older runtimes ask OpenCL for a device id, which a GPU that is not there lacks.
        if release == Dpcpp::default().0 {
            assert!(!launch_takes_spirv(&scratch, Gpu::new("bmg-g21").through(Api::OpenCl), "new"));
        }
    }
}

#[test]
fn a_file_that_names_no_compiler_is_precompiled_too() {
    let scratch = with_program(Dpcpp::default());
    scratch.command("strip").words("-R .comment a.out").succeeds();
    precompile(&scratch, &format!("a.out -o new {B580} --strict")).succeeds();
    assert!(!launch_takes_spirv(&scratch, Gpu::new("bmg-g21"), "new"));
    assert_eq!(on_mesa(&scratch, "new").succeeds().stdout, "42\n");
}

#[test]
fn unrestricted_code_serves_a_gpu_that_the_runtime_cannot_name() {
    let scratch = with_program(Dpcpp::default());
    let refusal = precompile(&scratch, "a.out -o new --device nvl-s --strict").exits(1);
    assert_says(&refusal.stderr, "--unrestricted");
    precompile(&scratch, "a.out -o new --device nvl-s --strict --unrestricted").succeeds();
    assert!(!launch_takes_spirv(&scratch, Gpu::new("nvl-s"), "new"));
}

#[test]
fn verdicts_know_that_the_oldest_runtime_gives_any_gpu_a_named_ones_image() {
    for (release, is_taken) in [("2024.2.1", true), ("2025.1.0", false)] {
        let scratch = with_program(Dpcpp(release));
        let flags = format!("{B580} --dpcpp-release 2025.1 --no-compress");
        precompile(&scratch, &format!("a.out -o new {flags}")).succeeds();
        assert_eq!(launch_takes_spirv(&scratch, Gpu::new("pvc"), "new"), !is_taken);
        let verdict = scratch.fatlink().words("audit new --device pvc").succeeds().stdout;
        assert_eq!(verdict.contains("inside code for another GPU"), is_taken, "{verdict}");
    }
}

#[test]
fn shrinking_costs_no_gpu_its_kernel_bundles() {
    let named = with_library("-O2 -fsycl-targets=intel_gpu_pvc,intel_gpu_bmg_g21");
    let twins = with_library("-O2");
    precompile(&twins, "lib.so -o lib.so --device pvc").succeeds();
    for scratch in [&named, &twins] {
        for devices in ["", "--device pvc,bmg-g21"] {
            let line = format!("shrink lib.so -o small.so --drop-spirv {devices}");
            assert_says(
                &scratch.fatlink().words(&line).succeeds().stderr,
                "kernel bundles of other GPUs",
            );
            for name in ["pvc", "bmg-g21"] {
                assert_eq!(created(scratch, Gpu::new(name), "small.so"), 3, "{name} {devices}");
            }
        }
    }

    precompile(&twins, &format!("lib.so -o lib.so {B580}")).succeeds();
    let line = "shrink lib.so -o small.so --drop-spirv --device pvc,bmg-g21";
    assert_eq!(twins.fatlink().words(line).succeeds().stderr, "");
    assert_eq!(native(&twins, "small.so"), 3);
    assert_eq!(created(&twins, Gpu::new("pvc").without_compiler(), "small.so"), 3);
}

#[test]
fn the_aspect_that_bars_other_vendors_is_no_need_of_the_kernels() {
    let scratch = with_library("-O2");
    scratch.write("mine.yaml", "intel_gpu_bmg_g21: {aspects: [gpu, fp64]}");
    let mine = format!("{B580} --device-config mine.yaml");
    precompile(&scratch, &format!("lib.so -o new.so {mine}")).succeeds();
    scratch.fatlink().words("shrink new.so -o new.so").words(&mine).succeeds();
    scratch.fatlink().words("check new.so --native").words(&mine).succeeds();
    assert_eq!(native(&scratch, "new.so"), 3);
}

#[test]
fn a_family_is_not_one_gpu() {
    let refusal = precompile(&with_library("-O2"), "lib.so -o new.so --device bmg").exits(2);
    assert_says(&refusal.stderr, "only for one Intel GPU");
}
