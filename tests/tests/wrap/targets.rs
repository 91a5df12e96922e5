//! Device names in `-target`, and hosts other than this one.

use fatlink_image_format::Binary;
use fatlink_tests::Run;

use crate::{Wrapping, assert_one_line, inputs};

#[test]
fn devices_get_the_runtimes_string_and_their_name_in_properties() {
    let scratch = inputs();
    scratch.write("own.yaml", "intel_gpu_next:\n  aspects: [gpu]\n");
    let line = "-o x.o -kind=sycl -device-config-file=own.yaml -target=intel_gpu_12_60_7 a \
                -target=nvidia_gpu_sm_86 a -target=amd_gpu_gfx90a a -target=intel_gpu_next a \
                -target=spir64_x86_64 a";
    scratch.wrap(line).succeeds();
    let object = scratch.read("x.o");
    let describe = |image: &fatlink_image_format::Image| {
        let text = |set, key| {
            image.property(set, key).map_or("-".into(), |it| it.as_str().unwrap().to_owned())
        };
        let required = text("SYCL/device requirements", "compile_target");
        format!("{} {} {required}", image.sycl().target_string, text("fatlink/image", "target"))
    };
    assert_eq!(
        Binary::read(&object).unwrap().images.iter().map(describe).collect::<Vec<_>>(),
        [
            "spir64_gen intel_gpu_pvc intel_gpu_pvc",
            "nvptx64 nvidia_gpu_sm_86 -",
            "amdgcn amd_gpu_gfx90a -",
            "spir64_gen intel_gpu_next intel_gpu_next",
            "spir64_x86_64 - -",
        ]
    );
}

#[test]
fn a_wrong_device_is_refused() {
    let scratch = inputs();
    let misspelt = scratch.wrap("-o x.o -kind=sycl -target=intel_gpu_pvcc a").exits(2);
    assert_one_line(&misspelt, "intel_gpu_pvc`");

    let mut sets = fatlink_image_format::PropertySets::default();
    let dg1 = fatlink_image_format::PropertyValue::bytes("intel_gpu_dg1");
    sets.insert("SYCL/device requirements", "compile_target", dg1);
    scratch.write("dg1.prop", sets.to_text());
    let wrap = |target| {
        scratch.wrap(&format!("-o x.o -kind=sycl -properties=dg1.prop -target={target} a"))
    };
    assert_one_line(&wrap("intel_gpu_pvc").exits(1), "for intel_gpu_dg1, not for intel_gpu_pvc");
    wrap("intel_gpu_dg1").succeeds();
}

#[test]
fn an_aarch64_object_links_and_passes_its_descriptor() {
    let scratch = inputs();
    scratch.wrap("-o x.o -host=aarch64-linux-gnu -kind=sycl -target=spir64 -batch t").succeeds();
    scratch
        .command("ld.lld")
        .words("-shared -z force-bti --fatal-warnings --gc-sections x.o -o x.so")
        .succeeds();
    let library = scratch.read("x.so");
    let images = Binary::read(&library).unwrap().images;
    assert!(images[0].stored == scratch.read("a") && images[1].stored == scratch.read("b"));

    let symbols = scratch.command("llvm-nm").arg("x.so").succeeds().stdout;
    let line = symbols.lines().find(|line| line.ends_with(".sycl_offloading.descriptor")).unwrap();
    let descriptor = u64::from_str_radix(&line[..16], 16).unwrap();
    for (function, callee) in [("reg", "__sycl_register_lib"), ("unreg", "__sycl_unregister_lib")] {
        let mut objdump = scratch.command("llvm-objdump");
        objdump.arg(format!("--disassemble-symbols=sycl.descriptor_{function}"));
        let text = objdump.words("--print-imm-hex x.so").succeeds().stdout;
        let (page, offset) = (descriptor & !0xfff, descriptor & 0xfff);
        let expected = [
            "bti\tc".to_owned(),
            format!("adrp\tx0, {page:#x}"),
            format!("add\tx0, x0, #{offset:#x}"),
            format!("<{callee}@plt>"),
        ];
        assert!(expected.iter().all(|instruction| text.contains(instruction)), "{text}");
    }
}
