//! What a device falls back to must be within its reach, be right, and build.

use fatlink_tests::gpu_driver::{Gpu, kernel_creator};
use fatlink_tests::{Dpcpp, Run, Scratch, case};

use crate::{assert_says, compile_kernels, created};

#[test]
fn no_placeholder_hides_the_fallback_from_a_gpu_that_emulates_fp64() {
    let arc = Gpu::new("acm-g10");
    for flags in [
        &["-fsycl-targets=intel_gpu_acm_g10,spir64"][..],
        &["-fsycl-targets=spir64_gen,spir64", "-Xsycl-target-backend=spir64_gen", "-device dg2"],
    ] {
        let scratch = Scratch::default();
        compile_kernels(&scratch, flags[0]);
        for mut link in [scratch.link(""), scratch.icpx_with_fatlink()] {
            link.args(flags).words("-shared k.o -o k.so").succeeds();
            let mut emulating = arc.create_kernels(&scratch, &["k.so"]);
            assert_eq!(
                created(emulating.env("NEO_FP64_EMULATION", "1")),
                "Plain Third",
                "{link:?}"
            );
            assert_eq!(
                created(&mut arc.without_compiler().create_kernels(&scratch, &["k.so"])),
                "Plain"
            );
            let listed = scratch.fatlink().words("inspect --kernels k.so").succeeds().stdout;
            assert!(
                listed.lines().any(|line| line.contains("placeholder") && line.ends_with("Third")),
                "{listed}"
            );
            let verdicts =
                scratch.fatlink().words("select k.so --device intel_gpu_acm_g10").ran().stdout;
            assert_says(&verdicts, &["unsupported", "fp64"]);
        }
    }
}

#[test]
fn no_placeholder_hides_the_code_of_a_gpu_that_its_list_lacks() {
    let (scratch, targets) = (Scratch::default(), "-fsycl-targets=intel_gpu_pvc,spir64_gen");
    compile_kernels(&scratch, targets);
    let mut link = scratch.link("");
    link.args([targets, "-Xsycl-target-backend=spir64_gen", "-device dg2"]);
    link.words("-shared k.o -o k.so").succeeds();
    let mut check = scratch.fatlink();
    check.words("check k.so --native --device intel_gpu_pvc --kernel Third").succeeds();
    assert_says(&created(&mut Gpu::new("pvc").create_kernels(&scratch, &["k.so"])), &["Third"]);
}

#[test]
fn no_placeholder_hides_another_gpus_code_from_a_kernel_bundle() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "-fsycl-targets=intel_gpu_dg1,intel_gpu_pvc");
    for order in ["intel_gpu_dg1,intel_gpu_pvc", "intel_gpu_pvc,intel_gpu_dg1"] {
        for mut link in [scratch.link(""), scratch.icpx_with_fatlink()] {
            link.arg(format!("-fsycl-targets={order}")).words("-shared k.o -o k.so").succeeds();
            assert_eq!(
                created(&mut Gpu::new("pvc").create_kernels(&scratch, &["k.so"])),
                "Plain Third"
            );
            scratch.fatlink().words("check k.so").succeeds();
            assert_says(
                &scratch.fatlink().words("check k.so --device dg1").exits(1).stdout,
                &["fp64"],
            );
        }
    }
}

#[test]
fn an_unsupported_launch_names_the_aspect_wherever_its_placeholder_stands() {
    for targets in ["intel_gpu_dg1,spir64", "intel_gpu_dg1,intel_gpu_pvc"] {
        let scratch = Scratch::default();
        let object = Dpcpp::default().compile(
            &case("unsupported_launch.cpp"),
            "-c -fsycl-targets=intel_gpu_dg1,intel_gpu_pvc,spir64",
        );
        let bundle = format!("bundle -o k.o --no-fallback --targets {targets}");
        scratch.fatlink().words(&bundle).arg(&object).succeeds();
        scratch.command("icpx").arg(&object).words("k.o -lsycl").succeeds();
        let said = Gpu::new("dg1").command(&scratch, "a.out").succeeds().stdout;
        assert_eq!(said, "Required aspect fp64 is not supported on the device\n", "{targets}");
    }
}

#[test]
fn the_fallback_builds_on_the_cpu_though_a_bare_option_names_a_gpu() {
    let (scratch, targets) = (Scratch::default(), "-fsycl-targets=spir64_gen,spir64");
    compile_kernels(&scratch, targets);
    for (mut link, kernels) in [(scratch.icpx(), ""), (scratch.link(""), "Plain Third")] {
        link.args([targets, "-Xs", "-device pvc -options -cl-mad-enable"]);
        link.words("-shared k.o -o k.so").succeeds();
        assert_eq!(created(scratch.command(kernel_creator()).arg("./k.so")), kernels);
    }
    assert_says(
        &scratch.fatlink().words("inspect --images k.so").succeeds().stdout,
        &["-cl-mad-enable"],
    );
}

#[test]
fn bundle_makes_no_fallback_unasked_of_code_for_one_device() {
    let scratch = Scratch::default();
    let bundle = |flags: &str| {
        let mut command = scratch.knowing_the_tools().fatlink();
        command.words("bundle -o device.o").words(flags).succeeds()
    };
    compile_kernels(&scratch, "-fsycl-targets=spir64_x86_64");
    let ran = bundle("k.o --targets spir64_x86_64");
    assert_says(&ran.stderr, &["no spir64 fallback", "k.o was compiled for spir64_x86_64"]);
    assert!(!ran.stdout.contains("spir64 "), "{}", ran.stdout);

    compile_kernels(&scratch, "-fsycl-targets=intel_gpu_pvc -fsycl-device-only -o k.bc");
    assert_says(&bundle("k.bc --targets intel_gpu_pvc").stderr, &["no spir64 fallback"]);
    compile_kernels(&scratch, "-fsycl-targets=intel_gpu_pvc");
    assert_says(&bundle("k.o --targets intel_gpu_pvc").stderr, &["no spir64 fallback"]);
    assert_says(
        &bundle("k.o --targets spir64").stderr,
        &["warning", "compiled for pvc", "branches"],
    );

    compile_kernels(&scratch, "-fsycl-targets=spir64_gen");
    let ran = bundle("k.o --targets intel_gpu_pvc");
    assert!(ran.stdout.contains("spir64 ") && ran.stderr.is_empty(), "{ran:?}");
}

#[test]
fn a_double_in_one_set_of_virtual_functions_costs_only_the_kernels_that_reach_it() {
    let (scratch, targets) = (Scratch::default(), "-fsycl-targets=intel_gpu_acm_g10");
    let object =
        Dpcpp::default().compile(&case("two_virtual_sets.cpp"), &format!("-c -fPIC {targets}"));
    for mut link in [scratch.link(""), scratch.icpx_with_fatlink()] {
        link.arg(targets).arg(&object).words("-shared -o k.so").succeeds();
        let mut create = Gpu::new("acm-g10").without_compiler().create_kernels(&scratch, &["k.so"]);
        assert_eq!(created(&mut create), "Area MakeSquare", "{link:?}");
    }
}
