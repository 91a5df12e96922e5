//! What a link pays for its actions: small images, thousands of objects, and the longest action.
//!
//!     cargo bench --bench scheduling                # small images and many objects
//!     cargo bench --bench scheduling -- OBJECT...   # the longest action, with objects for spir64_gen

use std::path::PathBuf;
use std::process::{Command, ExitCode};

use fatlink_tests::{Cost, Dpcpp, Goals, Run, Scratch, toolchain_part};

const TARGET: &str = "-fsycl-targets=spir64_gen";
const TWELVE_GPUS: &str = "tgllp,rkl,adl-s,adl-p,dg1,acm-g10,acm-g11,pvc,mtl-h,arl-h,bmg-g21,lnl-m";

fn link(mut command: Command, devices: &str, objects: &[PathBuf]) -> Cost {
    command.args([TARGET, "-shared", "-Xs", &format!("-device {devices}")]).args(objects).cost()
}

/// An object whose kernels' names all hold `K0000`.
fn small_kernels(scratch: &Scratch, count: usize) -> PathBuf {
    let kernel = |number| {
        let body = format!("for (int i = 0; i < n; ++i) p[i] = p[i] * {number}.5f + p[n];");
        format!(
            "void runK0000n{number}(float *p, int n) {{ launch<class K0000n{number}>([=] {{ {body} }}); }}\n"
        )
    };
    let launch =
        "template <class N, class F> [[clang::sycl_kernel]] void launch(const F &f) { f(); }\n";
    let source = scratch.write(
        "small.cpp",
        String::from_iter([launch.into()].into_iter().chain((0..count).map(kernel))),
    );
    Dpcpp::default().compile(&source, &format!("-c -fPIC {TARGET}"))
}

/// Our processor time over the stock link's, with an empty cache.
fn small_images() -> f64 {
    let scratch = Scratch::default();
    let object = [small_kernels(&scratch, 12)];
    // The first link on a machine also reads the tools' files.
    link(scratch.link(""), "dg1", &object);
    let [stock, ours] = [scratch.icpx(), scratch.link("")]
        .map(|command| link(command, "*", &object).processor_seconds);
    println!("12 small kernels for every GPU: stock {stock:.1} CPU s, ours {ours:.1}");
    ours / stock
}

/// The milliseconds of processor time for each action, and the peak in megabytes. So that fatlink's
/// own cost shows, `ocloc` compiles one image for each list of GPUs, and then gives copies of that.
fn many_objects(count: usize) -> [f64; 2] {
    let scratch = Scratch::default();
    let object = std::fs::read(small_kernels(&scratch, 1)).unwrap();
    let renamed = |number| {
        let (mut bytes, name) = (object.clone(), format!("K{number:04}"));
        for at in (0..object.len()).filter(|&at| object[at..].starts_with(b"K0000")) {
            bytes[at..at + name.len()].copy_from_slice(name.as_bytes());
        }
        scratch.write(format!("{number}.o"), bytes)
    };
    let objects = Vec::from_iter((0..count).map(renamed));
    let copying = format!(
        "#!/bin/bash\n[ -f image.spv ] && [ $(wc -c <image.spv) -gt 300 ] || exec {0} \"$@\"
         kept={1}/$(cksum <<<\"$*\" | tr ' ' -)
         [ -d $kept ] || {{ mkdir new; {0} \"$@\" >new/log; cp image.out new; mv -T new $kept; }}
         cp $kept/image.out . && cat $kept/log",
        toolchain_part("ocloc").join("bin/ocloc").display(),
        scratch.root().display(),
    );
    let tool = scratch.script("copying/ocloc", &copying);
    let mut command = scratch.link("");
    command.arg("-B").arg(tool.parent().unwrap());
    let cost = link(command, TWELVE_GPUS, &objects);
    let actions = scratch.fatlink().words("cache --json").succeeds().json()["back_ends"]["misses"]
        .as_f64()
        .unwrap();
    let (each, peak) = (cost.processor_seconds * 1e3 / actions, cost.peak_bytes as f64 / 1e6);
    let bytes = std::fs::metadata(scratch.path("a.out")).unwrap().len() / 1_000_000;
    println!(
        "{count} objects, {bytes} MB linked: {actions} actions, {each:.2} CPU ms each, peak {peak:.0} MB"
    );
    [each, peak]
}

/// The longest action of a link over that of one with an image for each kernel, in processor time.
fn longest_action(objects: &[PathBuf]) -> f64 {
    let [shards, kernels] = ["auto", "per_kernel"].map(|mode| {
        let scratch = Scratch::default();
        let mut command = scratch.link("--trace trace.json");
        command.arg(format!("-fsycl-device-code-split={mode}"));
        let total = link(command, "bmg-g21", objects).processor_seconds;
        let trace: serde_json::Value = serde_json::from_str(&scratch.text("trace.json")).unwrap();
        let events = trace["traceEvents"].as_array().unwrap().iter();
        let longest =
            events.filter_map(|event| event["args"]["cpu_seconds"].as_f64()).fold(0.0, f64::max);
        println!("Split {mode}: {total:.1} CPU s, longest action {longest:.2}");
        longest
    });
    shards / kernels
}

fn main() -> ExitCode {
    let objects = std::env::args().skip(1).filter(|word| !word.starts_with('-'));
    let objects = Vec::from_iter(objects.map(|name| std::fs::canonicalize(name).unwrap()));
    let mut goals = Goals::default();
    if !objects.is_empty() {
        goals.at_most(
            "The longest action, times the slowest kernel",
            longest_action(&objects),
            1.3,
            1.6,
        );
        return goals.finish();
    }
    goals.at_most("Small images, times the stock CPU", small_images(), 1.1, 1.4);
    let [few, many] = [200, 2000].map(many_objects);
    goals.at_most("An action among 2000 objects, times one among 200", many[0] / few[0], 1.0, 1.3);
    goals.at_most("Peak megabytes with 2000 objects", many[1], 500.0, 500.0);
    goals.finish()
}
