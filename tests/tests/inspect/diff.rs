//! `fatlink diff`.

use fatlink_tests::{Run, Scratch};
use serde_json::{Value, json};

use crate::support::*;

fn diff(scratch: &Scratch, arguments: &str) -> Value {
    scratch.fatlink().words("diff --json").words(arguments).succeeds().json()
}

fn kernels(diff: &Value) -> Value {
    json!([diff["added"], diff["removed"], diff["changed"], diff["undecided"]])
}

#[test]
fn dropping_the_spirv_beside_native_code_changes_no_kernel() {
    let scratch = Scratch::default();
    scratch.write("k.sym", "small\nshared\n");
    for devices in ["pvc", "pvc,dg1"] {
        for (stem, flags) in [("old", ""), ("new", "-DVALUE=2")] {
            spirv(&scratch, stem, flags);
            ocloc(&scratch, stem, "code", &format!("-device {devices}"));
            let wrap = "wrap -kind=sycl -target=spir64_gen -entries=k.sym code -o";
            scratch.fatlink().words(wrap).arg(format!("{stem}.o")).succeeds();
            scratch
                .fatlink()
                .words(&format!("shrink --drop-spirv {stem}.o -o {stem}-less.o"))
                .succeeds();
        }
        assert_eq!(kernels(&diff(&scratch, "old.o old-less.o")), json!([[], [], [], []]));
        assert_ne!(kernels(&diff(&scratch, "old.o new-less.o")), json!([[], [], [], []]));
    }
}

#[test]
fn a_kernel_changes_with_what_it_reaches_and_not_with_its_neighbours() {
    let scratch = Scratch::default();
    for (stem, flags) in [("old", ""), ("new", "-DNEIGHBOUR -DVALUE=2")] {
        spirv(&scratch, stem, flags);
        ocloc(&scratch, stem, &format!("{stem}.gpu"), "-device pvc");
        scratch
            .command("opencl-aot")
            .words(&format!("--device=cpu -march=avx2 -spv={stem}.spv -o={stem}.cpu"))
            .succeeds();
    }
    for kind in ["spv", "gpu"] {
        let forth = diff(&scratch, &format!("old.{kind} new.{kind}"));
        assert_eq!(kernels(&forth), json!([["neighbour"], [], ["shared"], []]));
        assert_eq!(forth["templates"][0]["template"], "neighbour");
        let back = diff(&scratch, &format!("new.{kind} old.{kind}"));
        assert_eq!(kernels(&back), json!([[], ["neighbour"], ["shared"], []]));
    }
    assert_eq!(
        kernels(&diff(&scratch, "old.cpu new.cpu")),
        json!([["neighbour"], [], ["shared"], ["small"]])
    );
    assert_eq!(kernels(&diff(&scratch, "old.cpu old.cpu")), json!([[], [], [], []]));
    ocloc(&scratch, "old", "tuned.gpu", "-device pvc -options -ze-opt-large-register-file");
    assert_eq!(diff(&scratch, "old.gpu tuned.gpu")["changed"], json!(["shared", "small"]));

    let text = scratch.fatlink().words("diff old.spv new.spv").succeeds().stdout;
    assert_holds(&text, &["1 kernel added, 0 removed, 1 changed, 1 unchanged", "Changed\n shared"]);
    let markdown = scratch.fatlink().words("diff old.spv new.spv --markdown").succeeds().stdout;
    assert_holds(&markdown, &["**Added**\n\n- `neighbour`"]);
}

#[test]
fn another_device_list_wins_and_loses_coverage_and_changes_no_kernel() {
    let scratch = Scratch::default();
    spirv(&scratch, "k", "");
    for (version, list) in [("1", "pvc,acm-g10"), ("2", "pvc,bmg-g21")] {
        ocloc(&scratch, "k", "gpu", &format!("-device {list}"));
        library(
            &scratch,
            &format!("v{version}/lib.so"),
            &[("spir64_gen", ("gpu", "small", plain()))],
        );
        wheel(&scratch, &format!("{version}.whl"), &format!("v{version}"));
    }
    let report = diff(&scratch, "1.whl 2.whl --device B580,A770,pvc");
    assert_eq!(kernels(&report), json!([[], [], [], []]));
    let moved = Vec::from_iter(items(&report["devices"]).map(|it| json!([it["won"], it["lost"]])));
    assert_eq!(moved, [json!([["small"], []]), json!([[], ["small"]]), json!([[], []])]);
    let text = scratch.fatlink().words("diff 1.whl v2").succeeds().stdout;
    assert_holds(&text, &["Arc B580 1 0 0 -> 1 1 -> 0", "Lost coverage on some device\n small"]);
}

#[test]
fn structs_of_one_shape_are_one_type_and_other_registers_are_a_change() {
    let scratch = Scratch::default();
    let source = "struct A { long v[3]; }; struct B { long v[3]; }; struct C { long v[4]; };
        kernel void pick(global long *p, struct A a, struct SECOND b) { p[0] = a.v[p[1]] * b.v[p[2]]; }";
    for second in ["A", "B", "C"] {
        spirv_of(&scratch, second, &source.replace("SECOND", second));
    }
    assert_eq!(kernels(&diff(&scratch, "A.spv B.spv")), json!([[], [], [], []]));
    assert_eq!(diff(&scratch, "A.spv C.spv")["changed"], json!(["pick"]));

    ocloc(&scratch, "A", "usual", "-device pvc");
    ocloc(&scratch, "A", "large", "-device pvc -internal_options -cl-intel-256-GRF-per-thread");
    assert_eq!(diff(&scratch, "usual large")["changed"], json!(["pick"]));
    // The kernel is the same, so it does not matter which of them runs.
    assert_eq!(findings(&scratch, "usual large"), NONE);
}
