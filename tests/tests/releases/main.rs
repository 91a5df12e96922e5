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

/// A folder with the bitcode that 2026.2 makes of `kernels.cpp`, as `input.bc`, and the SPIR-V of
/// each image of its own split.
fn compiled_by_2026(options: &str) -> PathBuf {
    let source = fixture("kernels.cpp");
    let key = [RUNTIME.as_bytes(), options.as_bytes(), &fs::read(&source).unwrap()];
    stored("compiled", Path::new("kernels.2026"), &key, |folder| {
        let scratch = Scratch::default();
        link_for_2026(&scratch, &fixture("compile.cpp"), "", "compile");
        let cache = scratch.path("sycl-cache");
        let mut compile = under_2026(&scratch, "compile");
        compile.env("SYCL_CACHE_PERSISTENT", "1").env("SYCL_CACHE_DIR", &cache);
        let ran = compile.arg(&source).words(options).ran();
        // The runtime crashes on scratch memory, but only after it has stored the bitcode.
        assert!(ran.status == Some(0) || options == "-DSCRATCH", "{ran:?}");

        // The cache puts each piece's length before it.
        let piece = |path: &Path, magic: &[u8]| {
            let bytes = fs::read(path).unwrap();
            let start = bytes.windows(magic.len()).position(|window| window == magic)?;
            let length = u64::from_le_bytes(*bytes[..start].last_chunk()?);
            Some(bytes[start..][..length as usize].to_vec())
        };
        fs::create_dir(folder).unwrap();
        let module = piece(&found(&scratch, &cache, "ir.bin")[0], b"BC\xc0\xde").unwrap();
        fs::write(folder.join("input.bc"), module).unwrap();
        let keys = found(&scratch, &cache, "[0-9]*.src");
        for (number, image) in
            keys.iter().filter_map(|it| piece(it, b"\x03\x02\x23\x07")).enumerate()
        {
            fs::write(folder.join(format!("{number}.spv")), image).unwrap();
        }
    })
}
