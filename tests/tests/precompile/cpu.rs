//! Code for one processor costs no other its fallback.

use std::arch::is_x86_feature_detected as has;

use fatlink_tests::post_link::{Build, Program};
use fatlink_tests::{Dpcpp, Run, Scratch};

use crate::precompile;

/// Writes `a.out`: the stock program with native code for `march`.
fn precompiled(build: &Build, march: &str) -> Scratch {
    let scratch = Scratch::with(build.dpcpp);
    let entry = format!("mine: {{extends: spir64_x86_64, aot-toolchain-options: -march={march}}}");
    let mut command = precompile(&scratch, "-o a.out --device mine");
    command.env("FATLINK_DEVICE_CONFIG", scratch.write("mine.yaml", entry));
    assert_eq!(command.arg(build.stock_program()).succeeds().stderr, "");
    scratch
}

/// Whether `a.out` needs the driver's compiler. It must print what the stock program does.
fn compiles(scratch: &Scratch, build: &Build) -> bool {
    assert_eq!(scratch.program("a.out").succeeds().stdout, build.stock_output(""));
    scratch.compiles_spirv(scratch.program("a.out"))
}

#[test]
fn a_processor_takes_the_code_that_it_can_run_and_compiles_the_spirv_for_any_other() {
    let build = Program::named("mixed_fp64.cpp").build(Dpcpp::default(), "spir64", "");
    let levels = [("avx", has!("avx")), ("avx2", has!("avx2")), ("avx512", has!("avx512vl"))];
    for (march, is_native) in levels {
        assert_eq!(compiles(&precompiled(&build, march), &build), !is_native, "{march}");
    }
    // No processor takes both.
    assert!(
        ["icx", "gnr"].map(|march| compiles(&precompiled(&build, march), &build)).contains(&true)
    );
}

/// Code for Ice Lake servers runs on no later processor, so one of the two is foreign here.
fn foreign_march() -> &'static str {
    if has!("avx512fp16") { "icx" } else { "spr" }
}

#[test]
fn every_runtime_passes_over_hidden_code() {
    for release in ["2024.2.1", "2025.1.0", "2025.2.0"] {
        let build = Program::named("tour.cpp").build(Dpcpp(release), "spir64", "-O2");
        assert!(compiles(&precompiled(&build, foreign_march()), &build), "{release}");
    }
}

#[test]
fn the_guard_outlives_other_edits_and_counts_in_verdicts() {
    for flags in ["", "-fPIE -pie"] {
        let build = Program::named("mixed_fp64.cpp").build(Dpcpp::default(), "spir64", flags);
        let scratch = precompiled(&build, foreign_march());
        scratch.command("strip").arg("a.out").succeeds();
        scratch.fatlink().words("shrink a.out -o a.out").succeeds();
        scratch.command("patchelf").words("--add-rpath /opt/a/long/path a.out").succeeds();
        assert!(compiles(&scratch, &build), "{flags}");

        scratch.write("old.yaml", "old: {extends: spir64_x86_64, instruction-set: avx2}");
        for (demand, status) in [("", 0), ("--native", 1)] {
            let mut check = scratch.fatlink();
            check.env("FATLINK_DEVICE_CONFIG", "old.yaml").words("check a.out --device old");
            check.words(demand).exits(status);
        }
    }
}
