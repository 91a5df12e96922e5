//! `fatlink link`, and the rules for what is left out on every way into a link.

mod checkouts;
mod clashes;
mod devices;
mod flags;
mod incremental;
mod left_out;
mod members;
mod outputs;
mod process;
mod vendors;
mod ways;
mod wrappers;

use std::collections::BTreeSet;
use std::process::Command;

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Run, Scratch, case};

/// What `link/main.cpp` prints.
const PRINTED: &str = "42 7\n";

/// Puts `main.o`, `library.o` and `functions.o` into `scratch`.
fn compile_program(scratch: &Scratch, dpcpp: Dpcpp, flags: &str) {
    for name in ["main", "library", "functions"] {
        let object =
            dpcpp.compile(&case(&format!("link/{name}.cpp")), &format!("-c -fPIC {flags}"));
        std::fs::copy(object, scratch.path(format!("{name}.o"))).unwrap();
    }
}

/// Writes `NAME.cpp`, which needs no header and so compiles at once. Each kernel is a name and
/// statements on `int *p`.
fn write_kernels(scratch: &Scratch, name: &str, before: &str, kernels: &[(&str, &str)]) {
    let mut source = format!("#include \"{}\"\n{before}\n", case("link/launch.hpp").display());
    for (kernel, body) in kernels {
        source += &format!(
            "class {kernel}; void {name}_{kernel}(int *p) {{ launch<{kernel}>([=] {{ {body} }}); }}\n"
        );
    }
    scratch.write(format!("{name}.cpp"), source);
}

/// Compiles such kernels to `NAME.o`.
fn compile_kernels(scratch: &Scratch, name: &str, flags: &str, kernels: &[(&str, &str)]) {
    write_kernels(scratch, name, "", kernels);
    scratch.icpx().words("-c -fPIC").words(flags).arg(format!("{name}.cpp")).succeeds();
}

fn link(scratch: &Scratch, flags: &str) -> Command {
    let mut command = scratch.link("");
    command.words(flags);
    command
}

/// `TARGET KERNEL` for each kernel that has code in `file`.
fn kernels(scratch: &Scratch, file: &str) -> BTreeSet<String> {
    let bytes = scratch.read(file);
    let images = Binary::read(&bytes).unwrap().images;
    let mut found = BTreeSet::new();
    for image in images.iter().filter(|image| !image.is_placeholder()) {
        let name = |kernel: &str| fatlink_image_format::demangle(kernel);
        found.extend(
            image.kernels().map(|it| format!("{} {}", image.sycl().target_string, name(it))),
        );
    }
    found
}

fn has_native(scratch: &Scratch, file: &str, device: &str, kernel: &str) -> bool {
    let mut check = scratch.fatlink();
    let ran = check.args(["check", file, "--native", "--device", device, "--kernel", kernel]).ran();
    assert!(matches!(ran.status, Some(0 | 1)), "{ran:?}");
    ran.status == Some(0)
}

/// How many back-end runs the cache has let through.
fn misses(scratch: &Scratch) -> u64 {
    let statistics = scratch.fatlink().words("cache --json").succeeds().json();
    statistics["back_ends"]["misses"].as_u64().unwrap()
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}
