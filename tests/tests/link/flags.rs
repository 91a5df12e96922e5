//! Flags whose meaning does not show in the driver's jobs. `link_options` tries all the others.

use std::ffi::OsString;
use std::fs;

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Run, Scratch, fatlink_binary};

use crate::{PRINTED, assert_says, compile_kernels, compile_program, kernels, link, write_kernels};

const NEW_DRIVER: &str = "--offload-new-driver";

#[test]
fn huge_device_code_lies_behind_all_else() {
    for driver in ["", NEW_DRIVER] {
        let scratch = Scratch::default();
        compile_program(&scratch, Dpcpp::default(), driver);
        scratch.command("ar").words("rcs libparts.a library.o functions.o").succeeds();
        link(&scratch, driver).words("-flink-huge-device-code main.o libparts.a").succeeds();
        assert_eq!(scratch.program("a.out").succeeds().stdout, PRINTED);
        let sections = scratch.command("readelf").words("-SW a.out").succeeds().stdout;
        assert_says(sections.split_once(" .bss ").unwrap().1, &["OFFLOAD_DEVICE_CODE"]);
    }
}

#[test]
fn a_verbose_link_shows_the_drivers_banner_and_the_host_link() {
    for driver in ["", NEW_DRIVER] {
        let scratch = Scratch::default();
        compile_kernels(&scratch, "k", driver, &[("One", "*p = 1;")]);
        let said = link(&scratch, driver).words("-v -shared k.o").succeeds().stderr;
        assert_says(&said, &["Selected GCC installation"]);
        let host_link = said.lines().find(|line| line.contains(" -lsycl ")).expect(&said);
        assert_says(host_link, &["ld\" ", " -o a.out ", " -L/"]);
    }
}

#[test]
fn a_missing_temporary_folder_and_a_bad_setting_stop_only_what_needs_them() {
    let (scratch, target) = (Scratch::default(), "-fsycl-targets=intel_gpu_bmg_g21,spir64_x86_64");
    write_kernels(&scratch, "k", "", &[("One", "*p = 1;")]);
    let mut compile = link(&scratch, &format!("{target} -fPIC -c k.cpp"));
    compile.env("TMPDIR", scratch.path("gone")).env("FATLINK_REMOTE_CACHE", "?").succeeds();
    let mut command = link(&scratch, &format!("{target} -shared k.o"));
    command.env("TMPDIR", scratch.path("gone")).succeeds();
    assert_eq!(kernels(&scratch, "a.out").len(), 2);
    let said = command.env("FATLINK_REMOTE_CACHE", "?").exits(1).stderr;
    assert_says(&said, &["FATLINK_REMOTE_CACHE"]);
}

/// The driver's call of `clang-linker-wrapper`, sent to the shim of that name.
fn linker_wrapper(scratch: &Scratch, flags: &str) -> std::process::Command {
    let plan = scratch.icpx().words(NEW_DRIVER).words(flags).arg("-###").succeeds().stderr;
    let words = shlex::split(plan.lines().last().unwrap()).unwrap();
    let shims = scratch.fatlink().arg("shims").succeeds().stdout;
    let mut command = scratch.command(format!("{}/clang-linker-wrapper", shims.trim_end()));
    command.args(&words[1..]);
    command
}

#[test]
fn newer_spellings_of_back_end_options_are_acted_on_or_handed_over() {
    let scratch = Scratch::default();
    let targets = "-fsycl-targets=spir64,spir64_x86_64";
    compile_kernels(&scratch, "k", &format!("{NEW_DRIVER} {targets}"), &[("One", "*p = 1;")]);
    let mut command = linker_wrapper(&scratch, &format!("{targets} -shared k.o"));
    command.arg("--device-compiler=sycl:spir64-unknown-unknown=-cl-denorms-are-zero -DX=1");
    command.arg("--device-linker=sycl:spir64-unknown-unknown=-cl-no-signed-zeros").succeeds();
    let bytes = scratch.read("a.out");
    let images = Binary::read(&bytes).unwrap().images;
    let jit = images
        .iter()
        .map(|image| image.sycl())
        .find(|image| image.target_string == "spir64")
        .unwrap();
    assert_says(&jit.compile_options, &["-cl-denorms-are-zero -DX=1"]);
    assert_says(&jit.link_options, &["-cl-no-signed-zeros"]);

    command.arg("--device-compiler=sycl:spir64_x86_64-unknown-unknown=-march=avx2");
    assert_says(&command.exits(1).stderr, &["-march=avx2", "FATLINK_HANDOVER"]);
}

#[test]
fn one_objects_back_end_options_do_not_reach_another() {
    let (scratch, option) = (Scratch::default(), "-cl-fast-relaxed-math");
    let flags = format!("{NEW_DRIVER} -Xsycl-target-backend {option}");
    compile_kernels(&scratch, "fast", &flags, &[("Fast", "*p = 1;")]);
    compile_kernels(&scratch, "exact", NEW_DRIVER, &[("Exact", "*p = 2;")]);
    for (objects, has_option) in [("fast.o", true), ("fast.o exact.o", false)] {
        link(&scratch, NEW_DRIVER).arg("-shared").words(objects).succeeds();
        for image in Binary::read(&scratch.read("a.out")).unwrap().images {
            assert_eq!(image.sycl().compile_options.contains(option), has_option, "{objects}");
        }
    }
}

#[test]
fn a_device_link_alone_minds_unknown_flags() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", NEW_DRIVER, &[("One", "*p = 1;")]);
    let mut command = linker_wrapper(&scratch, "-fsycl-link k.o -o device.o");
    command.succeeds();
    let flag = "--sycl-dump-device-code=.";
    assert_says(&command.arg(flag).exits(1).stderr, &[flag, "FATLINK_HANDOVER"]);
}

#[test]
fn a_gpu_that_only_the_compiler_knows_goes_to_the_stock_tools() {
    let (scratch, target) = (Scratch::default(), "-fsycl-targets=intel_gpu_pvc");
    compile_kernels(&scratch, "k", target, &[("One", "*p = 1;")]);
    // A driver is a program with the stock tools beside it. This one renames the GPU in its jobs.
    let source = r#"#include <unistd.h>
        int main(int count, char **words) { words[0] = "sh"; execv(SCRIPT, words); }"#;
    let script = r#"#!/bin/sh
        case "$*" in *'-###'*) ;; *) exec icpx "$@" ;; esac
        icpx "$@" 2>&1 | sed 's/"intel_gpu_pvc,/"intel_gpu_future,/' >&2"#;
    scratch.write("future/driver.c", source);
    scratch.write("future/sycl-post-link", "");
    let script = format!("-DSCRIPT={:?}", scratch.script("future/script", script));
    scratch.command("gcc").words("future/driver.c -o future/icpx").arg(script).succeeds();

    let mut command = scratch.fatlink();
    command.words("link future/icpx -fsycl -shared k.o").arg(target);
    let reason = "intel_gpu_future, which the device table lacks";
    assert_says(&command.exits(1).stderr, &[reason, "FATLINK_HANDOVER=never"]);
    let said = command.env_remove("FATLINK_HANDOVER").succeeds().stderr;
    assert_says(&said, &["fatlink: note:", reason, "handing over"]);
    assert!(crate::has_native(&scratch, "a.out", "intel_gpu_pvc", "One"));
}

#[test]
fn cmake_finds_the_same_library_folders_behind_the_launcher() {
    let scratch = Scratch::default();
    let project = "cmake_minimum_required(VERSION 3.21)\nproject(p CXX)\n\
        file(WRITE ${CMAKE_BINARY_DIR}/folders \"${CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES}\")";
    scratch.write("CMakeLists.txt", project);
    let launcher = OsString::from_iter([fatlink_binary().as_os_str(), ";link".as_ref()]);
    let folders = [("stock", OsString::new()), ("ours", launcher)].map(|(build, launcher)| {
        let mut cmake = scratch.command("cmake");
        cmake.env("CXX", "icpx").env("CXXFLAGS", "-fsycl");
        cmake.env("CMAKE_CXX_LINKER_LAUNCHER", launcher).words("-S . -B").arg(build).succeeds();
        fs::read_to_string(scratch.path(build).join("folders")).unwrap()
    });
    assert!(folders[0].contains("/usr/lib") && folders[0] == folders[1], "{folders:?}");
}
