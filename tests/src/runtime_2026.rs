//! The runtime of DPC++ 2026, which comes with no compiler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Run, Scratch, stored, toolchain_part};

pub const RUNTIME: &str = "runtime-2026.2.0";

pub fn runtime() -> PathBuf {
    toolchain_part(RUNTIME)
}

/// With `libsycl.so.9` and its CPU device, and nothing of an earlier release.
pub fn under_2026(scratch: &Scratch, program: impl AsRef<Path>) -> Command {
    let mut command = scratch.command(scratch.path(program));
    command.env("LD_LIBRARY_PATH", runtime().join("lib"));
    command.env("OCL_ICD_VENDORS", runtime().join("etc/OpenCL/vendors"));
    command
}

/// Links a host program, compiled by g++ with the 2026 headers, with `objects` into `output`.
pub fn link_for_2026(scratch: &Scratch, source: &Path, objects: &str, output: &str) {
    let key = [RUNTIME.as_bytes(), &fs::read(source).unwrap()];
    let host = stored("compiled", &source.with_extension("o"), &key, |object| {
        let mut compile = scratch.command("g++");
        compile.words("-std=c++17 -w -c -I").arg(runtime().join("include")).arg(source);
        compile.arg("-o").arg(object).succeeds();
    });
    let mut link = scratch.command("g++");
    link.env("LD_LIBRARY_PATH", runtime().join("lib")).arg(host).words(objects);
    link.arg("-L").arg(runtime().join("lib")).args(["-lsycl", "-o", output]).succeeds();
}
