//! libfatlink and the interposer with images for DPC++ 2026, on that release's CPU device.

use fatlink_tests::runtime_2026::{link_for_2026, under_2026};
use fatlink_tests::{Run, Scratch, repository};

use crate::support::*;

fn bundle(scratch: &Scratch, source: &std::path::Path, targets: &str) {
    let mut clang = scratch.command("clang-19");
    clang.words("-target spir64 -cl-std=CL2.0 -O2 -c -emit-llvm -o k.bc").arg(source).succeeds();
    let bundle = "bundle k.bc --dpcpp-release 2026.2 -o k.o --targets";
    scratch.fatlink().words(bundle).words(targets).succeeds();
}

#[test]
fn the_interposer_falls_back_in_front_of_the_2026_runtime() {
    let scratch = Scratch::default();
    let source = scratch.write("k.cl", "kernel void halve(global long *value) { *value /= 2; }");
    scratch
        .write("wide.yaml", "wide: {extends: spir64_x86_64, aot-toolchain-options: -march=avx512}");
    bundle(&scratch, &source, "wide --device-config wide.yaml");
    let host = repository().join("tests/fixtures/releases/launch.cpp");
    link_for_2026(&scratch, &host, "k.o", "launch");
    let mut launch = under_2026(&scratch, "launch");
    launch.envs(WITHOUT_AVX512);
    assert_ne!(launch.ran().stdout, "halve gives 20\n");
    launch.env("LD_PRELOAD", prefix().join("lib/libfatlink_interposer.so"));
    assert_eq!(launch.succeeds().stdout, "halve gives 20\n");
}

#[test]
fn libfatlink_loads_records_of_version_3() {
    let (scratch, example) = (Scratch::default(), repository().join("examples"));
    let sources = ["opencl/main.c", "c/opencl.c"].map(|name| example.join(name));
    c_program(&scratch, "main", &[&sources[0], &sources[1]], "-w -Wl,--no-as-needed -lOpenCL -ldl");
    for (targets, route) in [("spir64", "JIT"), ("spir64_x86_64", "native")] {
        bundle(&scratch, &example.join("opencl/kernels.cl"), targets);
        c_program(&scratch, "libkernels.so", &[], "-shared k.o");
        let output = under_2026(&scratch, "main").arg("./libkernels.so").succeeds().stdout;
        assert_eq!(output, format!("square: {route}\nroot: {route}\n256 of 256 roots are right\n"));
    }
}
