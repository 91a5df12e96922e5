//! A kernel is left out for a target only if it, or an image that it must share, cannot be built.

use std::process::Command;

use fatlink_post_link::{Fp64Use, Options, Program, SplitMode};
use fatlink_tests::{Run, Scratch};

use crate::assemble;

fn opencl(scratch: &Scratch, source: &str) {
    scratch.write("in.cl", source);
    let flags = "-target spir64 -cl-std=CL2.0 -O2 -g -gdwarf-4 -c -emit-llvm in.cl -o in.bc";
    scratch.command("clang-19").words(flags).succeeds();
}

fn bundle(scratch: &Scratch, flags: &str) -> Command {
    let mut fatlink = scratch.fatlink();
    fatlink.words("bundle -q in.bc -o device.o").words(flags);
    fatlink
}

fn can_run(scratch: &Scratch, device: &str, kernel: &str) -> bool {
    let mut check = scratch.fatlink();
    let ran = check.words("check device.o --device").args([device, "--kernel", kernel]).ran();
    assert!(matches!(ran.status, Some(0 | 1)), "{ran:?}");
    ran.status == Some(0)
}

#[test]
fn an_unsplit_image_needs_the_sub_group_size_of_each_kernel() {
    let scratch = Scratch::default();
    opencl(
        &scratch,
        "__attribute__((intel_reqd_sub_group_size(32))) kernel void wide(global int *p) { *p = 32; }
         __attribute__((intel_reqd_sub_group_size(8))) kernel void narrow(global int *p) { *p = 8; }",
    );
    bundle(&scratch, "--split off --targets spir64").succeeds();
    assert!(can_run(&scratch, "intel_gpu_acm_g10", "narrow"));
    assert!(!can_run(&scratch, "intel_gpu_pvc", "narrow"));
}

#[test]
fn a_work_group_size_in_an_unsplit_image_is_a_no_only_if_it_leaves_no_kernel() {
    let scratch = Scratch::default();
    let huge = "__attribute__((reqd_work_group_size(4096, 1, 1))) kernel void huge(global int *p) { *p = 1; }";
    let flags = "--split off --targets intel_gpu_pvc";
    opencl(&scratch, huge);
    assert!(bundle(&scratch, flags).succeeds().stderr.contains("left out 1 kernel"));
    assert!(!can_run(&scratch, "intel_gpu_pvc", "huge"));

    opencl(&scratch, &format!("{huge} kernel void free_size(global int *p) {{ *p = 2; }}"));
    let warning = bundle(&scratch, flags).succeeds().stderr;
    assert!(warning.contains("cannot be launched, as they need work-group size 4096"), "{warning}");
    assert!(can_run(&scratch, "intel_gpu_pvc", "free_size"));
    bundle(&scratch, flags).arg("--strict").exits(1);
}

#[test]
fn a_kernel_does_not_take_on_the_sizes_of_a_kernel_that_it_calls() {
    let scratch = Scratch::default();
    opencl(
        &scratch,
        "__attribute__((noinline, intel_reqd_sub_group_size(8), reqd_work_group_size(4096, 1, 1)))
         kernel void narrow(global int *p) { *p = 8; }
         kernel void caller(global int *p) { narrow(p + 1); }",
    );
    bundle(&scratch, "--targets intel_gpu_pvc").succeeds();
    assert!(can_run(&scratch, "intel_gpu_pvc", "caller"));
    assert!(!can_run(&scratch, "intel_gpu_pvc", "narrow"));
}

#[test]
fn opencl_kernels_that_share_a_variable_share_their_needs_with_no_others() {
    let scratch = Scratch::default();
    opencl(
        &scratch,
        "global int seen;
         kernel void records(global int *p) { seen = *p; }
         kernel void averages(global double *p) { *p /= seen; }
         kernel void bystander(global int *p) { *p = 1; }",
    );
    bundle(&scratch, "--targets intel_gpu_acm_g10").succeeds();
    assert!(can_run(&scratch, "intel_gpu_acm_g10", "bystander"));
    assert!(!can_run(&scratch, "intel_gpu_acm_g10", "records"));
}

#[test]
fn ocloc_emulates_exactly_the_images_that_only_convert() {
    let scratch = Scratch::default();
    opencl(
        &scratch,
        "kernel void casts(global double *d, global long *n) { *n = d[0]; d[1] = (float)n[1]; }
         kernel void compares(global double *d, global int *n) { *n = fabs(d[0]) < d[1]; }
         kernel void adds(global double2 *d) { d[1].x = d->x + d->y; }
         kernel void negates(global double *d) { d[0] = -d[1]; }
         kernel void roots(global double *d) { d[0] = sqrt(d[1]); }",
    );
    let options = Options { split: SplitMode::Kernel, ..Options::default() };
    let split = Program::parse(&scratch.read("in.bc")).unwrap().split(options).unwrap();
    let judge = |image: fatlink_post_link::SplitImage| {
        let scratch = Scratch::default();
        scratch.write("image.bc", image.code);
        scratch.stock("llvm-spirv").arg("image.bc").succeeds();
        let flags = "-spirv_input -file image.spv -device dg2 -options -ze-fp64-gen-conv-emu";
        let builds = scratch.command("ocloc").words(flags).ran().status == Some(0);
        assert_eq!(
            split.fp64_use(image.number) == Fp64Use::Converts,
            builds,
            "{:?}",
            image.symbols
        );
        Ok::<_, fatlink_post_link::Error>(builds)
    };
    assert_eq!(split.build(judge).unwrap().into_iter().filter(|&builds| builds).count(), 2);
}

#[test]
fn no_limit_applies_to_the_arguments_of_an_esimd_kernel() {
    let scratch = Scratch::default();
    let source = "define spir_kernel void @simd(ptr byval([3000 x i8]) %t) !sycl_explicit_simd !0 { ret void }
                  !0 = !{}";
    scratch.write("in.bc", assemble(source));
    let mut post_link = scratch.fatlink();
    post_link.words("post-link -split=auto -properties -strict -o intel_gpu_pvc,out.table in.bc");
    let notes = post_link.env_remove("FATLINK_HANDOVER").succeeds().stderr;
    assert!(notes.contains("uses ESIMD") && !notes.contains("left out"), "{notes}");
}

#[test]
fn what_nothing_defines_gets_one_warning_and_fails_a_strict_link() {
    let scratch = Scratch::default();
    let source = "@absent = external addrspace(1) global i32
        define spir_kernel void @first() { store i32 1, ptr addrspace(1) @absent  ret void }
        define spir_kernel void @second() { store i32 2, ptr addrspace(1) @absent  ret void }
        define spir_kernel void @sound() { ret void }";
    scratch.write("in.bc", assemble(source));
    let post_link = |flag| {
        let mut fatlink = scratch.fatlink();
        fatlink.words("post-link -split=kernel -symbols -o out.table in.bc").words(flag);
        fatlink
    };
    let warning = post_link("").succeeds().stderr;
    assert!(
        ["warning", "absent", "first", "second"].iter().all(|it| warning.contains(it)),
        "{warning}"
    );
    assert!(warning.lines().count() == 1 && !warning.contains("sound"), "{warning}");
    post_link("-strict").exits(1);
}
