//! The C interface under valgrind, with threads and libraries that come and go.

use std::path::Path;

use fatlink_tests::{Run, Scratch};

use crate::constants::general;
use crate::made_up::{self, KERNEL, intel, nvidia, spirv};
use crate::support::*;

const VALGRIND: &str = "--quiet --error-exitcode=9 --leak-check=full --fair-sched=yes \
                        --errors-for-leak-kinds=definite,indirect --show-leak-kinds=definite,indirect";

/// Two libraries that both have `K`.
fn with_libraries() -> Scratch {
    let scratch = Scratch::default();
    let one = [general(intel("pvc")), general(spirv()).kernels(&[KERNEL, "only_in_one"])];
    scratch.write("marker.c", "int marker;");
    for (name, images) in [("one", &one[..]), ("two", &[nvidia("86")])] {
        scratch.write("images.o", made_up::object(images));
        c_program(&scratch, &format!("lib{name}.so"), &[], "-shared marker.c images.o");
    }
    scratch
}

#[test]
fn every_call_answers_rightly_and_leaks_nothing() {
    let scratch = with_libraries();
    c_program(&scratch, "calls", &[&fixture("calls.c")], "");
    let ran = scratch.command("valgrind").words(VALGRIND).arg("./calls").succeeds();
    assert_eq!((&*ran.stdout, &*ran.stderr), ("done\n", ""));
}

#[test]
fn threads_may_ask_while_libraries_and_libfatlink_itself_come_and_go() {
    let scratch = with_libraries();
    c_program(&scratch, "libuser.so", &[&fixture("threads.c")], "-shared -fPIC");
    scratch.command("cc").arg(fixture("plug_in_host.c")).words("-o host").succeeds();
    assert_eq!(scratch.program("host").arg("./libuser.so").succeeds().stdout, "0\n0\n");
    let ran = scratch.command("valgrind").words(VALGRIND).words("./host ./libuser.so").succeeds();
    assert_eq!((&*ran.stdout, &*ran.stderr), ("0\n0\n", ""));
}

#[test]
fn a_warm_query_on_the_process_never_calls_malloc() {
    let scratch = with_libraries();
    let inputs =
        [&fixture("no_malloc.c"), Path::new("-Wl,--no-as-needed"), &scratch.path("libone.so")];
    c_program(&scratch, "no_malloc", &inputs, "");
    assert_eq!(scratch.program("no_malloc").succeeds().stdout, "cold: some\nwarm: none\n");
}

#[test]
fn a_child_answers_whatever_other_threads_were_asking_at_the_fork() {
    let scratch = with_libraries();
    let inputs = [&fixture("forks.c"), Path::new("-Wl,--no-as-needed"), &scratch.path("libone.so")];
    c_program(&scratch, "forks", &inputs, "");
    let sentence = scratch.program("forks").succeeds().stdout;
    assert!(
        sentence.starts_with("On intel_gpu_pvc, 1 of 2 kernels will be compiled"),
        "{sentence}"
    );
}
