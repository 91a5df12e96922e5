//! `fatlink shrink` beside `zstd` on the same device code, at the same level, with as many threads.
//!
//!     cargo bench --bench shrink -- LIBRARY...
//!
//! The goals of size are for the libraries of vllm-xpu-kernels. Exits with 1 if a goal is missed.

use std::path::PathBuf;
use std::process::ExitCode;
use std::thread::available_parallelism;

use fatlink_image_format::Binary;
use fatlink_tests::{Run, Scratch, median_seconds};

const ROUNDS: usize = 3;
const TIME_GOAL: f64 = 1.3;
const LOSSLESS_GOAL: f64 = 10.0;
const ONE_GPU_GOAL: f64 = 40.0;
const ONE_GPU: &str = "--device intel_gpu_bmg_g21";

fn main() -> ExitCode {
    let files = std::env::args().skip(1).filter(|argument| !argument.starts_with('-'));
    let files: Vec<PathBuf> = files.map(|file| std::path::absolute(file).unwrap()).collect();
    if files.is_empty() {
        println!("Name shared libraries that hold SYCL images, after `--`.");
        return ExitCode::SUCCESS;
    }
    let (scratch, threads) = (Scratch::default(), available_parallelism().unwrap());
    println!(
        "| File | MB | Code MB: before, lossless, one GPU | Seconds: `zstd`, lossless, one GPU | Peak MB: lossless, one GPU |"
    );
    println!("|---|---|---|---|---|");
    let (mut code, mut seconds) = ([0.0; 3], [0.0; 3]);
    for (number, file) in files.iter().enumerate() {
        let mut extract = scratch.fatlink();
        extract.words("extract -o images").arg(file).succeeds();
        scratch.command("sh").args(["-c", "cat images/* >code && rm -r images"]).succeeds();
        let shrink = |flags: &str| {
            let mut command = scratch.fatlink();
            command.words(&format!("shrink -o {number}.so -j {threads} {flags}")).arg(file);
            command
        };
        let mut zstd = scratch.command("zstd");
        zstd.words(&format!("-10 -T{threads} code -o {number}.so"));
        let reports = [ONE_GPU, ""].map(|flags| shrink(flags).arg("--json").ran());
        // A library may have no code for that GPU, and then none of it is needed.
        let has_code = reports[0].status == Some(0);
        let [one_gpu, lossless] = reports.map(|ran| (ran.status == Some(0)).then(|| ran.json()));
        let megabytes = |report: &Option<serde_json::Value>, key| {
            report.as_ref().map_or(0.0, |it| it[key].as_f64().unwrap() / 1e6)
        };
        assert!(lossless.is_some(), "{} cannot be shrunk", file.display());
        let own = [
            megabytes(&lossless, "code_before"),
            megabytes(&lossless, "code_after"),
            megabytes(&one_gpu, "code_after"),
        ];

        let mut commands = [Some(zstd), has_code.then(|| shrink(ONE_GPU)), Some(shrink(""))];
        let mut costs = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            for (command, costs) in commands.iter_mut().zip(&mut costs) {
                let Some(command) = command else { continue };
                std::fs::remove_file(scratch.path(format!("{number}.so"))).unwrap();
                costs.push(command.cost());
            }
        }
        let [zstd, one_gpu, lossless] = costs.map(|mut costs| {
            costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            costs.get(ROUNDS / 2).map_or((0.0, 0.0), |it| (it.seconds, it.peak_bytes as f64 / 1e6))
        });
        println!(
            "| {} | {:.0} | {:.1}, {:.1}, {:.1} | {:.2}, {:.2}, {:.2} | {:.0}, {:.0} |",
            file.file_name().unwrap().display(),
            file.metadata().unwrap().len() as f64 / 1e6,
            own[0],
            own[1],
            own[2],
            zstd.0,
            lossless.0,
            one_gpu.0,
            lossless.1,
            one_gpu.1,
        );
        code.iter_mut().zip(own).for_each(|(all, own)| *all += own);
        seconds.iter_mut().zip([zstd.0, lossless.0, one_gpu.0]).for_each(|(all, own)| *all += own);
    }
    println!("| All | | {code:.1?} | {seconds:.2?} | |");
    print_decompression(&scratch, files.len());

    let goals = [
        ("times the time of zstd", seconds[1] / seconds[0], seconds[1] / seconds[0] <= TIME_GOAL),
        ("times smaller, lossless", code[0] / code[1], code[0] / code[1] >= LOSSLESS_GOAL),
        ("times smaller, one GPU", code[0] / code[2], code[0] / code[2] >= ONE_GPU_GOAL),
    ];
    for (what, ratio, is_met) in goals {
        println!("{ratio:.2} {what}{}", if is_met { "" } else { ": MISSED" });
    }
    ExitCode::from(u8::from(goals.iter().any(|goal| !goal.2)))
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
