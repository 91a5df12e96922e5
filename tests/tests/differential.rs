//! Every program in `tests/cases/differential`, for each of its targets, optimized and for
//! debugging, in each split mode: fatlink's images agree with the stock tool's, and the linked
//! program prints the same. The links are by `fatlink link`, and one of each program goes through
//! the shims. It also prints the same when the stock tools link it for JIT and it is then
//! precompiled. A new source there is a new case.
//!
//! `FATLINK_TEST_RELEASES=2024.2.1,2025.1.0,2025.2.0` adds whole links with those releases. That takes
//! minutes for each, so `link::ways` otherwise covers them with one program.

use fatlink_tests::post_link::{Build, Image, Program, Split, Topic};
use fatlink_tests::{Dpcpp, Run, Scratch};
use libtest_mimic::{Arguments, Failed, Trial};

const LEVELS: [(&str, &str); 2] = [("optimized", "-O2"), ("debug", "-O0 -g")];
const CPU_TARGETS: [&str; 2] = ["spir64", "spir64_x86_64"];
/// The first release that builds each of these programs. Earlier ones lack a feature or, for the
/// specialization constants, crash in the stock `sycl-post-link`.
const FIRST_RELEASES: [(&str, &str); 7] = [
    ("device_libraries", "2025.1"),
    ("globals", "2025.1"),
    ("image_dependencies", "2025.1"),
    ("private_alloca", "2025.1"),
    ("requirements", "2025.2"),
    ("spec_constants", "2025.2"),
    ("virtual_functions", "2025.1"),
];

/// The programs that still compile something at run time once they are precompiled, and why.
const STILL_JIT: [(&str, &str); 5] = [
    ("globals", "image-scope"),
    ("private_alloca", CONSTANTS),
    ("spec_constants", CONSTANTS),
    ("units", CONSTANTS),
    ("virtual_functions", "virtual-functions"),
];
const CONSTANTS: &str = "constants";

type Way = fn(&Scratch) -> std::process::Command;
type Check = fn(&Program, &Build) -> Result<(), Failed>;

fn main() {
    let mut trials = Vec::new();
    for program in Program::all_in("differential") {
        for (target, (level, flags)) in program.targets.iter().flat_map(|t| LEVELS.map(|l| (t, l)))
        {
            let runs = !program.link_only && CPU_TARGETS.contains(&target.as_str());
            let whole: (_, Check) = if runs { ("runs", prints_the_same) } else { ("links", links) };
            for (what, check) in [("images", images_agree as Check), whole] {
                let name = format!("{what}::{}::{target}::{level}", program.name);
                let (program, target) = (program.clone(), target.clone());
                let run = move || check(&program, &program.build(Dpcpp::default(), &target, flags));
                trials.push(Trial::test(name, run));
            }
        }
        trials.extend(other_links(&program));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

/// With the default split: through the shims, with the new driver, and with older releases.
fn other_links(program: &Program) -> Vec<Trial> {
    let (shims, whole): (Way, Way) = (Scratch::icpx_with_fatlink, |scratch| scratch.link(""));
    let current = Dpcpp::default();
    let mut ways = vec![
        ("shims", shims, current, "-O2"),
        ("new_driver", whole, current, "-O2 --offload-new-driver"),
    ];
    let older = std::env::var("FATLINK_TEST_RELEASES").unwrap_or_default().leak();
    let first = FIRST_RELEASES.iter().find(|it| it.0 == program.name).map_or("2024", |it| it.1);
    let older = older.split(',').filter(|&release| release >= first);
    ways.extend(older.map(|release| (release, whole, Dpcpp(release), "-O2")));

    let mut trials = Vec::new();
    if !program.link_only && program.right_output.is_none() {
        for &(_, _, dpcpp, flags) in ways.iter().filter(|(.., flags)| *flags == "-O2") {
            let (name, program) =
                (format!("precompiled::{}::{}", program.name, dpcpp.0), program.clone());
            let run = move || precompiled(&program, &program.build(dpcpp, "spir64", flags));
            trials.push(Trial::test(name, run));
        }
    }
    for target in &program.targets {
        let runs = !program.link_only && CPU_TARGETS.contains(&target.as_str());
        for &(name, way, dpcpp, flags) in &ways[..if runs { ways.len() } else { 1 }] {
            let name = format!("{name}::{}::{target}", program.name);
            let (program, target) = (program.clone(), target.clone());
            trials.push(Trial::test(name, move || {
                let (build, scratch) = (program.build(dpcpp, &target, flags), Scratch::with(dpcpp));
                build.link_with(way(&scratch), "").succeeds();
                if runs {
                    let expected = program.right_output.unwrap_or_else(|| build.stock_output(""));
                    assert_eq!(scratch.program("a.out").succeeds().stdout, expected);
                }
                Ok(())
            }));
        }
    }
    trials
}

fn precompiled(program: &Program, build: &Build) -> Result<(), Failed> {
    let scratch = Scratch::with(build.dpcpp);
    let mut precompile = scratch.knowing_the_tools().fatlink();
    precompile.words("precompile -o a.out --json --device spir64_x86_64");
    let report = precompile.arg(build.stock_program()).succeeds().json();
    assert_eq!(scratch.program("a.out").succeeds().stdout, build.stock_output(""));

    let tally = &report["devices"][0];
    let reasons =
        tally["jit"].as_array().unwrap().iter().map(|left| left["reason"].as_str().unwrap());
    let reasons =
        Vec::from_iter(reasons.chain((tally["with_constants"] != 0).then_some(CONSTANTS)));
    let expected = STILL_JIT.iter().filter(|(name, _)| *name == program.name);
    assert_eq!(reasons, Vec::from_iter(expected.map(|(_, reason)| *reason)), "{report}");

    assert_eq!(scratch.compiles_spirv(scratch.program("a.out")), !reasons.is_empty());
    Ok(())
}

fn images_agree(program: &Program, build: &Build) -> Result<(), Failed> {
    let recorded = build.post_link();
    // The stock tool goes by marks alone, and fatlink by what a kernel reaches. So the stock tool
    // gets the missing marks, and must then do what fatlink does without them.
    let folder = Scratch::default();
    let marked = recorded.marking_fp64(&program.unmarked_fp64, &folder);
    let mut faults = Vec::new();
    for split in Split::ALL {
        let (call, scratch) = (recorded.split(split), Scratch::default());
        let ours = call.ours(&scratch);
        let mut differences = marked.as_ref().unwrap_or(&recorded).split(split).differences(&ours);
        differences.retain(|it| !program.unmarked_fp64.iter().any(|name| it.is_added_mark(name)));
        if program.right_output.is_some() {
            differences.retain(|it| matches!(it.topic, Topic::Groups | Topic::Validity));
        }
        faults.extend(differences.iter().map(|difference| format!("{split:?}: {difference}")));
        if ours.iter().any(Image::is_placeholder) {
            faults.push(format!("{split:?}: a kernel that the target can run was left out"));
        }
    }
    if faults.is_empty() {
        Ok(())
    } else {
        Err(format!("{recorded:?}\n{}", faults.join("\n")).into())
    }
}

fn prints_the_same(program: &Program, build: &Build) -> Result<(), Failed> {
    let scratch = Scratch::default();
    for flag in distinct_splits(build) {
        let expected = program.right_output.clone().unwrap_or_else(|| build.stock_output(flag));
        build.link_with(scratch.link(""), flag).succeeds();
        let printed = scratch.program("a.out").succeeds().stdout;
        if printed != expected {
            return Err(format!("{flag}: expected\n{expected}but it printed\n{printed}").into());
        }
    }
    Ok(())
}

fn links(_: &Program, build: &Build) -> Result<(), Failed> {
    let scratch = Scratch::default();
    for flag in distinct_splits(build) {
        build.link_with(scratch.link(""), flag).succeeds();
    }
    Ok(())
}

/// The driver's flag for each mode, less those that repeat another's images byte for byte.
fn distinct_splits(build: &Build) -> Vec<&'static str> {
    let recorded = build.post_link();
    let mut seen = Vec::new();
    let is_new = |&split: &Split| {
        let scratch = Scratch::default();
        let images = recorded.split(split).ours(&scratch);
        let contents: Vec<_> = images.into_iter().map(|it| (it.bytes(), it.properties)).collect();
        let is_new = !seen.contains(&contents);
        seen.push(contents);
        is_new
    };
    Split::ALL.into_iter().filter(is_new).map(Split::driver_flag).collect()
}
