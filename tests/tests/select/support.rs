//! The C libraries as a user installs them, and real images from the stock compiler.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub use fatlink_tests::built;
use fatlink_tests::{Dpcpp, Run, Scratch, repository, stored};

/// Under this the real CPU driver refuses code for any later instruction set.
pub const WITHOUT_AVX512: [(&str, &str); 1] = [("CL_CONFIG_CPU_TARGET_ARCH", "core-avx2")];

pub const AVX512: &str = "-Xsycl-target-backend=spir64_x86_64 -march=avx512";

pub fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/select").join(name)
}

pub fn example(name: &str) -> PathBuf {
    repository().join("examples").join(name)
}

pub fn prefix() -> &'static Path {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    PREFIX.get_or_init(|| {
        let prefix = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libfatlink");
        let install = repository().join("image-selector/c-api/install");
        Command::new(install).arg(&prefix).arg(built()).succeeds();
        prefix
    })
}

/// Builds a strict C program against the shared library, as pkg-config says to.
pub fn c_program(scratch: &Scratch, name: &str, inputs: &[&Path], flags: &str) {
    let mut ask = Command::new("pkg-config");
    ask.env("PKG_CONFIG_PATH", prefix().join("lib/pkgconfig")).words("--cflags --libs fatlink");
    let mut cc = scratch.command("cc");
    cc.words("-g -Wall -Wextra -Werror -pthread -o").arg(name).args(inputs);
    cc.arg("-idirafter").arg(Dpcpp::default().root().join("include"));
    cc.arg("-L").arg(Dpcpp::default().root().join("lib"));
    cc.arg(format!("-Wl,-rpath,{}", prefix().join("lib").display()));
    cc.words(flags).words(&ask.succeeds().stdout).succeeds();
}

/// What the stock driver links from `source`. It owes nothing to fatlink, so it is kept.
pub fn stock_link(source: &Path, compile_flags: &str, link_flags: &str) -> PathBuf {
    let object = Dpcpp::default().compile(source, &format!("-c -fPIC {compile_flags}"));
    // The default instruction set is that of the machine that links.
    let cpu = fs::read_to_string("/proc/cpuinfo").unwrap();
    let cpu = cpu.lines().find(|line| line.starts_with("flags")).unwrap_or_default();
    let key = [object.as_os_str().as_encoded_bytes(), link_flags.as_bytes(), cpu.as_bytes()];
    let extension = if link_flags.contains("-fsycl-link") { "o" } else { "out" };
    stored("results", &source.with_extension(extension), &key, |output| {
        let scratch = Scratch::default();
        scratch
            .icpx()
            .words(compile_flags)
            .words(link_flags)
            .arg(&object)
            .arg("-o")
            .arg(output)
            .succeeds();
    })
}

/// The examples' kernels as a wrapped object, native for the CPU and as SPIR-V.
pub fn cpu_images(link_flags: &str) -> PathBuf {
    let flags = format!("-fsycl-link -fPIC -fsycl-device-code-split=per_kernel {link_flags}");
    stock_link(&example("c/kernels.cpp"), "-fsycl-targets=spir64_x86_64,spir64", &flags)
}
