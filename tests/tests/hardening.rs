//! Post-link on a full disk, under a kill, and on input that asks for too much.

use std::fs::File;
use std::process::Command;

use fatlink_tests::{Dpcpp, Ran, Run, Scratch, case, fatlink_binary};

const POST_LINK: &str = "post-link -split=kernel -properties -symbols -o intel_gpu_dg1,out/t.table";

/// Runs post-link after the shell commands in `limits`.
fn limited(scratch: &Scratch, limits: &str) -> Command {
    let mut shell = scratch.command("sh");
    shell
        .arg("-c")
        .arg(format!("{limits}; exec \"$@\""))
        .arg("sh")
        .arg(fatlink_binary())
        .words(POST_LINK);
    shell
}

fn outputs(scratch: &Scratch) -> Vec<(String, Vec<u8>)> {
    let entries = scratch.path("out").read_dir().unwrap().map(|entry| entry.unwrap());
    let mut files: Vec<_> = entries
        .map(|entry| (entry.file_name().into_string().unwrap(), scratch.read(entry.path())))
        .collect();
    files.sort();
    files
}

/// Links once, then again with other input and room for only the smallest files.
fn relink_without_room(scratch: &Scratch, prelude: &str) -> (Vec<(String, Vec<u8>)>, Ran) {
    let input = |flags| {
        Dpcpp::default().compile(
            &case("many_kernels.cpp"),
            &format!("-fsycl-device-only -DKERNELS=12 -DBYTES=64 -DVALUE=1 {flags}"),
        )
    };
    std::fs::create_dir(scratch.path("out")).unwrap();
    limited(scratch, ":").arg(input("-O2")).succeeds();
    (
        outputs(scratch),
        limited(scratch, &format!("{prelude}; ulimit -f 4")).arg(input("-O2 -g")).ran(),
    )
}

#[test]
fn a_full_disk_fails_and_changes_nothing() {
    let scratch = Scratch::default();
    let (before, ran) = relink_without_room(&scratch, "trap '' XFSZ");
    assert!(ran.status == Some(1) && ran.stderr.contains("cannot write out/t_"), "{ran:?}");
    assert!(outputs(&scratch) == before);
}

#[test]
fn a_kill_in_the_middle_of_a_write_leaves_the_previous_outputs() {
    let scratch = Scratch::default();
    let (before, ran) = relink_without_room(&scratch, "ulimit -c 0");
    assert_eq!(ran.status, None, "{ran:?}");
    let mut after = outputs(&scratch);
    after.retain(|(name, _)| !name.starts_with(".fatlink-"));
    assert!(after == before);
}

#[test]
fn input_past_the_limits_is_refused_within_2_gib() {
    let scratch = Scratch::default();
    let refusal = |file: &str| limited(&scratch, "ulimit -v 2097152").arg(file).exits(1).stderr;

    let huge = scratch.write("huge.bc", b"BC\xc0\xde");
    File::options().write(true).open(huge).unwrap().set_len(1 << 30).unwrap();
    assert!(refusal("huge.bc").contains("1 GiB or more"));

    // A string table whose one record claims billions of operands.
    let words = [0xdec0_4342_u32, 23 << 2 | 1 | 3 << 10, 3, 0xffff_fe0b, 0x0fff, 0];
    scratch.write("boastful.bc", words.map(u32::to_le_bytes).as_flattened());
    assert!(refusal("boastful.bc").contains("longer than the file"));
}
