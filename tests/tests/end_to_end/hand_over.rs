//! What needs the stock tool goes to it with a note, and its rows are still filtered.

use std::process::Command;

use fatlink_image_format::names;
use fatlink_tests::post_link::{Build, Image, Listing, PostLink};
use fatlink_tests::{Dpcpp, Run, Scratch, fatlink_binary, repository};

use crate::{assert_mentions, assert_one_error_line, build, file_names, image_of};

fn allowed(mut command: Command) -> Command {
    command.env_remove("FATLINK_HANDOVER");
    command
}

fn esimd() -> Build {
    build("handover/esimd.cpp", "spir64", "-O2")
}

fn sanitizer() -> Build {
    build("handover/sanitizer.cpp", "spir64", "-O2")
}

#[test]
fn esimd_and_sanitizer_programs_link_with_one_note_and_run() {
    for (build, reason) in [(esimd(), "ESIMD"), (sanitizer(), "anitizer")] {
        let scratch = Scratch::default();
        let said = allowed(build.link(&scratch, "")).succeeds().stderr;
        let notes: Vec<_> = said.lines().filter(|line| line.contains("handing over")).collect();
        assert!(matches!(notes[..], [note] if note.contains(reason)), "{said}");
        assert_eq!(scratch.program("a.out").succeeds().stdout, "4.5 0.9\n");
    }
}

#[test]
fn never_makes_a_hand_over_an_error() {
    for (build, reason) in [(esimd(), "ESIMD"), (sanitizer(), "anitizer")] {
        let scratch = Scratch::default();
        let ran = build.post_link().command(&scratch).exits(1);
        assert_one_error_line(&ran, &[reason, "FATLINK_HANDOVER"]);
        assert_eq!(file_names(scratch.root()), [""; 0]);
    }
}

fn handed_over_for_dg1(call: PostLink, scratch: &Scratch) -> Vec<Image> {
    let call = PostLink { target: Some("intel_gpu_dg1".into()), ..call };
    let said = allowed(call.command(scratch)).succeeds().stderr;
    assert_mentions(&said, &["handing over", "intel_gpu_dg1", "fp64"]);
    let images = Image::read_table(&scratch.path("out.table"));
    call.assert_agrees(&images);
    assert!(!image_of(&images, "Halve").is_placeholder());
    images
}

#[test]
fn esimd_rows_are_lowered_and_filtered() {
    let scratch = Scratch::default();
    let images = handed_over_for_dg1(esimd().post_link(), &scratch);
    assert!(image_of(&images, "Tenth").is_placeholder());
    let explicit = image_of(&images, "Explicit");
    assert!(explicit.properties.flag(names::MISC_PROPERTIES, names::IS_ESIMD_IMAGE));
    let defined = Listing::of(&explicit.code).unwrap().defined;
    assert_mentions(&defined[&explicit.symbols[0]].header, &["VCFunction"]);
}

#[test]
fn sanitizer_rows_are_filtered() {
    let scratch = Scratch::default();
    let images = handed_over_for_dg1(sanitizer().post_link(), &scratch);
    assert!(image_of(&images, "Tenth").is_placeholder());
}

#[test]
fn a_kernel_over_the_argument_limit_takes_no_other_with_it() {
    let scratch = Scratch::default();
    let call = build("big_arguments.cpp", "spir64", "-DBYTES=5000").post_link();
    let call = PostLink { target: Some("intel_gpu_dg1".into()), ..call };
    // This flag changes nothing here, but only the stock tool knows that.
    let said = allowed(call.command(&scratch)).arg("-ompoffload-sort-entries").succeeds().stderr;
    assert_mentions(&said, &["handing over", "Wide", "the limit is 2048"]);
    let images = Image::read_table(&scratch.path("out.table"));
    assert!(image_of(&images, "Wide").is_placeholder());
    assert!(!image_of(&images, "Small").is_placeholder());
}

#[test]
fn openmp_code_comes_out_as_the_stock_tool_writes_it() {
    let scratch = Scratch::default();
    scratch.write(
        "in.ll",
        "target triple = \"spir64\"
         %struct.__tgt_offload_entry = type { ptr addrspace(4), ptr addrspace(2), i64, i32, i32, i64 }
         @entry = weak addrspace(1) constant %struct.__tgt_offload_entry zeroinitializer, section \"omp_offloading_entries\"",
    );
    for (value, table) in [("", "__omp_offloading_entries_table"), ("=own_table", "own_table")] {
        let flags = format!("-ir-output-only --ompoffload-link-entries{value} in.ll -o");
        let stock = Dpcpp::default().tools().join("sycl-post-link");
        scratch.command(stock).words(&flags).arg("stock.bc").succeeds();
        allowed(scratch.fatlink()).arg("post-link").words(&flags).arg("ours.bc").succeeds();
        let text = |file| scratch.command("llvm-dis").args([file, "-o", "-"]).succeeds().stdout;
        assert_mentions(&text("ours.bc"), &[&format!("@{table} =")]);
        assert_eq!(text("ours.bc").replacen("ours.bc", "stock.bc", 1), text("stock.bc"));
    }
}

#[test]
fn textual_ir_is_handed_over_and_filtered() {
    let scratch = Scratch::default();
    let images =
        handed_over_for_dg1(PostLink::jit(repository().join("examples/demo.ll")), &scratch);
    assert!(image_of(&images, "Third").is_placeholder());
}

#[test]
fn fatlink_never_takes_itself_for_the_stock_tool() {
    let (call, scratch) = (esimd().post_link(), Scratch::default());
    let shims = scratch.fatlink().arg("shims").succeeds().stdout;
    // It counts its calls and gives up at the third, so a loop fails the test and does not hang it.
    let back_to_fatlink = "#!/bin/sh\necho >> \"$CALLS\"\n[ $(wc -l < \"$CALLS\") -lt 3 ] || exit 9\n\
                           exec \"$FATLINK\" post-link \"$@\"\n";
    scratch.script("disguised/sycl-post-link", back_to_fatlink);

    for folder in [shims.trim_end(), "disguised"] {
        let mut fatlink = allowed(call.command(&scratch));
        fatlink.env("CALLS", scratch.write("calls", "")).env("FATLINK", fatlink_binary());
        let ran = fatlink.env("FATLINK_STOCK_DIR", scratch.path(folder)).exits(1);
        assert_mentions(&ran.stderr, &["cannot find the stock sycl-post-link"]);
        assert!(scratch.text("calls").len() <= 1);
        assert!(!scratch.path("out.table").exists());
    }
}
