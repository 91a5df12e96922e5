//! The start-up call.

use fatlink_image_format::{PropertyValue, names};
use fatlink_image_selector::{Coverage, ErrorKind};
use fatlink_tests::{Dpcpp, Run, Scratch, case};

use crate::made_up::*;

fn coverage(images: &[MadeUp], name: &str) -> Coverage {
    let scratch = Scratch::default();
    scratch.write("images.o", object(images));
    Coverage::of_file(scratch.path("images.o"), Some(&device(name))).unwrap()
}

#[test]
fn one_sentence_says_what_will_happen() {
    let images = [
        intel("dg1").kernels(&["a", "b"]),
        spirv().kernels(&["a", "b", "c", "d"]).padded_to(3 << 20),
        spirv().kernels(&["wide"]).needs(&["fp64"]),
        intel("pvc").kernels(&["elsewhere"]),
    ];
    let mixed = coverage(&images, "intel_gpu_dg1");
    assert_eq!([mixed.native(), mixed.jit(), mixed.unsupported(), mixed.no_image()], [2, 2, 1, 1]);
    assert_eq!(mixed.jit_bytes(), 3 << 20);
    assert_eq!(
        mixed.to_string(),
        "On intel_gpu_dg1, 1 of 6 kernels was not built for this device and cannot run; \
         1 more needs features that this device lacks and cannot run; \
         2 more will be compiled on first use (3.00 MiB of code, which can take minutes unless `fatlink precompile` has done it)."
    );
    let sentence = |images, name| coverage(images, name).to_string();
    assert_eq!(
        sentence(&images[..1], "intel_gpu_dg1"),
        "On intel_gpu_dg1, all 2 kernels are precompiled and ready to run."
    );
    assert_eq!(
        sentence(&images[2..3], "intel_gpu_pvc"),
        "On intel_gpu_pvc, the one kernel will be compiled on first use (20 B of code, which can take seconds)."
    );
}

#[test]
fn compression_changes_no_count() {
    let importer = spirv().with(names::IMPORTED_SYMBOLS, "f", PropertyValue::U32(1));
    let exporter =
        spirv().kernels(&["f"]).with(names::EXPORTED_SYMBOLS, "f", PropertyValue::U32(1));
    let images = [
        importer.padded_to(4000),
        exporter.padded_to(600),
        intel("dg1").kernels(&["native"]).padded_to(900),
        spirv().kernels(&["wide"]).needs(&["fp64"]).padded_to(800),
        spirv().kernels(&["stub"]).placeholder().padded_to(700),
    ];
    let scratch = Scratch::default();
    for bytes in [object(&images), compressed_object(&images)] {
        let path = scratch.write("images.o", bytes);
        let it = Coverage::of_file(path, Some(&device("intel_gpu_dg1"))).unwrap();
        assert_eq!([it.native(), it.jit(), it.unsupported(), it.no_image()], [1, 1, 1, 1]);
        assert_eq!(it.jit_bytes(), 4600);
    }
}

#[test]
fn a_file_that_links_the_sycl_runtime_is_judged_by_its_rules() {
    let scratch = Scratch::default();
    scratch.write("images.o", object(&[intel("bmg_g21")]));
    scratch.command("cc").words("-shared images.o -o plain.so").succeeds();
    let mut cc = scratch.command("cc");
    cc.words("-shared images.o -o stock.so -Wl,--no-as-needed -lsycl -L");
    cc.arg(Dpcpp::default().root().join("lib")).succeeds();
    let on =
        |file| Coverage::of_file(scratch.path(file), Some(&device("intel_gpu_lnl_m"))).unwrap();
    assert_eq!((on("plain.so").native(), on("stock.so").no_image()), (1, 1));
}

#[test]
fn a_file_with_no_images_is_not_called_ready() {
    let of = |path: &std::path::Path| Coverage::of_file(path, Some(&device("spir64")));
    assert_eq!(
        of("/bin/sh".as_ref()).unwrap().to_string(),
        "On spir64, there is no kernel to run."
    );
    let unlinked = Dpcpp::default()
        .compile(&case("stamp.cpp"), "-c -fPIC -DVALUE=7 -fsycl-targets=spir64_x86_64,spir64");
    for path in [&unlinked, &case("stamp.cpp"), &case("missing")] {
        assert_eq!(of(path).unwrap_err().kind(), ErrorKind::BadInput);
    }
}
