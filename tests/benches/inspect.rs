//! `fatlink inspect` beside `cksum`, which only reads the same file.
//!
//! `cargo bench --bench inspect [-- FILE]`. With no file it builds a library shaped like the
//! largest of dpctl's: 4600 images of one kernel each, in 40 MB.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use fatlink_image_format::{ByteArray, PropertySets, PropertyValue, Requirements, names};
use fatlink_tests::{Goals, Run, Scratch, median_seconds, repository};

const IMAGES: u32 = 4600;
const IMAGE_WORDS: usize = 1200;
const HOST_CODE_BYTES: usize = 15 << 20;
const RUNS: usize = 31;

/// A SPIR-V header, then `OpNop`s. The bound on ids makes each one different.
fn module(index: u32) -> Vec<u8> {
    let mut words = vec![0x0723_0203, 0x1_0000, 0, index + 1, 0];
    words.resize(IMAGE_WORDS, 1 << 16);
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

fn build_library(scratch: &Scratch) -> PathBuf {
    let mut table = String::from("[Code|Properties|Symbols]\n");
    for index in 0..IMAGES {
        let kernel = format!("_ZTSN{}4stepILi{index}EEE", "14long_namespace".repeat(10));
        let mut sets = PropertySets::default();
        sets.insert("SYCL/devicelib req mask", "DeviceLibReqMask", PropertyValue::U32(0));
        Requirements::default().write(&mut sets, Default::default());
        let removed = PropertyValue::Bytes(ByteArray::from_bits(&[false; 8]));
        sets.insert(names::KERNEL_PARAM_OPT, &kernel, removed);
        sets.insert(names::MISC_PROPERTIES, "optLevel", PropertyValue::U32(2));
        scratch.write(format!("{index}.spv"), module(index));
        scratch.write(format!("{index}.prop"), sets.to_text());
        scratch.write(format!("{index}.sym"), kernel + "\n");
        table += &format!("{index}.spv|{index}.prop|{index}.sym\n");
    }
    scratch.write("all.table", table);
    scratch.write("host.s", format!(".text\n.fill {HOST_CODE_BYTES}, 1, 0\n"));
    scratch.fatlink().words("wrap -o all.o -kind=sycl -target=spir64 -batch all.table").succeeds();
    scratch.command("cc").words("-shared -fuse-ld=lld host.s all.o -o all.so").succeeds();
    scratch.path("all.so")
}

fn main() -> ExitCode {
    let scratch = Scratch::default();
    let given = std::env::args_os().skip(1).find(|argument| argument != "--bench");
    let file = given.map_or_else(|| build_library(&scratch), |path| repository().join(path));
    let report = scratch.fatlink().words("inspect --json").arg(&file).succeeds().json();
    println!(
        "{}: {:.1} MB, {} images, {} kernels",
        Path::new(file.file_name().unwrap()).display(),
        fs::metadata(&file).unwrap().len() as f64 / 1e6,
        report["images"].as_array().unwrap().len(),
        report["kernel_count"],
    );

    let time = |mut command: std::process::Command| {
        command.arg(&file).stdout(Stdio::null());
        median_seconds(RUNS, || assert!(command.status().unwrap().success()))
    };
    let reading = time(scratch.command("cksum"));
    println!("{:<28} {:>7.1} ms", "cksum", reading * 1e3);
    let mut goals = Goals::default();
    for (flags, goal) in [
        ("inspect", 3.0),
        ("inspect --kernels --mangled", 4.0),
        ("inspect --kernels", 7.0),
        ("inspect --json", 7.0),
    ] {
        let mut command = scratch.fatlink();
        command.words(flags);
        let seconds = time(command);
        let name = format!("{flags}, {:.1} ms, times cksum", seconds * 1e3);
        goals.at_most(&name, seconds / reading, goal, 2.0 * goal);
    }
    goals.finish()
}
