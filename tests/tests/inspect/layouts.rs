//! Every way in which images get into a host file.

use fatlink_tests::{Dpcpp, Run, Scratch, case};
use serde_json::json;

use crate::support::*;

const RUNTIME_STUBS: &str =
    "void __sycl_register_lib(void *d) {} void __sycl_unregister_lib(void *d) {} int main() {}";

#[test]
fn every_linker_and_kind_of_output_lists_the_same_images() {
    let scratch = Scratch::default();
    fat_object(&scratch, "");
    scratch.write("main.c", RUNTIME_STUBS);
    scratch.command("cc").words("-c -fPIC main.c").succeeds();
    assert_eq!(listing(&scratch, "fat.o"), FAT_LISTING);
    for linker in ["bfd", "gold", "lld", "mold"] {
        for (flag, kind) in
            [("-shared", "shared library"), ("-pie", "program"), ("-no-pie", "program")]
        {
            let line = format!("-fuse-ld={linker} {flag} -s -Wl,--gc-sections main.o fat.o -o out");
            scratch.command("cc").words(&line).succeeds();
            assert_eq!(listing(&scratch, "out"), FAT_LISTING, "{line}");
            assert_eq!(report(&scratch, "out")["kind"], kind, "{line}");
        }
    }
    for flags in
        ["-shared -Wl,-z,pack-relative-relocs", "-shared -Wl,-z,nocombreloc", "-static", "-r"]
    {
        scratch.command("cc").words(flags).words("main.o fat.o -o out").succeeds();
        assert_eq!(listing(&scratch, "out"), FAT_LISTING, "{flags}");
    }
    scratch.command("cc").words("-shared fat.o -o out").succeeds();
    scratch.command("llvm-objcopy").words("--strip-sections out").succeeds();
    assert_eq!(listing(&scratch, "out"), FAT_LISTING, "with no section headers");
}

#[test]
fn archives_list_their_members_images_at_offsets_in_the_whole_file() {
    let scratch = Scratch::default();
    fat_object(&scratch, "");
    stock_object(&scratch, "other", "-target=spir64 -batch jit.table");
    scratch.write("notes.txt", "no object");
    scratch.command("ar").words("rc full.a fat.o notes.txt other.o").succeeds();
    scratch.command("ar").words("rcT thin.a fat.o other.o").succeeds();
    for archive in ["full.a", "thin.a"] {
        assert_eq!(listing(&scratch, archive), [&FAT_LISTING[..], &FAT_LISTING[..1]].concat());
        assert_eq!(report(&scratch, archive)["images"][4]["member"], "other.o");
    }
    let offset = report(&scratch, "full.a")["images"][4]["offset"].as_u64().unwrap() as usize;
    assert!(scratch.read("full.a")[offset..].starts_with(&scratch.read("k.spv")));
}

#[test]
fn our_own_objects_are_read_for_both_hosts_and_shared_code_counts_once() {
    let scratch = Scratch::default();
    fat_object(&scratch, "");
    for host in ["x86_64", "aarch64"] {
        let inputs = "-target=spir64 -batch jit.table -target=spir64_gen -batch gpu.table";
        let line = format!("wrap -o own.o -host={host}-unknown-linux-gnu -kind=sycl {inputs}");
        scratch.fatlink().words(&line).succeeds();
        scratch.command("ld.lld").words("-shared own.o -o own.so").succeeds();
        assert_eq!(listing(&scratch, "own.o"), FAT_LISTING, "{host}");
        assert_eq!(listing(&scratch, "own.so"), FAT_LISTING, "{host}");
    }
    let summary = scratch.fatlink().words("inspect own.so --target spir64_gen").succeeds().stdout;
    assert_holds(&summary, &["3 images, 2 kernels, 1.18 KiB"]);
}

#[test]
fn image_version_3_is_read_and_a_later_one_is_refused() {
    let scratch = Scratch::default();
    let build = |flags| scratch.command("cc").words(flags).arg(fixture("version3.c")).succeeds();
    for flags in ["-c -o out", "-shared -fPIC -o out", "-fno-pic -no-pie -o out"] {
        build(flags);
        assert_eq!(listing(&scratch, "out"), ["spir64: first second", "intel_gpu_pvc: second"]);
        let images = &report(&scratch, "out")["images"];
        assert_eq!(images[0]["compile_options"], "-g");
        assert_eq!(images[1]["requirements"]["aspects"], json!(["fp64"]));
    }
    build("-c -DVERSION=4 -o out");
    assert_holds(&refusal(&scratch, "inspect out"), &["offset 0x", "image version 4 is unknown"]);
}

#[test]
fn both_drivers_and_an_older_release_are_read() {
    let scratch = Scratch::default();
    for driver in ["", "--offload-new-driver"] {
        let object = stamp_object(1, driver);
        scratch.icpx().words(driver).words("-shared -o stamp.so").arg(object).succeeds();
        assert_eq!(listing(&scratch, "stamp.so"), ["spir64: _ZTS5Stamp"], "{driver}");
    }
    let release = Dpcpp("2024.2.1");
    let old = Scratch::with(release);
    let object = release.compile(&case("stamp.cpp"), "-c -fPIC -DVALUE=1");
    old.icpx().words("-shared -o stamp.so").arg(object).succeeds();
    assert!(listing(&old, "stamp.so").iter().any(|image| image.contains("_ZTS5Stamp")));
}

#[test]
fn device_code_that_was_never_linked_is_pointed_out_with_the_cure() {
    let scratch = Scratch::default();
    for driver in ["", "--offload-new-driver"] {
        scratch.write("stamp.o", std::fs::read(stamp_object(1, driver)).unwrap());
        scratch.command("g++").words("-shared -s stamp.o -o stamp.so").succeeds();
        scratch.command("ar").words("rc stamp.a stamp.o").succeeds();
        for file in ["stamp.o", "stamp.so", "stamp.a"] {
            let message = refusal(&scratch, &format!("inspect {file}"));
            assert_holds(&message, &[file, "never linked", "icpx -fsycl"]);
        }
    }
    fat_object(&scratch, "");
    scratch.command("ar").words("rc stamp.a fat.o").succeeds();
    let mixed = scratch.fatlink().words("inspect stamp.a").succeeds();
    assert_holds(&mixed.stderr, &["warning", "in stamp.o was never linked"]);
    assert_holds(&scratch.fatlink().words("check stamp.a").exits(1).stdout, &["never linked"]);
}

#[test]
fn a_file_table_is_read_from_its_own_folder_or_another() {
    let scratch = Scratch::default();
    fat_object(&scratch, "");
    assert_eq!(listing(&scratch, "gpu.table"), FAT_LISTING[1..]);
    scratch.write("moved/only.spv", scratch.read("k.spv"));
    scratch.write("moved/code.table", "[Code]\nonly.spv\n");
    assert_eq!(listing(&scratch, "moved/code.table"), FAT_LISTING[..1]);
}
