//! The stock wrapper plus `clang -c` beside `fatlink wrap`, and a library of 2.3 GB.
//!
//!     cargo bench --bench wrap -- [--no-filler]
//!
//! The filler needs 10 GB in the temporary folder and 8 GB of memory.
//! Exits with 1 on a regression.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, ExitCode};

use fatlink_tests::{Cost, Dpcpp, Goals, Run, Scratch, case, fatlink_binary};

const ROUNDS: usize = 5;
const FILLER_IMAGES: usize = 20;

fn main() -> ExitCode {
    println!("| Input | Stock + `clang -c` | `wrap -o X.o` | `wrap -o X.bc` + `clang -c` |");
    println!("|---|---|---|---|");
    let scratch = Scratch::default();
    split_kernels(&scratch);
    add_filler(&scratch, 4 << 20);
    let mut speed_ups = Vec::new();
    for (input, table) in [("2000 kernels, an image each", "kernels"), ("20 of 4 MiB", "filler")] {
        speed_ups.push((input, compare(&scratch, input, table)));
    }
    // Both tools spend this time in zstd, so only the number of cores tells them apart.
    compare(&scratch, "2000 kernels, compressed", "-offload-compress kernels");
    let mut goals = Goals::default();
    if !std::env::args().any(|argument| argument == "--no-filler") {
        goals.at_most("Peak MB for 2.3 GB of images", filler() as f64 / 1e6, 100.0, 100.0);
    }
    for (input, speed_up) in speed_ups {
        goals.at_least(&format!("{input}, times as fast"), speed_up, 10.0, 8.0);
    }
    goals.finish()
}

/// The wrapper does not look into images, so bitcode stands in for the back ends' output.
fn split_kernels(scratch: &Scratch) {
    let source = case("many_kernels.cpp");
    let module = Dpcpp::default().compile(&source, "-fsycl-device-only -DKERNELS=2000");
    let mut post_link = scratch.stock("sycl-post-link");
    post_link.words("-split=kernel -symbols -properties -emit-param-info -o kernels");
    post_link.arg(module).succeeds();
}

fn add_filler(scratch: &Scratch, bytes: u64) {
    let mut table = String::from("[Code]\n");
    for name in (0..FILLER_IMAGES).map(|number| format!("filler.{number}")) {
        let mut noise = blake3::Hasher::new().update(name.as_bytes()).finalize_xof().take(bytes);
        let file = File::create(scratch.path(&name)).unwrap();
        io::copy(&mut noise, &mut io::BufWriter::with_capacity(1 << 20, file)).unwrap();
        table += &format!("{name}\n");
    }
    scratch.write("filler", table);
}

/// Of commands that run one after another.
fn cost(steps: &mut [Command]) -> Cost {
    let costs: Vec<_> = steps.iter_mut().map(Run::cost).collect();
    let peak_bytes = costs.iter().map(|cost| cost.peak_bytes).max().unwrap();
    Cost {
        seconds: costs.iter().map(|cost| cost.seconds).sum(),
        processor_seconds: costs.iter().map(|cost| cost.processor_seconds).sum(),
        peak_bytes,
    }
}

fn show(cost: Cost) -> String {
    format!("{:.3} s, {} MB", cost.seconds, cost.peak_bytes / 1_000_000)
}

fn wrapper(mut tool: Command, output: &str, inputs: &str) -> Command {
    tool.words("-kind=sycl -target=spir64_gen -batch -o").arg(output).words(inputs);
    tool
}

fn ours(scratch: &Scratch, output: &str, inputs: &str) -> Command {
    let mut fatlink = scratch.fatlink();
    fatlink.arg("wrap");
    wrapper(fatlink, output, inputs)
}

/// Prints a row, and returns the speed-up of writing an object.
fn compare(scratch: &Scratch, title: &str, inputs: &str) -> f64 {
    let clang = || {
        let mut clang = scratch.stock("clang");
        clang.words("-c -fPIC x.bc -o x.o");
        clang
    };
    let mut ways = [
        vec![wrapper(scratch.stock("clang-offload-wrapper"), "x.bc", inputs), clang()],
        vec![ours(scratch, "x.o", inputs)],
        vec![ours(scratch, "x.bc", inputs), clang()],
    ];
    let mut costs = [const { Vec::new() }; 3];
    for _ in 0..ROUNDS {
        for (steps, costs) in ways.iter_mut().zip(&mut costs) {
            costs.push(cost(steps));
            remove(scratch, &["x.bc", "x.o"]);
        }
    }
    let [stock, object, module] = costs.map(|mut costs| {
        costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
        costs[ROUNDS / 2]
    });
    let beside = |ours: Cost| format!("{} ({:.1}x)", show(ours), stock.seconds / ours.seconds);
    println!("| {title} | {} | {} | {} |", show(stock), beside(object), beside(module));
    stock.seconds / object.seconds
}

fn remove(scratch: &Scratch, names: &[&str]) {
    for path in names.iter().map(|name| scratch.path(name)).filter(|path| path.exists()) {
        fs::remove_file(path).unwrap();
    }
}

/// Links the filler and one real kernel into a library, in each way, and runs the kernel.
/// Returns the peak memory of wrapping.
fn filler() -> u64 {
    let scratch = Scratch::default();
    add_filler(&scratch, 110 << 20);
    let host = Dpcpp::default().compile(&case("stamp.cpp"), "-DVALUE=7 -fPIC -c");
    scratch.write("main.c", "int stamp(void);\nint main(void) { return stamp(); }\n");
    let run_library = || {
        assert!(fs::metadata(scratch.path("libfat.so")).unwrap().len() > 2_300_000_000);
        scratch.command("cc").words("main.c ./libfat.so -o app").succeeds();
        scratch.program("app").exits(7);
        remove(&scratch, &["libfat.so"]);
    };

    println!("\n| 20 images of 110 MiB | Cost |\n|---|---|");
    let compressing = ours(&scratch, "x.o", "-offload-compress filler").cost();
    println!("| `wrap -o X.o -offload-compress` | {} |", show(compressing));
    remove(&scratch, &["x.o"]);
    let wrapping = ours(&scratch, "x.o", "filler").cost();
    println!("| `wrap -o X.o` | {} |", show(wrapping));
    scratch.icpx().words("-fPIC -fsycl-link -o kernel.o").arg(&host).succeeds();
    for linker in ["bfd", "gold", "lld", "mold"] {
        let mut link = scratch.command("c++");
        link.words(&format!("-shared -fuse-ld={linker} kernel.o x.o -o libfat.so")).arg(&host);
        link.arg("-L").arg(Dpcpp::default().root().join("lib")).words("-lsycl -lintlc").succeeds();
        run_library();
        println!("| Linked by {linker} | loads and runs |");
    }
    remove(&scratch, &["x.o"]);

    // No back end makes this much code in reasonable time, so it is added on the way.
    let script = "#!/bin/sh\nexec \"$FATLINK\" wrap \"$@\" -target=spir64_gen filler\n";
    let shim = scratch.write("shims/clang-offload-wrapper", script);
    fs::set_permissions(shim, fs::Permissions::from_mode(0o755)).unwrap();
    let mut icpx = scratch.icpx();
    icpx.env("FATLINK", fatlink_binary()).words("-B shims -shared -o libfat.so").arg(&host);
    println!("| The whole link through `icpx -B` | {} |", show(icpx.cost()));
    run_library();

    let stock = wrapper(scratch.stock("clang-offload-wrapper"), "x.bc", "filler").cost();
    println!("| The stock wrapper, before `clang -c` | {} |", show(stock));
    wrapping.peak_bytes
}
