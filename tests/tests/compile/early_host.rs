//! The host pass that starts with the last compile's integration header and footer.

use fatlink_tests::{Run, Scratch};

use crate::*;

const GLOBALS: &str = "#include <sycl/ext/oneapi/device_global/device_global.hpp>
    template <class N, class F> [[clang::sycl_kernel]] void launch(const F &f) { f(); }
    using Global = sycl::ext::oneapi::experimental::device_global<int>;";

/// Whether the early pass was kept. Either way, the object is the stock compile's.
#[track_caller]
fn keeps_early_pass(scratch: &Scratch, flags: &str) -> bool {
    assert_passes(scratch, &format!("{flags} a.cpp"), 1);
    assert_eq!(passes(scratch, "early host pass"), 1, "{flags}");
    passes(scratch, "host pass") == 0
}

#[test]
fn it_is_kept_after_an_edit_to_a_body_and_not_after_one_to_the_kernels() {
    for (dpcpp, driver) in compilers() {
        let scratch = Scratch::with(dpcpp);
        write_source(&scratch, "", "*p = 1;");
        assert_passes(&scratch, &format!("{driver} a.cpp"), 1);
        assert_eq!(passes(&scratch, "early host pass"), 0);

        write_source(&scratch, "", "*p = 2;");
        assert!(keeps_early_pass(&scratch, driver), "{dpcpp:?} {driver}");
        write_source(&scratch, "", "*p = n;");
        assert!(!keeps_early_pass(&scratch, driver), "a new capture, {dpcpp:?} {driver}");
        write_source(
            &scratch,
            "void more(int *p) { launch<class L>([=] { *p = 0; }); }",
            "*p = n;",
        );
        assert!(!keeps_early_pass(&scratch, driver), "a new kernel, {dpcpp:?} {driver}");
    }
}

#[test]
fn a_moved_kernel_matters_only_where_the_host_keeps_its_line() {
    for (flags, is_kept) in [("-DNDEBUG", true), ("", false)] {
        let scratch = Scratch::default();
        write_source(&scratch, "", "*p = 1;");
        assert_passes(&scratch, &format!("{flags} a.cpp"), 1);
        write_source(&scratch, "\n\n", "*p = 1;");
        assert_eq!(keeps_early_pass(&scratch, flags), is_kept, "{flags}");
    }
}

#[test]
fn a_new_static_device_global_throws_it_away() {
    let scratch = Scratch::default();
    let source = |more| {
        format!("{GLOBALS}\n{more}\nvoid run(int *p) {{ launch<class K>([=] {{ *p = 1; }}); }}")
    };
    scratch.write("a.cpp", source(""));
    ours(&scratch, &format!("-MD {PREFIX} a.cpp")).succeeds();
    scratch.write("a.cpp", source("static Global counter;"));
    assert!(!keeps_early_pass(&scratch, ""));
}

#[test]
fn with_one_slot_nothing_runs_that_may_be_thrown_away() {
    let scratch = Scratch::default();
    write_source(&scratch, "", "*p = 1;");
    for _ in 0..2 {
        scratch.link("-j1 --trace trace.json").words("-c a.cpp").succeeds();
        assert_eq!([passes(&scratch, "early host"), passes(&scratch, "host pass")], [0, 1]);
    }
}
