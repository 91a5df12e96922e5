//! CUDA and HIP binaries from the real compilers, judged by the vendors' tools.

mod folders;
mod formats;
mod reading;
mod shrinking;
mod verdicts;

use std::path::{Path, PathBuf};

use fatlink_tests::cuda::{clang_hip, fixture, gencode, nvcc, nvidia_tool};
use fatlink_tests::{Run, Scratch};
use serde_json::Value;

/// What most tests start from. Without `sm_80`'s `from_ampere`, the cubin for `sm_75` has two kernels.
const CODES: &str = "sm_75 sm_90a sm_100f compute_80";
const PLAIN: &str = "-DTABLE=table -Xfatbin -compress=false";
const AMD: &str = "--offload-arch=gfx90a:xnack+,gfx90a:xnack-,gfx942,gfx11-generic";

/// `kernels.cu` as an object with these members.
fn cuda_object(codes: &str, flags: &str) -> PathBuf {
    nvcc(&format!("-c {} {flags}", gencode(codes)), &[&fixture("kernels.cu")])
}

/// An object with the one kernel `name`.
fn lone_kernel(name: &str, codes: &str) -> PathBuf {
    cuda_object(codes, &format!("-DALONE -DNAME={name}"))
}

fn hip_object(flags: &str) -> PathBuf {
    clang_hip(&format!("{AMD} {flags}"), &fixture("kernels.cu"))
}

/// Two objects of `-rdc` with these members, and the result of their device link for `linked`.
fn separately_compiled(first: &str, second: &str, linked: &str) -> [PathBuf; 3] {
    let object =
        |codes, source| nvcc(&format!("-dc -DSEPARATE {}", gencode(codes)), &[&fixture(source)]);
    let (first, second) = (object(first, "kernels.cu"), object(second, "scaled.cu"));
    let linked = nvcc(&format!("-dlink {}", gencode(linked)), &[&first, &second]);
    [first, second, linked]
}

fn library(scratch: &Scratch, name: &str, objects: &[PathBuf]) {
    std::fs::create_dir_all(scratch.path(name).parent().unwrap()).unwrap();
    scratch.command("cc").args(["-shared", "-o", name]).args(objects).succeeds();
}

/// With a runtime that writes each module to `registered-N`.
fn program(scratch: &Scratch, name: &str, flags: &str, objects: &[PathBuf]) {
    let mut cc = scratch.command("cc");
    cc.args(["-O1", "-o", name])
        .arg(fixture("host.c"))
        .args(objects)
        .words(flags)
        .arg("-lstdc++")
        .succeeds();
}

fn cuobjdump(scratch: &Scratch, flags: &str, file: impl AsRef<Path>) -> String {
    let mut tool = nvidia_tool("cuobjdump");
    tool.current_dir(scratch.root()).words(flags).arg(file.as_ref()).succeeds().stdout
}

/// The members that `cuobjdump` lists, such as `sm_90a.cubin sm_80.ptx`.
fn listed(scratch: &Scratch, file: impl AsRef<Path>) -> String {
    let lines = cuobjdump(scratch, "-all -lelf -lptx", file);
    let members = lines.lines().filter_map(|line| Some(&line[line.rfind("sm_")?..]));
    Vec::from_iter(members).join(" ")
}

fn json(scratch: &Scratch, command: &str) -> Value {
    scratch.fatlink().words(command).arg("--json").ran().json()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap_or_else(|| panic!("{list} is no list")).iter()
}

/// How many kernels are native, JIT and missing on each device.
fn fates<const N: usize>(scratch: &Scratch, file: &str, devices: [&str; N]) -> [[u64; 3]; N] {
    let audit = json(scratch, &format!("audit {file} --device {}", devices.join(",")));
    std::array::from_fn(|device| {
        ["native", "jit", "no_image"].map(|key| audit["devices"][device][key].as_u64().unwrap())
    })
}
