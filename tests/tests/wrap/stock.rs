//! A program must be handed the same structures as the stock wrapper would give it.

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Run, Scratch};

use crate::{Wrapping, add_inputs, assert_one_line, fixture, inputs};

const TWO_TABLES: &str =
    "-kind=sycl -target=spir64 -compile-opts=-g -batch t -kind=sycl -target=nvptx64 -batch u";

fn stock_hears(scratch: &Scratch, line: &str) -> String {
    scratch.stock("clang-offload-wrapper").words("-o stock.bc").words(line).succeeds();
    scratch.compile("stock.bc", "stock.o");
    scratch.listen("stock.o")
}

fn assert_as_stock(scratch: &Scratch, line: &str, placement: &str) {
    let expected = stock_hears(scratch, line);
    for output in ["direct.o", "module.bc"] {
        let mut wrap = scratch.wrap(&format!("-o {output} {line}"));
        let said = wrap.env("FATLINK_IMAGE_PLACEMENT", placement).succeeds().stderr;
        assert!(
            said.lines().all(|line| line.contains("no input tells its DPC++ release")),
            "{said}"
        );
    }
    scratch.compile("module.bc", "module.o");
    assert_eq!(scratch.listen("direct.o"), expected, "{line}");
    assert_eq!(scratch.listen("module.o"), expected, "{line}");
}

#[test]
fn every_flag_has_the_stock_effect() {
    let scratch = inputs();
    scratch.write("none", "[Code|Symbols]\n");
    for line in [
        TWO_TABLES,
        "-host x86_64-unknown-linux-gnu -kind=sycl -target=any -format=spirv -link-opts=-l \
         -entries=a.sym -properties=a.prop a b -format=native -entries= text -format=llvmbc b",
        "-kind=sycl a",
        "-kind=sycl -target=spir64 -batch none",
        "-kind=sycl -target=spir64 -emit-reg-funcs=0 a",
        "-kind=sycl -target=spir64 -offload-compress -format=spirv a",
    ] {
        assert_as_stock(&scratch, line, "auto");
    }
}

#[test]
fn flags_may_come_from_a_response_file() {
    let scratch = inputs();
    scratch.write("flags", "-kind=sycl '-compile-opts=-g -O2' --target spir64_gen a");
    scratch.wrap("@flags -o x.o").succeeds();
    assert!(scratch.listen("x.o").contains("image spir64_gen v2 kind=4 format=0 [-g -O2]"));
}

/// The runtime reads the name of a set of virtual functions as a C string.
#[test]
fn a_byte_array_is_followed_by_a_nul() {
    let scratch = inputs();
    for output in ["x.o", "x.bc"] {
        scratch.wrap(&format!("-o {output} -kind=sycl -properties=a.prop a")).succeeds();
        let stored = b"\x18\0\0\0\0\0\0\0abc\0";
        assert!(scratch.read(output).windows(stored.len()).any(|bytes| bytes == stored));
    }
}

#[test]
fn each_release_compiles_the_module_in_each_placement() {
    for release in ["2024.2.1", "2025.1.0", "2025.2.0", "2025.3.2"] {
        let scratch = Scratch::with(Dpcpp(release));
        add_inputs(&scratch);
        for placement in ["ordinary", "large", "note"] {
            assert_as_stock(&scratch, TWO_TABLES, placement);
        }
    }
}

#[test]
fn modules_verify_and_can_be_linked_to_each_other() {
    let scratch = inputs();
    scratch.wrap("-o t.bc -kind=sycl -target=spir64 -batch t").succeeds();
    scratch.wrap("-o u.bc -kind=sycl -target=spir64 -batch u").succeeds();
    scratch.command("opt").words("-passes=verify -disable-output t.bc").succeeds();
    scratch.stock("llvm-link").words("t.bc u.bc -o both.bc").succeeds();
    std::fs::remove_file(scratch.path("a")).unwrap();
    scratch.compile("both.bc", "both.o");
    assert_eq!(scratch.listen("both.o").matches("image spir64").count(), 5);
}

#[test]
fn a_named_descriptor_is_exported() {
    let scratch = inputs();
    for output in ["x.o", "x.bc"] {
        scratch
            .wrap(&format!("-o {output} -kind=sycl -desc-name=mine -emit-reg-funcs=0 a"))
            .succeeds();
    }
    scratch.compile("x.bc", "y.o");
    for object in ["x.o", "y.o"] {
        let symbols = scratch.command("nm").args(["-g", object]).succeeds().stdout;
        assert!(symbols.ends_with(" D .sycl_offloading.mine\n") && symbols.lines().count() == 1);
    }
}

#[test]
fn compression_starts_at_the_threshold_and_gives_the_code_back() {
    let scratch = inputs();
    scratch
        .write("long", [scratch.read("a"), vec![0; 1 << 20], crate::noise("z", 1 << 18)].concat());
    let line =
        "-kind=sycl -offload-compress -target=x b -target=x text -target=x long -target=x empty";
    let check = |flags: &str, placement: &str, expected: [bool; 4]| {
        for output in ["x.o", "x.bc"] {
            let mut wrap = scratch.wrap(&format!("-o {output} {line} {flags}"));
            wrap.env("FATLINK_IMAGE_PLACEMENT", placement).succeeds();
        }
        scratch.compile("x.bc", "y.o");
        for object in ["x.o", "y.o"].map(|name| scratch.read(name)) {
            let images = Binary::read(&object).unwrap().images;
            assert_eq!(images.iter().map(|it| it.is_compressed()).collect::<Vec<_>>(), expected);
            for (image, file) in images.iter().zip(["b", "text", "long", "empty"]) {
                assert!(image.code().unwrap() == scratch.read(file), "{file}");
            }
            assert!(object.len() < 1 << 19);
        }
    };
    check("", "note", [false, true, true, false]);
    let all = "-offload-compression-threshold=0 -offload-compression-level=1";
    check(all, "auto", [true, true, true, false]);

    // The stock wrapper records the wrong size here, and its own extractor then fails.
    scratch.listen("x.o");
    assert_eq!(scratch.extracted("listener").len(), 3);
}

#[test]
fn equal_images_are_stored_once_and_only_those() {
    let scratch = inputs();
    let mut late_difference = scratch.read("a");
    *late_difference.last_mut().unwrap() ^= 1;
    scratch.write("copy", scratch.read("a"));
    scratch.write("near", late_difference);
    scratch.write("v", "[Code]\na\nnear\ncopy\na\nnear\n");
    let line = "-kind=sycl -target=spir64 -batch v -target=spir64_gen v";
    assert_as_stock(&scratch, line, "auto");
    for object in ["direct.o", "module.o"] {
        assert_eq!(scratch.read(object).len() / 70_001, 2);
    }
}

#[test]
fn the_output_does_not_depend_on_the_number_of_threads() {
    let scratch = inputs();
    let outputs = ["1", "7"].map(|threads| {
        let mut wrap = scratch.wrap(&format!("-o x.o -offload-compress {TWO_TABLES}"));
        wrap.env("RAYON_NUM_THREADS", threads).succeeds();
        scratch.read("x.o")
    });
    assert!(outputs[0] == outputs[1]);
}

#[test]
fn what_is_not_native_goes_to_the_stock_tool() {
    let scratch = inputs();
    for (line, reason) in [
        ("-kind=openmp -target=x86_64 a", "-kind=openmp"),
        ("-kind=sycl -target=native_cpu -entries=a.sym a", "-target=native_cpu"),
        ("-kind=sycl -target=spir64_fpga a", "-target=spir64_fpga"),
        ("-kind=sycl -target=spir64 -host=x86_64-pc-windows-msvc a", "windows"),
    ] {
        assert_one_line(&scratch.wrap(&format!("-o x.bc {line}")).exits(1), "FATLINK_HANDOVER");
        let allowed = |output| {
            scratch.wrap(&format!("-o {output} {line}")).env_remove("FATLINK_HANDOVER").ran()
        };
        assert!(allowed("x.bc").stderr.contains(reason));
        scratch.stock("clang-offload-wrapper").words("-o stock.bc").words(line).succeeds();
        assert!(scratch.read("x.bc") == scratch.read("stock.bc"));
        assert_one_line(&allowed("x.o"), "writes no .o file");
        assert!(!scratch.path("x.o").exists());
    }
}

#[test]
fn an_object_of_the_first_release_still_opens() {
    let bytes = std::fs::read(fixture("first-release.o")).unwrap();
    let images = Binary::read(&bytes).unwrap().images;
    let code: Vec<_> = images.iter().map(|image| image.code().unwrap()).collect();
    assert_eq!(code, [b"for pvc".as_slice(), b"for any"]);
    assert_eq!(
        images[0].property("fatlink/image", "target").unwrap().as_str(),
        Some("intel_gpu_pvc")
    );
}
