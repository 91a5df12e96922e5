//! Whole device links of `many_kernels.cpp` (40 kernels, one image each, for the CPU): the stock
//! tools, the shims with a cold and a warm cache, and `fatlink bundle` in series and in parallel.
//!
//!     cargo bench --bench link
//!
//! It needs two idle cores. Every program is run and its checksum compared. Exits with 1 on a
//! regression.

use std::fs;
use std::process::{Command, ExitCode};

use fatlink_tests::{Goals, Run, Scratch, case};

const FLAGS: &str = "-fsycl-targets=spir64_x86_64 -fsycl-device-code-split=per_kernel";
const CHECKSUM: u64 = 43403;
/// The edit adds one in each of a kernel's 16 work-items.
const EDIT: (&str, &str, u64) = ("long(x) + N,", "long(x) + N + (N == 7),", CHECKSUM + 16);
const ROUNDS: usize = 3;

struct Bench(Scratch);

impl Bench {
    fn compile(&self, source: &str, object: &str) {
        // Both versions have one path, as a file does when it is edited.
        self.0.write("app.cpp", source);
        self.0.icpx().words(FLAGS).words("-DKERNELS=40 -c app.cpp -o").arg(object).succeeds();
    }

    fn check(&self, checksum: u64) {
        assert_eq!(self.0.program("a.out").succeeds().stdout, format!("{checksum}\n"));
        fs::remove_file(self.0.path("a.out")).unwrap();
    }

    fn link(&self, mut icpx: Command, object: &str, checksum: u64) -> f64 {
        let seconds = icpx.words(FLAGS).arg(object).cost().seconds;
        self.check(checksum);
        seconds
    }

    fn bundle(&self, jobs: &str) -> f64 {
        let mut bundle = self.0.fatlink();
        bundle
            .words("bundle app.o --targets spir64_x86_64 --no-fallback --split kernel -o device.o");
        let seconds = bundle.args(["-j", jobs]).cost().seconds;
        self.0.command("icpx").words("app.o device.o -lsycl").succeeds();
        self.check(CHECKSUM);
        seconds
    }

    /// Runs `fatlink cache`, and returns how many back-end runs the cache has let through.
    fn cache(&self, flags: &str) -> u64 {
        let report = self.0.fatlink().words("cache --json").words(flags).succeeds().json();
        report["back_ends"]["misses"].as_u64().unwrap()
    }

    /// The seconds of each kind of link, and the back-end runs after the edit.
    fn round(&self) -> ([f64; 8], u64) {
        let through_shims =
            |object, checksum| self.link(self.0.icpx_with_fatlink(), object, checksum);
        let stock = self.link(self.0.icpx(), "app.o", CHECKSUM);
        self.cache("--clear");
        let mut one_job = self.0.icpx_with_fatlink();
        one_job.arg("-fsycl-max-parallel-link-jobs=1");
        let one_job = self.link(one_job, "app.o", CHECKSUM);
        self.cache("--clear");
        let (cold, unchanged) =
            (through_shims("app.o", CHECKSUM), through_shims("app.o", CHECKSUM));
        let before = self.cache("");
        let edited = through_shims("edited.o", EDIT.2);
        let runs = self.cache("") - before;
        let [serial, parallel] = ["1", "2"].map(|jobs| {
            self.cache("--clear");
            self.bundle(jobs)
        });
        ([stock, one_job, cold, unchanged, edited, serial, parallel, self.bundle("2")], runs)
    }
}

fn main() -> ExitCode {
    let bench = Bench(Scratch::default());
    let source = fs::read_to_string(case("many_kernels.cpp")).unwrap();
    bench.compile(&source, "app.o");
    bench.compile(&source.replace(EDIT.0, EDIT.1), "edited.o");

    let rounds: Vec<_> = (0..ROUNDS).map(|_| bench.round()).collect();
    let medians: [f64; 8] = std::array::from_fn(|kind| {
        let mut times: Vec<_> = rounds.iter().map(|(times, _)| times[kind]).collect();
        times.sort_by(f64::total_cmp);
        times[ROUNDS / 2]
    });
    let [stock, _, cold, unchanged, _, serial, parallel, _] = medians;
    let names = [
        "Stock link",
        "Shims, cold cache, one job",
        "Shims, cold cache",
        "Shims, nothing changed",
        "Shims, one kernel edited",
        "`bundle -j1`, cold cache",
        "`bundle -j2`, cold cache",
        "`bundle -j2`, nothing changed",
    ];
    println!("| Link | Seconds | Speed-up over stock |\n|---|---|---|");
    for (name, seconds) in names.into_iter().zip(medians) {
        println!("| {name} | {seconds:.2} | {:.2} |", stock / seconds);
    }

    // One image takes a run of llvm-spirv and one of opencl-aot.
    let images = rounds.iter().map(|(_, runs)| *runs).max().unwrap() as f64 / 2.0;
    println!();
    let mut goals = Goals::default();
    goals.at_least("Unchanged relink, times as fast as stock", stock / unchanged, 8.0, 8.0);
    goals.at_most("Images compiled after the edit", images, 1.0, 1.0);
    goals.at_most("Cold link, times the stock link's time", cold / stock, 1.0, 1.25);
    goals.at_least("Cold bundle, two jobs against one", serial / parallel, 1.6, 1.5);
    goals.finish()
}
