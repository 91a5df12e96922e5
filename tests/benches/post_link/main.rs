//! The stock `sycl-post-link` and `fatlink post-link` side by side: whole-process time, peak
//! memory and bytes written, in a memory file system.
//!
//!     cargo bench --bench post_link -- [--slow] [--plot FILE.svg] [FILE.bc...]
//!
//! The input is `many_kernels.cpp`. Above 2000 kernels it is renamed copies of the 2000, joined by
//! `llvm-link`. `--slow` also runs the stock tool with `-split=kernel` on 20,000 kernels, which
//! takes many minutes. With files, it measures those instead. Exits with 1 on a regression.

mod plot;

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use fatlink_tests::post_link::{PostLink, Split};
use fatlink_tests::{Cost, Dpcpp, Goals, Run, Scratch, case, fatlink_binary, repository, stored};

const MOST_COMPILED: usize = 2000;
const KERNEL_COUNTS: [usize; 6] = [4, 40, 200, 2000, 6000, 20_000];
const MODES: [(Split, &str); 2] = [(Split::Auto, "-split=auto"), (Split::Kernel, "-split=kernel")];
/// The tools take turns until one of these is reached; the median counts.
const MOST_ROUNDS: usize = 15;
const MOST_SECONDS: f64 = 12.0;

#[derive(Clone, Copy)]
struct Measured {
    cost: Cost,
    written: u64,
}

struct Row {
    input: String,
    mode: &'static str,
    stock: Option<Measured>,
    ours: Measured,
}

fn main() -> ExitCode {
    let mut slow = false;
    let mut plot = repository().join("target/post-link.svg");
    let mut files = Vec::new();
    let mut arguments = env::args().skip(1);
    while let Some(argument) = arguments.next() {
        // Cargo starts a benchmark in its package's folder.
        match argument.as_str() {
            "--bench" => {}
            "--slow" => slow = true,
            "--plot" => plot = repository().join(arguments.next().expect("--plot takes a file")),
            _ => files.push(repository().join(argument)),
        }
    }

    println!(
        "| Input | Mode | Time: stock, ours | Speed-up | Peak MB: stock, ours | Written MB: stock, ours |"
    );
    println!("|---|---|---|---|---|---|");
    for file in &files {
        for mode in MODES {
            measure(&file.file_name().unwrap().to_string_lossy(), file, mode, true);
        }
    }
    if !files.is_empty() {
        return ExitCode::SUCCESS;
    }

    let [auto, kernel] = MODES.map(|mode| {
        KERNEL_COUNTS.map(|count| {
            let with_stock = slow || mode.0 == Split::Auto || count < 20_000;
            measure(&format!("{count} kernels"), &many_kernels(count), mode, with_stock)
        })
    });
    let debug = measure("200 kernels, -g -O2", &compiled(200, " -g -O2"), MODES[1], true);

    fs::create_dir_all(plot.parent().unwrap()).unwrap();
    fs::write(&plot, plot::svg(&[&auto, &kernel])).unwrap();
    println!("\nPlot: {}\n", plot.display());
    judge(&auto, &kernel, &debug)
}

fn judge(auto: &[Row], kernel: &[Row], debug: &Row) -> ExitCode {
    let at = |count| KERNEL_COUNTS.iter().position(|&own| own == count).unwrap();
    let (few, usual, most) = (at(4), at(2000), at(20_000));
    let name = |row: &Row, what: &str| format!("{}, {}, times {what}", row.input, row.mode);
    let mut goals = Goals::default();
    for (row, goal, floor) in [
        (&auto[usual], 10.0, 7.0),
        (&kernel[usual], 15.0, 12.0),
        (debug, 40.0, 40.0),
        (&auto[few], 1.0, 0.8),
    ] {
        let speed = row.stock.unwrap().cost.seconds / row.ours.cost.seconds;
        goals.at_least(&name(row, "the stock speed"), speed, goal, floor);
    }
    let memory =
        |own: Measured, other: Measured| own.cost.peak_bytes as f64 / other.cost.peak_bytes as f64;
    for row in [&auto[usual], &kernel[usual], debug] {
        goals.at_most(
            &name(row, "the stock memory"),
            memory(row.ours, row.stock.unwrap()),
            0.5,
            0.65,
        );
    }
    let written = debug.ours.written as f64 / debug.stock.unwrap().written as f64;
    goals.at_most(&name(debug, "the stock bytes"), written, 0.2, 0.2);
    for rows in [auto, kernel] {
        let (small, big) = (rows[usual].ours, rows[most].ours);
        let time = big.cost.seconds / small.cost.seconds;
        goals.at_most(&name(&rows[most], "the time for 2000"), time, 13.0, 16.0);
        goals.at_most(&name(&rows[most], "the memory for 2000"), memory(big, small), 13.0, 13.0);
    }
    goals.finish()
}

fn compiled(count: usize, flags: &str) -> PathBuf {
    let flags = format!("-fsycl-device-only -DKERNELS={count}{flags}");
    Dpcpp::default().compile(&case("many_kernels.cpp"), &flags)
}

fn many_kernels(count: usize) -> PathBuf {
    let original = compiled(count.min(MOST_COMPILED), "");
    if count <= MOST_COMPILED {
        return original;
    }
    let key = [original.as_os_str().as_encoded_bytes(), &count.to_le_bytes()];
    stored("compiled", Path::new("copies.bc"), &key, |output| {
        // Other processes hold the text, to keep this one's peak memory out of the figures.
        let script = r#"llvm-dis "$1" -o original.ll
            for copy in $(seq 0 $(($2 - 1))); do
                sed "s/_ZTS4Step/_ZTS5Step$copy/g" original.ll | llvm-as -o "copy$copy.bc"
            done
            llvm-link copy*.bc -o "$3""#;
        let copies = (count / MOST_COMPILED).to_string();
        let scratch = Scratch::default();
        scratch
            .command("sh")
            .args(["-ec", script, "sh"])
            .arg(&original)
            .arg(copies)
            .arg(output)
            .succeeds();
    })
}

fn measure(
    name: &str,
    input: &Path,
    (split, mode): (Split, &'static str),
    with_stock: bool,
) -> Row {
    let call = PostLink::jit(input).split(split);
    let run = |mut tool: Command| {
        let folder = tempfile::tempdir_in("/dev/shm").unwrap();
        call.add_to(&mut tool).arg("-o").arg(folder.path().join("out.table"));
        let cost = tool.env("FATLINK_HANDOVER", "never").cost();
        let size = |entry: std::io::Result<fs::DirEntry>| entry.unwrap().metadata().unwrap().len();
        Measured { cost, written: fs::read_dir(&folder).unwrap().map(size).sum() }
    };
    let (mut stock, mut ours) = (Vec::new(), Vec::new());
    for _ in 0..MOST_ROUNDS {
        let spent: f64 = stock.iter().map(|run: &Measured| run.cost.seconds).sum();
        if with_stock && spent < MOST_SECONDS {
            stock.push(run(call.dpcpp.command(call.dpcpp.tools().join("sycl-post-link"))));
        }
        let mut fatlink = call.dpcpp.command(fatlink_binary());
        fatlink.arg("post-link");
        ours.push(run(fatlink));
    }
    let row =
        Row { input: name.to_owned(), mode, stock: median(stock), ours: median(ours).unwrap() };
    println!("{row}");
    row
}

fn median(mut runs: Vec<Measured>) -> Option<Measured> {
    runs.sort_by(|one, other| one.cost.seconds.total_cmp(&other.cost.seconds));
    runs.get(runs.len() / 2).copied()
}

impl Display for Row {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let stock = |show: &dyn Fn(Measured) -> String| self.stock.map_or("not run".into(), show);
        let both =
            |show: &dyn Fn(Measured) -> String| format!("{}, {}", stock(show), show(self.ours));
        let cells = [
            both(&|run| format!("{:.1} ms", run.cost.seconds * 1e3)),
            stock(&|run| format!("{:.1}", run.cost.seconds / self.ours.cost.seconds)),
            both(&|run| format!("{:.1}", run.cost.peak_bytes as f64 / 1e6)),
            both(&|run| format!("{:.2}", run.written as f64 / 1e6)),
        ];
        write!(formatter, "| {} | `{}` | {} |", self.input, self.mode, cells.join(" | "))
    }
}
