//! A pruned file must behave as if the other targets had never been wrapped.

use fatlink_image_format::{PropertySets, PropertyValue};
use fatlink_tests::{Dpcpp, Run, Scratch, case, cuda_flag};
use serde_json::json;

use crate::runtime::{link, stamp};
use crate::{LINKERS, Wrapping, assert_one_line, fixture, inputs, noise};

fn prune(scratch: &Scratch, line: &str) -> std::process::Command {
    let mut command = scratch.fatlink();
    command.arg("prune").words(line);
    command
}

/// Adds a table named after each of three devices, as the driver would pass it.
fn devices() -> Scratch {
    let scratch = inputs();
    for device in ["pvc", "dg1", "tgllp"] {
        let mut sets = PropertySets::default();
        let name = PropertyValue::bytes(format!("intel_gpu_{device}"));
        sets.insert("SYCL/device requirements", "compile_target", name);
        scratch.write(format!("{device}.prop"), sets.to_text());
        scratch.write(format!("{device}.bin"), noise(device, 50_003));
        let rows = format!("{device}.bin|{device}.prop|a.sym\nb|{device}.prop|b.sym\n");
        scratch.write(device, format!("[Code|Properties|Symbols]\n{rows}"));
    }
    scratch
}

const ALL: &str = "-kind=sycl -batch -target=spir64_gen pvc -target=spir64_gen dg1 \
                   -target=spir64_gen tgllp -target=spir64 t";
const SOME: &str = "-kind=sycl -batch -target=spir64_gen dg1 -target=spir64 t";
const KEEP_SOME: &str = "--targets intel_gpu_dg1,spir64";

#[test]
fn objects_of_every_maker_lose_only_the_other_targets() {
    let scratch = devices();
    scratch.wrap(&format!("-o some.o {SOME}")).succeeds();
    let expected = scratch.listen("some.o");
    for placement in ["ordinary", "note"] {
        for output in [format!("{placement}.o"), "module.bc".into()] {
            scratch
                .wrap(&format!("-o {output} {ALL}"))
                .env("FATLINK_IMAGE_PLACEMENT", placement)
                .succeeds();
        }
        scratch.compile("module.bc", &format!("{placement}-module.o"));
    }
    scratch.stock("clang-offload-wrapper").words("-o stock.bc").words(ALL).succeeds();
    scratch.compile("stock.bc", "stock.o");
    scratch.stock("clang").words("-c -fno-pic stock.bc -o fixed.o").succeeds();

    for maker in ["note", "note-module", "ordinary-module", "fixed", "stock", "ordinary"] {
        let ran = prune(&scratch, &format!("{maker}.o {KEEP_SOME} -o small.o")).succeeds();
        assert_eq!(ran.stderr, "");
        assert!(scratch.read("small.o").len() < scratch.read(format!("{maker}.o")).len() - 100_000);
        assert_eq!(scratch.listen("small.o -no-pie"), expected, "{maker}");
        if maker.starts_with("note") {
            let notes = scratch.command("llvm-readelf").words("-n small.o").succeeds();
            assert_eq!(
                (notes.stdout.matches("  fatlink.img ").count(), notes.stderr.as_str()),
                (3, "")
            );
        } else {
            let mut extracted = scratch.extracted("listener");
            extracted.retain(|image| !image.is_empty());
            extracted.sort_by_key(Vec::len);
            assert!(extracted == ["b", "b", "dg1.bin", "a"].map(|it| scratch.read(it)), "{maker}");
        }
    }
    for linker in LINKERS {
        assert_eq!(scratch.listen(&format!("small.o -fuse-ld={linker}")), expected);
    }

    // The stock wrapper has a record even for the empty image, which must go with it.
    prune(&scratch, "stock.o --targets intel_gpu_pvc -o small.o").succeeds();
    scratch.listen("small.o");
    assert!(scratch.extracted("listener") == ["pvc.bin", "b"].map(|it| scratch.read(it)));
}

#[test]
fn the_report_says_what_went_and_which_kernels_are_lost() {
    let scratch = devices();
    scratch.write("own.sym", "_ZTS4Only\n");
    scratch.write("own", "[Code|Symbols]\ntext|own.sym\n");
    scratch
        .wrap(&format!("-o x.o -offload-compress {ALL} -target=nvidia_gpu_sm_86 own"))
        .succeeds();
    let ran = prune(&scratch, "x.o --target spir64_gen --json -o y.o").succeeds();
    assert_one_line(&ran, "no code is left for 1 kernel: Only");
    let row = |target, kept, images| json!({"target": target, "kept": kept, "images": images, "unlinked": 0});
    let expected = json!({
        "size_before": scratch.read("x.o").len(),
        "size_after": scratch.read("y.o").len(),
        "targets": [
            row("intel_gpu_pvc", true, 2),
            row("intel_gpu_dg1", true, 2),
            row("intel_gpu_tgllp", true, 2),
            row("spir64", false, 3),
            row("nvidia_gpu_sm_86", false, 1),
        ],
        "lost_kernels": ["_ZTS4Only"],
    });
    assert_eq!(ran.json(), expected);

    let again = prune(&scratch, "y.o --targets intel_gpu_12_60_7 -o y.o").succeeds().stdout;
    assert!(again.starts_with("kept    intel_gpu_pvc: 2 images\ndropped intel_gpu_dg1"), "{again}");
    assert_eq!(scratch.listen("y.o").matches("image ").count(), 2);
}

#[test]
fn code_of_an_unknown_device_stays_with_its_family() {
    let scratch = inputs();
    scratch
        .wrap("-o x.o -kind=sycl -target=spir64_gen a -target=nvptx64 b -target=llvm_nvptx64 text")
        .succeeds();
    prune(&scratch, "x.o --targets nvidia_gpu_sm_86 -o y.o").succeeds();
    assert_eq!(scratch.listen("y.o").matches("nvptx64 v2").count(), 2);
    prune(&scratch, "x.o --targets intel_gpu_pvc -o y.o").succeeds();
    let heard = scratch.listen("y.o");
    assert!(heard.contains("image spir64_gen") && !heard.contains("nvptx64"));
}

#[test]
fn an_archive_with_host_code_still_links_and_runs() {
    let scratch = stamp();
    scratch.write("gpu", noise("gpu", 100_001));
    scratch.wrap("-o gpu.o -kind=sycl -target=intel_gpu_pvc -entries=s_0.sym gpu").succeeds();
    scratch.wrap("-o jit.o -kind=sycl -target=spir64 -batch stamp.table").succeeds();
    scratch.command("ld").words("-r gpu.o host.o jit.o -o a-member-with-a-long-name.o").succeeds();
    scratch.write("notes.txt", "odd");
    scratch
        .command("ar")
        .words("rcs all.a notes.txt a-member-with-a-long-name.o main.o")
        .succeeds();

    prune(&scratch, "all.a --targets spir64 -o small.a").succeeds();
    assert!(scratch.read("small.a").len() < scratch.read("all.a").len() - 100_000);
    let list = |archive| scratch.command("nm").args(["-sj", archive]).succeeds().stdout;
    assert_eq!(list("small.a"), list("all.a"));
    link(&scratch, "small.a -o app");
    scratch.program("app").exits(7);
}

#[test]
fn unlinked_code_is_pruned_and_the_rest_still_links() {
    let scratch = stamp();
    let targets = "-fsycl-targets=intel_gpu_pvc,nvidia_gpu_sm_86,spir64";
    let fat = Dpcpp::default()
        .compile(&case("stamp.cpp"), &format!("-DVALUE=7 -c {targets} {}", cuda_flag()));
    let report =
        prune(&scratch, "--targets spir64,intel_gpu_pvc -o small.o").arg(fat).succeeds().stdout;
    assert!(report.contains("dropped nvidia_gpu_sm_86: 1 unlinked module"), "{report}");
    let listed =
        scratch.stock("clang-offload-bundler").words("-type=o -list -input=small.o").succeeds();
    assert!(listed.stdout.contains("-pvc") && !listed.stdout.contains("nvptx"));
    assert!(!String::from_utf8_lossy(&scratch.read("small.o")).contains("sm_86._Z"));
    scratch.icpx().words("main.o small.o -o app").succeeds();
    scratch.program("app").exits(7);
}

#[test]
fn the_new_drivers_images_are_pruned() {
    let scratch = stamp();
    let flags = "--offload-new-driver -fsycl-targets=spir64_x86_64,spir64";
    let object = Dpcpp::default().compile(&case("stamp.cpp"), &format!("-DVALUE=7 -c {flags}"));
    let unlinked = prune(&scratch, "--targets spir64 -o small.o").arg(&object).exits(1);
    assert!(unlinked.stderr.contains("--offload-new-driver"));

    let mut icpx = scratch.icpx();
    icpx.words(flags).arg(&object).words("-r -nostdlib -o device.o").succeeds();
    let report = prune(&scratch, "device.o --targets spir64 -o small.o").succeeds().stdout;
    assert!(report.contains("dropped spir64_x86_64: 1 image"), "{report}");
    link(&scratch, "-no-pie main.o small.o -o app");
    scratch.program("app").exits(7);
}

#[test]
fn what_cannot_be_pruned_is_refused() {
    let scratch = inputs();
    std::fs::copy(fixture("first-release.o"), scratch.path("x.o")).unwrap();
    scratch.listen("x.o");
    scratch.write("cut.o", &scratch.read("x.o")[..900]);
    scratch.command("ar").words("rcT thin.a x.o").succeeds();
    scratch.command("ar").words("rc void.a").succeeds();
    for (line, expected) in [
        ("listener --targets spir64", "prune its objects"),
        ("thin.a --targets spir64", "prune its members"),
        ("void.a --targets spir64", "no SYCL device code"),
        ("cut.o --targets spir64", "cut.o: offset "),
        ("a --targets spir64", "neither an ELF file nor an archive"),
        (
            "x.o --targets spir64,intel_gpu_dg1",
            "no code for intel_gpu_dg1; it has intel_gpu_pvc, spir64",
        ),
    ] {
        let ran = prune(&scratch, &format!("{line} -o out.o")).exits(1);
        assert_one_line(&ran, expected);
        assert!(!scratch.path("out.o").exists());
    }
    prune(&scratch, "x.o --targets spir64 -o out.o").succeeds();
}
