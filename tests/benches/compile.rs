//! Compiles and whole builds through `fatlink link`, against the stock tools.
//!
//!     cargo bench --bench compile                                  # tests/cases/many_kernels.cpp
//!     cargo bench --bench compile -- "FLAGS" OLD NEW SOURCE...     # your own
//!
//! The edit replaces the text OLD by NEW in a copy of the first source, and should lie in a kernel's
//! body. That row needs two idle cores. Each object must equal the stock compile's.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use fatlink_tests::{Cost, Goals, Run, Scratch, case};

const FOUR: &str = "-fsycl-targets=intel_gpu_pvc,intel_gpu_bmg_g21,intel_gpu_acm_g10,spir64";
const ONE: &str = "-fsycl-targets=intel_gpu_bmg_g21";
const PREFIX: &str = "-fsycl-unique-prefix=uid";

struct Work {
    flags: String,
    edit: [String; 2],
    sources: Vec<PathBuf>,
}

fn work() -> Work {
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| word != "--bench"));
    if let [flags, old, new, sources @ ..] = &words[..] {
        let sources = sources.iter().map(|source| std::fs::canonicalize(source).unwrap()).collect();
        return Work { flags: flags.clone(), edit: [old.clone(), new.clone()], sources };
    }
    let edit = ["long(x) + N,", "long(x) + N + (N == 7),"].map(String::from);
    Work { flags: "-O2 -DKERNELS=40".into(), edit, sources: vec![case("many_kernels.cpp")] }
}

impl Work {
    fn compile(&self, mut command: Command, targets: &str, source: &Path, number: usize) -> Cost {
        command.words(&self.flags).args([
            targets,
            "-fPIC",
            "-c",
            "-Xclang",
            &format!("{PREFIX}{number}"),
        ]);
        command.arg(source).args(["-o", &format!("{number}.o")]).cost()
    }

    fn link(&self, mut command: Command, targets: &str, count: usize) -> Cost {
        command
            .args([targets, "-shared"])
            .args((0..count).map(|number| format!("{number}.o")))
            .cost()
    }

    /// The processor time of the stock tools and of ours, for the compiles and for the link.
    fn clean_build(&self) -> [[f64; 2]; 2] {
        let (scratch, mut compiles) = (Scratch::default(), [0.0; 2]);
        for (number, source) in self.sources.iter().enumerate() {
            let compile = |command| {
                let cost = self.compile(command, FOUR, source, number);
                (cost.processor_seconds, scratch.read(format!("{number}.o")))
            };
            let [stock, ours] = [scratch.icpx(), scratch.link("-j1")].map(compile);
            assert!(stock.1 == ours.1, "the objects of {} differ", source.display());
            println!("{}: stock {:.1} CPU s, ours {:.1}", source.display(), stock.0, ours.0);
            compiles = [compiles[0] + stock.0, compiles[1] + ours.0];
        }
        let link = |command| self.link(command, FOUR, self.sources.len()).processor_seconds;
        [compiles, [scratch.icpx(), scratch.link("")].map(link)]
    }

    /// For one target: the stock compile and ours after an edit, and the link that follows either.
    fn edit(&self) -> [Cost; 3] {
        let (scratch, source) = (Scratch::default(), &self.sources[0]);
        let (text, [old, new]) = (std::fs::read_to_string(source).unwrap(), &self.edit);
        assert!(text.contains(old), "{} does not hold {old}", source.display());
        let compile = |mut command: Command| {
            command.arg("-iquote").arg(source.parent().unwrap());
            self.compile(command, ONE, "edited.cpp".as_ref(), 0)
        };
        scratch.write("edited.cpp", &text);
        compile(scratch.link(""));
        self.link(scratch.link(""), ONE, 1);
        scratch.write("edited.cpp", text.replacen(old, new, 1));
        let (stock, object) = (compile(scratch.icpx()), scratch.read("0.o"));
        let ours = compile(scratch.link(""));
        assert!(scratch.read("0.o") == object, "the edited objects differ");
        [stock, ours, self.link(scratch.link(""), ONE, 1)]
    }
}

/// What fatlink adds to a compile for one target. Two runs of one real compile differ by more than
/// that, so it is taken from many of a small source.
fn added_seconds() -> f64 {
    const RUNS: usize = 15;
    let scratch = Scratch::default();
    let launch = case("link/launch.hpp");
    scratch.write(
        "small.cpp",
        format!("#include {launch:?}\nvoid run(int *p) {{ launch<class K>([=] {{ *p = 1; }}); }}"),
    );
    let cost =
        |mut command: Command| command.args([ONE, "-c"]).arg("small.cpp").cost().processor_seconds;
    let mut added =
        Vec::from_iter((0..RUNS).map(|_| cost(scratch.link("-j1")) - cost(scratch.icpx())));
    added.sort_by(f64::total_cmp);
    added[RUNS / 2]
}

fn main() -> ExitCode {
    let work = work();
    let [compiles, links] = work.clean_build();
    println!("Compiles: stock {:.1} CPU s, ours {:.1}", compiles[0], compiles[1]);
    println!("Link: stock {:.1} CPU s, ours {:.1}", links[0], links[1]);
    let ([stock, ours, link], added) = (work.edit(), added_seconds());
    for (name, cost) in [("stock compile", stock), ("our compile", ours), ("our link", link)] {
        println!(
            "After an edit, {name}: {:.1} s, {:.1} CPU s",
            cost.seconds, cost.processor_seconds
        );
    }
    println!("Added to a compile for one target: {added:.3} CPU s");

    let mut goals = Goals::default();
    goals.at_least(
        "Compiling for four targets, times less CPU",
        compiles[0] / compiles[1],
        1.8,
        1.5,
    );
    let whole = (compiles[0] + links[0]) / (compiles[1] + links[1]);
    goals.at_least("A clean build, times less CPU", whole, 1.7, 1.3);
    goals.at_most(
        "One target, times the stock CPU",
        1.0 + added / stock.processor_seconds,
        1.02,
        1.02,
    );
    let gain = (stock.seconds + link.seconds) / (ours.seconds + link.seconds);
    goals.at_least("An edit, times as fast as with the stock compile", gain, 1.5, 1.2);
    goals.finish()
}
