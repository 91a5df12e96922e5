//! libfatlink's loads and its JIT cache, and the interposer.

use fatlink_tests::gpu_driver::Gpu;
use fatlink_tests::{Run, Scratch, toolchain_part};

use crate::binaries::{ocloc, translate, with_library, wrap};
use crate::libfatlink::{c_program, fixture, prefix};
use crate::{assert_says, created};

fn build_loader(scratch: &Scratch) {
    let headers = toolchain_part("level-zero").join("files/usr/include");
    c_program(
        scratch,
        "load",
        &[&fixture("create_kernel.c")],
        &format!("-I{} -ldl", headers.display()),
    );
}

fn load(scratch: &Scratch, gpu: Gpu, line: &str) -> String {
    gpu.command(scratch, "load").words(line).succeeds().stdout
}

#[test]
fn native_code_loads_and_what_the_driver_compiles_is_cached() {
    let scratch = with_library();
    build_loader(&scratch);
    let [battlemage, arc] = ["bmg-g21", "acm-g10"].map(Gpu::new);
    for api in ["opencl", "level-zero"] {
        for kernel in ["_ZTS3bmg", "_ZTS8families"] {
            assert_eq!(
                load(&scratch, battlemage.without_compiler(), &format!("all.so {kernel} {api}")),
                "native"
            );
        }
        for expected in ["jit", "cached"] {
            assert_eq!(
                load(&scratch, battlemage, &format!("all.so _ZTS3pvc {api}")),
                expected,
                "{api}"
            );
        }
    }
    assert_eq!(load(&scratch, arc.without_compiler(), "all.so _ZTS3acm level-zero"), "native");
    for expected in ["jit", "cached"] {
        assert_eq!(load(&scratch, arc, "all.so _ZTS3acm opencl"), expected);
    }
}

#[test]
fn imports_are_linked_from_spirv_and_from_native_code() {
    let scratch = Scratch::default();
    build_loader(&scratch);
    translate(&scratch, "k", "int f(int); kernel void k(global int *out) { *out = f(*out); }");
    translate(&scratch, "f", "int f(int x) { return x + 1; }");
    for (name, set) in [("k", "imported"), ("f", "exported")] {
        scratch.write(format!("{name}.sym"), name);
        scratch.write(format!("{name}.prop"), format!("[SYCL/{set} symbols]\nf=1|1\n"));
        ocloc(&scratch, name, "-device bmg-g21 -options -library-compilation");
    }
    let gpu = Gpu::new("bmg-g21");
    for (target, extension, api, expected) in [
        ("spir64", "spv", "opencl", "jit"),
        ("spir64", "spv", "level-zero", "jit"),
        ("spir64_gen", "out", "level-zero", "native"),
    ] {
        let image = |name| {
            format!(
                "-target={target} -entries={name}.sym -properties={name}.prop {name}.{extension} "
            )
        };
        wrap(&scratch, &(image("k") + &image("f")), "k.so");
        assert_eq!(load(&scratch, gpu, &format!("k.so k {api}")), expected, "{target} {api}");
    }
}

#[test]
fn the_interposer_takes_the_runtime_past_an_image_that_the_driver_refuses() {
    let scratch = with_library();
    translate(&scratch, "k", "kernel void _ZTS1K(global int *out) { *out = 1; }");
    ocloc(&scratch, "k", "-device pvc -exclude_ir");
    scratch.write("k.sym", "_ZTS1K");
    let others = "-entries=acm.sym acm.out -entries=k.sym k.out -target=spir64 k.spv";
    wrap(&scratch, &format!("-target=spir64_gen {others}"), "k.so");
    let mut create = Gpu::new("acm-g10").create_kernels(&scratch, &["k.so"]);
    assert_eq!(created(&mut create), "acm");
    create.env("LD_PRELOAD", prefix().join("lib/libfatlink_interposer.so"));
    assert_eq!(created(&mut create), "K acm");
    // It learns of the GPU from OpenCL, which would rebuild the code that Level Zero takes as it is.
    assert_eq!(created(create.env("FATLINK_FALLBACK", "forbid")), "acm");
    assert_says(&create.succeeds().stderr, &["the fallback is forbidden"]);
}

#[test]
fn the_interposer_leaves_a_gpu_the_last_image_that_could_run() {
    let scratch = with_library();
    translate(&scratch, "k", "kernel void _ZTS1K(global int *out) { *out = 1; }");
    ocloc(&scratch, "k", "-device pvc -exclude_ir");
    scratch.write("k.sym", "_ZTS1K");
    wrap(&scratch, "-target=spir64_gen -entries=pvc.sym pvc.out -entries=k.sym k.out", "k.so");
    let mut create = Gpu::new("bmg-g21").create_kernels(&scratch, &["k.so"]);
    let stock = create.succeeds().stdout;
    assert_says(&stock, &["_ZTS3pvc: created", "_ZTS1K: "]);
    create.env("LD_PRELOAD", prefix().join("lib/libfatlink_interposer.so"));
    assert_eq!(create.succeeds().stdout, stock);
}
