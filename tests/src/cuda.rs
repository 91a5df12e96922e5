//! The real CUDA and HIP compilers, and the vendors' tools that judge what we read and write.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{Run, cuda_flag, repository, stored, toolchain_part};

/// A file in `tests/fixtures/cuda`.
pub fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/cuda").join(name)
}

/// One of CUDA 13's programs, such as `nvcc`, `fatbinary` or `cuobjdump`.
pub fn nvidia_tool(name: &str) -> Command {
    Command::new(toolchain_part("nvcc").join("bin").join(name))
}

/// `-gencode` flags from a list such as `sm_80 compute_80 lto_90`.
pub fn gencode(codes: &str) -> String {
    let flag = |code: &str| {
        let (_, number) = code.split_once('_').unwrap();
        format!("-gencode arch=compute_{number},code={code} ")
    };
    codes.split_whitespace().map(flag).collect()
}

fn compiled(mut compiler: Command, flags: &str, inputs: &[&Path]) -> PathBuf {
    let mut key = vec![format!("{compiler:?} {flags}").into_bytes()];
    key.extend(inputs.iter().chain([&&*fixture("runtime.h")]).map(|path| fs::read(path).unwrap()));
    let key = Vec::from_iter(key.iter().map(Vec::as_slice));
    stored("compiled", &inputs[0].with_extension("o"), &key, |output| {
        compiler.words(flags).args(inputs).arg("-o").arg(output).succeeds();
    })
}

/// The stored output of `nvcc`. The flags say what it is, such as `-c` or `-dlink`.
pub fn nvcc(flags: &str, inputs: &[&Path]) -> PathBuf {
    let mut nvcc = nvidia_tool("nvcc");
    nvcc.words("-Xcompiler -fPIC");
    compiled(nvcc, flags, inputs)
}

/// The stored object from clang, for CUDA 12.
pub fn clang_cuda(flags: &str, source: &Path) -> PathBuf {
    let mut clang = Command::new("clang++-22");
    clang.words("-x cuda -nocudainc -nocudalib -O2 -fPIC -c").arg(cuda_flag());
    compiled(clang, flags, &[source])
}

/// The stored object from clang, which is the compiler behind `hipcc`.
pub fn clang_hip(flags: &str, source: &Path) -> PathBuf {
    let mut clang = Command::new("clang++-22");
    clang.words("-x hip -nogpuinc -nogpulib -O2 -fPIC -c");
    compiled(clang, flags, &[source])
}
