//! Reading and shrinking PyTorch, beside `cuobjdump` and `cp`.
//!
//!     cargo bench --bench cuda -- SITE-PACKAGES
//!
//! The folder holds `torch` for CUDA and `nvidia`. Exits with 1 if a figure is worse than its floor.

use std::process::{Command, ExitCode};

use fatlink_tests::cuda::nvidia_tool;
use fatlink_tests::{Cost, Goals, Run, Scratch};

const ROUNDS: usize = 3;
const MIB: f64 = (1 << 20) as f64;

fn main() -> ExitCode {
    let Some(site) = std::env::args().skip(1).find(|argument| !argument.starts_with('-')) else {
        eprintln!("Name the folder that holds torch and nvidia, after `--`.");
        return ExitCode::from(2);
    };
    let (site, scratch) = (std::path::absolute(site).unwrap(), Scratch::default());
    let library = site.join("torch/lib/libtorch_cuda.so");
    let fatlink = |words: &str| {
        let mut command = scratch.fatlink();
        command.words(words);
        command
    };
    let median = |name: &str, command: &mut Command| {
        let mut costs = [(); ROUNDS].map(|()| {
            let _ = std::fs::remove_file(scratch.path("copy"));
            command.cost()
        });
        costs.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
        let Cost { seconds, processor_seconds, .. } = costs[ROUNDS / 2];
        println!("{name}: {seconds:.2} s, {processor_seconds:.2} s of processor time");
        seconds
    };
    let stock = median("cuobjdump -ltext", nvidia_tool("cuobjdump").arg("-ltext").arg(&library));
    let listing =
        median("inspect --kernels", fatlink("inspect --kernels --mangled --all").arg(&library));
    let coverage = median("check --device H100", fatlink("check --device H100").arg(&library));
    let copy = median("cp", scratch.command("cp").arg("--reflink=never").arg(&library).arg("copy"));
    let shrink =
        median("shrink --device H100", fatlink("shrink --device H100 -o copy").arg(&library));
    let report = fatlink("shrink --device H100 --dry-run --json").arg(&library).succeeds().json();
    let [before, after] = ["code_before", "code_after"].map(|key| report[key].as_f64().unwrap());

    let peak = |words: &str| {
        let Cost { seconds, peak_bytes, .. } = fatlink(words).arg(&site).cost();
        println!("{words}, the whole folder: {seconds:.1} s, {:.0} MiB", peak_bytes as f64 / MIB);
        peak_bytes as f64 / MIB
    };
    let peaks = ["check --device H100", "audit", "shrink --device H100 --dry-run"].map(peak);

    let mut goals = Goals::default();
    goals.at_least("Listing, times as fast as cuobjdump", stock / listing, 3.0, 3.0);
    goals.at_least("Coverage, times as fast as cuobjdump", stock / coverage, 10.0, 7.0);
    goals.at_least("Device code, times smaller", before / after, 5.5, 5.5);
    goals.at_most("Shrinking, times the time of cp", shrink / copy, 5.0, 8.0);
    goals.at_most("Peak memory, MiB", peaks.into_iter().fold(0.0, f64::max), 1024.0, 1024.0);
    goals.finish()
}
