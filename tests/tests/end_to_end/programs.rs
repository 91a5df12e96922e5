//! Whole programs link through `-B` and print what they should.

use fatlink_tests::post_link::Split;
use fatlink_tests::{Dpcpp, Run, Scratch, case};

use crate::{assert_mentions, build, is_compiled};

fn prints_the_same_in_every_mode(case: &str, flags: &str, ending: &str) {
    for target in ["spir64", "spir64_x86_64"] {
        let build = build(case, target, flags);
        for flag in Split::ALL.map(Split::driver_flag) {
            let printed = build.output(flag);
            assert_eq!(printed, build.stock_output(flag), "{target} {flag}");
            assert!(printed.ends_with(ending), "{printed}");
        }
    }
}

#[test]
fn mixed_fp64_prints_what_the_stock_link_prints() {
    prints_the_same_in_every_mode("mixed_fp64.cpp", "", "Halve -> 4\nThird -> 3\n");
}

#[test]
fn many_kernels_prints_what_the_stock_link_prints() {
    prints_the_same_in_every_mode("many_kernels.cpp", "-DKERNELS=40", "43403\n");
}

#[test]
fn one_link_serves_two_intel_gpus_an_nvidia_gpu_and_spirv() {
    let build = build("mixed_fp64.cpp", "intel_gpu_pvc,intel_gpu_dg1,nvidia_gpu_sm_86,spir64", "");
    let scratch = Scratch::default();
    let link = build.link(&scratch, "").succeeds();
    assert_mentions(&link.stderr, &["Third", "intel_gpu_dg1", "fp64"]);
    for target in ["intel_gpu_pvc", "intel_gpu_dg1", "nvidia_gpu_sm_86", "spir64"] {
        assert!(is_compiled(&scratch, "Halve", target), "{target}");
        assert_eq!(is_compiled(&scratch, "Third", target), target != "intel_gpu_dg1", "{target}");
    }
    assert_eq!(scratch.program("a.out").succeeds().stdout, build.stock_output(""));
}

#[test]
fn without_relocatable_device_code_each_unit_is_split_by_itself() {
    let compile = |name, flags| Dpcpp::default().compile(&case(name), flags);
    let objects = [
        compile("mixed_fp64.cpp", "-fno-sycl-rdc -c"),
        compile("stamp.cpp", "-fno-sycl-rdc -DVALUE=1 -c"),
    ];
    let scratch = Scratch::default();
    scratch.icpx_with_fatlink().arg("-fno-sycl-rdc").args(objects).succeeds();
    let printed = scratch.program("a.out").succeeds().stdout;
    assert_mentions(&printed, &["kernel ids=3\n", "Halve -> 4\n", "Third -> 3\n"]);
    assert!(is_compiled(&scratch, "Stamp", "spir64"));
}

#[test]
fn device_code_linked_by_itself_goes_into_an_ordinary_host_link() {
    let build = build("differential/units", "spir64", "-O2");
    let scratch = Scratch::default();
    build.link(&scratch, "-fsycl-link -o device.o").succeeds();
    scratch.command("icpx").args(&build.objects).words("device.o -lsycl").succeeds();
    assert_eq!(scratch.program("a.out").succeeds().stdout, build.stock_output(""));
}
