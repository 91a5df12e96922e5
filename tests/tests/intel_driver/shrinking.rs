//! What `shrink` and `prune` leave still loads.

use fatlink_tests::gpu_driver::{Api, Gpu};
use fatlink_tests::{Run, Scratch};

use crate::binaries::{with_library, wrap};
use crate::verdicts::selected;
use crate::{APIS, assert_says, compile_kernels, created};

fn shrink(scratch: &Scratch, line: &str) -> std::process::Command {
    let mut command = scratch.fatlink();
    command.words("shrink --level 1 --dpcpp-release 2025.3 -o small.so").words(line);
    command
}

#[test]
fn under_each_flag_a_named_gpu_keeps_its_native_code() {
    let scratch = with_library();
    for name in ["tgllp", "acm-g11", "pvc", "mtl-h", "bmg-g31", "nvl-s"] {
        let (gpu, device) = (Gpu::new(name).without_compiler(), name.replace('-', "_"));
        let before = created(&mut gpu.create_kernels(&scratch, &["all.so"]));
        let named = ["", "--native-only", "--drop-debug-info", "--no-compress"]
            .map(|flag| format!("--device {device} {flag}"));
        for flags in named.iter().map(String::as_str).chain(["", "--drop-spirv"]) {
            shrink(&scratch, &format!("all.so {flags}")).succeeds();
            assert_eq!(
                created(&mut gpu.create_kernels(&scratch, &["small.so"])),
                before,
                "{name} {flags}"
            );
        }
    }
}

#[test]
fn a_named_gpu_keeps_the_spirv_that_its_driver_rebuilds_from() {
    let scratch = with_library();
    for (name, api, kernel) in [
        ("acm-g10", Api::OpenCl, "acm"),
        ("mtl-u", Api::OpenCl, "families"),
        ("ptl-h", Api::LevelZero, "old"),
    ] {
        wrap(&scratch, &format!("-target=spir64_gen -entries={kernel}.sym {kernel}.out"), "one.so");
        let (gpu, device) = (Gpu::new(name).through(api), name.replace('-', "_"));
        shrink(&scratch, &format!("one.so --device {device}")).succeeds();
        assert_eq!(created(&mut gpu.create_kernels(&scratch, &["small.so"])), kernel);

        let refusal =
            shrink(&scratch, &format!("one.so --device {device} --drop-spirv")).exits(1).stderr;
        assert_says(&refusal, &["needs the SPIR-V", "rebuilds"]);
        let said = shrink(&scratch, "one.so --drop-spirv").succeeds().stderr;
        assert_eq!(said.contains("only through Level Zero"), api == Api::OpenCl, "{said}");
        assert_eq!(created(&mut gpu.create_kernels(&scratch, &["small.so"])), "");
        assert_eq!(selected(&scratch, "small.so", &device, api, &["native", "jit"]), "");
    }
}

#[test]
fn other_gpus_keep_what_they_would_compile_under_some_setting() {
    let scratch = with_library();
    wrap(&scratch, "-target=spir64_gen -entries=families.sym families.out", "one.so");
    shrink(&scratch, "one.so --device nvl_s").succeeds();
    assert_eq!(created(&mut Gpu::new("nvl-s").create_kernels(&scratch, &["small.so"])), "families");

    wrap(&scratch, "-target=spir64_gen -entries=pvc.sym pvc.out", "one.so");
    for (flag, when_rebuilding) in [("", "pvc"), ("--drop-spirv", "")] {
        shrink(&scratch, &format!("one.so --device pvc {flag}")).succeeds();
        for api in APIS {
            let mut create = Gpu::new("pvc").through(api).create_kernels(&scratch, &["small.so"]);
            assert_eq!(created(&mut create), "pvc");
            assert_eq!(created(create.env("ONEAPI_PVC_SEND_WAR_WA", "0")), when_rebuilding);
        }
    }

    let targets = "-fsycl-targets=intel_gpu_acm_g10,spir64";
    compile_kernels(&scratch, targets);
    scratch.link("").arg(targets).words("-shared k.o -o k.so").succeeds();
    shrink(&scratch, "k.so --device A770").succeeds();
    let mut create = Gpu::new("acm-g10").create_kernels(&scratch, &["small.so"]);
    assert_eq!(created(create.env("NEO_FP64_EMULATION", "1")), "Plain Third");
}

#[test]
fn a_pruned_fallback_still_tells_the_runtime_what_its_kernel_needs() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "-fsycl-targets=spir64_gen");
    scratch.fatlink().words("bundle k.o --targets intel_gpu_dg1 -o both.o").succeeds();
    scratch.fatlink().words("prune both.o --targets intel_gpu_dg1 -o one.o").succeeds();
    let mut check = scratch.fatlink();
    assert_says(
        &check.words("check one.o --runtime sycl --device dg1").exits(1).stdout,
        &["fp64", "Third"],
    );
}
