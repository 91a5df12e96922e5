//! Keeping what some devices need of real Intel GPU code, with `shrink` and with `prune`.

use fatlink_image_format::intel_gpu_members;
use fatlink_tests::{Run, Scratch};
use serde_json::json;

use crate::*;

/// `gpu.o` and `big` hold an archive for PVC and DG1, with debug info; `k.spv` is its source.
fn with_archive() -> Scratch {
    let scratch = Scratch::default();
    let mut clang = scratch.stock("clang");
    clang.words(
        "-cc1 -triple spir64 -emit-llvm-bc -O1 -debug-info-kind=limited -dwarf-version=4 -o k.bc",
    );
    clang.arg(fixture("inspect/kernels.cl")).succeeds();
    scratch.stock("llvm-spirv").words("k.bc -o k.spv").succeeds();
    ocloc(&scratch, "pvc,dg1");
    scratch
}

fn ocloc(scratch: &Scratch, devices: &str) {
    let mut ocloc = scratch.command("ocloc");
    ocloc.words(
        "compile -q -spirv_input -file k.spv -output_no_suffix -output k.out -options -g -device",
    );
    ocloc.arg(devices).succeeds();
    scratch.write("k.sym", "shared\nsmall\n");
    scratch
        .fatlink()
        .words("wrap -o gpu.o -kind=sycl -target=spir64_gen -entries=k.sym k.out")
        .succeeds();
    scratch.command("cc").words("-shared gpu.o -o big").succeeds();
}

fn members(scratch: &Scratch, file: &str) -> Vec<(String, Vec<u8>)> {
    let code = &codes(scratch, file)[0];
    let members = intel_gpu_members(code).unwrap().into_iter();
    members.map(|it| (String::from_utf8_lossy(it.name).into(), it.bytes.into())).collect()
}

#[test]
fn an_archive_keeps_the_members_that_the_devices_use_and_others_are_told_what_they_lose() {
    let scratch = with_archive();
    let all = members(&scratch, "big");
    let [pvc, dg1, spirv] = &all[..] else { panic!("{} members", all.len()) };
    for (flags, expected) in [
        ("--device intel_gpu_pvc", vec![pvc, spirv]),
        ("--device dg1 --drop-spirv", vec![dg1]),
        ("--device intel_gpu_bmg_g21 --drop-spirv", vec![spirv]),
        ("--device pvc,intel_gpu_bmg_g21 --drop-spirv", vec![pvc, spirv]),
        ("--drop-spirv", vec![pvc, dg1]),
    ] {
        for input in ["big", "gpu.o"] {
            shrink(&scratch, &format!("{input} -o small {RELEASE} {flags}")).succeeds();
            assert!(members(&scratch, "small").iter().eq(expected.clone()), "{flags}");
        }
    }

    let losses =
        &shrink(&scratch, "big --dry-run --device pvc,bmg_g21 --json").succeeds().json()["losses"];
    assert_eq!(
        losses,
        &json!([{"device": "intel_gpu_dg1", "native_lost": 0, "native_to_jit": 2, "jit_lost": 0}])
    );
    let mut by_product = shrink(&scratch, "big --dry-run --json --device");
    assert_eq!(&by_product.arg("Data Center GPU Max, b580").succeeds().json()["losses"], losses);
    let text = shrink(&scratch, "big -o small --device pvc --drop-spirv").succeeds().stdout;
    assert_says(
        &text,
        "Native code lost, with no other way to run, for 2 kernels on intel_gpu_dg1\n",
    );
    assert_says(&text, "Compiling at run time lost");
    scratch.fatlink().words("check small --device intel_gpu_pvc --native").succeeds();
    scratch.fatlink().words("check small --device intel_gpu_dg1").exits(1);

    let refusal = shrink(&scratch, "big -o none --device nvidia_gpu_sm_86").exits(1).stderr;
    assert_says(&refusal, "big: it holds no code that nvidia_gpu_sm_86 can use");
    assert_says(
        &shrink(&scratch, "big -o none --device intel_gpu_pcv").exits(2).stderr,
        "intel_gpu_pvc",
    );
    assert!(!scratch.path("none").exists());

    // A compressed archive is opened too, and stays compressed.
    shrink(&scratch, &format!("gpu.o -o packed.o {RELEASE}")).succeeds();
    for input in ["gpu.o", "packed.o"] {
        let mut prune = scratch.fatlink();
        let report =
            prune.words("prune --targets intel_gpu_dg1 -o small.o").arg(input).succeeds().stdout;
        assert_says(&report, "kept    intel_gpu_dg1: 1 image\ndropped intel_gpu_pvc: 1 image\n");
        assert!(members(&scratch, "small.o").iter().eq([dg1, spirv]));
        assert!(size(&scratch, "small.o") < size(&scratch, input));
    }
}

#[test]
fn native_only_drops_what_the_devices_would_compile_and_says_so() {
    let scratch = with_archive();
    scratch.write("jit.sym", "portable\n");
    let wrap = "wrap -o jit.o -kind=sycl -target=spir64 -entries=jit.sym k.spv";
    scratch.fatlink().words(wrap).succeeds();
    scratch.command("cc").words("-shared gpu.o jit.o -o both").succeeds();
    let run = |flags| shrink(&scratch, &format!("both -o small {RELEASE} {flags}"));
    assert_eq!(run("--device pvc --drop-spirv").succeeds().stderr, "");
    assert_eq!(codes(&scratch, "small").len(), 2);

    assert_says(
        &run("--device pvc --native-only").succeeds().stderr,
        "intel_gpu_pvc loses 1 kernel that it would have compiled at run time",
    );
    assert_eq!(codes(&scratch, "small").len(), 1, "the runtime would choose a placeholder");
    let [pvc, _, spirv] = &members(&scratch, "big")[..] else { panic!() };
    assert!(members(&scratch, "small").iter().eq([pvc, spirv]));
    assert_says(
        &run("--device pvc,bmg_g21 --native-only").exits(1).stderr,
        "it holds no native code that intel_gpu_bmg_g21 can use",
    );
    run("--native-only").exits(2);
}

#[test]
fn a_binary_without_its_spirv_and_debug_info_is_still_valid_to_intels_decoder() {
    let scratch = with_archive();
    ocloc(&scratch, "pvc");
    let sections = |flags| {
        shrink(&scratch, &format!("big -o small --no-compress {flags}")).succeeds();
        scratch.write("small.bin", &codes(&scratch, "small")[0]);
        assert_says(
            &scratch.command("ocloc").words("validate -file small.bin").succeeds().stdout,
            "Binary is VALID",
        );
        let bytes = scratch.read("small.bin");
        let file = object::File::parse(&*bytes).unwrap();
        use object::{Object, ObjectSection};
        [".text.shared", ".spv", ".debug_info"]
            .map(|name| file.section_by_name(name).unwrap().size())
    };
    let [text, spirv, debug] = sections("");
    assert!(text > 0 && spirv > 0 && debug > 0);
    assert_eq!(sections("--drop-spirv"), [text, 0, debug]);
    assert!(
        matches!(sections("--drop-debug-info"), [same, less, 0] if same == text && less < spirv)
    );
    scratch.write(
        "less.spv",
        fatlink_image_format::embedded_spirv(&scratch.read("small.bin")).unwrap().unwrap(),
    );
    scratch.command("spirv-val").arg("less.spv").succeeds();
}

#[test]
fn a_kernel_with_no_code_for_the_devices_stays_known() {
    let scratch = with_images();
    let line = "wrap -o own.o -kind=sycl -target=spir64 -entries=a.sym a -target=amdgcn b -entries=c.sym -target=amdgcn c";
    scratch.fatlink().words(line).succeeds();
    scratch.command("ar").words("rcs libown.a listener.o own.o").succeeds();
    shrink(&scratch, "libown.a -o libsmall.a --device spir64_x86_64 --no-compress").succeeds();
    scratch.command("cc").words("-Wl,--whole-archive libsmall.a -Wl,--no-whole-archive").succeeds();
    let heard = scratch.program("a.out").succeeds().stdout;
    let images: Vec<_> = heard.lines().filter(|line| line.starts_with("image")).collect();
    assert!(
        matches!(images[..], [jit, other] if jit.contains("code=100000#") && other.contains("code=0#") && other.contains("kernel_c")),
        "{heard}"
    );
}
