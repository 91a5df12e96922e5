//! `fatlink check`.

use fatlink_image_format::PropertySets;
use fatlink_tests::{Run, Scratch};
use serde_json::json;

use crate::support::*;

#[test]
fn two_libraries_that_define_a_kernel_differently_clash() {
    let scratch = Scratch::default();
    for value in [1, 2] {
        let output = format!("-shared -o {value}.so");
        scratch.icpx().words(&output).arg(stamp_object(value, "")).succeeds();
    }
    let text = scratch.fatlink().words("check 1.so 2.so").exits(1).stdout;
    assert_holds(&text, &["1.so and 2.so: kernel Stamp: the two define it differently"]);
    let mut report = scratch.fatlink().words("check 1.so 2.so --json").exits(1).json();
    assert!(report["problems"][0]["reason"].take().is_string());
    let problem = json!({"kind": "clash", "files": ["1.so", "2.so"], "kernel": "_ZTS5Stamp",
                         "device": null, "reason": null});
    assert_eq!(
        report,
        json!({"ok": false, "kernel_count": 2, "problems": [problem], "warnings": []})
    );
    scratch.write("copy.so", scratch.read("1.so"));
    assert_eq!(findings(&scratch, "1.so copy.so"), NONE);
}

#[test]
fn a_kernel_is_compared_by_what_it_reaches_and_not_by_its_neighbours() {
    let scratch = Scratch::default();
    let variants = [("base", ""), ("crowded", "-DNEIGHBOUR"), ("changed", "-DNEIGHBOUR -DVALUE=2")];
    for (stem, flags) in variants {
        spirv(&scratch, stem, flags);
        ocloc(&scratch, stem, &format!("{stem}.gpu"), "-device pvc");
        let line = format!("--device=cpu -march=avx2 -spv={stem}.spv -o={stem}.cpu");
        scratch.command("opencl-aot").words(&line).succeeds();
    }
    spirv(&scratch, "debug", "-debug-info-kind=limited -dwarf-version=4");
    assert_eq!(findings(&scratch, "base.spv debug.spv"), NONE);
    assert_eq!(findings(&scratch, "base.spv crowded.gpu"), NONE);
    for kind in ["spv", "gpu"] {
        assert_eq!(findings(&scratch, &format!("base.{kind} crowded.{kind}")), NONE);
        assert_eq!(findings(&scratch, &format!("base.{kind} changed.{kind}")), ["clash shared"]);
    }
    assert_eq!(findings(&scratch, "base.cpu crowded.cpu --kernel small"), ["possible-clash small"]);
    assert_eq!(findings(&scratch, "crowded.cpu changed.cpu --kernel shared"), ["clash shared"]);
}

#[test]
fn a_kernel_compiled_for_fewer_targets_than_the_link_is_pointed_out() {
    let scratch = Scratch::default();
    let mut link = scratch.icpx();
    link.words("-shared -o stamp.so -fsycl-targets=spir64_gen,spir64");
    link.args(["-Xsycl-target-backend=spir64_gen", "-device dg1"]);
    link.arg(stamp_object(1, "-fsycl-targets=spir64_gen")).succeeds();
    let text = scratch.fatlink().words("check stamp.so").succeeds().stdout;
    assert_holds(&text, &["warning: stamp.so: kernel Stamp: it has no spir64 image"]);
    for device in ["spir64", "spir64_x86_64"] {
        let problems = findings(&scratch, &format!("stamp.so --device {device}"));
        assert_eq!(problems, ["no-image _ZTS5Stamp"]);
    }
    assert_eq!(findings(&scratch, "stamp.so --device intel_gpu_dg1 --native"), NONE);
}

#[test]
fn every_kernel_must_run_on_every_device_and_natively_if_asked() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    ocloc(&scratch, "k", "dg1", "-device dg1");
    let jit = [
        ("k.spv", "small", PropertySets::default()),
        ("k.spv", "shared", for_target("", &[6], false)),
    ];
    table(&scratch, "jit", &jit);
    let gpu = [("small", &[][..], false), ("shared", &[6], true)]
        .map(|(kernel, needs, stub)| ("dg1", kernel, for_target("intel_gpu_dg1", needs, stub)));
    table(&scratch, "gpu", &gpu);
    let inputs = "-target=spir64 -batch jit.table -kind=sycl -target=spir64_gen -batch gpu.table";
    stock_object(&scratch, "fat", inputs);

    let on = |arguments: &str| findings(&scratch, &format!("fat.o {arguments}"));
    assert_eq!(on(""), NONE);
    assert_eq!(on("--device intel_gpu_pvc,spir64_x86_64"), NONE);
    assert_eq!(on("--device intel_gpu_pvc --native"), ["jit small", "jit shared"]);
    assert_eq!(on("--device intel_gpu_pvc --device intel_gpu_dg1"), ["unsupported shared"]);
    assert_eq!(on("--device intel_gpu_dg1 --native --kernel small"), NONE);
    assert_eq!(on("--device nvidia_gpu_sm_86"), ["no-image small", "no-image shared"]);
    let text = scratch.fatlink().words("check fat.o --device intel_gpu_dg1").exits(1).stdout;
    assert_holds(&text, &["fat.o: kernel shared on intel_gpu_dg1:", "fp64", "failed: 1 problem"]);
    scratch.command("ar").words("rcT thin.a fat.o").succeeds();
    for (file, dg1, pvc) in [
        ("thin.a", &["unsupported shared"][..], &["jit small", "jit shared"][..]),
        ("gpu.table", &["unsupported shared"], &["no-image small", "no-image shared"]),
        ("dg1 --kernel small", &[], &["jit small"]),
        ("k.spv --kernel small", &["jit small"], &["jit small"]),
    ] {
        assert_eq!(findings(&scratch, &format!("{file} --native --device intel_gpu_dg1")), dg1);
        assert_eq!(findings(&scratch, &format!("{file} --native --device intel_gpu_pvc")), pvc);
    }
    scratch.write("old/fat.o", scratch.read("fat.o"));
    assert_eq!(on("old/fat.o --device intel_gpu_dg1"), ["unsupported shared"; 2]);
    assert_holds(&refusal(&scratch, "check fat.o --kernel Absent"), &["Absent"]);
    scratch.fatlink().words("check fat.o --native").exits(2);
    let unknown = scratch.fatlink().words("check fat.o --device intel_gpu_pcv").exits(2);
    assert_holds(&unknown.stderr, &["intel_gpu_pvc"]);
}
