//! What earlier releases stored and answered, held against this build. The `record` script beside
//! the fixtures made them with each. Flags are pinned in `release.rs`, the Rust and C interfaces
//! in `select/surface.rs`, and the CMake module in `cmake_module.rs`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;

use fatlink_image_selector::{Device, Route, Selector};
use fatlink_tests::{Run, Scratch, fatlink_binary, repository};
use serde_json::Value;

const FIRST: &str = "0.1.0";

fn release(version: &str) -> PathBuf {
    repository().join("tests/fixtures/release").join(version)
}

fn with_stored_files(version: &str) -> Scratch {
    let scratch = Scratch::default();
    scratch.command("cp").arg("-r").arg(release(version).join("stored/.")).arg(".").succeeds();
    scratch
}

/// Each leaf's path with its value, or with its type and no array indices.
fn leaves(value: &Value, path: String, with_values: bool) -> BTreeSet<String> {
    let below = |step: String, value| leaves(value, format!("{path}/{step}"), with_values);
    let index = |index: usize| if with_values { index.to_string() } else { "*".into() };
    match value {
        Value::Object(map) => map.iter().flat_map(|(key, it)| below(key.clone(), it)).collect(),
        Value::Array(items) => {
            let length = with_values.then(|| format!("{path} has {} items", items.len()));
            let items = items.iter().enumerate().flat_map(|(at, it)| below(index(at), it));
            items.chain(length).chain([path.clone()]).collect()
        }
        _ if with_values => [format!("{path} = {value}")].into(),
        Value::Null => [path].into(),
        Value::Bool(_) => [format!("{path}: boolean"), path].into(),
        Value::Number(_) => [format!("{path}: number"), path].into(),
        Value::String(_) => [format!("{path}: string"), path].into(),
    }
}

#[test]
fn the_first_releases_commands_keep_their_statuses_variables_and_reports() {
    repeat_commands(FIRST);
}

#[test]
fn the_second_releases_commands_keep_their_statuses_and_reports() {
    repeat_commands("0.2.0");
}

fn repeat_commands(version: &str) {
    let scratch = with_stored_files(version);
    fs::create_dir(scratch.path("bin")).unwrap();
    symlink(fatlink_binary(), scratch.path("bin/fatlink")).unwrap();
    let commands = fs::read_to_string(release(version).join("commands.txt")).unwrap();
    for line in commands.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (status, command) = line.split_once(' ').unwrap();
        let mut shell = scratch.command("sh");
        shell.arg("-c").arg(format!("PATH=$PWD/bin:$PATH; {command}"));
        shell.env("FATLINK_CACHE_DIR", "cache").exits(status.parse().unwrap());
    }

    for report in fs::read_dir(release(version).join("reports")).unwrap().map(Result::unwrap) {
        let name = report.file_name().into_string().unwrap();
        let [released, now] = [fs::read(report.path()).unwrap(), scratch.read(&name)].map(|text| {
            let value = serde_json::from_slice(&text).unwrap();
            leaves(&value, String::new(), name.ends_with(".same.json"))
        });
        let lost: Vec<_> = released.difference(&now).collect();
        assert!(lost.is_empty(), "{name} has lost {lost:#?}");
    }
}

#[test]
fn a_released_library_loads_on_a_real_device() {
    // Only a process that starts with the toolchain's variables finds the CPU device.
    const IS_CHILD: &str = "FATLINK_TEST_IS_CHILD";
    if std::env::var_os(IS_CHILD).is_none() {
        let scratch = Scratch::default();
        let mut again = scratch.command(std::env::current_exe().unwrap());
        again.args(["--exact", std::thread::current().name().unwrap()]).env(IS_CHILD, "1");
        return assert!(again.succeeds().stdout.contains("1 passed"));
    }
    let mut selector = Selector::open(release(FIRST).join("stored/libkernels.so")).unwrap();
    selector.set_cache_folder(None);
    let pvc = Device::named("intel_gpu_pvc").unwrap();
    assert_eq!(selector.select("_ZTS5Scale", &pvc, None).unwrap().route(), Route::Exact);
    let cpu = Device::probe().unwrap().into_iter().find(|it| it.target() == "spir64_x86_64");
    let cpu = cpu.expect("there is no CPU device");
    assert_eq!(selector.load("_ZTS5Third", &cpu, None).unwrap().choice().route(), Route::Jit);
}

#[test]
fn released_cache_entries_are_evicted_in_their_turn() {
    let scratch = with_stored_files(FIRST);
    let listing = fs::read_dir(scratch.path("cache/back-ends")).unwrap();
    let mut released: Vec<_> = listing.map(|entry| entry.unwrap().path()).collect();
    released.retain(|path| path.extension().is_some_and(|it| it == "entry"));
    assert_eq!(released.len(), 3);
    // One image of both kernels is a new action, whose output does not fit beside the old ones.
    let mut bundle = scratch.fatlink();
    bundle.words("bundle demo.bc --targets spir64 --split off -o new.o");
    bundle.env("FATLINK_CACHE_SIZE", "4100").succeeds();
    assert!(released.iter().any(|path| !path.exists()));
    let counts = &scratch.fatlink().words("cache --json").succeeds().json()["back_ends"];
    assert!(counts["evictions"].as_u64() >= Some(1) && counts["hits"] == 3, "{counts}");
}

#[test]
fn a_released_shims_folder_still_serves_with_its_configuration() {
    let scratch = with_stored_files(FIRST);
    fs::create_dir(scratch.path("shims")).unwrap();
    for line in scratch.text("shims.txt").lines() {
        let (link, target) = line.split_once(' ').unwrap();
        let target = if target == "fatlink" { fatlink_binary() } else { &scratch.path(target) };
        symlink(target, scratch.path("shims").join(link)).unwrap();
    }
    let run = |tool: &str, line| scratch.program(&format!("shims/{tool}")).words(line).succeeds();
    let split = run("sycl-post-link", "-split=kernel -o intel_gpu_pvc,t.table demo.bc");
    assert!(split.stderr.contains("Third") && split.stderr.contains("fp64"), "{split:?}");
    run("llvm-spirv", "-o k.spv demo.bc");
    run("opencl-aot", "-o=cpu.out --device=cpu k.spv");
    run("ocloc", "-output gpu.out -file k.spv -output_no_suffix -spirv_input -device bmg-g21");
    run("clang-offload-wrapper", "-o=all.o -kind=sycl -target=spir64_gen gpu.out");
    let report = scratch.fatlink().words("inspect all.o --json").succeeds().json();
    assert_eq!(report["images"][0]["target"], "intel_gpu_bmg_g21");
}
