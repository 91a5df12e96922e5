//! `fatlink precompile`, judged by Intel's drivers, the SYCL runtime, NVIDIA's tools and ELF tools.
//! The programs that run on the CPU are in `differential`.

mod command;
mod cpu;
mod files;
mod intel_gpu;
mod nvidia;
mod restriction;

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use fatlink_tests::gpu_driver::Gpu;
use fatlink_tests::{Dpcpp, Run, Scratch, case, stored};
use serde_json::Value;

const B580: &str = "--device intel_gpu_bmg_g21";

/// Puts `lib.so` in `scratch`, as the stock tools link it, with an image for each kernel.
fn stock_library(scratch: &Scratch, source: &str, flags: &str) {
    let flags = format!("-fPIC -fsycl-device-code-split=per_kernel {flags}");
    let object = Dpcpp::default().compile(&case(source), &format!("{flags} -c"));
    let key = [object.as_os_str().as_bytes()];
    let library = stored("linked", Path::new("precompile.so"), &key, |output| {
        scratch.icpx().words(&flags).arg("-shared").arg(&object).arg("-o").arg(output).succeeds();
    });
    fs::copy(library, scratch.path("lib.so")).unwrap();
}

/// With the three kernels of `kernels.cpp`.
fn with_library(flags: &str) -> Scratch {
    let scratch = Scratch::default();
    stock_library(&scratch, "precompile/kernels.cpp", flags);
    scratch
}

fn precompile(scratch: &Scratch, line: &str) -> Command {
    let mut command = scratch.knowing_the_tools().fatlink();
    command.arg("precompile").words(line);
    command
}

fn report(scratch: &Scratch, line: &str) -> Value {
    precompile(scratch, line).arg("--json").succeeds().json()
}

/// How many kernels of `library` the runtime creates.
fn created(scratch: &Scratch, gpu: Gpu, library: &str) -> usize {
    gpu.create_kernels(scratch, &[library]).ran().stdout.matches(": created").count()
}

/// How many of them it creates on an Arc B580 with no compiler.
fn native(scratch: &Scratch, library: &str) -> usize {
    created(scratch, Gpu::new("bmg-g21").without_compiler(), library)
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
