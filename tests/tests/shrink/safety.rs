//! The input is never harmed, and an output is whole, checked and the same each time.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink};

use fatlink_tests::{Run, Scratch, fatlink_binary};

use crate::*;

fn with_library() -> Scratch {
    let scratch = with_images();
    scratch.command("cc").words("-shared images.o listener.o -o libk.so.1").succeeds();
    scratch
}

fn file_count(scratch: &Scratch) -> usize {
    fs::read_dir(scratch.root()).unwrap().count()
}

#[test]
fn the_bytes_depend_on_the_input_alone_and_a_dry_run_foretells_them() {
    let scratch = with_library();
    let files = file_count(&scratch);
    let mut foretold =
        shrink(&scratch, &format!("libk.so.1 -o one --dry-run --json {RELEASE}")).succeeds().json();
    assert_eq!(file_count(&scratch), files);
    let report =
        shrink(&scratch, &format!("libk.so.1 -o one -j 1 --json {RELEASE}")).succeeds().json();
    foretold["output"] = "one".into();
    assert_eq!(foretold, report);
    assert_eq!(
        [&report["size_after"], &report["compressed"], &report["shared"]],
        [size(&scratch, "one"), 4, 1]
    );
    shrink(&scratch, &format!("libk.so.1 -o many -j 7 {RELEASE}")).succeeds();
    shrink(&scratch, "one -o again").succeeds();
    assert!(
        scratch.read("many") == scratch.read("one") && scratch.read("again") == scratch.read("one")
    );
}

#[test]
fn a_file_that_does_not_tell_its_runtime_is_not_compressed() {
    let scratch = with_library();
    let ran = shrink(&scratch, "libk.so.1 -o small --json").succeeds();
    assert_says(&ran.stderr, "nothing is compressed: the file does not tell");
    assert_eq!([&ran.json()["compressed"], &ran.json()["shared"]], [0, 1]);
    assert!(size(&scratch, "small") + 90_000 < size(&scratch, "libk.so.1"));
    assert_says(&shrink(&scratch, "listener.o -o small").exits(1).stderr, "no device code");
}

#[test]
fn shrinking_in_place_keeps_the_mode_and_links_and_survives_a_full_disk() {
    let scratch = with_library();
    fs::set_permissions(scratch.path("libk.so.1"), fs::Permissions::from_mode(0o550)).unwrap();
    symlink("libk.so.1", scratch.path("libk.so")).unwrap();
    let (original, files) = (scratch.read("libk.so.1"), file_count(&scratch));
    // The first limit stops the compressed code, and the second the copy.
    for blocks in [8, 40] {
        let script = format!(
            "trap '' XFSZ; ulimit -f {blocks}; exec \"$0\" shrink libk.so -o libk.so --level 1 {RELEASE}"
        );
        let ran = scratch.command("sh").args(["-c", &script]).arg(fatlink_binary()).exits(1);
        assert_says(&ran.stderr, "libk.so.1: File too large");
        assert!(scratch.read("libk.so.1") == original && file_count(&scratch) == files);
    }
    shrink(&scratch, &format!("libk.so -o libk.so {RELEASE}")).succeeds();
    assert!(
        scratch.path("libk.so").is_symlink() && size(&scratch, "libk.so.1") < original.len() / 3
    );
    assert_eq!(
        fs::metadata(scratch.path("libk.so.1")).unwrap().permissions().mode() & 0o777,
        0o550
    );
}

#[test]
fn only_shrinking_in_place_keeps_the_owner_and_the_set_id_bits() {
    let scratch = with_library();
    let facts = |name| {
        let file = fs::metadata(scratch.path(name)).unwrap();
        (file.uid(), file.gid(), file.mode() & 0o7777)
    };
    let (user, group, _) = facts("libk.so.1");
    // Only root can give a file away.
    let (owner, owners) = if user == 0 { (1234, 4321) } else { (user, group) };
    chown(scratch.path("libk.so.1"), Some(owner), Some(owners)).unwrap();
    fs::set_permissions(scratch.path("libk.so.1"), fs::Permissions::from_mode(0o6750)).unwrap();
    for output in ["copy", "libk.so.1"] {
        shrink(&scratch, &format!("libk.so.1 -o {output} {RELEASE}")).succeeds();
    }
    assert_eq!(facts("libk.so.1"), (owner, owners, 0o6750));
    assert_eq!(facts("copy"), (user, group, 0o750));
}

#[test]
fn a_damaged_image_is_refused_by_shrink_and_by_prune() {
    let scratch = with_images();
    scratch.write("cut.fatbin", b"\x50\xed\x55\xba\x01\0\x10\0\xff\xff\0\0\0\0\0\0");
    scratch
        .fatlink()
        .words("wrap -o bad.o -kind=sycl -target=nvptx64 cut.fatbin -target=spir64 a")
        .succeeds();
    scratch.write("out.o", "precious");
    scratch.fatlink().words("inspect bad.o").exits(1);
    for line in ["shrink bad.o -o out.o", "prune bad.o --targets nvptx64 -o out.o"] {
        assert_says(&scratch.fatlink().words(line).exits(1).stderr, "bad.o: offset 0x");
        assert_eq!(scratch.text("out.o"), "precious");
    }
    scratch.fatlink().words("prune bad.o --targets spir64 -o out.o").succeeds();
    scratch.fatlink().words("inspect out.o").succeeds();
}

/// The stock wrapper lists a compressed image with the wrong size.
#[test]
fn pruning_the_stock_wrappers_compressed_images_leaves_no_stray_record() {
    let scratch = with_images();
    scratch
        .stock("clang-offload-wrapper")
        .words("-o packed.bc -offload-compress")
        .words(TABLES)
        .succeeds();
    scratch.stock("clang").words("-c -fPIC packed.bc").succeeds();
    scratch.fatlink().words("prune packed.o --targets spir64_x86_64 -o small.o").succeeds();
    assert!(codes(&scratch, "small.o") == ["c", "a"].map(|name| scratch.read(name)));
}

#[test]
fn a_terminal_gets_a_progress_bar() {
    let scratch = with_library();
    let line = format!("{} shrink libk.so.1 --dry-run {RELEASE}", fatlink_binary().display());
    let mut terminal = scratch.command("script");
    terminal.env("TERM", "xterm").args(["--quiet", "--return", "--command", &line, "/dev/null"]);
    assert_says(&terminal.succeeds().stdout, "Shrinking ");
}
