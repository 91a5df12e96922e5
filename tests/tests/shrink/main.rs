//! `fatlink shrink`, judged by real linkers, loaders, ELF tools, pip and the SYCL runtime.

mod devices;
mod layouts;
mod programs;
mod safety;
mod wheels;

use std::path::PathBuf;
use std::process::Command;

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Run, Scratch, repository};

const LINKERS: [&str; 4] = ["bfd", "gold", "lld", "mold"];
/// The files that these tests link without DPC++ do not tell their runtime.
const RELEASE: &str = "--dpcpp-release 2025.3";

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures").join(name)
}

/// Of Debian's linkers only GNU ld packs them so that glibc takes them, so lld is DPC++'s own.
fn packed_relocations(linker: &str) -> String {
    let flag = "-Wl,-z,pack-relative-relocs";
    match linker {
        "bfd" => flag.to_owned(),
        "lld" => format!("{flag} -B{}", Dpcpp::default().tools().display()),
        _ => String::new(),
    }
}

fn shrink(scratch: &Scratch, line: &str) -> Command {
    let mut command = scratch.fatlink();
    // The tests' zstd is not optimized.
    command.words("shrink --level 1").words(line);
    command
}

/// About `bytes` that compress to a fraction, and differ for each seed.
fn prose(seed: &str, bytes: usize) -> Vec<u8> {
    let mut choices = vec![0; bytes / 16];
    blake3::Hasher::new().update(seed.as_bytes()).finalize_xof().fill(&mut choices);
    choices
        .iter()
        .flat_map(|choice| format!("instruction {:03} ", choice % 4).into_bytes())
        .collect()
}

/// A folder with `images.o` from the stock wrapper, which has `a` twice, and with `listener.o`,
/// which stands in for the runtime.
fn with_images() -> Scratch {
    let scratch = Scratch::default();
    for name in ["a", "b", "c"] {
        scratch.write(name, prose(name, 100_000));
        scratch.write(format!("{name}.sym"), format!("kernel_{name}\n"));
    }
    scratch.write("tiny", "too small to compress");
    scratch.write("empty", "");
    scratch.write("p.prop", "[set]\nkey=1|7\n");
    let rows = "a|a.sym|p.prop\ntiny|b.sym|\nempty|c.sym|\nb||p.prop\n";
    scratch.write("first", format!("[Code|Symbols|Properties]\n{rows}"));
    scratch.write("second", "[Code|Symbols]\nc|c.sym\na|a.sym\n");
    scratch.stock("clang-offload-wrapper").words("-o images.bc").words(TABLES).succeeds();
    scratch.stock("clang").words("-c -fPIC images.bc").succeeds();
    scratch.command("cc").words("-c -g -fPIC").arg(fixture("wrap/listener.c")).succeeds();
    scratch
}

const TABLES: &str = "-kind=sycl -batch -target=spir64 first -target=spir64_x86_64 second";

fn size(scratch: &Scratch, file: &str) -> usize {
    scratch.read(file).len()
}

/// The code of each image, decompressed.
fn codes(scratch: &Scratch, file: &str) -> Vec<Vec<u8>> {
    let bytes = scratch.read(file);
    Binary::read(&bytes).unwrap().images.iter().map(|it| it.code().unwrap().into()).collect()
}

#[track_caller]
fn assert_says(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
