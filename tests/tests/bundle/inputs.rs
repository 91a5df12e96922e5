//! Which inputs serve which targets, and what is said when none does.

use fatlink_tests::{Run, Scratch, cuda_flag};

use crate::programs::build;
use crate::{assert_says, bundle, table, with_opencl_kernels};

#[test]
fn one_translation_serves_every_intel_target_and_a_placeholder_needs_no_run() {
    let scratch = with_opencl_kernels();
    scratch.write(
        "copy.yaml",
        "intel_gpu_skl: {aot-toolchain: cp, aot-toolchain-options: '{input} {output}'}\n\
        intel_gpu_dg1: {aot-toolchain: cp, aot-toolchain-options: '-f {input} {output}'}",
    );
    let flags = "k.bc --split kernel --device-config copy.yaml --targets intel_gpu_skl,intel_gpu_dg1,intel_gpu_skl";
    let rows = table(&mut bundle(&scratch, flags));
    assert_eq!(rows, ["intel_gpu_skl 4 0 0", "intel_gpu_dg1 3 0 1", "spir64 4 0 0"]);
    let cache = scratch.fatlink().words("cache --json").succeeds().json();
    assert_eq!([&cache["back_ends"]["misses"], &cache["back_ends"]["hits"]], [4 + 4 + 3, 0]);
}

#[test]
fn textual_ir_from_another_compiler_is_taken() {
    let scratch = Scratch::default();
    let kernel = "define ptx_kernel void @twice(ptr %p) {\n %x = load float, ptr %p\n \
                  %y = fadd float %x, %x\n store float %y, ptr %p\n ret void\n}";
    scratch.write("twice.ll", format!("target triple = \"nvptx64-nvidia-cuda\"\n{kernel}"));
    let flags = format!("twice.ll --targets nvidia_gpu_sm_75 {}", cuda_flag());
    assert_eq!(table(&mut bundle(&scratch, &flags)), ["nvidia_gpu_sm_75 1 0 0"]);
    assert_says(&scratch.fatlink().words("inspect device.o").succeeds().stdout, &["cubin sm_75"]);
}

#[test]
fn of_a_source_compiled_twice_each_target_takes_the_form_that_suits_it() {
    let scratch = Scratch::default();
    let [jit, aot] =
        ["spir64", "spir64_x86_64"].map(|it| build("differential/spec_constants.cpp", it));
    let mut command = bundle(&scratch, "--targets spir64_x86_64");
    let refusal = command.args(&jit.objects).exits(1).stderr;
    assert_says(&refusal, &["was compiled for JIT", "-fsycl-targets=spir64_x86_64 instead"]);
    assert_eq!(command.args(&aot.objects).succeeds().stderr, "");
}

#[test]
fn every_target_that_is_ruled_out_says_what_to_compile() {
    let scratch = Scratch::default();
    let mut command = bundle(&scratch, "--targets nvidia_gpu_sm_80,intel_gpu_pvc,amd_gpu_gfx90a");
    let ran = command.args(build("mixed_fp64.cpp", "nvidia_gpu_sm_86").objects).exits(1);
    assert_says(
        &ran.stderr,
        &[
            "was compiled for sm_86; compile with icpx -fsycl -fsycl-targets=nvidia_gpu_sm_80",
            "intel_gpu_pvc: no input is SPIR code; compile with icpx -fsycl -fsycl-targets=spir64_gen",
            "amd_gpu_gfx90a: no input is AMDGCN code",
        ],
    );
}

#[test]
fn bad_input_gets_one_line_and_leaves_the_old_output() {
    let scratch = with_opencl_kernels();
    scratch.write("device.o", "old");
    scratch.write("empty.bc", "");
    scratch.write("cut.bc", &scratch.read("k.bc")[..1000]);
    scratch.write("host.c", "int one(void) { return 1; }");
    scratch.stock("clang").words("-c host.c").succeeds();
    scratch.stock("clang").words("-c -emit-llvm host.c").succeeds();
    scratch.write("missing.yaml", "intel_gpu_pvc: {aot-toolchain: no-such-compiler}");
    for (flags, status, message) in [
        ("absent.bc --targets spir64", 1, "cannot read absent.bc"),
        ("empty.bc --targets spir64", 1, "empty.bc"),
        ("cut.bc --targets spir64", 1, "cut.bc"),
        ("host.o --targets spir64", 1, "host.o: holds no device IR"),
        ("host.bc --targets spir64", 1, "host.bc: its triple is \"x86_64"),
        ("device.o --targets spir64", 2, "none of the inputs"),
        ("k.bc --targets intel_gpu_pcv", 2, "did you mean `intel_gpu_pvc`"),
        ("k.bc --targets spir64_gen", 1, "it names no GPU"),
        ("k.bc --targets native_cpu", 1, "link them with icpx"),
        ("k.bc --targets intel_gpu_pvc --device-config missing.yaml", 1, "no-such-compiler"),
    ] {
        let ran = bundle(&scratch, flags).exits(status);
        assert!(
            ran.stderr.lines().count() == 1 && ran.stderr.contains(message),
            "{flags}: {ran:?}"
        );
        assert_eq!(scratch.text("device.o"), "old");
    }
    let ran = scratch.fatlink().words("bundle k.bc --targets spir64 -o absent/k.o").exits(1);
    assert_says(&ran.stderr, &["cannot write absent/k.o"]);
}
