//! The guide to Meson and ccache, run as it is written.

use std::fs;

use fatlink_tests::{Run, Scratch, fatlink_binary, repository};

#[test]
fn meson_builds_through_ccache_and_fatlink() {
    let (scratch, root) = (Scratch::default(), repository());
    let guide = fs::read_to_string(root.join("docs/guides/meson.md")).unwrap();
    let blocks = |language| {
        String::from_iter(guide.split("```").filter_map(|block| block.strip_prefix(language)))
    };
    scratch.write("meson.build", blocks("meson\n"));
    fs::copy(root.join("examples/demo.cpp"), scratch.path("demo.cpp")).unwrap();
    let script = format!(
        "PATH='{}':$PATH\n{}",
        fatlink_binary().parent().unwrap().display(),
        blocks("sh\n")
    );
    let mut bash = scratch.command("bash");
    bash.env("CCACHE_DIR", scratch.path("ccache")).env("XDG_DATA_HOME", scratch.path("data"));
    bash.args(["-ec", &script]).succeeds();

    let counters = scratch.fatlink().words("cache --json").succeeds().json();
    assert!(counters["back_ends"]["hits"].as_u64() > Some(0), "{counters}");
    let mut ccache = scratch.command("ccache");
    let counters =
        ccache.arg("--print-stats").env("CCACHE_DIR", scratch.path("ccache")).succeeds().stdout;
    assert!(counters.contains("_cache_hit\t1\n"), "{counters}");
}
