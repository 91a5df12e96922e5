//! Real kernels, linked in every way, on the stock SYCL runtime.

use fatlink_tests::{Dpcpp, Run, Scratch, case};

use crate::{LINKERS, Wrapping};

const STAMP_FLAGS: &str = "-DVALUE=7 -fPIC -c";

/// A folder with `stamp.cpp` as `host.o` and `stamp.spv`, `main.o` to call it, and `stamp.table`.
pub fn stamp() -> Scratch {
    let (scratch, source) = (Scratch::default(), case("stamp.cpp"));
    std::fs::copy(Dpcpp::default().compile(&source, STAMP_FLAGS), scratch.path("host.o")).unwrap();
    let device = Dpcpp::default().compile(&source, "-DVALUE=7 -fsycl-device-only");
    let mut post_link = scratch.stock("sycl-post-link");
    post_link
        .words("-split=auto -symbols -properties -emit-param-info -o s.table")
        .arg(device)
        .succeeds();
    scratch.stock("llvm-spirv").words("--spirv-ext=+all s_0.bc -o stamp.spv").succeeds();
    scratch.write("stamp.table", "[Code|Properties|Symbols]\nstamp.spv|s_0.prop|s_0.sym\n");
    scratch.write("main.c", "int stamp(void);\nint main(void) { return stamp(); }\n");
    scratch.command("cc").words("-c -fPIC main.c").succeeds();
    scratch
}

/// Links with the host compiler, which knows nothing of SYCL.
pub fn link(scratch: &Scratch, line: &str) {
    let mut cxx = scratch.command("c++");
    cxx.words(line).arg("-L").arg(Dpcpp::default().root().join("lib"));
    cxx.words("-lsycl -lintlc -Wl,--gc-sections,--allow-shlib-undefined").succeeds();
}

fn survives(linker: &str) {
    let scratch = stamp();
    scratch.write("gpu", "not for this machine");
    scratch.write("gpu.table", "[Code|Symbols]\ngpu|s_0.sym\n");
    let targets = "-target=intel_gpu_pvc gpu.table -target=spir64 stamp.table";
    scratch.wrap(&format!("-o images.o -kind=sycl -batch {targets}")).succeeds();
    for (kind, output) in
        [("-pie main.o", "app"), ("-no-pie main.o", "app"), ("-shared", "libs.so")]
    {
        let line = format!("-fuse-ld={linker} {kind} host.o images.o -o {output}");
        link(&scratch, &line);
        scratch.command("strip").arg(output).succeeds();
        if output != "app" {
            link(&scratch, "main.o ./libs.so -o app");
        }
        assert_eq!(scratch.program("app").exits(7).stdout, "");

        let headers = scratch.command("readelf").args(["-ldW", output]).succeeds().stdout;
        assert!(!headers.contains("TEXTREL") && !headers.contains("RWE"), "{headers}");
        // The extractor reads no relocations, and lld leaves relocated addresses nowhere else.
        if linker == "lld" && !kind.starts_with("-no-pie") {
            link(&scratch, &format!("{line} -Wl,--apply-dynamic-relocs"));
        }
        assert!(scratch.extracted(output) == ["gpu", "stamp.spv"].map(|it| scratch.read(it)));
    }
}

#[test]
fn gnu_ld() {
    survives(LINKERS[0]);
}

#[test]
fn gold() {
    survives(LINKERS[1]);
}

#[test]
fn lld() {
    survives(LINKERS[2]);
}

#[test]
fn mold() {
    survives(LINKERS[3]);
}

#[test]
fn control_flow_protection_stays_on() {
    let scratch = crate::inputs();
    scratch.wrap("-o x.o -kind=sycl -target=spir64 a").succeeds();
    scratch.command("ld").words("-shared -z cet-report=error x.o -o x.so").succeeds();
}

/// The stock tools do all but the wrapping.
fn icpx_with_our_wrapper(scratch: &Scratch) -> std::process::Command {
    let shim = scratch.path("only-wrap/clang-offload-wrapper");
    if !shim.exists() {
        std::fs::create_dir(scratch.path("only-wrap")).unwrap();
        std::os::unix::fs::symlink(fatlink_tests::fatlink_binary(), shim).unwrap();
    }
    let mut icpx = scratch.icpx();
    icpx.arg("-B").arg(scratch.path("only-wrap"));
    icpx
}

#[test]
fn the_driver_takes_the_module() {
    let scratch = stamp();
    for (flags, placement) in
        [("--offload-compress", "auto"), ("-save-temps", "note"), ("--offload-compress", "large")]
    {
        let mut icpx = icpx_with_our_wrapper(&scratch);
        icpx.env("FATLINK_IMAGE_PLACEMENT", placement).words("main.o host.o -o app").arg(flags);
        assert_eq!(icpx.succeeds().stderr, "");
        scratch.program("app").exits(7);
        let symbols = scratch.command("nm").arg("app").succeeds().stdout;
        assert!(symbols.contains(".sycl_offloading.entries"), "the stock wrapper was used");
    }
    let mut icpx = icpx_with_our_wrapper(&scratch);
    icpx.env("FATLINK_IMAGE_PLACEMENT", "large")
        .words("-fsycl-link -fPIC host.o -o device.o")
        .succeeds();
    link(&scratch, "main.o host.o device.o -o app");
    scratch.program("app").exits(7);
}
