//! What kernels need: inferring it, explaining it, insisting on it, and the size of arguments.

use std::fmt::Write;
use std::path::PathBuf;

use fatlink_image_format::{FileTable, PropertySets, Requirements, names};
use fatlink_tests::{Dpcpp, Run, Scratch, repository};

fn fixture(name: &str) -> PathBuf {
    repository().join("tests/fixtures/requirements").join(name)
}

fn stray(flags: &str) -> PathBuf {
    Dpcpp::default().compile(&fixture("stray.cpp"), &format!("-fsycl-device-only -O2 {flags}"))
}

fn post_link(scratch: &Scratch, flags: &str) -> std::process::Command {
    let mut command = scratch.fatlink();
    command.words("post-link -split=auto -properties -symbols").words(flags);
    command
}

fn assemble(scratch: &Scratch, source: &str) {
    let target = r#"target datalayout = "e-i64:64"  target triple = "spir64-unknown-unknown""#;
    scratch.write("in.ll", format!("{target}\n{source}"));
    scratch.command("llvm-as").arg("in.ll").succeeds();
}

/// The symbols and properties of each row of `out.table`.
fn rows(scratch: &Scratch) -> Vec<(Vec<String>, PropertySets)> {
    let table = FileTable::parse(&scratch.read("out.table")).unwrap();
    let text = |row, column| scratch.text(table.cell(row, column).unwrap());
    let row = |row| {
        let symbols = text(row, names::SYMBOLS_COLUMN).lines().map(str::to_owned).collect();
        (symbols, PropertySets::parse(&text(row, names::PROPERTIES_COLUMN)).unwrap())
    };
    (0..table.row_count()).map(row).collect()
}

fn properties_of(scratch: &Scratch, kernel: &str) -> PropertySets {
    rows(scratch)
        .into_iter()
        .find(|(symbols, _)| symbols.iter().any(|symbol| symbol == kernel))
        .expect(kernel)
        .1
}

fn aspects_of(scratch: &Scratch, kernel: &str) -> Vec<u32> {
    Requirements::from_properties(&properties_of(scratch, kernel))
        .aspects
        .iter()
        .map(|&it| fatlink_image_format::Release::DEFAULT.aspect_number(it).unwrap())
        .collect()
}

fn is_left_out(scratch: &Scratch, kernel: &str) -> bool {
    properties_of(scratch, kernel).flag(names::IMAGE_FACTS, names::PLACEHOLDER)
}

#[test]
fn opencl_kernels_need_what_they_reach() {
    let scratch = Scratch::default();
    for level in ["-O0", "-O2"] {
        let mut clang = scratch.command("clang-19");
        clang
            .words("-target spir64 -cl-std=CL1.2 -c -emit-llvm -o in.bc")
            .arg(level)
            .arg(fixture("features.cl"))
            .succeeds();
        let notes = post_link(&scratch, "-o intel_gpu_dg1,out.table in.bc").succeeds().stderr;
        let expected: [(_, &[u32]); 5] = [
            ("through_a_call", &[6]),
            ("halves", &[5]),
            ("wide_atomic", &[28]),
            ("narrow_atomic", &[]),
            ("only_stores_halves", &[]),
        ];
        for (kernel, aspects) in expected {
            assert_eq!(aspects_of(&scratch, kernel), aspects, "{kernel} at {level}");
            assert_eq!(
                is_left_out(&scratch, kernel),
                kernel == "through_a_call",
                "{kernel} at {level}"
            );
        }
        assert_eq!(
            notes,
            "fatlink: note: intel_gpu_dg1: left out 1 kernel, which would need aspect fp64: through_a_call\n"
        );
    }
}

#[test]
fn atomic_instructions_need_atomic64_by_their_width() {
    let scratch = Scratch::default();
    assemble(
        &scratch,
        "define spir_kernel void @wide(ptr %p, i64 %n) { %m = add i64 %n, 1  atomicrmw add ptr %p, i64 %m monotonic  ret void }
         define spir_kernel void @narrow(ptr %p, i64 %n) { %m = trunc i64 %n to i32  atomicrmw add ptr %p, i32 %m monotonic  ret void }",
    );
    post_link(&scratch, "-o out.table in.bc").succeeds();
    assert_eq!((aspects_of(&scratch, "wide"), aspects_of(&scratch, "narrow")), (vec![28], vec![]));
}

#[test]
fn a_requirement_is_explained_by_its_calls_and_its_line() {
    let scratch = Scratch::default();
    let explain = |input, aspect: &str| {
        post_link(&scratch, "-o out.table -explain").arg(aspect).arg(input).succeeds().stderr
    };
    let with_lines = explain(stray("-g"), "fp64");
    let lines: Vec<_> = with_lines.lines().map(str::trim).collect();
    assert!(lines[0].ends_with("Stray needs aspect fp64"), "{with_lines}");
    assert_eq!(lines[1..3], ["through blend(float)", "through third(float)"]);
    assert!(lines[3].starts_with("used at ") && lines[3].ends_with("stray.cpp:4"), "{with_lines}");
    assert_eq!(lines.len(), 4, "{with_lines}");

    let all = explain(stray(""), "all");
    for part in
        ["compile with -g for the line", "Declared needs aspect gpu", "[[sycl::device_has]]"]
    {
        assert!(all.contains(part), "{all}");
    }
    assert!(!all.contains("Clean"), "{all}");
    assert_eq!(explain(stray(""), "fp16"), "fatlink: note: no kernel needs fp16\n");
    assert!(
        post_link(&scratch, "-explain=fp65")
            .arg(stray(""))
            .exits(2)
            .stderr
            .contains("did you mean 'fp64'")
    );
}

#[test]
fn strict_mode_fails_and_keeps_the_previous_outputs() {
    let scratch = Scratch::default();
    scratch.write("out.table", "previous");
    let by_flag = post_link(&scratch, "-strict -o intel_gpu_dg1,out.table").arg(stray("")).exits(1);
    let by_variable = post_link(&scratch, "-o intel_gpu_dg1,out.table")
        .env("FATLINK_STRICT", "1")
        .arg(stray(""))
        .exits(1);
    assert_eq!(by_flag, by_variable);
    assert!(
        by_flag.stderr.contains("Stray") && by_flag.stderr.contains("error: strict mode"),
        "{by_flag:?}"
    );
    assert_eq!(
        (scratch.text("out.table").as_str(), scratch.root().read_dir().unwrap().count()),
        ("previous", 1)
    );
    assert_eq!(
        post_link(&scratch, "-strict -o intel_gpu_pvc,out.table").arg(stray("")).succeeds().stderr,
        ""
    );
}

#[test]
fn a_configuration_file_decides_what_is_left_out() {
    let scratch = Scratch::default();
    scratch.write("devices.yaml", "intel_gpu_dg1:\n  aspects: [fp64]\n");
    let notes = post_link(&scratch, "-device-config-file=devices.yaml -o intel_gpu_dg1,out.table")
        .arg(stray(""))
        .succeeds()
        .stderr;
    assert!(
        notes.contains("aspect gpu") && notes.contains("Declared") && !notes.contains("Stray"),
        "{notes}"
    );
}

#[test]
fn argument_bytes_are_recorded_and_only_the_kernel_over_the_limit_goes() {
    let scratch = Scratch::default();
    assemble(
        &scratch,
        "%struct.Table = type { i8, [254 x i64] }
         define spir_kernel void @fits(ptr addrspace(1) %p, ptr byval(%struct.Table) %t) { ret void }
         define spir_kernel void @over(ptr addrspace(1) %p, ptr byval(%struct.Table) %t, <3 x i8> %v) { ret void }",
    );
    for split in ["-split=auto", "-symbols"] {
        let mut command = scratch.fatlink();
        let notes = command
            .words("post-link -properties -symbols -o intel_gpu_dg1,out.table in.bc")
            .arg(split)
            .succeeds()
            .stderr;
        let bytes = |kernel| {
            properties_of(&scratch, kernel).get(names::ARGUMENT_BYTES, kernel).unwrap().as_u32()
        };
        assert_eq!((bytes("fits"), bytes("over")), (Some(2048), Some(2052)));
        assert_eq!((is_left_out(&scratch, "fits"), is_left_out(&scratch, "over")), (false, true));
        assert!(
            notes.contains(
                "2052 bytes and the limit is 2048 (largest: argument 1 (Table) with 2040,"
            ),
            "{notes}"
        );
    }
}

#[test]
fn an_oversized_kernel_may_share_a_variable_of_image_scope() {
    let scratch = Scratch::default();
    assemble(
        &scratch,
        r#"@scoped = internal global i32 0 "sycl-device-global-size"="4" "sycl-device-image-scope"="true"
           define spir_kernel void @small() { store i32 1, ptr @scoped  ret void }
           define spir_kernel void @big(ptr byval([3000 x i8]) %t) { store i32 2, ptr @scoped  ret void }"#,
    );
    post_link(&scratch, "-device-globals -o intel_gpu_dg1,out.table in.bc").succeeds();
    assert_eq!((is_left_out(&scratch, "small"), is_left_out(&scratch, "big")), (false, true));
    // Here `big` may yet run, and must then see what `small` wrote.
    post_link(&scratch, "-device-globals -o spir64_gen,out.table in.bc").succeeds();
    assert_eq!(rows(&scratch).len(), 1);
}

#[test]
fn a_function_that_is_left_does_not_pass_for_a_kernel() {
    let scratch = Scratch::default();
    let source = |needy: &str, plain: &str| {
        format!(
            r#"define {needy} void @needy() "sycl-module-id"="a" !sycl_used_aspects !0 {{ ret void }}
               define {plain} void @plain() "sycl-module-id"="a" {{ ret void }}
               !0 = !{{i32 6}}"#
        )
    };
    assemble(&scratch, &source("spir_kernel", "spir_func"));
    let notes = post_link(&scratch, "-o intel_gpu_dg1,out.table in.bc").succeeds().stderr;
    assert!(notes.contains("warning: no kernel is left for intel_gpu_dg1"), "{notes}");
    assemble(&scratch, &source("spir_func", "spir_kernel"));
    assert_eq!(
        post_link(&scratch, "-strict -o intel_gpu_dg1,out.table in.bc").succeeds().stderr,
        ""
    );
    let notes = post_link(&scratch, "-emit-exported-symbols -o intel_gpu_dg1,out.table in.bc")
        .succeeds()
        .stderr;
    assert!(notes.contains("left out 1 function"), "{notes}");
}

#[test]
fn code_that_is_handed_over_is_still_measured_and_explained() {
    let scratch = Scratch::default();
    assemble(
        &scratch,
        "define spir_kernel void @simd() !sycl_explicit_simd !0 { ret void }
         define spir_kernel void @big(ptr byval([3000 x i8]) %t, double %x) { ret void }
         !0 = !{}",
    );
    let mut command =
        post_link(&scratch, "-split=kernel -explain=fp64 -o intel_gpu_pvc,out.table in.bc");
    let notes = command.env_remove("FATLINK_HANDOVER").succeeds().stderr;
    for part in ["uses ESIMD", "big needs aspect fp64", "take 3008 bytes"] {
        assert!(notes.contains(part), "{notes}");
    }
    assert_eq!((is_left_out(&scratch, "simd"), is_left_out(&scratch, "big")), (false, true));
}

#[test]
fn chains_of_calls_and_of_metadata_100_000_deep() {
    const DEPTH: usize = 100_000;
    let scratch = Scratch::default();
    let mut source =
        String::from("define spir_kernel void @kernel() !chain !0 { call void @f0()  ret void }\n");
    for depth in 0..DEPTH {
        writeln!(source, "define void @f{depth}() {{ call void @f{}()  ret void }}", depth + 1)
            .unwrap();
    }
    writeln!(
        source,
        "define void @f{DEPTH}() {{ fadd double 1.0, 2.0  ret void }}\n!{DEPTH} = !{{}}"
    )
    .unwrap();
    for depth in (0..DEPTH).rev() {
        writeln!(source, "!{depth} = !{{!{}}}", depth + 1).unwrap();
    }
    scratch.write("in.ll", source);
    // LLVM's own tools do recurse.
    let with_big_stack = |line: &str| {
        scratch
            .command("sh")
            .arg("-c")
            .arg(format!("ulimit -s unlimited; {line}"))
            .succeeds()
            .stdout
    };
    with_big_stack("llvm-as -disable-verify in.ll");
    let notes = post_link(&scratch, "-explain=fp64 -o out.table in.bc").succeeds().stderr;
    assert!(
        notes.contains(&format!("through f{DEPTH}\n")) && notes.lines().count() < 40,
        "{notes}"
    );
    assert_eq!(aspects_of(&scratch, "kernel"), [6]);
    let records = with_big_stack("llvm-bcanalyzer -dump out_0.bc");
    assert!(
        records.matches("<NODE").count() > DEPTH && records.matches("<INST_CALL").count() > DEPTH
    );
}
