//! The options that back ends get, which must have the effect of the driver's.

use fatlink_image_format::Binary;
use fatlink_tests::post_link::Program;
use fatlink_tests::{Dpcpp, Run, Scratch, cuda_flag};

use crate::{bundle, codes, sycl_module, table};

const DEBUG_INFO: &str = r#"!llvm.dbg.cu = !{!0}
    !llvm.module.flags = !{!2}
    !0 = distinct !DICompileUnit(language: DW_LANG_C_plus_plus_14, file: !1, emissionKind: FullDebug)
    !1 = !DIFile(filename: "k.cpp", directory: "/")
    !2 = !{i32 2, !"Debug Info Version", i32 3}"#;

/// What `ocloc` gets for PVC and for DG1, what `opencl-aot` gets, and the options for JIT.
fn options(level: u8, rest: &str, flags: &str) -> Vec<String> {
    let scratch = Scratch::default();
    scratch.script("stock/ocloc", "#!/bin/sh\nout=$2; shift 6; printf '[%s]' \"$@\" > $out");
    scratch.script(
        "stock/opencl-aot",
        "#!/bin/sh\nout=${1#-o=}; shift 2; printf '[%s]' \"$@\" > $out",
    );
    scratch.write("own.yaml", "intel_gpu_dg1: {aot-toolchain-options: -device dg1 -options -own}");
    scratch.write("k.ll", sycl_module("spir64", "k", level, "", rest));
    let mut command = bundle(&scratch, "k.ll --targets intel_gpu_pvc,intel_gpu_dg1,spir64_x86_64");
    command.words("--device-config own.yaml").words(flags);
    command.env("FATLINK_STOCK_DIR", scratch.path("stock")).succeeds();

    let object = scratch.read("device.o");
    let jit = Binary::read(&object).unwrap().images[3].sycl().compile_options.to_string();
    let native = codes(&scratch).into_iter().take(3).map(|code| String::from_utf8(code).unwrap());
    native.chain([jit]).collect()
}

#[test]
fn intel_back_ends_get_what_the_driver_gives_them() {
    let registers = "-ze-intel-enable-auto-large-GRF-mode";
    let expected = [
        &format!("[-device][pvc][-options][{registers}]"),
        "[-device][dg1][-options][-own]",
        "[image.spv]",
        &format!("-ftarget-register-alloc-mode=pvc:{registers}"),
    ];
    assert_eq!(options(2, "", ""), expected);

    let gpu = "-g -cl-opt-disable -ze-fp32-correctly-rounded-divide-sqrt";
    let expected = [
        &format!("[-device][pvc][-options][{gpu} {registers}]"),
        &format!("[-device][dg1][-options][{gpu} -own]"),
        "[image.spv][--bo=-g -cl-opt-disable]",
        &format!("-g {} -foffload-fp32-prec-div -foffload-fp32-prec-sqrt", expected[3]),
    ];
    assert_eq!(options(0, DEBUG_INFO, "--precise-div-sqrt"), expected);
}

#[test]
fn nvidia_code_builds_with_each_kind_of_debug_info() {
    for flags in ["-g -O0", "-g -O2"] {
        let (scratch, target) = (Scratch::default(), "nvidia_gpu_sm_86");
        let build = Program::named("mixed_fp64.cpp").build(Dpcpp::default(), target, flags);
        let mut command = bundle(&scratch, &format!("--targets {target} {}", cuda_flag()));
        assert_eq!(table(command.args(&build.objects)), ["nvidia_gpu_sm_86 2 0 0"], "{flags}");
    }
}
