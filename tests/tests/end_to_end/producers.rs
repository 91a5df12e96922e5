//! One binary serves older releases of DPC++, and bitcode from upstream clang.

use fatlink_tests::post_link::{Listing, PostLink, Program, Split, Topic};
use fatlink_tests::{Dpcpp, Run, Scratch, case, toolchain_part};

use crate::image_of;

fn serves_dpcpp(release: &'static str) {
    let builds = [
        ("tour.cpp", "spir64", "-O2"),
        ("differential/units", "spir64", "-O0 -g"),
        ("differential/spec_constants.cpp", "spir64_x86_64", "-O2"),
    ];
    for (case, target, flags) in builds {
        let build = Program::named(case).build(Dpcpp(release), target, flags);
        for split in [Split::Off, Split::Auto, Split::Kernel] {
            let call = build.post_link().split(split);
            let mut differences = call.differences(&call.ours(&Scratch::with(call.dpcpp)));
            // That tool marks no entry points, internalizes nothing, and prunes only if it splits.
            differences.retain(|it| release != "2024.2.1" || it.topic != Topic::Definitions);
            let lines: Vec<_> = differences.iter().map(ToString::to_string).collect();
            assert!(lines.is_empty(), "{call:?}\n{}", lines.join("\n"));
        }
        assert_eq!(build.output(""), build.stock_output(""), "{case} {target} {flags}");
    }

    // The stock tool crashes on these constants before 2025.2, so the newest one gives the answer.
    let constants =
        |dpcpp| Program::named("differential/spec_constants.cpp").build(dpcpp, "spir64", "-O0 -g");
    assert_eq!(constants(Dpcpp(release)).output(""), constants(Dpcpp::default()).stock_output(""));
}

#[test]
fn dpcpp_2024_2() {
    serves_dpcpp("2024.2.1");
}

#[test]
fn dpcpp_2025_1() {
    serves_dpcpp("2025.1.0");
}

#[test]
fn dpcpp_2025_2() {
    serves_dpcpp("2025.2.0");
}

/// Each kernel of the sources in `tests/cases/clang`, with the functions that it calls.
const KERNELS: [(&str, &[&str]); 4] =
    [("advance", &["prime"]), ("reverse", &["prime"]), ("in_double", &["third"]), ("in_half", &[])];

fn tool(name: &str, release: u32) -> String {
    match release {
        23 => format!("{}/bin/{name}-23", toolchain_part("llvm-23").display()),
        _ => format!("{name}-{release}"),
    }
}

/// That release's own tools are the judges: the stock tool cannot read a newer clang's bitcode.
fn serves_clang(release: u32) {
    let gpu = "--cuda-device-only -nogpuinc -nogpulib";
    let languages = [
        ("kernels.cl", "-target spir64 -cl-std=CL2.0".to_owned()),
        ("kernels.cu", format!("-x cuda {gpu} --offload-arch=sm_86 --cuda-feature=+ptx78")),
        ("kernels.cu", format!("-x hip {gpu} --offload-arch=gfx90a --no-gpu-bundle-output")),
    ];
    for (source, language) in languages {
        for level in ["-O2", "-O2 -g", "-O0 -g"] {
            let scratch = Scratch::default();
            let mut clang = scratch.command(tool("clang", release));
            clang.words(&language).words(level).arg(case("clang").join(source));
            if release == 23 {
                // Started through its own loader, it cannot tell where it is installed.
                let resources =
                    toolchain_part("llvm-23").join("files/usr/lib/llvm-23/lib/clang/23");
                clang.arg("-resource-dir").arg(resources);
            }
            clang.words("-c -emit-llvm -o in.bc").succeeds();
            splits_by_kernel(&scratch, release, &format!("{language} {level}"));
        }
    }
}

fn splits_by_kernel(scratch: &Scratch, release: u32, context: &str) {
    let call = PostLink::jit(scratch.path("in.bc")).split(Split::Kernel);
    let listing = |module| Listing::by(&tool("opt", release), module).expect(context);
    let (input, images) = (listing(&call.input), call.ours(scratch));
    assert_eq!(images.len(), KERNELS.len(), "{context}");
    for (kernel, callees) in KERNELS {
        let image = image_of(&images, kernel);
        let defined = listing(&image.code).defined;
        // Newer releases keep an OpenCL kernel's body in a function of its own.
        let names =
            defined.keys().filter(|name| **name != format!("__clang_ocl_kern_imp_{kernel}"));
        let mut expected = [callees, &[kernel]].concat();
        expected.sort();
        assert_eq!(names.collect::<Vec<_>>(), expected, "{context}");
        for (name, function) in &defined {
            assert_eq!(function.body, input.defined[name].body, "{context}: {name}");
        }
        if !input.triple.starts_with("spir") {
            let processor = if input.triple.starts_with("nvptx") { "sm_86" } else { "gfx90a" };
            let mut llc = scratch.command(tool("llc", release));
            llc.arg(format!("-mcpu={processor}")).arg(&image.code).words("-o out.s").succeeds();
            assert!(scratch.text("out.s").contains(kernel), "{context}");
        }
    }
}

#[test]
fn clang_19() {
    serves_clang(19);
}

#[test]
fn clang_22() {
    serves_clang(22);
}

#[test]
fn clang_23() {
    serves_clang(23);
}
