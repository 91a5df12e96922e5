//! CUDA and HIP binaries from the real compilers, judged by the vendors' tools.

mod formats;

use std::path::{Path, PathBuf};

use fatlink_tests::cuda::{fixture, gencode, nvcc, nvidia_tool};
use fatlink_tests::{Run, Scratch};

/// `kernels.cu` as an object with these members.
fn cuda_object(codes: &str, flags: &str) -> PathBuf {
    nvcc(&format!("-c {} {flags}", gencode(codes)), &[&fixture("kernels.cu")])
}

fn cuobjdump(scratch: &Scratch, flags: &str, file: impl AsRef<Path>) -> String {
    let mut tool = nvidia_tool("cuobjdump");
    tool.current_dir(scratch.root()).words(flags).arg(file.as_ref()).succeeds().stdout
}
