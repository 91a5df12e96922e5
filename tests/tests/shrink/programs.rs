//! Real SYCL programs print the same after shrinking.

use fatlink_tests::post_link::{Build, Program};
use fatlink_tests::runtime_2026::{link_for_2026, under_2026};
use fatlink_tests::{Dpcpp, Run, Scratch, case};

use crate::*;

/// Links `big` with the stock tools.
fn link(build: &Build, flags: &str) -> Scratch {
    let scratch = Scratch::with(build.dpcpp);
    build.link_with(scratch.icpx(), flags).words("-o big").succeeds();
    scratch
}

#[test]
fn under_each_linker_on_the_stock_runtime() {
    let scratch = Scratch::default();
    let object = Dpcpp::default().compile(&case("stamp.cpp"), "-DVALUE=7 -fPIC -c -O0");
    scratch.icpx().arg(&object).words("-fPIC -fsycl-link -o device.o").succeeds();
    scratch.write("gpu", prose("gpu", 100_000));
    scratch.fatlink().words("wrap -o gpu.o -kind=sycl -target=intel_gpu_pvc gpu").succeeds();
    scratch.write("main.c", "int stamp(void);\nint main(void) { return stamp(); }\n");
    scratch.command("cc").words("-c -fPIC main.c").succeeds();
    // Intel's math library crashes in a process that has not loaded the system's before it.
    scratch
        .command("cc")
        .arg(fixture("shrink/load.c"))
        .words("-o load -Wl,--no-as-needed -lm")
        .succeeds();
    for linker in LINKERS {
        let packed = packed_relocations(linker);
        for kind in ["-no-pie main.o", &format!("-pie main.o {packed}"), "-shared -s"] {
            let mut cxx = scratch.command("c++");
            cxx.arg(&object).words(&format!("device.o gpu.o -fuse-ld={linker} {kind} -o big -L"));
            cxx.arg(Dpcpp::default().root().join("lib"));
            cxx.words("-lsycl -lintlc -Wl,--gc-sections,--allow-shlib-undefined").succeeds();
            let report = shrink(&scratch, "big -o small --json").succeeds().json();
            assert_eq!(report["compressed"], 2, "{linker} {kind}: {report}");
            assert!(size(&scratch, "small") + 70_000 < size(&scratch, "big"));
            scratch
                .program(if kind.contains("shared") { "load" } else { "small" })
                .arg("./small")
                .exits(7);
        }
    }
}

#[test]
fn under_each_linker_on_the_2026_runtime() {
    let scratch = Scratch::default();
    let source = "kernel void add(global long *value) { *value += 2; }
                  kernel void halve(global long *value) { *value /= 2; }";
    scratch.write("k.cl", source);
    scratch.command("clang-19").words("-target spir64 -O2 -c -emit-llvm k.cl -o k.bc").succeeds();
    let bundle = "bundle k.bc --split kernel --dpcpp-release 2026.2 -o k.o --targets spir64_x86_64";
    scratch.fatlink().words(bundle).succeeds();
    scratch.write("gpu", prose("gpu", 100_000));
    let wrap = "wrap -o gpu.o -dpcpp-release=2026.2 -kind=sycl -target=intel_gpu_pvc gpu";
    scratch.fatlink().words(wrap).succeeds();
    for linker in LINKERS {
        for kind in ["-no-pie", &format!("-pie -s {}", packed_relocations(linker))] {
            let objects = format!("k.o gpu.o -fuse-ld={linker} {kind}");
            link_for_2026(&scratch, &fixture("releases/launch.cpp"), &objects, "big");
            let report = shrink(&scratch, "big -o small --json").succeeds().json();
            assert!(report["compressed"].as_u64() >= Some(3), "{report}");
            assert!(size(&scratch, "small") + 70_000 < size(&scratch, "big"));
            let printed = under_2026(&scratch, "small").succeeds().stdout;
            assert_eq!(printed, "add gives 42\nhalve gives 20\n", "{linker} {kind}");
        }
    }
}

#[test]
fn images_that_the_runtime_links_or_specializes_still_serve() {
    for name in [
        "image_dependencies",
        "virtual_functions.cpp",
        "device_libraries.cpp",
        "spec_constants.cpp",
    ] {
        let build =
            Program::named(&format!("differential/{name}")).build(Dpcpp::default(), "spir64", "");
        let scratch = link(&build, "");
        let report = shrink(&scratch, "big -o small --json --device spir64_x86_64 --drop-spirv")
            .succeeds()
            .json();
        assert!(report["compressed"].as_u64() > Some(0) && report["dropped"] == 0, "{report}");
        assert_eq!(scratch.program("small").succeeds().stdout, build.stock_output(""), "{name}");
    }
}

#[test]
fn the_new_drivers_program_keeps_its_native_code_alone() {
    let build = Program::named("mixed_fp64.cpp").build(
        Dpcpp::default(),
        "spir64_x86_64,spir64",
        "--offload-new-driver -O0",
    );
    let scratch = link(&build, "-Xsycl-target-backend=spir64_x86_64 -march=sse4.2");
    let report = shrink(&scratch, "big -o small --json --device spir64_x86_64 --drop-spirv")
        .succeeds()
        .json();
    assert_eq!([&report["compressed"], &report["dropped"]], [2, 2], "{report}");
    assert_eq!(
        scratch.program("small").succeeds().stdout,
        scratch.program("big").succeeds().stdout
    );
}

#[test]
fn debug_info_goes_and_the_module_stays_valid() {
    let build = Program::named("mixed_fp64.cpp").build(Dpcpp::default(), "spir64", "-O0 -g");
    let scratch = link(&build, "");
    shrink(&scratch, "big -o small --drop-debug-info --no-compress").succeeds();
    for (old, new) in codes(&scratch, "big").iter().zip(codes(&scratch, "small")) {
        assert!(new.len() * 2 < old.len(), "{} of {}", new.len(), old.len());
        scratch.write("new.spv", new);
        scratch.stock("llvm-spirv").words("-r new.spv -o new.bc").succeeds();
    }
    assert_eq!(
        scratch.program("small").succeeds().stdout,
        scratch.program("big").succeeds().stdout
    );
}

#[test]
fn only_a_runtime_that_decompresses_gets_compressed_images() {
    for (release, compressed) in [("2024.2.1", 0), ("2025.1.0", 2)] {
        let build = Program::named("mixed_fp64.cpp").build(Dpcpp(release), "spir64", "-O0");
        let scratch = Scratch::with(build.dpcpp);
        scratch.write("gpu", prose("gpu", 50_000));
        let line = "-o twice.bc -kind=sycl -target=spir64_gen gpu -target=spir64_gen gpu -host=x86_64-unknown-linux-gnu";
        scratch.stock("clang-offload-wrapper").words(line).succeeds();
        scratch.stock("clang").words("-c twice.bc").succeeds();
        build
            .link_with(scratch.icpx(), "-fsycl-device-code-split=per_kernel twice.o -o big")
            .succeeds();

        let ran = shrink(&scratch, "big -o small --json").succeeds();
        assert_eq!(
            ran.stderr.contains("DPC++ 2024.2 cannot decompress"),
            compressed == 0,
            "{ran:?}"
        );
        assert_eq!([&ran.json()["compressed"], &ran.json()["shared"]], [2 * compressed, 1]);
        assert!(size(&scratch, "small") + 40_000 < size(&scratch, "big"));
        assert_eq!(
            scratch.program("small").succeeds().stdout,
            scratch.program("big").succeeds().stdout
        );
    }
}

/// That runtime passes over a compressed image when it looks for a function.
#[test]
fn images_that_an_older_runtime_links_stay_uncompressed() {
    let program = Program::named("differential/image_dependencies");
    let scratch = link(&program.build(Dpcpp("2025.2.0"), "spir64", ""), "");
    let ran = shrink(&scratch, "big -o small --drop-debug-info").succeeds();
    assert_says(&ran.stderr, "DPC++ 2025.2 cannot link compressed images");
    assert_eq!(
        scratch.program("small").succeeds().stdout,
        scratch.program("big").succeeds().stdout
    );
}

#[test]
fn a_kernel_that_lost_its_code_still_gives_the_runtimes_own_error() {
    let build = Program::named("sub_groups.cpp").build(Dpcpp::default(), "spir64", "");
    let scratch = link(&build, "");
    scratch
        .write("cpu.yaml", "here: {extends: [spir64_x86_64], sub-group-sizes: [4, 8, 16, 32, 64]}");
    let report = shrink(&scratch, "big -o small --json --device-config cpu.yaml --device here")
        .succeeds()
        .json();
    assert_eq!(report["placeholders"], 1, "{report}");
    let printed = scratch.program("small").succeeds().stdout;
    assert_says(&printed, "Sub-group size 128 is not supported on the device");
    assert_eq!(printed, build.stock_output(""));
}

#[test]
fn a_linked_file_that_gets_no_smaller_is_given_the_reason() {
    let scratch = with_images();
    scratch.command("cc").words("-shared images.o listener.o -o big.so").succeeds();
    assert_eq!(shrink(&scratch, "big.so -o small.so --dpcpp-release 2025.3").succeeds().stderr, "");
    let again = shrink(&scratch, "small.so -o same.so --dpcpp-release 2025.3").succeeds();
    assert_says(&again.stderr, "it is no smaller, because a linked file gains only where");
}
