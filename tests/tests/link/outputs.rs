//! What a link leaves under its output's name, and the links that must leave nothing.

use std::fs;
use std::os::unix::fs::symlink;

use fatlink_tests::{Dpcpp, Run, Scratch};

use crate::{PRINTED, assert_says, compile_kernels, compile_program, link, write_kernels};

#[test]
fn no_temporary_name_reaches_an_output() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", "", &[("One", "*p = 1;")]);
    scratch.write("exports.map", "V1 { global: *; };");
    for linker in ["bfd", "gold", "lld", "mold"] {
        let mut command = link(&scratch, "-shared k.o -Wl,--version-script=exports.map -o m.so");
        command.arg(format!("-fuse-ld={linker}"));
        let [first, second] = [(); 2].map(|()| (command.succeeds(), scratch.read("m.so")).1);
        assert!(first == second, "{linker}");
        assert!(!first.windows(9).any(|bytes| bytes == b".fatlink-"), "{linker}");
    }
}

#[test]
fn a_failed_link_leaves_a_symbolic_link_as_it_was() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", "", &[("One", "*p = 1;")]);
    scratch.write("app.1", "old");
    symlink("app.1", scratch.path("app")).unwrap();
    // The second is handed over, and the stock driver removes its output.
    for flags in ["", "-time"] {
        let mut command = link(&scratch, "k.o -o app");
        command.words(flags).env_remove("FATLINK_HANDOVER");
        assert_says(&command.exits(1).stderr, &["main"]);
        assert_eq!(fs::read_link(scratch.path("app")).unwrap().as_os_str(), "app.1");
    }
    link(&scratch, "-shared k.o -o app").succeeds();
    assert!(!scratch.path("app").is_symlink() && scratch.text("app.1") == "old");
}

#[test]
fn a_strict_link_checks_its_output_whatever_made_it() {
    let scratch = Scratch::default();
    compile_program(&scratch, Dpcpp::default(), "");
    scratch.command("ar").words("rcs libhidden.a library.o").succeeds();
    scratch.write("libparts.so", "INPUT(libhidden.a)");
    let libraries = Dpcpp::default().root().join("lib");
    let host = format!("g++ main.o library.o functions.o -L{} -lsycl", libraries.display());
    for command in [
        "icpx -fsycl main.o functions.o -L. -lparts",
        &host,
        "icpx main.o functions.o libhidden.a -lsycl",
        "icpx main.o functions.o libhidden.a -lsycl -Xlinker -E",
    ] {
        scratch.write("app", "old");
        let mut strict = scratch.fatlink();
        let said = strict.words("link --strict").words(command).words("-o app").exits(1).stderr;
        assert_says(&said, &["strict mode", "lacks its kernels"]);
        assert_eq!(scratch.text("app"), "old", "{command}");
        strict.words("-o new").exits(1);
        assert!(!scratch.path("new").exists(), "{command}");
    }
    scratch.link("--strict").words("main.o functions.o libhidden.a").succeeds();
    assert_eq!(scratch.program("a.out").succeeds().stdout, PRINTED);
}

#[test]
fn a_kernel_may_not_import_a_function_that_uses_a_variable() {
    let (scratch, flag) = (Scratch::default(), "-fsycl-allow-device-image-dependencies");
    let external = "__attribute__((sycl_device, noinline))";
    let library = format!(
        "struct [[__sycl_detail__::global_variable_allowed]] Counter {{ int value; }} counter;
         static const int table[] = {{3, 1, 4, 1, 5}};
         {external} int count(int x) {{ return counter.value += x; }}
         {external} int relay(int x) {{ return count(x) + 1; }}
         {external} int look_up(int x) {{ return table[x]; }}"
    );
    write_kernels(&scratch, "library", &library, &[]);
    link(&scratch, flag).words("-w -fPIC -shared library.cpp -o libstate.so").succeeds();
    for (function, status) in [("look_up", 0), ("count", 1), ("relay", 1)] {
        let (before, body) =
            (format!("{external} int {function}(int);"), format!("*p = {function}(*p);"));
        write_kernels(&scratch, "k", &before, &[("Imports", &body)]);
        let mut command = link(&scratch, flag);
        let said = command.words("-fPIC -shared k.cpp -L. -lstate").exits(status).stderr;
        if status == 1 {
            assert_says(
                &said,
                &["from ./libstate.so", "variable counter", "link the code statically"],
            );
        }
    }
}
