//! Warm queries at 100 and at 100,000 kernels, beside `sycl::is_compatible` on the same images.
//!
//!     cargo bench --bench select
//!
//! Exits with 1 if a goal is missed. That a warm query allocates nothing is a test, not a timing.

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../tests/select/made_up.rs"]
mod made_up;

use std::hint::black_box;
use std::process::ExitCode;

use fatlink_image_selector::Selector;
use fatlink_tests::{Dpcpp, Run, Scratch, median_seconds, repository};

const GROWTH_GOAL: f64 = 3.0;
const SPEED_UP_GOAL: f64 = 10.0;
const QUERIES: usize = 100_000;
const ROUNDS: usize = 21;

/// Nanoseconds for one query.
struct Times {
    sycl: f64,
    is_compatible: f64,
    select: f64,
    /// Every kernel in turn, in a shuffled order, so that little is in the processor's caches.
    scattered: f64,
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
    let mut link = scratch.command("g++");
    link.args([&timer, &object]).arg("-L").arg(Dpcpp::default().root().join("lib"));
    link.words("-lsycl -o timer").succeeds();
    let sycl = scratch.program("timer").succeeds().stdout.trim().parse().unwrap();

    let (selector, cpu) = (Selector::open(object).unwrap(), made_up::device("intel_cpu_spr"));
    let time = |asked: &[&str], query: &dyn Fn(&str) -> bool| {
        // The caller's names lie in the order in which it asks.
        let asked: Vec<_> = asked.iter().map(|&name| name.to_owned()).collect();
        let round = || assert!(asked.iter().cycle().take(QUERIES).all(|it| query(black_box(it))));
        round();
        median_seconds(ROUNDS, round) * 1e9 / QUERIES as f64
    };
    let is_compatible = |kernel: &str| selector.is_compatible(kernel, &cpu, None);
    names.sort_by_cached_key(|name| *blake3::hash(name.as_bytes()).as_bytes());
    Times {
        sycl,
        is_compatible: time(&names[..100], &is_compatible),
        select: time(&names[..100], &|kernel| selector.select(kernel, &cpu, None).is_ok()),
        scattered: time(&names, &is_compatible),
    }
}

fn main() -> ExitCode {
    println!(
        "| Kernels | To an image | `sycl::is_compatible` | `is_compatible` | `select` | `is_compatible`, all kernels shuffled |"
    );
    println!("|---|---|---|---|---|---|");
    let mut missed = Vec::new();
    for per_image in [50, 1] {
        let [few, many] = [100, 100_000].map(|kernels| {
            let times @ Times { sycl, is_compatible, select, scattered } = measure(kernels, per_image);
            println!("| {kernels} | {per_image} | {sycl:.0} ns | {is_compatible:.0} ns | {select:.0} ns | {scattered:.0} ns |");
            missed.extend((sycl < SPEED_UP_GOAL * is_compatible.max(select)).then_some("speed-up"));
            times
        });
        let growth = (many.is_compatible / few.is_compatible).max(many.select / few.select);
        missed.extend((growth > GROWTH_GOAL).then_some("growth"));
    }
    missed.iter().for_each(|goal| println!("MISSED: {goal}"));
    ExitCode::from(u8::from(!missed.is_empty()))
}
