//! Bad input gets one clear line and a failing status, and leaves no output.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;

use fatlink_tests::post_link::{Image, PostLink};
use fatlink_tests::{Run, Scratch};

use crate::{assert_one_error_line, file_names, two_kernels};

#[test]
fn missing_empty_cut_and_foreign_files_are_refused() {
    let whole = fs::read(two_kernels().input).unwrap();
    let inputs = Scratch::default();
    let mut files = vec![
        inputs.path("missing.bc"),
        inputs.write("folder.bc/file", "").parent().unwrap().to_owned(),
        inputs.write("empty.bc", ""),
        inputs.write("object.bc", b"\x7fELF\x02\x01\x01\0\0\0\0\0\0\0\0\0"),
        inputs.write("spirv.bc", b"\x03\x02\x23\x07\0\0\x01\0\0\0\0\0"),
    ];
    let lengths = [3, 4, 40, whole.len() / 2, whole.len() / 2 + 1, whole.len() - 8];
    files.extend(lengths.map(|length| inputs.write(format!("cut-{length}.bc"), &whole[..length])));

    for input in files {
        let name = input.file_name().unwrap().display().to_string();
        let scratch = Scratch::default();
        scratch.write("out.table", "from an earlier link");
        // None of these is a reason to hand over, so allowing it changes nothing.
        let ran = PostLink::jit(input).command(&scratch).env_remove("FATLINK_HANDOVER").exits(1);
        assert_one_error_line(&ran, &[&name]);
        assert_eq!(file_names(scratch.root()), ["out.table"]);
        assert_eq!(scratch.text("out.table"), "from an earlier link");
    }
}

#[test]
fn wrong_usage_has_status_2_or_1_under_the_stock_name() {
    let (call, scratch) = (two_kernels(), Scratch::default());
    let shims = scratch.fatlink().arg("shims").succeeds().stdout;
    let mistakes = [
        (call.with("-emit-symbolz"), "-emit-symbolz"),
        (call.with("-split=finely"), "finely"),
        (call.with("-symbols=perhaps"), "perhaps"),
        (call.with("another.bc"), "one input"),
        (PostLink { flags: vec!["-O2".into()], ..call }, "no action"),
    ];
    for (call, culprit) in mistakes {
        assert_one_error_line(&call.command(&scratch).exits(2), &[culprit]);
        let mut shim = scratch.command(format!("{}/sycl-post-link", shims.trim_end()));
        assert_one_error_line(&call.add_to(&mut shim).words("-o out.table").exits(1), &[culprit]);
        assert!(!scratch.path("out.table").exists());
    }
}

#[test]
fn an_unknown_target_is_an_error_that_names_the_nearest() {
    let call = PostLink { target: Some("intel_gpu_pcv".into()), ..two_kernels() };
    let ran = call.command(&Scratch::default()).ran();
    assert_ne!(ran.status, Some(0));
    assert_one_error_line(&ran, &["intel_gpu_pcv", "intel_gpu_pvc"]);
}

#[test]
fn a_place_that_cannot_be_written_is_named_and_nothing_is_left() {
    // File modes would not stop root.
    for (table, culprit) in
        [("file/out.table", "file"), ("nowhere/out.table", "nowhere"), ("out.table", "out_1.bc")]
    {
        let scratch = Scratch::default();
        scratch.write("file", "");
        scratch.write("out_1.bc/in the way", "");
        let mut fatlink = scratch.fatlink();
        let ran = two_kernels().add_to(fatlink.arg("post-link")).args(["-o", table]).exits(1);
        assert_one_error_line(&ran, &[culprit]);
        assert!(!scratch.path(table).exists());
    }
}

#[test]
fn paths_may_hold_spaces_commas_and_any_bytes() {
    let (call, scratch) = (two_kernels(), Scratch::default());
    let folder = scratch.path(OsStr::from_bytes(b"a b,\xff"));
    let input = scratch.write(folder.join("in.bc"), fs::read(&call.input).unwrap());
    let call = PostLink { input, target: Some("intel_gpu_pvc".into()), ..call };
    let mut output = OsStr::new("intel_gpu_pvc,").to_owned();
    output.push(folder.join("out.table"));
    call.add_to(scratch.fatlink().arg("post-link")).arg("-o").arg(output).succeeds();
    call.assert_agrees(&Image::read_table(&folder.join("out.table")));
}
