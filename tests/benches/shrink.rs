//! `fatlink shrink` beside `zstd` on the same device code, at the same level, with as many threads.
//!
//!     cargo bench --bench shrink -- LIBRARY...
//!
//! The goals of size are for the libraries of vllm-xpu-kernels. Exits with 1 on a regression.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::thread::available_parallelism;

use fatlink_image_format::Binary;
use fatlink_tests::{Cost, Goals, Run, Scratch, median_seconds};

const ROUNDS: usize = 3;
const ONE_GPU: &str = "--device intel_gpu_bmg_g21";

/// Megabytes of device code before and after. A library with no code for the GPU needs none.
fn code_sizes(scratch: &Scratch, file: &Path, flags: &str) -> [f64; 2] {
    let ran = scratch.fatlink().words("shrink --dry-run --json").words(flags).arg(file).ran();
    if ran.stderr.contains("that intel_gpu_bmg_g21 can use") {
        return [0.0; 2];
    }
    ["code_before", "code_after"].map(|key| ran.json()[key].as_f64().unwrap() / 1e6)
}

/// Of `zstd` and of a lossless `shrink`, which leaves `output`.
fn costs(scratch: &Scratch, file: &Path, output: &str) -> [Cost; 2] {
    scratch.fatlink().words("extract -o images").arg(file).succeeds();
    scratch.command("sh").args(["-c", "cat images/* >code && rm -r images"]).succeeds();
    let threads = available_parallelism().unwrap();
    let mut commands = [scratch.command("zstd"), scratch.fatlink()];
    commands[0].words(&format!("-10 -T{threads} code -o {output}"));
    commands[1].words(&format!("shrink -j {threads} -o {output}")).arg(file);
    let mut costs = [const { Vec::new() }; 2];
    for _ in 0..ROUNDS {
        for (command, costs) in commands.iter_mut().zip(&mut costs) {
            let _ = std::fs::remove_file(scratch.path(output));
            costs.push(command.cost());
        }
    }
    costs.map(|mut costs| {
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        costs[ROUNDS / 2]
    })
}

fn main() -> ExitCode {
    let files = std::env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let files: Vec<PathBuf> = files.map(|file| std::path::absolute(file).unwrap()).collect();
    if files.is_empty() {
        eprintln!("Name shared libraries that hold SYCL images, after `--`.");
        return ExitCode::from(2);
    }
    let scratch = Scratch::default();
    println!(
        "| File | MB | Code MB: before, lossless, one GPU, its native code | Seconds: `zstd`, ours | Peak MB: `zstd`, ours |"
    );
    println!("|---|---|---|---|---|");
    let (mut code, mut seconds) = ([0.0; 4], [0.0; 2]);
    for (number, file) in files.iter().enumerate() {
        let [[before, lossless], [_, one_gpu], [_, native]] =
            ["", ONE_GPU, &format!("{ONE_GPU} --native-only --drop-spirv")]
                .map(|flags| code_sizes(&scratch, file, flags));
        let sizes = [before, lossless, one_gpu, native];
        let costs = costs(&scratch, file, &format!("{number}.so"));
        println!(
            "| {} | {:.0} | {sizes:.1?} | {:.2?} | {:?} |",
            file.file_name().unwrap().display(),
            file.metadata().unwrap().len() as f64 / 1e6,
            costs.map(|it| it.seconds),
            costs.map(|it| it.peak_bytes / 1_000_000),
        );
        code.iter_mut().zip(sizes).for_each(|(all, own)| *all += own);
        seconds.iter_mut().zip(costs).for_each(|(all, own)| *all += own.seconds);
    }
    println!("| All | | {code:.1?} | {seconds:.2?} | |");
    print_decompression(&scratch, files.len());

    let (time, [_, lossless, one_gpu, native]) =
        (seconds[1] / seconds[0], code.map(|it| code[0] / it));
    println!("{one_gpu:.2} times smaller, with all that one GPU can use");
    let mut goals = Goals::default();
    goals.at_least("Times smaller, with its native code", native, 40.0, 25.0);
    goals.at_least("Times smaller, lossless", lossless, 10.0, 10.0);
    goals.at_most("Times the time of zstd", time, 1.3, 1.3);
    goals.finish()
}

/// The runtime pays this before the first launch of a kernel from an image.
fn print_decompression(scratch: &Scratch, files: usize) {
    let mut times = Vec::new();
    for number in 0..files {
        let bytes = scratch.read(format!("{number}.so"));
        for image in Binary::read(&bytes).unwrap().images {
            times.push(1e3 * median_seconds(1, || drop(image.code().unwrap())));
        }
    }
    times.sort_by(f64::total_cmp);
    let (median, most) = (times[times.len() / 2], times[times.len() - 1]);
    println!("Decompressing one image: {median:.2} ms at the median, {most:.1} ms at most");
}
