//! `fatlink precompile` for an Arc B580: what it costs beside `ocloc`, and what the driver saves.
//!
//!     cargo bench --bench precompile -- [LIBRARY | WHEEL] [FLAG...]
//!
//! The library must load under the toolchain's DPC++. With none, one is built from the tests'
//! `quantized.cpp`. The flags are for `precompile`. Exits with 1 if a figure is past its floor.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};
use std::thread::{available_parallelism, sleep};
use std::time::{Duration, Instant};

use fatlink_tests::gpu_driver::Gpu;
use fatlink_tests::{Dpcpp, Goals, Run, Scratch, case};
use serde_json::Value;

struct Measured {
    seconds: f64,
    /// Of fatlink alone.
    peak_bytes: u64,
    /// The seconds of each back-end run.
    runs: Vec<f64>,
}

fn precompile(scratch: &Scratch, input: &Path, flags: &[String]) -> Measured {
    let mut command = scratch.fatlink();
    command.words("precompile --device intel_gpu_bmg_g21 -o out/ --trace trace.json");
    let start = Instant::now();
    let mut child = command.arg(input).args(flags).stdin(Stdio::null()).spawn().unwrap();
    // What `wait4` tells would be the peak of the largest back end.
    let mut peak_bytes = 0;
    while child.try_wait().unwrap().is_none() {
        let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap_or_default();
        let peak =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
        peak_bytes = peak.map_or(peak_bytes, |kib| kib.parse::<u64>().unwrap() << 10);
        sleep(Duration::from_millis(5));
    }
    let seconds = start.elapsed().as_secs_f64();
    assert!(child.wait().unwrap().success());
    let trace: Value = serde_json::from_slice(&scratch.read("trace.json")).unwrap();
    let runs = trace["traceEvents"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|event| event["cat"] == "Local runs");
    Measured {
        seconds,
        peak_bytes,
        runs: runs.map(|run| run["dur"].as_f64().unwrap() / 1e6).collect(),
    }
}

/// Processor seconds to create every kernel, less those to load the library and the runtime.
fn seconds_to_ready(scratch: &Scratch, library: &Path, rounds: usize) -> f64 {
    let least = |libraries: &[&str], rounds| {
        let cost =
            |_| Gpu::new("bmg-g21").create_kernels(scratch, libraries).cost().processor_seconds;
        (0..rounds).map(cost).fold(f64::MAX, f64::min)
    };
    least(&[library.to_str().unwrap()], rounds) - least(&[], 9)
}

fn own_library(scratch: &Scratch) -> PathBuf {
    let flags = "-O2 -fPIC -DKERNELS=40";
    let object = Dpcpp::default().compile(&case("link/quantized.cpp"), &format!("{flags} -c"));
    scratch.icpx().words(flags).arg(object).words("-shared -o lib.so").succeeds();
    scratch.path("lib.so")
}

fn main() -> ExitCode {
    let mut words: Vec<_> = std::env::args().skip(1).filter(|word| word != "--bench").collect();
    let scratch = Scratch::default();
    let input = match words.first().filter(|word| !word.starts_with('-')) {
        Some(_) => std::path::absolute(words.remove(0)).unwrap(),
        None => own_library(&scratch),
    };
    let [first, second] = [(); 2].map(|()| precompile(&scratch, &input, &words));
    let (runs, seconds) = (first.runs.len(), first.runs.iter().sum::<f64>());
    let cores = available_parallelism().unwrap().get().min(runs) as f64;
    println!(
        "{runs} runs of ocloc took {seconds:.1} s; the command {:.1} s on {cores} cores, and then {:.2} s",
        first.seconds, second.seconds
    );

    // A file whose work lies in one big image misses the goal with no regression.
    let unevenness = first.runs.iter().map(|run| run / (seconds / cores)).fold(1.0, f64::max);
    let mut goals = Goals::default();
    goals.at_most(
        "Times the back ends' time for each core",
        first.seconds / (seconds / cores),
        1.2,
        1.5 * unevenness,
    );
    goals.at_most("Back-end runs the second time", second.runs.len() as f64, 0.0, 0.0);
    goals.at_most(
        "MB at the peak",
        first.peak_bytes.max(second.peak_bytes) as f64 / 1e6,
        500.0,
        500.0,
    );
    if input.extension().is_none_or(|extension| extension != "whl") {
        let copy = scratch.path("out").join(input.file_name().unwrap());
        let (before, after) =
            (seconds_to_ready(&scratch, &input, 1), seconds_to_ready(&scratch, &copy, 9));
        println!(
            "The driver makes all kernels ready in {after:.3} processor seconds, from {before:.1}"
        );
        goals.at_least(
            "Times as fast to make all kernels ready",
            before / after.max(0.001),
            200.0,
            100.0,
        );
    }
    goals.finish()
}
