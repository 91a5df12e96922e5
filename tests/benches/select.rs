//! Warm queries at 100 and at 100,000 kernels, beside `sycl::is_compatible` on the same images.
//!
//!     cargo bench --bench select
//!
//! Exits with 1 on a regression. That a warm query allocates nothing is a test, not a timing.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/select/made_up.rs"]
mod made_up;

use std::hint::black_box;
use std::process::ExitCode;

use fatlink_image_selector::{Kernel, Selector};
use fatlink_tests::{Dpcpp, Goals, Run, Scratch, median_seconds, repository};

/// Short, as on the SYCL side, so that the median is of batches that nothing interrupted.
const BATCH: usize = 100;
const BATCHES: usize = 5001;

const COLUMNS: &str = "| Kernels | To an image | `sycl::is_compatible` | `Kernel::is_compatible` \
    | The same, all kernels | `Kernel::select` | `is_compatible` by name | The same, all kernels |";

/// Nanoseconds for one query. Like the SYCL side, most figures are over 100 kernels spread through
/// the file; `all` is over every kernel, shuffled, so that little stays in the processor's caches.
struct Times {
    sycl: f64,
    by_handle: f64,
    by_handle_all: f64,
    select: f64,
    by_name: f64,
    by_name_all: f64,
}

fn time<T>(asked: &[T], query: impl Fn(&T) -> bool) -> f64 {
    assert!(asked.iter().all(&query));
    let mut batches = asked.chunks(BATCH).cycle();
    let batch = || assert!(batches.next().unwrap().iter().all(|it| query(black_box(it))));
    median_seconds(BATCHES, batch) * 1e9 / BATCH as f64
}

fn measure(kernels: usize, per_image: usize) -> Times {
    let name = |number| format!("_ZTSN5dpctl6tensor7kernels11elementwiseILi{number}EfdEE");
    let names: Vec<_> = (0..kernels).map(name).collect();
    let mut names: Vec<_> = names.iter().map(String::as_str).collect();
    let of_target = |image: made_up::MadeUp| {
        names.chunks(per_image).map(move |names| image.clone().kernels(names).needs(&["fp64"]))
    };
    let images: Vec<_> = of_target(made_up::cpu(1)).chain(of_target(made_up::spirv())).collect();
    let scratch = Scratch::default();
    let object = scratch.write("images.o", made_up::object(&images));

    let source = repository().join("tests/fixtures/select/time_is_compatible.cpp");
    let timer = Dpcpp::default().compile(&source, "-c -O2");
    let mut link = scratch.command("icpx");
    link.args([&timer, &object]).arg("-L").arg(Dpcpp::default().root().join("lib"));
    link.words("-lsycl -o timer").succeeds();
    let sycl = scratch.program("timer").succeeds().stdout.trim().parse().unwrap();

    let (selector, cpu) = (Selector::open(object).unwrap(), made_up::device("intel_cpu_spr"));
    names.sort_by_cached_key(|name| *blake3::hash(name.as_bytes()).as_bytes());
    let names: Vec<_> = names.into_iter().map(str::to_owned).collect();
    let handles: Vec<_> = names.iter().map(|name| selector.kernel(name).unwrap()).collect();
    let by_handle = |kernel: &Kernel| kernel.is_compatible(black_box(&cpu), None);
    let by_name = |name: &String| selector.is_compatible(name, black_box(&cpu), None);
    Times {
        sycl,
        by_handle: time(&handles[..BATCH], by_handle),
        by_handle_all: time(&handles, by_handle),
        select: time(&handles[..BATCH], |kernel| kernel.select(&cpu, None).is_ok()),
        by_name: time(&names[..BATCH], by_name),
        by_name_all: time(&names, by_name),
    }
}

fn main() -> ExitCode {
    println!("{COLUMNS}\n{}|", "|---".repeat(8));
    let (mut speed_up, mut growth) = (f64::MAX, 0.0_f64);
    for per_image in [50, 1] {
        let [few, many] = [100, 100_000].map(|kernels| {
            let it = measure(kernels, per_image);
            let row =
                [it.sycl, it.by_handle, it.by_handle_all, it.select, it.by_name, it.by_name_all];
            println!(
                "| {kernels} | {per_image} |{}",
                row.map(|time| format!(" {time:.1} ns |")).concat()
            );
            // `sycl::is_compatible` also takes a kernel that was looked up before.
            let slowest = it.by_handle.max(it.select);
            speed_up = speed_up.min(it.sycl / slowest);
            [it.by_handle, it.by_handle_all, it.select, it.by_name]
        });
        growth = few.iter().zip(many).map(|(few, many)| many / few).fold(growth, f64::max);
    }
    let mut goals = Goals::default();
    goals.at_least("Times as fast as sycl::is_compatible", speed_up, 10.0, 7.0);
    goals.at_most("100,000 kernels against 100", growth, 3.0, 4.0);
    goals.finish()
}
