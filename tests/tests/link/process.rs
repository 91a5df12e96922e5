//! Failures, signals and make.

use std::process::Stdio;
use std::time::Duration;
use std::{env, fs};

use fatlink_tests::{OLD_OCLOC, Run, Scratch, fatlink_binary};

use crate::{assert_says, compile_kernels, link, misses};

const TARGET: &str = "-fsycl-targets=intel_gpu_bmg_g21";

/// `k.o` with two kernels, an old `a.out`, and an `ocloc` that first runs `script`.
fn prepare(script: &str) -> (Scratch, std::process::Command) {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", TARGET, &[("Good", "*p = 1;"), ("Bad", "*p = 2;")]);
    scratch.write("a.out", "old");
    fs::create_dir(scratch.path("tmp")).unwrap();
    let real = fatlink_tests::toolchain_part("ocloc").join("bin/ocloc");
    let is_bad = "for word; do [ -f \"$word\" ] && grep -q Bad \"$word\" && bad=1; done";
    let script = script.replace("ROOT", &scratch.root().display().to_string());
    scratch.script(
        "bin/ocloc",
        &format!("#!/bin/sh\n{is_bad}\n{script}\nexec {} \"$@\"", real.display()),
    );
    let mut command = link(&scratch, TARGET);
    let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap();
    let path = env::join_paths([scratch.path("bin")].into_iter().chain(env::split_paths(path)));
    command.words("-shared k.o -fsycl-device-code-split=per_kernel");
    command.env("PATH", path.unwrap()).env("TMPDIR", scratch.path("tmp"));
    (scratch, command)
}

#[test]
fn a_failed_back_end_leaves_the_old_output_and_keeps_what_was_built() {
    let (scratch, mut command) = prepare("[ -n \"$bad\" ] && { echo no way; exit 9; }");
    let said = command.exits(1).stderr;
    assert_says(&said, &["cannot build kernel Bad for intel_gpu_bmg_g21", "no way", "To repeat:"]);
    assert_eq!((scratch.text("a.out"), misses(&scratch)), ("old".into(), 4));
    command.exits(1);
    assert_eq!(misses(&scratch), 5);
}

#[test]
fn an_outage_of_ocloc_is_not_remembered() {
    let (scratch, mut command) = prepare("[ -e ROOT/outage ] && exit 3");
    let flags = "-fsycl-targets=spir64_gen -shared k.o";
    compile_kernels(&scratch, "k", "-fsycl-targets=spir64_gen", &[("One", "*p = 1;")]);
    let path = command.get_envs().find(|(name, _)| *name == "PATH").unwrap().1.unwrap().to_owned();
    command = link(&scratch, flags);
    command.args(["-Xs", "-device tgllp,dg1,dg1"]).env("PATH", path);
    let outage = scratch.write("outage", "");
    command.exits(1);
    fs::remove_file(outage).unwrap();
    command.succeeds();
    let after_outage = scratch.read("a.out");
    command.env("FATLINK_CACHE_DIR", scratch.path("empty")).succeeds();
    assert!(scratch.read("a.out") == after_outage);
}

#[test]
fn a_failed_host_link_leaves_the_old_output_and_a_good_one_names_it_for_make() {
    let (scratch, mut command) = prepare("");
    assert_says(&command.arg("-Wl,--require-defined=absent").exits(1).stderr, &["absent"]);
    assert_eq!(scratch.text("a.out"), "old");
    command.arg("-Wl,-Map=%.map").exits(1);
    assert_eq!(scratch.text("a.out"), "old");
    link(&scratch, TARGET).words("-shared k.o -Wl,-Map=%.map").succeeds();
    assert!(scratch.read("a.out").starts_with(b"\x7fELF"));
    assert_says(&scratch.text("a.out.map"), &["OUTPUT(a.out "]);
    link(&scratch, TARGET).words("-shared k.o -Wl,--dependency-file=a.d").succeeds();
    assert!(
        scratch.read("a.out").starts_with(b"\x7fELF") && scratch.text("a.d").starts_with("a.out: ")
    );
    let names = fs::read_dir(scratch.root()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(names.filter(|name| name.to_string_lossy().contains("fatlink")).count(), 0);
}

#[test]
fn an_interrupted_link_dies_of_the_signal_and_leaves_nothing() {
    let (scratch, mut command) = prepare("[ -n \"$bad\" ] && { touch ROOT/started; sleep 600; }");
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    while !scratch.path("started").exists() {
        assert!(child.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    scratch.command("kill").args(["-TERM", &child.id().to_string()]).succeeds();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&child.wait().unwrap()), Some(15));
    assert_eq!(scratch.text("a.out"), "old");
    assert_eq!(fs::read_dir(scratch.path("tmp")).unwrap().count(), 0);
    let mut names = fs::read_dir(scratch.root()).unwrap().map(|entry| entry.unwrap().file_name());
    assert!(!names.any(|name| name.to_string_lossy().starts_with(".fatlink")));
}

#[test]
fn it_is_a_prefix_in_a_makefile() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", "", &[("One", "*p = 1;"), ("Two", "*p = 2;")]);
    let recipe = format!(
        "{} link icpx -fsycl -fsycl-device-code-split=per_kernel -shared $^ -o $@",
        fatlink_binary().display()
    );
    scratch.write("Makefile", format!("all: a.so b.so\n%.so: k.o\n\t+{recipe}\n"));
    assert_eq!(scratch.command("make").arg("-j3").succeeds().stderr, "");
    assert!(scratch.read("a.so") == scratch.read("b.so"));
}

#[test]
fn an_ocloc_that_is_too_old_for_the_default_options_gets_advice_that_works() {
    let (scratch, target) = (Scratch::default(), "-fsycl-targets=intel_gpu_pvc");
    compile_kernels(&scratch, "k", target, &[("One", "*p = 1;")]);
    scratch.script("old/ocloc", &format!("#!/bin/sh\nexec {OLD_OCLOC} \"$@\""));
    let mut command = link(&scratch, &format!("{target} -shared k.o"));
    let path = command.get_envs().find(|it| it.0 == "PATH").and_then(|it| it.1).unwrap();
    let path = format!("{}:{}", scratch.path("old").display(), path.display());
    let cure = "-ftarget-register-alloc-mode=pvc:default";
    assert_says(&command.env("PATH", path).exits(1).stderr, &["too old", cure]);
    command.arg(cure).succeeds();
}
