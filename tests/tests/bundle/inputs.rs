//! Which inputs serve which targets, and what is said when none does.

use fatlink_tests::{Dpcpp, Run, Scratch, cuda_flag};

use crate::programs::build;
use crate::{assert_says, bundle, codes, holds, sycl_module, table, with_opencl_kernels};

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
fn each_intel_gpu_gets_the_form_that_was_compiled_for_it() {
    let scratch = Scratch::default();
    let source = "#include <sycl/sycl.hpp>
        #if __SYCL_TARGET_INTEL_GPU_PVC__
        #define MARK 0x11111111
        #elif __SYCL_TARGET_INTEL_GPU_DG1__
        #define MARK 0x22222222
        #else
        #define MARK 0x33333333
        #endif
        void run(sycl::queue &q, int *p) { q.single_task([=] { *p = MARK; }); }";
    let flags = "-c -fsycl-targets=spir64,intel_gpu_pvc,intel_gpu_dg1";
    let object = Dpcpp::default().compile(&scratch.write("marks.cpp", source), flags);
    let targets = "--targets intel_gpu_dg1,intel_gpu_pvc,intel_gpu_bmg_g21";
    bundle(&scratch, targets).arg(object).succeeds();
    let mark = |code: &Vec<u8>| [0x11, 0x22, 0x33].into_iter().find(|&it| holds(code, &[it; 4]));
    assert_eq!(Vec::from_iter(codes(&scratch).iter().flat_map(mark)), [0x22, 0x11, 0x33, 0x33]);
}

#[test]
fn a_source_file_of_the_same_name_with_other_kernels_is_not_passed_over() {
    let scratch = Scratch::default();
    scratch.write("a.ll", sycl_module("spir64", "first", 2, "", ""));
    scratch.write("b.ll", sycl_module("spir64_gen", "second", 2, "", ""));
    let rows = table(&mut bundle(&scratch, "a.ll b.ll --targets spir64 --split kernel"));
    assert_eq!(rows, ["spir64 2 0 0"]);
}

#[test]
fn a_mangled_function_comes_from_the_device_libraries_too() {
    let scratch = Scratch::default();
    let (function, text) = ("@_ZSt21__glibcxx_assert_failPKciS0_S0_", "ptr addrspace(4)");
    let call =
        format!("call spir_func void {function}({text} null, i32 1, {text} null, {text} null)");
    let declaration = format!("declare spir_func void {function}({text}, i32, {text}, {text})");
    scratch.write("k.ll", sycl_module("spir64", "checked", 2, &call, &declaration));
    assert_eq!(bundle(&scratch, "k.ll --targets spir64").succeeds().stderr, "");
    assert!(holds(&codes(&scratch)[0], b"__devicelib_assert_fail"));
}

#[test]
fn after_a_hand_over_a_kernel_over_the_argument_limit_is_left_out_alone() {
    let scratch = Scratch::default();
    let wide = "define spir_kernel void @wide(ptr byval([5000 x i8]) %p) #0 { ret void }
        define spir_kernel void @simd() #0 !sycl_explicit_simd !{} { ret void }";
    scratch.write("k.ll", sycl_module("spir64_gen", "small", 2, "", wide));
    scratch.write(
        "c.yaml",
        "intel_gpu_dg1: {aot-toolchain: cp, aot-toolchain-options: '{input} {output}'}",
    );
    let mut command =
        bundle(&scratch, "k.ll --targets intel_gpu_dg1,spir64 --device-config c.yaml");
    let rows = table(command.env_remove("FATLINK_HANDOVER"));
    assert_eq!(rows, ["intel_gpu_dg1 2 0 1", "spir64 3 0 0"]);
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
    scratch.command("ar").words("rc host.a host.o").succeeds();
    scratch.write("missing.yaml", "intel_gpu_pvc: {aot-toolchain: no-such-compiler}");
    for (flags, status, message) in [
        ("absent.bc --targets spir64", 1, "cannot read absent.bc"),
        ("empty.bc --targets spir64", 1, "empty.bc"),
        ("cut.bc --targets spir64", 1, "cut.bc"),
        ("host.o --targets spir64", 1, "host.o: holds no device IR"),
        ("host.a --targets spir64", 1, "host.a: holds no device IR"),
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
