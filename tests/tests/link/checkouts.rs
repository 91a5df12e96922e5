//! The same sources in another folder, compiled by their full paths as CMake does.

use std::process::Command;

use fatlink_image_format::Binary;
use fatlink_tests::{Run, Scratch};

use crate::{assert_says, misses, write_kernels};

const TARGETS: &str = "-fsycl-targets=spir64_x86_64,spir64";

/// Compiles and links in `folder`, where `ROOT` in `flags` is that folder. Returns the messages.
fn build(scratch: &Scratch, folder: &str, flags: &str, mut link: Command) -> String {
    let root = scratch.path(folder);
    write_kernels(scratch, "k", "", &[("First", "*p = 1;"), ("Second", "*p += 2;")]);
    let source = scratch.write(root.join("k.cpp"), scratch.read("k.cpp"));
    let flags = format!("{TARGETS} -O1 {}", flags.replace("ROOT", root.to_str().unwrap()));
    scratch.icpx().current_dir(&root).words(&flags).words("-c -fPIC").arg(source).succeeds();
    link.current_dir(&root).words(&flags).words("-shared k.o -o k.so").succeeds().stderr
}

#[test]
fn a_second_checkout_runs_no_back_end() {
    let mapped = "-g -ffile-prefix-map=ROOT=.";
    let (whole, shims) = (|it: &Scratch| it.link(""), Scratch::icpx_with_fatlink);
    for (flags, link) in [("", whole as fn(&Scratch) -> Command), (mapped, whole), (mapped, shims)]
    {
        let scratch = Scratch::default();
        build(&scratch, "one", flags, link(&scratch));
        let before = misses(&scratch);
        build(&scratch, "another", flags, link(&scratch));
        assert!(before > 0 && misses(&scratch) == before, "{flags}");

        let library = scratch.read("another/k.so");
        let images = Binary::read(&library).unwrap().images;
        let has_debug_info = |code: &[u8]| code.windows(9).any(|it| it == b"DebugInfo");
        assert_eq!(images.iter().any(|it| has_debug_info(&it.code().unwrap())), flags == mapped);
    }
}

#[test]
fn a_miss_names_the_flag_that_debug_info_needs() {
    let scratch = Scratch::default();
    build(&scratch, "one", "-g", scratch.link(""));
    let said = build(&scratch, "another", "-g", scratch.link("--explain-misses"));
    assert_says(
        &said,
        &["its input changed; its debug info names this checkout", "-ffile-prefix-map"],
    );
}
