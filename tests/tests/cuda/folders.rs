//! `shrink` on a whole environment, and on a wheel for several vendors.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::ExitStatusExt;

use fatlink_tests::{Run, Scratch, eventually};

use crate::*;

const LIBRARY: &str = "site/p/lib.so";

/// As an installer leaves it, with the library and `RECORD` linked from its cache.
fn environment(scratch: &Scratch) {
    library(scratch, "cache/lib.so", &[cuda_object(CODES, PLAIN)]);
    scratch.write("cache/RECORD", "p/lib.so,sha256=old,1\np/__init__.py,sha256=same,2\n");
    scratch.write("env/site/p/__init__.py", "x\n");
    scratch.write("env/site/p-1.dist-info/METADATA", "");
    let link =
        |from, to: &str| fs::hard_link(scratch.path(from), scratch.path("env").join(to)).unwrap();
    link("cache/lib.so", LIBRARY);
    link("cache/lib.so", "site/p/twin.so");
    link("cache/RECORD", "site/p-1.dist-info/RECORD");
    library(scratch, "env/site/p/ampere.so", &[lone_kernel("other", "sm_80")]);
    scratch.write("env/site/p/cut.so", &scratch.read("cache/lib.so")[..20_000]);
    symlink("../cache", scratch.path("env/outside")).unwrap();
    symlink("lib.so", scratch.path("env/site/p/lib.so.1")).unwrap();
}

#[test]
fn a_folder_is_shrunk_in_place_or_into_a_copy_and_no_link_is_written_through() {
    let scratch = Scratch::default();
    environment(&scratch);
    let snapshot = |folder| {
        let list = "find . -type f -exec cksum {} + -o -printf '%p %y %l\\n' | sort";
        scratch.command("sh").args(["-c", &format!("cd {folder}; {list}")]).succeeds().stdout
    };
    let (cache, before) = (snapshot("cache"), snapshot("env"));
    scratch.fatlink().words("shrink env --device H100 --dry-run").succeeds();
    scratch.fatlink().words("shrink env --device MI300X -o env").exits(1);
    scratch.fatlink().words("shrink env --device H100 -o cache").exits(1);
    scratch.fatlink().words("shrink env --device MI300X -o copy").exits(1);
    scratch.fatlink().words("shrink env --device H100 -o copy").succeeds();
    assert_eq!(snapshot("env"), before);

    let report = json(&scratch, "shrink env --device H100 -o env");
    assert_eq!((snapshot("cache"), snapshot("env")), (cache, snapshot("copy")));
    assert_eq!(listed(&scratch, "env/site/p/lib.so.1"), "sm_90a.cubin");
    assert_eq!(listed(&scratch, "env/site/p/ampere.so"), "sm_80.cubin");
    let warnings = report["warnings"].to_string();
    assert!(
        warnings.contains("ampere.so: it stays") && warnings.contains("cut.so: it stays"),
        "{warnings}"
    );
    let [library, twin] =
        ["lib.so", "twin.so"].map(|name| scratch.path("env/site/p").join(name).metadata().unwrap());
    assert_eq!(library.ino(), twin.ino());
    let record = scratch.text("env/site/p-1.dist-info/RECORD");
    let expected = format!(",{}\np/__init__.py,sha256=same,2\n", library.len());
    assert!(record.ends_with(&expected) && !record.contains("=old"), "{record}");
}

#[test]
fn a_wheel_loses_the_code_for_other_vendors_and_keeps_a_library_that_has_nothing_for_its_own() {
    let scratch = Scratch::default();
    library(&scratch, "p/cuda.so", &[cuda_object(CODES, PLAIN)]);
    library(&scratch, "p/ampere.so", &[lone_kernel("other", "sm_80")]);
    library(&scratch, "p/hip.so", &[hip_object("")]);
    scratch.write("p-1.dist-info/RECORD", "");
    let wheel = "p-1-py3-none-any.whl";
    scratch.command("python3").words(&format!("-m zipfile -c {wheel} p p-1.dist-info")).succeeds();
    let ran = scratch.fatlink().words(&format!("shrink {wheel} --device H100 -o dist/")).succeeds();
    assert!(ran.stderr.contains("p/ampere.so: it has nothing for nvidia_gpu_sm_90"), "{ran:?}");
    let report = json(&scratch, &format!("inspect dist/{wheel}"));
    let images = items(&report["files"]).flat_map(|file| items(&file["images"]));
    assert!(
        images.map(|image| &image["target"]).eq(["nvidia_gpu_sm_80", "nvidia_gpu_sm_90a"]),
        "{report:#}"
    );
}

#[test]
fn a_signal_leaves_each_record_true() {
    let scratch = Scratch::default();
    library(&scratch, "lib.so", &[cuda_object(CODES, PLAIN)]);
    let (bytes, names) =
        (scratch.read("lib.so"), (100..500).map(|number| format!("p/{number}.so")));
    names.clone().for_each(|name| _ = scratch.write(format!("env/{name}"), &bytes));
    let rows = names.map(|name| format!("{name},sha256=old,{}\n", bytes.len()));
    scratch.write("env/p-1.dist-info/RECORD", String::from_iter(rows));

    let mut running = scratch.fatlink().words("shrink env --device H100 -o env").spawn().unwrap();
    eventually(|| scratch.read("env/p/100.so") != bytes);
    scratch.command("sh").args(["-c", &format!("kill {}", running.id())]).succeeds();
    assert_eq!(running.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert!(scratch.read("env/p/499.so") == bytes);
    for row in scratch.text("env/p-1.dist-info/RECORD").lines() {
        let name = format!("env/{}", row.split(',').next().unwrap());
        assert_eq!(row.contains("=old"), scratch.read(name) == bytes, "{row}");
    }
}
