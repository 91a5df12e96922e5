//! Programs that only link, or only print the right numbers, if what they share is in one image.

use fatlink_tests::post_link::{Program, Split};
use fatlink_tests::{Dpcpp, Run, Scratch};

fn prints(case: &str, target: &str, flags: &str, expected: &str) {
    let build = Program::named(&format!("splitting/{case}")).build(Dpcpp::default(), target, flags);
    for flag in [Split::Auto, Split::Kernel].map(Split::driver_flag) {
        assert_eq!(build.output(flag), expected, "{target} {flag}");
    }
}

fn counts_legs(target: &str) {
    // Objects are kept by their source and flags, and must follow the header too.
    let header = blake3::hash(include_bytes!("../../cases/splitting/animal.hpp"));
    prints("local_virtuals", target, &format!("-O2 -DHEADER={header}"), "4 2\n");
}

#[test]
fn virtual_functions_with_one_local_name_stay_apart() {
    counts_legs("spir64");
}

#[test]
fn virtual_functions_link_ahead_of_time() {
    counts_legs("spir64_x86_64");
}

#[test]
fn each_variable_of_image_scope_is_in_one_image() {
    prints("image_scope.cpp", "spir64", "-O2", "12 10 7 9\n");
}

#[test]
fn images_that_the_runtime_links_define_each_variable_once() {
    prints("imported_globals", "spir64", "-O2", "45 36\n");
}

#[test]
fn sharing_overrides_the_mode_for_the_sharers_alone() {
    let build =
        Program::named("splitting/image_scope.cpp").build(Dpcpp::default(), "spir64", "-O2");
    let (call, scratch) = (build.post_link().split(Split::Kernel), Scratch::default());
    let notes = call.command(&scratch).succeeds().stderr;
    assert!(["note", "tally", "Writes", "Divides"].iter().all(|it| notes.contains(it)), "{notes}");
    let mut sizes: Vec<_> = call.ours(&scratch).iter().map(|image| image.symbols.len()).collect();
    sizes.sort();
    assert_eq!(sizes, [1, 1, 2]);

    let unsplit = call.split(Split::Off);
    assert_eq!(unsplit.command(&scratch).succeeds().stderr, "");
    unsplit.assert_agrees(&unsplit.ours(&scratch));
}

#[test]
fn a_kernel_needs_what_it_reaches_in_other_files_and_its_neighbour_does_not() {
    let build =
        Program::named("splitting/other_unit").build(Dpcpp::default(), "intel_gpu_acm_g10", "-O2");
    let scratch = Scratch::default();
    let images = build.post_link().ours(&scratch);
    let is_kept = |kernel| images.iter().any(|it| it.holds(kernel) && !it.is_placeholder());
    assert_eq!(["CallsMarked", "CallsUnmarked", "Neighbour"].map(is_kept), [false, false, true]);
}

#[test]
fn default_value_images_need_no_other_flag() {
    let program = Program::named("differential/spec_constants.cpp");
    let call = program.build(Dpcpp::default(), "spir64_x86_64", "-O2").post_link();
    let call = call.without("-spec-const");
    call.assert_agrees(&call.ours(&Scratch::default()));
}

#[test]
fn a_virtual_function_may_use_a_device_global() {
    prints("virtual_state.cpp", "spir64", "-O2", "6 11\n");
}

/// The kernel of another link crashes on such a call, after the stock tools too.
#[test]
fn a_library_that_exports_the_users_of_a_device_global_is_warned_of() {
    let source = fatlink_tests::case("splitting/imported_globals/library.cpp");
    let (object, scratch) = (Dpcpp::default().compile(&source, "-c -fPIC"), Scratch::default());
    for way in [Scratch::icpx_with_fatlink, |scratch: &Scratch| scratch.link("")] {
        let link = |flags: &str| {
            let mut link = way(&scratch);
            link.env("FATLINK_STRICT", "1")
                .words("-shared -o library.so")
                .words(flags)
                .arg(&object);
            link
        };
        let exporting = || link("-fsycl-allow-device-image-dependencies");
        let warning = exporting().env_remove("FATLINK_STRICT").succeeds().stderr;
        let named = ["warning", "restock", "worth", "variable stock"];
        assert!(named.iter().all(|it| warning.contains(it)), "{warning}");
        assert!(warning.lines().count() == 1 && !warning.contains("prices"), "{warning}");
        assert!(exporting().exits(1).stderr.contains("strict mode"));
        assert_eq!(link("").succeeds().stderr, "");
    }
}
