//! Holds fatlink against Intel's real GPU driver, which loads code here and executes none.

mod binaries;
mod fallbacks;
mod launch;
#[allow(dead_code, reason = "only the installed C library is needed here")]
#[path = "../select/support.rs"]
mod libfatlink;
mod library;
mod shrinking;
mod verdicts;

use std::collections::BTreeMap;
use std::process::Command;

use fatlink_image_format::demangle;
use fatlink_tests::gpu_driver::Api;
use fatlink_tests::{Run, Scratch, case};

const APIS: [Api; 2] = [Api::LevelZero, Api::OpenCl];
const CREATED: &str = "created";

/// Compiles `k.o` with the kernels `Plain` and `Third`, of which the second needs fp64.
fn compile_kernels(scratch: &Scratch, flags: &str) {
    let source = format!(
        "#include \"{}\"
        class Plain; void plain(int *p) {{ launch<Plain>([=] {{ *p += 1; }}); }}
        class Third; void third(double *p) {{ launch<Third>([=] {{ *p /= 3; }}); }}",
        case("link/launch.hpp").display()
    );
    scratch.write("k.cpp", source);
    scratch.icpx().words("-c -fPIC k.cpp").words(flags).succeeds();
}

/// What became of each kernel, by the output of `Gpu::create_kernels`.
fn results(command: &mut Command) -> BTreeMap<String, String> {
    let result = |line: &str| {
        let (kernel, result) = line.split_once(": ").filter(|_| line.starts_with("_Z"))?;
        Some((demangle(kernel), result.to_owned()))
    };
    command.succeeds().stdout.lines().filter_map(result).collect()
}

/// The kernels that were created, sorted and joined by spaces.
fn created(command: &mut Command) -> String {
    let created = results(command).into_iter().filter(|(_, result)| result == CREATED);
    Vec::from_iter(created.map(|(kernel, _)| kernel)).join(" ")
}

#[track_caller]
fn assert_says(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no {part:?} in:\n{text}"));
}
