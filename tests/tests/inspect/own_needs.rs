//! What only a kernel's code tells: its own sizes, and the symbols that it lacks.

use fatlink_image_selector::{Device, ErrorKind, Selector};
use fatlink_tests::{Run, Scratch};

use crate::support::*;

const PLAIN: &str = "kernel void plain(global int *p) { p[0] = 2; }";

#[test]
fn a_kernel_of_an_unsplit_image_is_judged_by_its_own_work_group() {
    let scratch = Scratch::default();
    let wide = "__attribute__((reqd_work_group_size(1024, 1, 1))) kernel void wide(global int *p) { p[0] = 1; }";
    spirv_of(&scratch, "k", &format!("{wide}\n{PLAIN}"));
    ocloc(&scratch, "k", "gpu", "-device dg1 -exclude_ir");
    library(&scratch, "stock.so", &[("spir64", ("k.spv", "wide plain", plain()))]);
    scratch.fatlink().words("bundle -q k.bc --split off --targets spir64 -o ours.o").succeeds();
    for file in ["stock.so", "ours.o", "gpu"] {
        assert_eq!(
            findings(&scratch, &format!("{file} --device intel_gpu_dg1")),
            ["unsupported wide"],
            "{file}"
        );
    }
    assert_eq!(findings(&scratch, "stock.so --device intel_gpu_pvc"), NONE);

    // The library agrees, also once it has remembered its answer for the other kernel.
    let [dg1, pvc] = ["intel_gpu_dg1", "intel_gpu_pvc"].map(|name| Device::named(name).unwrap());
    for file in ["stock.so", "ours.o"] {
        let selector = Selector::open(scratch.path(file)).unwrap();
        let runs = |kernel| selector.is_compatible(kernel, &dg1, None);
        assert_eq!(["plain", "wide", "plain"].map(runs), [true, false, true], "{file}");
        assert!(selector.select("plain", &dg1, None).is_ok());
        assert_eq!(selector.select("wide", &dg1, None).unwrap_err().kind(), ErrorKind::Unsupported);
        assert!(selector.is_compatible("wide", &pvc, None));
    }
}

#[test]
fn one_kernels_sub_group_size_stops_its_whole_image_from_building() {
    let scratch = Scratch::default();
    let narrow = "__attribute__((intel_reqd_sub_group_size(8))) kernel void narrow(global int *p) { p[0] = 1; }";
    spirv_of(&scratch, "k", &format!("{narrow}\n{PLAIN}"));
    let compile = "compile -q -spirv_input -file k.spv -device pvc";
    assert_ne!(scratch.command("ocloc").words(compile).ran().status, Some(0));
    assert_eq!(
        findings(&scratch, "k.spv --device intel_gpu_pvc"),
        ["unsupported narrow", "unsupported plain"]
    );
    assert_eq!(findings(&scratch, "k.spv --device intel_gpu_dg1"), NONE);
}

#[test]
fn a_variable_that_nothing_defines_counts_as_a_function_does() {
    let scratch = Scratch::default();
    spirv_of(
        &scratch,
        "k",
        "extern constant int table[4]; kernel void reads(global int *p) { p[0] = table[p[1]]; }",
    );
    library(&scratch, "lib.so", &[("spir64", ("k.spv", "reads", plain()))]);
    for arguments in ["lib.so", "lib.so --device B580"] {
        assert_eq!(findings(&scratch, arguments), ["undefined reads"]);
    }
}
