//! A link costs what its edit costs, and gives the same bytes however it came about.

use fatlink_image_format::Binary;
use fatlink_tests::{Dpcpp, Run, Scratch, case};

use crate::{assert_says, compile_kernels, kernels, link, misses, write_kernels};

fn codes(scratch: &Scratch) -> Vec<Vec<u8>> {
    let bytes = scratch.read("a.out");
    Binary::read(&bytes).unwrap().images.iter().map(|it| it.code().unwrap().to_vec()).collect()
}

fn many_kernels(flags: &str) -> std::path::PathBuf {
    Dpcpp::default().compile(&case("link/quantized.cpp"), &format!("-c -fPIC -DKERNELS=60 {flags}"))
}

#[test]
fn an_edit_of_one_kernel_compiles_one_shard() {
    let scratch = Scratch::default();
    let link_with = |edit, flags| {
        let before = misses(&scratch);
        link(&scratch, "-shared").words(flags).arg(many_kernels(edit)).succeeds();
        (misses(&scratch) - before, codes(&scratch))
    };
    let (_, first) = link_with("", "");
    assert!(first.len() >= 3, "{} images", first.len());
    assert_eq!(link_with("", "").0, 0);
    let (runs, edited) = link_with("-DEDITED=7", "");
    assert_eq!((runs, edited.iter().filter(|code| !first.contains(code)).count()), (1, 1));
    for flag in ["-fsycl-device-code-split=per_source", "-fsycl-device-code-split=off"] {
        assert_eq!(link_with("", flag).1.len(), 1, "{flag}");
    }
}

#[test]
fn a_kernel_whose_loops_unroll_is_a_shard_by_itself() {
    let scratch = Scratch::default();
    let images = |pragma| {
        let nest = format!(
            "\n{pragma}\nfor (int i = 0; i < 64; i += 2) {{\n{pragma}\nfor (int j = i; j < i + 32; ++j) p[j] += p[i] * p[j + 99]; }}"
        );
        compile_kernels(&scratch, "k", "-O2", &["A", "B", "C"].map(|name| (name, &*nest)));
        link(&scratch, "-shared k.o").succeeds();
        codes(&scratch).len()
    };
    assert_eq!(
        ["", "#pragma unroll", "#pragma unroll 32", "#pragma unroll 2"].map(images),
        [1, 3, 3, 1]
    );
}

#[test]
fn with_debug_info_only_kernels_whose_lines_moved_are_compiled_again() {
    for debug in ["-g", "-gdwarf-5"] {
        let (scratch, flags) =
            (Scratch::default(), "-O1 -fPIC -fsycl-device-code-split=per_kernel");
        write_kernels(&scratch, "k", "", &[("First", "*p = 1;"), ("Second", "*p = 2;")]);
        let source = scratch.text("k.cpp");
        let runs = |source: &str| {
            scratch.write("k.cpp", source);
            scratch.icpx().words(flags).args([debug, "-c", "k.cpp"]).succeeds();
            let before = misses(&scratch);
            link(&scratch, flags).args([debug, "-shared", "k.o"]).succeeds();
            misses(&scratch) - before
        };
        let (appended, moved) =
            (format!("{source}// more\n"), source.replace("class Second", "\nclass Second"));
        assert_eq!([&source, &appended, &moved].map(|source| runs(source)), [2, 0, 1], "{debug}");
    }
}

#[test]
fn the_output_is_the_same_for_any_number_of_jobs_and_any_cache() {
    let scratch = Scratch::default();
    compile_kernels(&scratch, "k", "", &[("One", "*p = 1;")]);
    let output = |(options, cache)| {
        let mut command = scratch.link(options);
        command.words("-shared k.o").arg(many_kernels("")).env("FATLINK_CACHE", cache).succeeds();
        scratch.read("a.out")
    };
    let outputs = [("-j1", "off"), ("-j7", "on"), ("-j2", "on")].map(output);
    assert!(outputs.iter().all(|output| *output == outputs[0]));
}

#[test]
fn an_object_is_split_once_and_its_images_owe_nothing_to_the_others() {
    let scratch = Scratch::default();
    for name in ["a", "b", "c", "d"] {
        // Each also has its own copy of one kernel, as from a header.
        compile_kernels(
            &scratch,
            name,
            "",
            &[(&name.to_uppercase(), "*p = 1;"), ("Common", "*p = 9;")],
        );
    }
    let splits = |objects: &str| {
        let ran = scratch.link("--trace trace.json").arg("-shared").words(objects).succeeds();
        assert_eq!(ran.stderr, "");
        let trace = scratch.text("trace.json");
        assert!(
            serde_json::from_str::<serde_json::Value>(&trace).is_ok()
                && !trace.contains("llvm-link")
        );
        trace.matches("\"splitting,").count()
    };
    assert_eq!(splits("a.o b.o"), 2);
    let before = codes(&scratch);
    assert_eq!(splits("a.o b.o c.o d.o"), 2);
    assert_eq!(codes(&scratch)[..2], before);
    assert_eq!(kernels(&scratch, "a.out").len(), 5);
    let bytes = scratch.read("a.out");
    assert_eq!(Binary::read(&bytes).unwrap().images.iter().flat_map(|it| it.kernels()).count(), 5);

    compile_kernels(&scratch, "c", "", &[("C", "*p = 2;")]);
    assert_eq!(splits("a.o b.o c.o d.o"), 1);
}

#[test]
fn flags_say_where_the_time_went_and_why_an_action_missed() {
    let scratch = Scratch::default();
    let said = |body, options| {
        compile_kernels(&scratch, "k", "", &[("One", body)]);
        scratch.link(options).words("-shared k.o").succeeds().stderr
    };
    let timings = said("*p = 1;", "--timings");
    assert_says(&timings, &["llvm-spirv", "host link", "kernel One", "splitting"]);
    assert!(!timings.contains("k.o"), "{timings}");
    assert_says(&said("*p = 2;", "--explain-misses"), &["kernel One", "input"]);
    assert!(!said("*p = 2;", "--explain-misses").contains("kernel One"));
}

#[test]
fn the_shims_the_whole_link_and_bundle_get_each_others_hits() {
    let (scratch, flags) = (Scratch::default(), "-fsycl-targets=intel_gpu_bmg_g21");
    compile_kernels(&scratch, "k", flags, &[("One", "*p = 1;")]);
    scratch.icpx_with_fatlink().words(flags).words("-shared k.o").succeeds();
    assert_eq!(misses(&scratch), 2);
    // The driver joins the device libraries even where nothing calls them, which changes the
    // bitcode but not its translation.
    let said = scratch.link("--explain-misses").words(flags).words("-shared k.o").succeeds().stderr;
    assert!(!said.contains("ocloc"), "{said}");
    let before = misses(&scratch);
    scratch
        .fatlink()
        .words("bundle k.o --no-fallback --targets intel_gpu_bmg_g21 -o device.o")
        .succeeds();
    assert_eq!(misses(&scratch), before);
}
