//! Bundles that run through libfatlink, with no SYCL runtime.

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Run, Scratch, fatlink_binary};

use crate::libfatlink::{c_program, example, prefix};
use crate::{assert_says, bundle};

#[test]
fn opencl_c_kernels_run_from_a_library_that_is_opened_at_run_time() {
    for (targets, route) in [("spir64_x86_64,intel_gpu_dg1", "native"), ("intel_gpu_dg1", "JIT")] {
        let scratch = Scratch::default();
        let mut make = scratch.command("make");
        make.arg("-f")
            .arg(example("opencl/Makefile"))
            .args(["run", "CFLAGS=-Wall -Wextra -Werror"]);
        make.env("PKG_CONFIG_PATH", prefix().join("lib/pkgconfig"));
        let ran = make.env("FATLINK", fatlink_binary()).env("TARGETS", targets).succeeds();
        assert_says(&ran.stderr, &["intel_gpu_dg1", "fp64", "root"]);
        assert_says(
            &ran.stdout,
            &[&format!("square: {route}\nroot: {route}\n256 of 256 roots are right")],
        );
    }
}

#[test]
fn a_variant_runs_for_its_values_and_for_no_others() {
    let scratch = Scratch::default();
    let flags = "-c -fPIC -fsycl-targets=spir64_x86_64,spir64";
    let mut command = bundle(&scratch, "--targets spir64_x86_64 --split kernel");
    command.words("--spec factor=7 --spec shift={true,0.5}");
    command.arg(Dpcpp::default().compile(&example("c/kernels.cpp"), flags)).succeeds();
    c_program(&scratch, "main", &[&example("c/main.c"), &example("c/opencl.c")], "-lOpenCL");
    // It runs Scale with the default factor, then with 7.
    let run = || scratch.program("main").arg("device.o").succeeds().stdout;
    assert_says(&run(), &["1024 of 1024 results are right"]);
    assert_eq!(run().matches("_ZTS5Scale: native").count(), 2);

    // With the general code spoilt, only the value that was baked still runs natively.
    let mut object = scratch.read("device.o");
    let images = Binary::read(&object).unwrap().images;
    let general = images
        .iter()
        .find(|it| it.sycl().target_string == "spir64_x86_64" && it.entries == ["_ZTS5Scale"]);
    let start = general.unwrap().offset as usize;
    object[start..start + 4].fill(0);
    scratch.write("device.o", object);
    assert_says(&run(), &["_ZTS5Scale: JIT, spir64\n_ZTS5Scale: native", "1024 of 1024"]);
}
