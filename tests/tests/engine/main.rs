//! The bitcode engine, judged by LLVM's own tools.

mod lowering;
mod round_trip;
mod subsets;

use std::path::{Path, PathBuf};

use fatlink_tests::{Dpcpp, Run, Scratch, case, cuda_flag, repository};

fn assemble(scratch: &Scratch, source: &Path) -> PathBuf {
    scratch.command("llvm-as").arg(source).words("-o assembled.bc").succeeds();
    scratch.path("assembled.bc")
}

fn vocabulary(scratch: &Scratch) -> PathBuf {
    assemble(scratch, &repository().join("tests/fixtures/engine/vocabulary.ll"))
}

/// A module of `functions` random functions.
fn stress(scratch: &Scratch, seed: u32, functions: u32) -> PathBuf {
    let mut link = scratch.command("llvm-link");
    for seed in seed * functions..(seed + 1) * functions {
        scratch
            .command("llvm-stress")
            .words(&format!("-seed {seed} -size 200 -o {seed}.ll"))
            .succeeds();
        link.arg(format!("{seed}.ll"));
    }
    link.words("-o stress.bc").succeeds();
    scratch.path("stress.bc")
}

fn device_code(source: &str, flags: &str) -> PathBuf {
    Dpcpp::default().compile(
        &case(source),
        &format!("-fsycl-device-only -DKERNELS=12 -DBYTES=64 -DVALUE=1 {flags}"),
    )
}

/// For NVPTX and AMDGCN.
fn other_targets() -> [String; 2] {
    [
        format!("-fsycl-targets=nvidia_gpu_sm_86 {}", cuda_flag()),
        "-fsycl-targets=amd_gpu_gfx90a -nogpulib".into(),
    ]
}
