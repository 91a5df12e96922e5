//! Wheels, folders and several files at once.

use std::os::unix::fs::symlink;

use fatlink_tests::{Run, Scratch};

use crate::support::*;

/// `pkg`: two libraries with device code, among what else a package holds.
fn package(scratch: &Scratch) {
    spirv(scratch, "k", "");
    library(scratch, "pkg/libone.so", &[("spir64", ("k.spv", "small", plain()))]);
    let needs_fp64 = for_target("", &[6], false);
    library(scratch, "pkg/sub/two.abi3.so", &[("spir64", ("k.spv", "shared", needs_fp64))]);
    scratch.write("host.c", "int f() { return 1; }");
    scratch.command("cc").words("-shared host.c -o pkg/host.so").succeeds();
    scratch.write("pkg/__init__.py", "");
    scratch.write("pkg/foreign.so", [&b"\x7fELF\x01\x01\x01"[..], &[0; 80]].concat());
}

#[test]
fn a_wheel_a_folder_and_its_files_give_one_answer() {
    let scratch = Scratch::default();
    package(&scratch);
    scratch.write("dist/note.txt", "");
    wheel(&scratch, "dist/p.whl", "pkg");
    symlink("libone.so", scratch.path("pkg/alias.so")).unwrap();
    symlink("..", scratch.path("pkg/sub/loop")).unwrap();
    symlink("nowhere", scratch.path("pkg/dangling.so")).unwrap();
    let files = "pkg/host.so pkg/libone.so pkg/sub/two.abi3.so";
    for (paths, root) in
        [("pkg", ""), (files, ""), ("dist/p.whl", "dist/p.whl/"), ("dist", "dist/p.whl/")]
    {
        let report = report(&scratch, paths);
        let listed = Vec::from_iter(items(&report["files"]).filter_map(|it| it["file"].as_str()));
        assert_eq!(
            listed,
            ["pkg/libone.so", "pkg/sub/two.abi3.so"].map(|it| format!("{root}{it}"))
        );
        assert_eq!(findings(&scratch, paths), NONE);
        assert_eq!(findings(&scratch, &format!("{paths} --device A770")), ["unsupported shared"]);
    }
    let narrowed = report(&scratch, "dist/p.whl --kernel small");
    assert_eq!(items(&narrowed["files"]).count(), 1);
    assert_holds(&refusal(&scratch, "inspect dist/p.whl --kernel absent"), &["absent"]);
    let mut piped = scratch.command("sh");
    piped
        .args(["-c", "cat dist/p.whl | \"$0\" audit - --json"])
        .arg(fatlink_tests::fatlink_binary());
    let audit = piped.succeeds().json();
    assert_eq!((&audit["kernel_count"], &audit["host_only_files"]), (&2.into(), &2.into()));

    scratch.write("none/text", "");
    for command in ["inspect", "check", "audit"] {
        assert_holds(&refusal(&scratch, &format!("{command} none")), &["none: no device images"]);
    }
}

#[test]
fn damage_in_a_wheel_is_named_and_never_passed_over() {
    let scratch = Scratch::default();
    package(&scratch);
    wheel(&scratch, "p.whl", "pkg");
    let whole = scratch.read("p.whl");
    scratch.write("cut.whl", &whole[..whole.len() / 2]);
    assert_holds(&refusal(&scratch, "check cut.whl"), &["cut.whl: the wheel is damaged"]);

    // The member's entry in the central directory has its checksum at 16 and its size at 24.
    let name = b"pkg/libone.so";
    let entry = whole.windows(name.len()).rposition(|it| it == name).unwrap() - 46;
    for (field, value) in [(16, 1_u32), (24, 4096), (24, 1 << 30)] {
        let mut damaged = whole.clone();
        damaged[entry + field..][..4].copy_from_slice(&value.to_le_bytes());
        scratch.write("bad.whl", damaged);
        assert_holds(&refusal(&scratch, "check bad.whl"), &["bad.whl/pkg/libone.so"]);
    }
    let library = scratch.read("pkg/libone.so");
    scratch.write("pkg/libone.so", &library[..library.len() / 2]);
    assert_holds(&refusal(&scratch, "check pkg"), &["pkg/libone.so: offset"]);
}

#[test]
fn a_wheel_past_the_limits_is_refused_before_anything_is_expanded() {
    let scratch = Scratch::default();
    let script = "import sys, zipfile\n\
        with zipfile.ZipFile('big.whl', 'w', zipfile.ZIP_DEFLATED) as wheel:\n \
        for index in range(int(sys.argv[1])):\n  \
        wheel.writestr(f'{index}.so', b'x')\n  \
        wheel.filelist[-1].file_size = int(sys.argv[2]) << 30\n";
    for (members, cause) in
        [("1 5", "0.so expands to 5368709120 bytes"), ("11 3", "more than the limit")]
    {
        scratch.command("python3").args(["-c", script]).words(members).succeeds();
        assert_holds(&refusal(&scratch, "audit big.whl"), &["big.whl", cause]);
    }
}
