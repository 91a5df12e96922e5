//! A module's bytes depend on its own content alone, which is what makes caching pay.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use fatlink_tests::post_link::{PostLink, Split};
use fatlink_tests::{Dpcpp, Run, Scratch, case, stored};

use crate::{build, file_names};

const LEVELS: [&str; 2] = ["-O2", "-O0 -g"];

/// `one_edit.cpp` compiled as `0.bc`, `1.bc` and `2.bc`. The source is edited in place, because
/// its path and the command line end up in the module.
fn edited_modules(flags: &str) -> PathBuf {
    let source = fs::read_to_string(case("one_edit.cpp")).unwrap();
    let key = [Dpcpp::default().0, flags, &source].map(str::as_bytes);
    stored("compiled", Path::new("one_edit.d"), &key, |folder| {
        let scratch = Scratch::default();
        fs::create_dir(folder).unwrap();
        for edit in 0..3 {
            scratch.write("app.cpp", format!("#define EDIT {edit}\n{source}"));
            scratch.icpx().words(flags).words("-fsycl-device-only app.cpp -o app.bc").succeeds();
            fs::copy(scratch.path("app.bc"), folder.join(format!("{edit}.bc"))).unwrap();
        }
    })
}

fn kernels_changed_by(edit: u32, flags: &str) -> Vec<String> {
    let modules = |edit| -> BTreeMap<_, _> {
        let call = PostLink::jit(edited_modules(flags).join(format!("{edit}.bc")));
        let scratch = Scratch::default();
        let images = call.split(Split::Kernel).ours(&scratch);
        images.iter().map(|image| (image.symbols.concat(), image.bytes())).collect()
    };
    let (before, after) = (modules(0), modules(edit));
    assert_eq!((before.len(), after.len()), (4, 4));
    before.into_iter().filter(|(name, bytes)| after[name] != *bytes).map(|it| it.0).collect()
}

#[test]
fn changing_a_number_in_one_kernel_leaves_the_others_alone() {
    for flags in LEVELS {
        assert_eq!(kernels_changed_by(1, flags), ["_ZTS6Edited"], "{flags}");
    }
}

#[test]
fn giving_one_kernel_new_strings_types_and_helpers_leaves_the_others_alone() {
    for flags in LEVELS {
        assert_eq!(kernels_changed_by(2, flags), ["_ZTS6Edited"], "{flags}");
    }
}

#[test]
fn every_run_writes_the_same_bytes_on_any_number_of_threads() {
    let recorded = build("differential/spec_constants.cpp", "spir64_x86_64", "-O0 -g").post_link();
    let files = |threads| -> Vec<_> {
        let scratch = Scratch::default();
        recorded
            .split(Split::Kernel)
            .command(&scratch)
            .env("RAYON_NUM_THREADS", threads)
            .succeeds();
        file_names(scratch.root()).into_iter().map(|name| (scratch.read(&name), name)).collect()
    };
    let first = files("1");
    assert!(first.len() > 18 && first == files("2") && first == files("7"));
}
