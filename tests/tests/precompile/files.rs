//! The copy as an ELF file, in a wheel and in a folder.

use fatlink_tests::post_link::Program;
use fatlink_tests::repository;

use crate::*;

const WHEEL: &str = "demo-1.0-py3-none-any.whl";

fn shell(scratch: &Scratch, script: &str) -> String {
    scratch.command("sh").args(["-ec", script]).succeeds().stdout
}

#[test]
fn the_copy_survives_elf_tools_and_composes_with_shrink() {
    let scratch = with_library("-O2");
    let fatlink = fatlink_tests::fatlink_binary().display();
    let add = format!("{fatlink} precompile x -o x {B580}");
    let shrink = format!("{fatlink} shrink x -o x --level 1");
    let set_path = format!("patchelf --set-rpath /{} x", "long".repeat(100));
    let orders: [&[&str]; 5] = [
        &[&add, "strip x", "eu-strip x", &set_path],
        &[&add, &set_path, "patchelf --set-soname libx-1234.so x", "strip x", &shrink],
        &[&shrink, &add, "eu-strip x", &shrink],
        &["strip x", &set_path, &add, &set_path],
        &[&add, &format!("{shrink} {B580} --native-only"), "strip -g x"],
    ];
    for order in orders {
        shell(&scratch, &format!("cp lib.so x; {}", order.join("; ")));
        assert_eq!(native(&scratch, "x"), 3, "{order:?}");
    }
}

/// `listener.c` stands in for the runtime, and prints what the loader has relocated.
#[test]
fn every_linkers_layout_takes_more_images() {
    let scratch = with_library("-O2");
    scratch.fatlink().words("extract lib.so -o images").succeeds();
    let spirv = shell(&scratch, "grep -l Divide images/*.spv").trim().to_owned();
    scratch.write("k.sym", "_ZTS6Divide\n");
    scratch.write("k.prop", "[set]\nkey=1|7\n");
    scratch.write("table", format!("[Code|Symbols|Properties]\n{spirv}|k.sym|k.prop\n"));
    scratch.fatlink().words("wrap -o images.o -kind=sycl -batch -target=spir64 table").succeeds();
    let fixture = |name| repository().join("tests/fixtures").join(name);
    scratch.command("cc").words("-c -fPIC").arg(fixture("wrap/listener.c")).succeeds();
    scratch.command("cc").arg(fixture("shrink/load.c")).words("-o load").succeeds();

    let kinds = ["-shared", "-pie", "-no-pie"];
    let linkers = ["bfd", "gold", "lld", "mold", "bfd -Wl,-z,pack-relative-relocs"];
    for (kind, linker) in kinds.into_iter().flat_map(|kind| linkers.map(|linker| (kind, linker))) {
        let flags = format!("{kind} -fuse-ld={linker}");
        scratch.command("cc").words("listener.o images.o -o old").words(&flags).succeeds();
        precompile(&scratch, &format!("old -o new {B580}")).succeeds();
        let run = if kind == "-shared" { "./load " } else { "" };
        let images = |file| {
            let heard = shell(&scratch, &format!("{run}./{file}"));
            Vec::from_iter(
                heard.lines().filter(|line| line.starts_with("image")).map(str::to_owned),
            )
        };
        let (old, new) = (images("old"), images("new"));
        assert!(new.len() == 2 && new[0] == old[0], "{flags}: {new:?}");
        assert!(
            new[1].starts_with("image spir64_gen")
                && new[1].ends_with("_ZTS6Divide/0 {set} key:1:7")
        );
        shell(&scratch, "strip new");
        assert_eq!(images("new"), new, "{flags}");
    }
}

fn with_tree() -> Scratch {
    let scratch = with_library("-O2");
    scratch.write_demo_package();
    shell(
        &scratch,
        "cp lib.so tree/demo/one.so; cp lib.so tree/demo/two.so; cp /bin/true tree/demo/host",
    );
    scratch
}

#[test]
fn a_wheel_installs_and_its_libraries_share_their_builds() {
    let scratch = with_tree();
    let tool = repository().join("tests/fixtures/shrink/wheel.py");
    scratch.command("python3").arg(&tool).args(["pack", "tree", WHEEL]).succeeds();
    let report = report(&scratch, &format!("{WHEEL} -o out/ {B580}"));
    assert_eq!([&report["builds"], &report["devices"][0]["precompiled"]], [3, 6]);
    scratch.command("python3").arg(&tool).arg("check").arg(format!("out/{WHEEL}")).succeeds();
    shell(
        &scratch,
        &format!("python3 -m pip install --quiet --no-index --no-deps --target site out/{WHEEL}"),
    );
    assert_eq!(native(&scratch, "site/demo/two.so"), 3);
    assert!(scratch.read("site/demo/host") == scratch.read("tree/demo/host"));
}

#[test]
fn a_folder_is_copied_or_changed_in_place() {
    let scratch = with_tree();
    shell(&scratch, "ln -s one.so tree/demo/link.so");
    let dry = report(&scratch, &format!("tree --dry-run {B580}"));
    for output in ["copy", "tree"] {
        assert_eq!(native(&scratch, "tree/demo/one.so"), 0);
        assert_eq!(
            report(&scratch, &format!("tree -o {output} {B580}"))["devices"],
            dry["devices"]
        );
        assert_eq!(native(&scratch, &format!("{output}/demo/link.so")), 3);
    }
    shell(&scratch, "diff -r --no-dereference tree copy");
}

#[test]
fn the_guide_runs_as_written() {
    let scratch = with_tree();
    let tool = repository().join("tests/fixtures/shrink/wheel.py");
    scratch.command("python3").arg(tool).args(["pack", "tree", WHEEL]).succeeds();
    let guide = fs::read_to_string(repository().join("docs/guides/precompile.md")).unwrap();
    let blocks = guide.split("```sh").skip(1).map(|rest| rest.split_once("```").unwrap().0);
    let folder = fatlink_tests::fatlink_binary().parent().unwrap().display();
    let settings = format!("export PATH={folder}:$PATH PIP_TARGET=site PIP_NO_INDEX=1");
    shell(&scratch, &blocks.fold(settings, |script, block| script + block));
    assert_eq!(native(&scratch, "site/demo/one.so"), 3);
}

#[test]
fn shrink_keeps_the_spirv_that_a_set_constant_needs() {
    let scratch = Scratch::default();
    let program =
        Program::named("differential/private_alloca.cpp").build(Dpcpp::default(), "spir64", "-O2");
    let cpu = "--device spir64_x86_64 -o a.out";
    precompile(&scratch, cpu).arg(program.stock_program()).succeeds();
    scratch.fatlink().words("shrink a.out --native-only --drop-spirv").words(cpu).succeeds();
    assert_eq!(scratch.program("a.out").succeeds().stdout, program.stock_output(""));
}
