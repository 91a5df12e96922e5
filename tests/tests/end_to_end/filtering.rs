//! What a target cannot run becomes a placeholder, and the link says so.

use fatlink_tests::post_link::{Listing, PostLink, Split};
use fatlink_tests::{Run, Scratch};

use crate::{assert_mentions, build, image_of, is_compiled};

/// Checks that the CPU's native code prints what SPIR-V prints, which the stock link's does not.
fn output_both_ways(case: &str) -> String {
    let (jit, native) = (build(case, "spir64", ""), build(case, "spir64_x86_64", ""));
    let expected = jit.stock_output("");
    assert_eq!(jit.output(""), expected);
    assert_eq!(native.output(""), expected);
    assert_mentions(&native.stock_output(""), &["No kernel named"]);
    expected
}

#[test]
fn a_missing_aspect_is_reported_as_with_jit() {
    let expected = "7 8 0.3 6\nRequired aspect gpu is not supported on the device\n";
    assert_eq!(output_both_ways("tour.cpp"), expected);
}

#[test]
fn a_missing_sub_group_size_is_reported_as_with_jit() {
    let error = "not_supported=1 Sub-group size 128 is not supported on the device";
    let parts = ["sg8 -> 8\n", "sg16 -> 16\n", "sg128 is_compatible=0\n", error];
    assert_mentions(&output_both_ways("sub_groups.cpp"), &parts);
}

#[test]
fn a_kernel_that_needs_a_gpu_is_compiled_for_one() {
    let scratch = Scratch::default();
    let build = build("tour.cpp", "intel_gpu_pvc", "");
    build.link(&scratch, "").succeeds();
    for kernel in ["GpuOnly", "Fp32", "Fp64", "Fp16", "Spec"] {
        assert!(is_compiled(&scratch, kernel, "intel_gpu_pvc"), "{kernel}");
    }
}

#[test]
fn a_double_kernel_becomes_a_placeholder_with_a_note() {
    let scratch = Scratch::default();
    let link = build("mixed_fp64.cpp", "intel_gpu_tgllp", "").link(&scratch, "").succeeds();
    assert_mentions(&link.stderr, &["note", "Third", "intel_gpu_tgllp", "fp64"]);
    assert!(!link.stderr.contains("Halve") && !link.stderr.contains("_ZTS"), "{}", link.stderr);
    assert!(is_compiled(&scratch, "Halve", "intel_gpu_tgllp"));
    assert!(!is_compiled(&scratch, "Third", "intel_gpu_tgllp"));
}

#[test]
fn a_target_left_with_no_kernel_gets_a_warning_and_the_cure() {
    let scratch = Scratch::default();
    let build = build("mixed_fp64.cpp", "intel_gpu_tgllp", "");
    let link = build.link(&scratch, Split::Off.driver_flag()).succeeds();
    let parts = ["warning", "no kernel", "intel_gpu_tgllp", "-fsycl-device-code-split"];
    assert_mentions(&link.stderr, &parts);
    assert!(!is_compiled(&scratch, "Halve", "intel_gpu_tgllp"));
}

#[test]
fn too_many_argument_bytes_cost_only_that_kernel_on_that_target() {
    let scratch = Scratch::default();
    let build = build("big_arguments.cpp", "intel_gpu_dg1,spir64", "-DBYTES=5000");
    let link = build.link(&scratch, "").succeeds();
    assert_mentions(&link.stderr, &["note", "Wide", "5008", "2048", "buffer"]);
    assert!(is_compiled(&scratch, "Small", "intel_gpu_dg1"));
    assert!(!is_compiled(&scratch, "Wide", "intel_gpu_dg1"));
    assert_mentions(&scratch.program("a.out").succeeds().stdout, &["Small -> 7\nWide -> 2\n"]);
}

#[test]
fn the_cpu_takes_more_argument_bytes_than_it_reports() {
    let printed = build("big_arguments.cpp", "spir64_x86_64", "-DBYTES=5000").output("");
    assert_mentions(&printed, &["Small -> 7\nWide -> 2\n"]);
}

#[test]
fn many_left_out_kernels_share_one_empty_module_and_a_few_lines() {
    let recorded = build("many_kernels.cpp", "spir64", "-DKERNELS=40").post_link();
    let call = PostLink { target: Some("intel_gpu_dg1".into()), ..recorded.split(Split::Kernel) };
    let scratch = Scratch::default();
    let said = call.command(&scratch).succeeds().stderr;
    assert!((1..=6).contains(&said.lines().count()), "{said}");

    let images = call.ours(&scratch);
    call.assert_agrees(&images);
    let empty = &image_of(&images, "StepILi2E").code;
    assert!(Listing::of(empty).unwrap().defined.is_empty());
    for step in 0..40 {
        let image = image_of(&images, &format!("StepILi{step}E"));
        let uses_double = step % 4 == 2;
        assert_eq!((image.is_placeholder(), image.code == *empty), (uses_double, uses_double));
    }
}

#[test]
fn matrix_kernels_stay_only_where_there_is_matrix_hardware() {
    let recorded = build("differential/matrix.cpp", "spir64", "-O2").post_link();
    for (target, has_matrices) in [("intel_gpu_pvc", true), ("intel_gpu_tgllp", false)] {
        let scratch = Scratch::default();
        let images = PostLink { target: Some(target.into()), ..recorded.clone() }.ours(&scratch);
        assert!(!image_of(&images, "Plain").is_placeholder());
        let multiplying: Vec<_> = images.iter().filter(|it| it.holds("multiply")).collect();
        assert_eq!(multiplying.len(), 2);
        assert!(multiplying.iter().all(|it| it.is_placeholder() != has_matrices), "{target}");
    }
}
