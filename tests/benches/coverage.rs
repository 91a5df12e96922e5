//! The start-up call in a new process, on libraries of 7000 kernels and on any that are named.
//!
//!     cargo bench --bench coverage [-- LIBRARY...]
//!
//! Exits with 1 on a regression for a library of at most 7000 kernels.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/select/made_up.rs"]
mod made_up;

use std::env;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::Instant;

use fatlink_image_format::{ByteArray, PropertyValue, names};
use fatlink_image_selector::{Coverage, Device};
use fatlink_tests::{Dpcpp, Goals, Run, Scratch, repository};

const KERNELS: usize = 7000;
/// As in dpnp, on average.
const BYTES_PER_KERNEL: usize = 4096;
const RUNS: usize = 15;
/// Makes this program time one call on the library that it names.
const CHILD: &str = "FATLINK_BENCH_LIBRARY";

fn library(scratch: &Scratch, name: &str, per_image: usize, compressed: bool) -> PathBuf {
    let kernel = |number| format!("_ZTSN{}4stepILi{number}EEE", "14long_namespace".repeat(16));
    let kernels = Vec::from_iter((0..KERNELS).map(kernel));
    let kernels = Vec::from_iter(kernels.iter().map(String::as_str));
    let image = |(index, kernels): (usize, &[&str])| {
        // The wrapper stores equal images once, so each gets its own bound on ids.
        let header = [0x0723_0203, 0x0001_0400, 0, index as u32 + 1, 0].map(u32::to_le_bytes);
        let image =
            made_up::with_code("spir64", header.concat()).padded_to(BYTES_PER_KERNEL * per_image);
        let image = image.kernels(kernels).needs(&["fp64"]);
        let image = image.with(names::MISC_PROPERTIES, "optLevel", PropertyValue::U32(2));
        let removed = PropertyValue::Bytes(ByteArray::from_bits(&[false; 8]));
        let with_mask = |image: made_up::MadeUp, it: &&str| {
            image.with(names::KERNEL_PARAM_OPT, it, removed.clone())
        };
        kernels.iter().fold(image, with_mask)
    };
    let images = Vec::from_iter(kernels.chunks(per_image).enumerate().map(image));
    let wrap = if compressed { made_up::compressed_object } else { made_up::object };
    scratch.write("images.o", wrap(&images));
    let mut link = scratch.command("cc");
    link.words("-shared images.o -Wl,--no-as-needed -lsycl -L");
    link.arg(Dpcpp::default().root().join("lib")).args(["-o", name]).succeeds();
    scratch.path(name)
}

fn main() -> ExitCode {
    if let Some(library) = env::var_os(CHILD) {
        let start = Instant::now();
        let device = Device::named("intel_gpu_bmg_g21").unwrap();
        let coverage = Coverage::of_file(library, Some(&device)).unwrap();
        println!("{} {}", start.elapsed().as_secs_f64() * 1e3, coverage.kernels());
        return ExitCode::SUCCESS;
    }
    let scratch = Scratch::default();
    let given = env::args_os().skip(1).filter(|argument| argument != "--bench");
    let made = [
        library(&scratch, "50-to-an-image.so", 50, false),
        library(&scratch, "1-to-an-image.so", 1, false),
        library(&scratch, "1-to-an-image-compressed.so", 1, true),
    ];
    let mut slowest = 0.0_f64;
    for library in made.into_iter().chain(given.map(|path| repository().join(path))) {
        let run = |_| {
            let ran = Command::new(env::current_exe().unwrap()).env(CHILD, &library).succeeds();
            let (time, kernels) = ran.stdout.trim().split_once(' ').unwrap();
            (time.parse::<f64>().unwrap(), kernels.parse::<usize>().unwrap())
        };
        let mut runs = Vec::from_iter((0..RUNS).map(run));
        runs.sort_by(|one, other| one.0.total_cmp(&other.0));
        let (time, kernels) = runs[RUNS / 2];
        println!("| {} | {kernels} | {time:.1} ms |", library.file_name().unwrap().display());
        if kernels <= KERNELS {
            slowest = slowest.max(time);
        }
    }
    let mut goals = Goals::default();
    goals.at_most("Milliseconds for up to 7000 kernels", slowest, 50.0, 120.0);
    goals.finish()
}
