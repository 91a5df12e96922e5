//! `scripts/demo`, with everything installed and with parts missing.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use fatlink_tests::post_link::Listing;
use fatlink_tests::{OLD_OCLOC, Run, Scratch, fatlink_binary, repository, toolchain_part};

use crate::assert_mentions;

/// The script, with a `PATH` that has every program but the `hidden` ones.
fn demo(scratch: &Scratch, hidden: &[&str]) -> Command {
    let bin = scratch.path("bin");
    fs::create_dir(&bin).unwrap();
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap()).collect();
    for program in folders.iter().flat_map(fs::read_dir).flatten().flatten() {
        let link = bin.join(program.file_name());
        if !hidden.iter().any(|name| link.ends_with(name)) && !link.is_symlink() {
            symlink(program.path(), link).unwrap();
        }
    }
    let mut demo = scratch.command(repository().join("scripts/demo"));
    demo.env("PATH", bin).env("FATLINK", fatlink_binary()).env_remove("LD_LIBRARY_PATH");
    demo
}

const RESULTS: [&str; 3] =
    ["Halve: 9 -> 4.5\n", "Third: 9 -> 3\n", "OnGpuOnly: Required aspect gpu is not supported"];

#[test]
fn it_builds_runs_and_shows_what_was_filtered() {
    let scratch = Scratch::default();
    let ran = demo(&scratch, &[]).succeeds();
    assert_mentions(&ran.stdout, &RESULTS);
    assert_mentions(&ran.stdout, &["intel_gpu_pvc", "nvidia_gpu_sm_86", "PLACEHOLDERS"]);
    assert_mentions(&ran.stderr, &["Third", "intel_gpu_dg1", "fp64"]);
    assert!(!ran.stdout.contains("Left out"), "{}", ran.stdout);
    assert!(!ran.stdout.contains("Build succeeded"), "{}", ran.stdout);
    assert!(ran.stderr.lines().all(|line| line.starts_with("fatlink: note:")), "{}", ran.stderr);
}

#[test]
fn without_ocloc_it_leaves_out_the_intel_gpus() {
    let scratch = Scratch::default();
    fs::create_dir(scratch.path("toolchain")).unwrap();
    for part in ["dpcpp-2025.3.2", "cuda"] {
        symlink(toolchain_part(part), scratch.path("toolchain").join(part)).unwrap();
    }
    let mut demo = demo(&scratch, &["ocloc", "apt-get"]);
    let ran = demo.env("FATLINK_TOOLCHAIN", scratch.path("toolchain")).succeeds();
    assert_mentions(&ran.stdout, &RESULTS);
    assert_mentions(&ran.stdout, &["Left out: the Intel GPU targets", "intel-opencl-icd"]);
}

#[test]
fn it_works_with_the_old_ocloc_that_it_names() {
    let scratch = Scratch::default();
    fs::create_dir(scratch.path("toolchain")).unwrap();
    symlink(toolchain_part("dpcpp-2025.3.2"), scratch.path("toolchain/dpcpp-2025.3.2")).unwrap();
    let mut demo = demo(&scratch, &["ocloc", "apt-get", "micromamba", "mamba", "conda"]);
    symlink(OLD_OCLOC, scratch.path("bin/ocloc")).unwrap();
    let ran = demo.env("FATLINK_TOOLCHAIN", scratch.path("toolchain")).succeeds();
    assert_mentions(&ran.stdout, &RESULTS);
    assert_mentions(&ran.stdout, &["intel_gpu_pvc", "pvc:default"]);
}

#[test]
fn without_a_conda_client_it_splits_the_checked_in_module() {
    let scratch = Scratch::default();
    let mut demo = demo(&scratch, &["micromamba", "mamba", "conda", "icpx"]);
    let ran = demo.env("FATLINK_TOOLCHAIN", scratch.path("empty")).succeeds();
    assert_mentions(&ran.stderr, &["Third", "intel_gpu_dg1", "fp64"]);
    assert_mentions(&ran.stdout, &["[Code|Properties|Symbols]", "Left out", "micromamba"]);
}

#[test]
fn the_checked_in_module_matches_its_source() {
    let defined = |name| Listing::of(&repository().join("examples").join(name)).unwrap().defined;
    assert_eq!(defined("demo.bc"), defined("demo.ll"));
    assert_eq!(defined("demo.bc").len(), 2);
}
