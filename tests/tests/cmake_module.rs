//! `cmake/Fatlink.cmake`, in a project that is configured, built and run.

use std::process::Command;

use fatlink_tests::{Run, Scratch, fatlink_binary, repository};

const BUILD: &str = "build tree";

fn configure(scratch: &Scratch, compiler: &str) -> Command {
    let mut cmake = scratch.command("cmake");
    cmake.arg("-S").arg(repository().join("tests/fixtures/cmake")).args(["-B", BUILD]);
    cmake.arg(format!("-DFATLINK_SOURCE={}", repository().display()));
    cmake.arg(format!("-DFATLINK_EXECUTABLE={}", fatlink_binary().display()));
    cmake.arg(format!("-DCMAKE_CXX_COMPILER={compiler}")).arg("-DCMAKE_CXX_COMPILER_WORKS=ON");
    cmake
}

#[test]
fn one_line_turns_fatlink_on_for_a_target_or_for_those_that_use_it() {
    let scratch = Scratch::default();
    configure(&scratch, "icpx").succeeds();
    let build = |target| {
        scratch.command("cmake").args(["--build", BUILD, "--target", target]).succeeds().stderr
    };

    assert!(!build("direct").contains("Lanes<16>"));
    let printed = scratch.program("build tree/direct").succeeds().stdout;
    assert!(printed.contains("sg16 -> 16"), "{printed}");
    // The stock link says "No kernel named".
    assert!(printed.contains("Sub-group size 128 is not supported on the device"), "{printed}");

    let notes = build("inherited");
    assert!(notes.contains("Lanes<16>"), "{notes}");
    for target in ["direct", "inherited"] {
        let command = scratch.text(format!("{BUILD}/CMakeFiles/{target}.dir/link.txt"));
        assert!(command.replace('"', "").contains("fatlink link "), "{command}");
    }
    let rules = scratch.text(format!("{BUILD}/CMakeFiles/compiled.dir/build.make"));
    assert!(
        rules.lines().any(|line| line.contains("fatlink link ") && line.contains(" -c ")),
        "{rules}"
    );
}

#[test]
fn another_compiler_is_refused() {
    let ran = configure(&Scratch::default(), "g++").exits(1);
    assert!(ran.stderr.contains("-DCMAKE_CXX_COMPILER=icpx"), "{ran:?}");
}
