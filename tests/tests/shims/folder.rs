use std::fs;
use std::path::Path;

use fatlink_tests::{Run, Scratch, fatlink_binary};

use crate::fake::Fake;

const TOOLS: [&str; 6] = [
    "clang-linker-wrapper",
    "clang-offload-wrapper",
    "llvm-spirv",
    "ocloc",
    "opencl-aot",
    "sycl-post-link",
];

fn assert_complete(folder: &Path) {
    let mut names: Vec<_> =
        fs::read_dir(folder).unwrap().map(|it| it.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, TOOLS);
    for tool in TOOLS {
        assert_eq!(fs::canonicalize(folder.join(tool)).ok(), fatlink_binary().canonicalize().ok());
    }
}

#[test]
fn racing_makers_agree_on_one_complete_folder() {
    let scratch = Scratch::default();
    let make = || scratch.fatlink().arg("shims").env("XDG_DATA_HOME", scratch.root()).succeeds();
    let printed = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(make)).map(|maker| maker.join().unwrap().stdout)
    });
    assert!(printed.iter().all(|folder| *folder == printed[0]));
    let folder = Path::new(printed[0].trim_end());
    assert!(folder.starts_with(scratch.root()));
    assert_complete(folder);

    fs::remove_file(folder.join("ocloc")).unwrap();
    make();
    assert_complete(folder);
}

#[test]
fn an_unwritable_home_gives_way_to_a_private_temporary_folder() {
    let scratch = Scratch::default();
    let mut shims = scratch.fatlink();
    shims
        .arg("shims")
        .env("XDG_DATA_HOME", scratch.write("file", ""))
        .env("TMPDIR", scratch.root());
    assert_complete(Path::new(shims.succeeds().stdout.trim_end()));
}

#[test]
fn a_real_tool_is_never_overwritten() {
    let scratch = Scratch::default();
    scratch.write("bin/ocloc", "precious");
    let ran = scratch.fatlink().words("shims --dir bin").exits(1);
    assert!(ran.stderr.contains("bin/ocloc exists and is not a link"), "{ran:?}");
    assert_eq!(scratch.text("bin/ocloc"), "precious");
}

#[test]
fn links_to_fatlink_and_copies_of_it_are_not_stock_tools() {
    let fake = Fake::new("");
    fake.scratch.command("cp").arg(fatlink_binary()).arg("stock/ocloc").succeeds();
    let ran = fake.shim("ocloc").arg("--help").env("PATH", &fake.shims).exits(1);
    assert!(ran.stderr.contains("cannot find the stock ocloc; it is in Intel's"), "{ran:?}");
}

#[test]
fn a_script_that_leads_back_to_fatlink_runs_once() {
    let fake = Fake::new("");
    fake.install("ocloc", r#"exec ocloc "$@""#);
    let ran = fake.shim("ocloc").arg("--help").env("PATH", &fake.shims).exits(1);
    assert!(ran.stderr.contains("cannot find the stock ocloc"), "{ran:?}");
    assert_eq!(fake.runs(), 1);
}

#[test]
fn other_uses_pass_straight_through() {
    let fake = Fake::new(r#"echo "out $*"; echo err >&2; exit 7"#);
    let ran = fake.shim("opencl-aot").arg("--version").arg("two words").exits(7);
    assert_eq!((&*ran.stdout, &*ran.stderr), ("out --version two words\n", "err\n"));
    assert!(!fake.scratch.path("cache").exists());
}
