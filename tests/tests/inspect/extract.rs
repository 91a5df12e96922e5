//! `fatlink extract`.

use std::fs;

use fatlink_tests::{Run, Scratch};
use serde_json::json;

use crate::support::*;

fn names(scratch: &Scratch, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(scratch.path(folder)).unwrap();
    let mut names =
        Vec::from_iter(entries.map(|it| it.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn compressed_images_come_out_of_an_lld_library_as_they_went_in() {
    let scratch = Scratch::default();
    fat_object(&scratch, "-offload-compress");
    scratch.command("cc").words("-shared -fuse-ld=lld fat.o -o fat.so").succeeds();
    let image = report(&scratch, "fat.so")["images"][1].take();
    assert!(image["compressed"] == true && image["stored_size"].as_u64() < Some(100), "{image}");
    assert_eq!(image["size"], 1200);

    scratch.fatlink().words("extract fat.so").succeeds();
    let files = [
        ("intel_gpu_dg1-2.bin", "filler"),
        ("intel_gpu_dg1-3-placeholder.bin", "stub"),
        ("intel_gpu_pvc-1.bin", "filler"),
        ("spir64-0.spv", "k.spv"),
    ];
    assert_eq!(names(&scratch, "fat.so.images"), files.map(|(name, _)| name));
    for (name, source) in files {
        assert_eq!(scratch.read(format!("fat.so.images/{name}")), scratch.read(source));
    }

    let line = "extract fat.so -o some --target intel_gpu_dg1 --kernel Halve --json";
    let file = json!({"path": "some/intel_gpu_dg1-2.bin", "index": 2, "target": "intel_gpu_dg1",
                      "size": 1200, "placeholder": false, "kernels": ["_ZTS5Halve"]});
    assert_eq!(scratch.fatlink().words(line).succeeds().json(), json!({"files": [file]}));
    assert_eq!(names(&scratch, "some").len(), 1);
}

#[test]
fn the_drivers_own_compression_gives_the_module_of_a_plain_link() {
    let scratch = Scratch::default();
    for (output, flags) in [("plain", ""), ("packed", "--offload-compress -fuse-ld=lld")] {
        let mut link = scratch.icpx();
        link.words(&format!("-shared -O0 -g {flags} -o {output}"));
        link.arg(stamp_object(1, "-O0")).succeeds();
        scratch.fatlink().args(["extract", output]).succeeds();
    }
    assert_eq!(report(&scratch, "packed")["images"][0]["compressed"], true);
    scratch.stock("clang-offload-extract").words("--stem=stock plain").succeeds();
    assert_eq!(scratch.read("packed.images/spir64-0.spv"), scratch.read("stock.0"));
}

#[test]
fn nothing_is_written_outside_the_folder() {
    let scratch = Scratch::default();
    scratch.write("code", "filler");
    let rows = ["../../escaped", "second"].map(|it| ("code", "../k", for_target(it, &[], false)));
    table(&scratch, "t", &rows);
    scratch.fatlink().words("extract t.table -o a/b").succeeds();
    assert_eq!(names(&scratch, "a/b"), ["______escaped-0.bin", "second-1.bin"]);

    fs::create_dir(scratch.path("linked")).unwrap();
    let precious = scratch.write("precious", "kept");
    std::os::unix::fs::symlink(precious, scratch.path("linked/second-1.bin")).unwrap();
    assert_holds(&refusal(&scratch, "extract t.table -o linked"), &["not a regular file"]);
    assert_eq!(scratch.text("precious"), "kept");
    assert_eq!(names(&scratch, "linked"), ["second-1.bin"], "no file appears after a failure");
}
