//! DPC++ 2026, of which only the runtime can be had, and the table of releases.

mod bitcode;
mod reading;
mod table;
mod writing;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use fatlink_tests::runtime_2026::{RUNTIME, link_for_2026, runtime, under_2026};
use fatlink_tests::{Run, Scratch, repository, stored, toolchain_part};

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/releases").join(name)
}

fn llvm_23(scratch: &Scratch, tool: &str) -> Command {
    scratch.command(toolchain_part("llvm-23").join(format!("bin/{tool}-23")))
}

fn found(scratch: &Scratch, folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let list = scratch.command("find").arg(folder).args(["-name", pattern]).succeeds().stdout;
    list.lines().map(PathBuf::from).collect()
}

/// A folder with the bitcode that 2026.2 makes of `kernels.cpp`, as `input.bc`, and the images of
/// its own split, as `stock.syclbin`.
fn compiled_by_2026(options: &str) -> PathBuf {
    let [source, program] = ["kernels.cpp", "compile.cpp"].map(fixture);
    let texts = [&source, &program].map(|path| fs::read(path).unwrap());
    let key = [RUNTIME.as_bytes(), options.as_bytes(), &texts[0], &texts[1]];
    stored("compiled", Path::new("kernels.2026"), &key, |folder| {
        let scratch = Scratch::default();
        link_for_2026(&scratch, &program, "", "compile");
        let cache = scratch.path("sycl-cache");
        let mut compile = under_2026(&scratch, "compile");
        compile.env("SYCL_CACHE_PERSISTENT", "1").env("SYCL_CACHE_DIR", &cache);
        let ran = compile.arg(&source).words(options).ran();
        // The runtime crashes on scratch memory, but only after it has stored the bitcode.
        assert!(ran.status == Some(0) || options == "-DSCRATCH", "{ran:?}");

        fs::create_dir(folder).unwrap();
        // The cache puts a count and a length before the module.
        let cached = fs::read(&found(&scratch, &cache, "ir.bin")[0]).unwrap();
        fs::write(folder.join("input.bc"), &cached[16..]).unwrap();
        if ran.status == Some(0) {
            fs::copy(scratch.path("stock.syclbin"), folder.join("stock.syclbin")).unwrap();
        }
    })
}
