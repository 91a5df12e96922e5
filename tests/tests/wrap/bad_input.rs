//! Each mistake gets one line, and leaves an earlier output as it was.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use fatlink_tests::Run;

use crate::{Wrapping, assert_one_line, inputs};

#[test]
fn mistakes_are_named_and_leave_nothing_behind() {
    let scratch = inputs();
    scratch.write("x.o", "earlier");
    scratch.write("lost", "[Code|Symbols]\na|a.sym\na|absent.sym\n");
    scratch.write("cut", "[Code|Symbols]\na");
    scratch.write("codeless", "[Symbols]\na.sym\n");
    scratch.write("blank", "[Code|Symbols]\n|a.sym\n");
    scratch.write("padded.prop", "[s]\nk=2|AAAAAAAAAAA=\n");
    scratch.write("nul.sym", "a\nb\0c\n");
    let listing = || std::fs::read_dir(scratch.root()).unwrap().count();
    let files = listing();
    for (line, status, expected) in [
        ("absent", 1, "cannot read absent: No such file"),
        (".", 1, "cannot read .: Is a directory"),
        ("-batch lost", 1, "lost: row 2: cannot read absent.sym"),
        ("-batch empty", 1, "empty: line 1: a file table starts"),
        ("-batch a", 1, "a: line 1: a file table starts"),
        ("-batch cut", 1, "cut: line 2: 1 cells"),
        ("-batch codeless", 1, "no Code column"),
        ("-batch blank", 1, "blank: row 1: the Code cell is empty"),
        ("-properties=padded.prop a", 1, "padded.prop: line 2: "),
        ("-entries=nul.sym a", 1, "nul.sym: line 2: "),
        ("-desc-name=device_images a", 1, "the wrapper's own"),
        ("-o absent/x.o a", 1, "cannot write absent/x.o"),
        ("-o absent/x.o -offload-compress a", 1, "absent/"),
        ("-o /dev/full a", 1, "No space left"),
        ("", 2, "no input"),
        ("a b text", 2, "text follows an image and its manifest"),
        ("-entries=a.sym -batch t", 2, "do not go with -batch"),
        ("-bach t", 2, "unknown flag -bach; did you mean -batch?"),
        ("-format=elf a", 2, "expected one of none, native, spirv, llvmbc"),
    ] {
        let ran = scratch.wrap(&format!("-o x.o -kind=sycl -target=spir64 {line}")).exits(status);
        assert_one_line(&ran, expected);
    }
    assert_one_line(&scratch.wrap("-kind=sycl a").exits(2), "no output");
    assert_one_line(&scratch.wrap("-o x.o a").exits(2), "-kind=sycl must precede a");
    let mut placed = scratch.wrap("-o x.o -kind=sycl a");
    assert_one_line(
        &placed.env("FATLINK_IMAGE_PLACEMENT", "far").exits(2),
        "auto, ordinary, large, note",
    );
    assert_eq!((scratch.text("x.o"), listing()), ("earlier".into(), files));
}

#[test]
fn any_path_and_a_pipe_will_do() {
    let scratch = inputs();
    scratch.wrap("-o x.o -kind=sycl -target=spir64 a").succeeds();
    let expected = scratch.listen("x.o");
    let odd = OsStr::from_bytes(b"a b,\"c\\\n\xff");
    scratch.write(odd, scratch.read("a"));
    let mut wrap = scratch.wrap("-o x.bc -kind=sycl -target=spir64");
    wrap.env("FATLINK_IMAGE_PLACEMENT", "large").arg(odd).succeeds();
    scratch.compile("x.bc", "y.o");
    assert_eq!(scratch.listen("y.o"), expected);

    for input in ["-", "/dev/stdin"] {
        let script = format!("cat a | \"$0\" wrap -o y.o -kind=sycl -target=spir64 {input}");
        scratch.command("sh").args(["-c", &script]).arg(fatlink_tests::fatlink_binary()).succeeds();
        assert!(scratch.read("y.o") == scratch.read("x.o"));
    }
}

#[test]
fn help_and_verbose_speak() {
    let scratch = inputs();
    assert!(scratch.wrap("--help").succeeds().stdout.contains("-offload-compression-level=N"));
    let ran = scratch
        .wrap("-v -dpcpp-release=2025.3 -o x.o -kind=sycl -target=spir64 -entries=a.sym a")
        .succeeds();
    assert_one_line(&ran, "a: target \"spir64\", 2 symbols");
}
