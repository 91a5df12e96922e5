//! `fatlink link` against the stock link, with default flags and a current `ocloc`.
//!
//!     cargo bench --bench whole_link                       # 200 kernels of our own
//!     cargo bench --bench whole_link -- OBJECT EDITED      # your own, compiled for spir64_gen
//!
//! It needs two idle cores. Exits with 1 on a regression.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use fatlink_image_format::Binary;
use fatlink_tests::{Cost, Dpcpp, Goals, Run, Scratch, case, fatlink_binary};

const TARGET: &str = "-fsycl-targets=spir64_gen";
const ONE_GPU: &str = "bmg-g21";
/// For the links that take well under a second.
const QUICK_RUNS: usize = 5;

struct Bench(Scratch);

fn median(mut costs: Vec<Cost>) -> Cost {
    costs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
    costs[costs.len() / 2]
}

impl Bench {
    fn link(&self, mut command: Command, devices: &str, objects: &[impl AsRef<Path>]) -> Cost {
        command.args([TARGET, "-shared", "-Xs", &format!("-device {devices}")]);
        command.args(objects.iter().map(AsRef::as_ref)).cost()
    }

    fn ours(&self, devices: &str, objects: &[impl AsRef<Path>]) -> Cost {
        self.link(self.0.link("--trace trace.json"), devices, objects)
    }

    /// The same link each time, from the cache as it was before the first.
    fn repeated(&self, objects: &[impl AsRef<Path>]) -> Cost {
        let copy = |from: &str, to: &str| {
            let _ = std::fs::remove_dir_all(self.0.path(to));
            self.0.command("cp").args(["-a", from, to]).succeeds();
        };
        copy("cache", "before");
        let run = |_| {
            copy("before", "cache");
            self.ours(ONE_GPU, objects)
        };
        median((0..QUICK_RUNS).map(run).collect())
    }

    /// The largest process of the stock link and of ours, with `ocloc` out of the way. Ours still
    /// splits, since a copy of the binary finds only the back ends' results in the cache.
    fn peak_megabytes(&self, objects: &[impl AsRef<Path>]) -> [f64; 2] {
        let writes_nothing = "#!/bin/sh\nwhile [ \"$1\" != -output ]; do shift; done; echo >\"$2\"";
        let mut stock = self.0.icpx();
        stock.arg("-B").arg(self.0.script("idle/ocloc", writes_nothing).parent().unwrap());
        std::fs::copy(fatlink_binary(), self.0.path("fatlink")).unwrap();
        let mut ours = self.0.program("fatlink");
        ours.words("link icpx -fsycl");
        [stock, ours].map(|it| self.link(it, ONE_GPU, objects).peak_bytes as f64 / 1e6)
    }

    fn host_link(&self, objects: &[impl AsRef<Path>]) -> f64 {
        let mut host = self.0.command("icpx");
        host.words("-shared -lsycl -o host.so").args(objects.iter().map(AsRef::as_ref));
        median((0..QUICK_RUNS).map(|_| host.cost()).collect()).seconds
    }

    /// The bytes of device code, and the images, of the last link.
    fn device_code(&self) -> (f64, usize) {
        let bytes = self.0.read("a.out");
        let images = Binary::read(&bytes).unwrap().images;
        (images.iter().map(|image| image.code().unwrap().len() as f64).sum(), images.len())
    }

    /// The seconds of each span of the last link whose entry holds all of `words`.
    fn spans(&self, words: &[&str]) -> Vec<f64> {
        let trace: serde_json::Value = serde_json::from_str(&self.0.text("trace.json")).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let wanted =
            events.filter(|event| words.iter().all(|word| event.to_string().contains(word)));
        wanted.filter_map(|event| Some(event["dur"].as_f64()? / 1e6)).collect()
    }

    fn misses(&self) -> f64 {
        let statistics = self.0.fatlink().words("cache --json").succeeds().json();
        statistics["back_ends"]["misses"].as_f64().unwrap()
    }

    /// The seconds of a relink of `count` small objects after an edit to one, less the host link.
    fn edit_among(&self, count: usize) -> f64 {
        let object = |number: usize, value: usize| {
            let source = format!(
                "template <class N, class F> [[clang::sycl_kernel]] void launch(const F &f) {{ f(); }}
                 void run{number}(int *p) {{ launch<class K{number}>([=] {{ *p = *p * {number} + {value}; }}); }}"
            );
            let source = self.0.write(format!("small{number}.cpp"), source);
            Dpcpp::default().compile(&source, &format!("-c -fPIC {TARGET}"))
        };
        let mut objects: Vec<_> = (0..count).map(|number| object(number, 1)).collect();
        self.ours(ONE_GPU, &objects);
        let total = self.repeated(&objects).seconds;
        objects[count / 2] = object(count / 2, 2);
        let edited = self.repeated(&objects).seconds;
        let host: f64 = self.spans(&["host link"]).iter().sum();
        println!(
            "| {count} objects, one edited | {edited:.2} | | host link {host:.2} s, unchanged {total:.2} s |"
        );
        edited - host
    }
}

fn objects() -> [PathBuf; 2] {
    let named: Vec<_> = std::env::args().skip(1).filter(|it| !it.starts_with('-')).collect();
    match &named[..] {
        [object, edited] => [object, edited].map(|it| std::fs::canonicalize(it).unwrap()),
        _ => ["", "-DEDITED=77"].map(|edit| {
            let flags = format!("-c -fPIC -DKERNELS=200 {TARGET} {edit}");
            Dpcpp::default().compile(&case("link/quantized.cpp"), &flags)
        }),
    }
}

fn main() -> ExitCode {
    let (bench, [object, edited]) = (Bench(Scratch::default()), objects().map(|it| [it]));
    let stock = bench.link(bench.0.icpx(), ONE_GPU, &object);
    let (stock_bytes, stock_images) = bench.device_code();
    let row = |name: &str, cost: Cost, remark: String| {
        println!(
            "| {name} | {:.2} | {:.1} | {remark} |",
            cost.seconds,
            stock.seconds / cost.seconds
        );
    };
    let used = |cost: Cost| format!("{:.1} CPU s", cost.processor_seconds);
    println!("| Link | Seconds | Times as fast | |\n|---|---|---|---|");
    row("Stock", stock, format!("{}, {stock_images} images", used(stock)));

    let cold = bench.ours(ONE_GPU, &object);
    let (bytes, images) = bench.device_code();
    let longest = bench.spans(&["ocloc"]).into_iter().fold(0.0, f64::max);
    row("Cold", cold, format!("{}, {images} images, longest action {longest:.2} s", used(cold)));
    let (unchanged, host) = (bench.repeated(&object), bench.host_link(&object));
    row("Unchanged", unchanged, format!("host link alone {host:.2} s"));
    let edit = bench.repeated(&edited);
    let worst = unchanged.seconds + longest;
    row("One kernel edited", edit, format!("about {worst:.2} s in the slowest shard"));
    let [stock_peak, peak] = bench.peak_megabytes(&object);
    println!("| Peak memory, `ocloc` aside | | | {peak:.0} MB, stock {stock_peak:.0} MB |");

    // Small kernels show as well which actions a further GPU adds.
    let few = [Dpcpp::default()
        .compile(&case("link/quantized.cpp"), &format!("-c -fPIC -DKERNELS=4 {TARGET}"))];
    bench.ours("bmg-g21,acm-g10", &few);
    let before = bench.misses();
    bench.ours("bmg-g21,acm-g10,lnl-m", &few);
    let added = (bench.misses() - before) / bench.device_code().1 as f64;
    let own_objects = std::env::args().skip(1).any(|it| !it.starts_with('-'));
    let scaling = (!own_objects).then(|| [20, 200].map(|count| bench.edit_among(count)));

    println!();
    let mut goals = Goals::default();
    goals.at_least("Cold, times as fast", stock.seconds / cold.seconds, 1.8, 1.5);
    let share = cold.processor_seconds / stock.processor_seconds;
    goals.at_most("Cold, share of the CPU time", share, 0.6, 1.3);
    goals.at_least("One kernel edited, times as fast", stock.seconds / edit.seconds, 12.0, 8.0);
    goals.at_most("Unchanged, times the host link", unchanged.seconds / host, 1.5, 2.2);
    goals.at_most("Peak memory, times the stock link's", peak / stock_peak, 1.0, 1.1);
    goals.at_most("A third GPU, actions for each image", added, 1.0, 1.0);
    goals.at_most("Device code, times the stock link's", bytes / stock_bytes, 1.06, 1.08);
    if let Some([few, many]) = scaling {
        goals.at_most("200 objects against 20", many / few, 2.0, 3.0);
    }
    goals.finish()
}
