//! The archive, and the command line that releases have promised.

use std::fs;

use fatlink_tests::{Run, Scratch, built, repository};

#[test]
fn every_released_command_and_flag_is_still_there() {
    let scratch = Scratch::default();
    let released =
        fs::read_to_string(repository().join("tests/fixtures/release/flags.txt")).unwrap();
    for line in released.lines().filter(|line| !line.starts_with('#')) {
        let (command, flags) = line.split_once(':').unwrap();
        let help = scratch.fatlink().words(command).arg("--help").succeeds().stdout;
        let words: Vec<_> = help.split([' ', '\n', '=', ',', '[']).collect();
        for flag in flags.split_whitespace() {
            assert!(words.contains(&flag), "fatlink {command} has lost {flag}");
        }
    }
}

#[test]
fn the_archive_holds_everything_and_works_where_it_is_unpacked() {
    let scratch = Scratch::default();
    let mut dist = scratch.command(repository().join("scripts/dist"));
    let archive = dist.env("DIST_DIR", scratch.root()).arg(built()).succeeds().stdout;
    scratch
        .command("tar")
        .words("--extract --strip-components=1 --file")
        .arg(archive.trim_end())
        .succeeds();

    let expected = [
        ("include/fatlink.h", "fatlink_"),
        ("include/fatlink/launch.hpp", "parallel_for"),
        ("lib/pkgconfig/fatlink.pc", "-lfatlink"),
        ("lib/cmake/fatlink/fatlink-config.cmake", "fatlink::"),
        ("share/fatlink/cmake/Fatlink.cmake", "function("),
        ("share/man/man1/fatlink-inspect.1", "\\-\\-json"),
        ("share/man/man1/fatlink-post-link.1", "\\-spec\\-const"),
        ("share/bash-completion/completions/fatlink", "--kernels"),
        ("share/doc/fatlink/LICENSE", "LLVM Exceptions"),
    ];
    for (file, part) in expected {
        assert!(scratch.text(file).contains(part), "{file} lacks {part}");
    }
    for library in ["libfatlink.so", "libfatlink.a", "libfatlink_interposer.so"] {
        assert!(scratch.path("lib").join(library).is_file(), "{library}");
    }
    let mut post_link = scratch.program("bin/fatlink");
    post_link
        .words("post-link -split=auto -o intel_gpu_dg1,t.table")
        .arg(repository().join("examples/demo.bc"));
    assert!(post_link.succeeds().stderr.contains("aspect fp64"));
}
