use std::fs;

use fatlink_tests::Run;
use serde_json::json;

use crate::fake::{COPIES, Fake, SPIRV};

#[test]
fn a_hit_needs_no_run_and_replays_messages_under_the_new_names() {
    let fake = Fake::new(COPIES);
    fake.compile("first").succeeds();
    let ran = fake.compile("second").succeeds();
    assert_eq!((&*ran.stdout, &*ran.stderr), ("built second.out\n", "warning: second.spv\n"));
    assert_eq!((fake.scratch.read("second.out"), fake.runs()), (SPIRV.to_vec(), 1));
}

#[test]
fn input_arguments_environment_runtime_and_tool_are_all_in_the_key() {
    let fake = Fake::new(COPIES);
    let compile = || fake.compile("first");
    compile().succeeds();
    compile().env("UNRELATED", "1").succeeds();
    assert_eq!(fake.runs(), 1);

    compile().arg("-march=avx2").succeeds();
    compile().env("CL_CONFIG_USE_VECTORIZER", "False").succeeds();
    fake.scratch.write("first.spv", [SPIRV, b"!"].concat());
    compile().succeeds();
    fake.install("opencl-aot", &COPIES.replace("built", "BUILT"));
    compile().succeeds();
    assert_eq!(fake.runs(), 5);

    for version in ["old", "new"] {
        let runtime = fake.scratch.write("runtime/libintelocl.so", version);
        fake.scratch.write("vendors/cpu.icd", runtime.to_str().unwrap());
        compile().env("OCL_ICD_VENDORS", "vendors").succeeds();
    }
    assert_eq!(fake.runs(), 7);
}

#[test]
fn files_that_an_argument_a_variable_or_the_runtime_reads_are_in_the_key() {
    let fake = Fake::new(COPIES);
    let runtime = fake.scratch.write("runtime/libintelocl.so", "");
    fake.scratch.write("vendors/cpu.icd", runtime.to_str().unwrap());
    let compile = || {
        let mut command = fake.compile("first");
        command.arg("--bo=-w -x=other.txt");
        command.arg(format!("--bo=-P{}", fake.scratch.path("a b/absolute").display()));
        command.env("CL_CONFIG_REPLACE_IR_AFTER_OPTIMIZER", "other.ll");
        command.env("OCL_ICD_VENDORS", "vendors").succeeds();
    };
    let files = ["other.txt", "a b/absolute", "other.ll", "cl.cfg", "runtime/cl.cfg"];
    for file in files.into_iter().chain(["runtime/clbltfnl9.rtl", "runtime/libcommon_clang.so"]) {
        let before = fake.runs();
        for contents in ["old", "new", "new"] {
            fake.scratch.write(file, contents);
            compile();
        }
        assert_eq!(fake.runs() - before, 2, "{file}");
    }
}

#[test]
fn options_with_side_effects_are_never_served_from_the_cache() {
    for option in ["--bo=-dump-opt-llvm=x", "--bo=-igc_opts ShaderOverride=1"] {
        let fake = Fake::new(COPIES);
        fake.compile("first").arg(option).succeeds();
        fake.compile("first").arg(option).succeeds();
        assert_eq!(fake.runs(), 2, "{option}");
    }
}

#[test]
fn failures_and_untouched_outputs_are_not_stored() {
    for (body, status) in
        [(format!("{COPIES}; exit 3"), 3), ("kill -9 $$".into(), 137), ("".into(), 0)]
    {
        let fake = Fake::new(&body);
        fake.scratch.write("first.out", "from an earlier build");
        fake.compile("first").exits(status);
        fake.compile("first").exits(status);
        assert_eq!(fake.runs(), 2, "{body}");
    }
}

#[test]
fn output_that_embeds_a_file_name_stays_right() {
    let fake = Fake::new(r#"echo "compiled from $3" > "${1#-o=}""#);
    fake.compile("first").succeeds();
    fake.compile("second").succeeds();
    assert_eq!(fake.scratch.text("second.out"), "compiled from second.spv\n");
}

#[test]
fn a_damaged_entry_is_rebuilt() {
    let fake = Fake::new(COPIES);
    fake.compile("first").succeeds();
    for file in fs::read_dir(fake.scratch.path("cache/back-ends")).unwrap() {
        let path = file.unwrap().path();
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() ^= 1;
        fs::write(path, bytes).unwrap();
    }
    fake.compile("second").succeeds();
    fake.compile("first").succeeds();
    assert_eq!((fake.scratch.read("second.out"), fake.runs()), (SPIRV.to_vec(), 2));
}

#[test]
fn a_cache_that_is_off_full_or_unwritable_only_costs_time() {
    for (variable, value) in [
        ("FATLINK_CACHE", "off"),
        ("FATLINK_CACHE_SIZE", "10"),
        ("FATLINK_CACHE_DIR", "first.spv/cache"),
        ("CL_CONFIG_DUMP_BIN", "True"),
    ] {
        let fake = Fake::new(COPIES);
        fake.compile("first").env(variable, value).succeeds();
        let ran = fake.compile("second").env(variable, value).succeeds();
        assert_eq!(ran.stderr, "warning: second.spv\n");
        assert_eq!(
            (fake.scratch.read("second.out"), fake.runs()),
            (SPIRV.to_vec(), 2),
            "{variable}"
        );
    }
}

#[test]
fn the_cache_command_shows_and_clears_both_parts() {
    let fake = Fake::new(COPIES);
    fake.compile("first").succeeds();
    fake.compile("second").succeeds();
    fake.scratch.write(format!("cache/jit/{}.entry", "0".repeat(64)), "jit");
    fake.scratch.write("cache/jit/notes.txt", "mine");
    let cache = |flags| {
        let mut command = fake.scratch.fatlink();
        command.arg("cache").words(flags).env("FATLINK_CACHE_SIZE", "2M").succeeds()
    };
    let expected = json!({
        "folder": fake.scratch.path("cache"),
        "enabled": true,
        "size_limit": 2 << 20,
        "back_ends": {"entries": 1, "bytes": 92, "hits": 1, "misses": 1, "evictions": 0,
                      "remote_hits": 0, "remote_runs": 0},
        "jit": {"entries": 1, "bytes": 3, "hits": 0, "misses": 0, "evictions": 0},
    });
    assert_eq!(cache("--json").json(), expected);
    let words = Vec::from_iter(cache("").stdout.split_whitespace().map(str::to_owned)).join(" ");
    assert!(words.contains("back ends 1 92 B 1 1 0"), "{words}");

    let cleared = cache("--clear --json").json();
    assert_eq!([&cleared["back_ends"]["entries"], &cleared["jit"]["entries"]], [0, 0]);
    assert_eq!(fake.scratch.text("cache/jit/notes.txt"), "mine");

    let ran = fake.scratch.fatlink().arg("cache").env("FATLINK_CACHE_SIZE", "lots").exits(1);
    assert!(ran.stderr.contains("FATLINK_CACHE_SIZE=\"lots\" is not a size"), "{ran:?}");
}

/// How many are compiled early depends on how busy the machine is; the outcome does not.
#[test]
fn under_the_drivers_loop_each_image_is_compiled_once_and_gets_its_own_code() {
    let fake = Fake::new(&format!("sleep 0.05; {COPIES}"));
    let code = |index: usize| [SPIRV, index.to_string().as_bytes()].concat();
    let inputs = (0..6).map(|index| fake.scratch.write(format!("in{index}.spv"), code(index)));
    fake.scratch.write("list", String::from_iter(inputs.map(|it| format!("{}\n", it.display()))));
    let mut foreach = fake.scratch.stock("llvm-foreach");
    foreach.words("--in-file-list=list --in-replace=IN --out-file-list=outputs --out-replace=OUT");
    foreach.arg("--out-dir").arg(fake.scratch.root()).arg("--").arg(fake.shims.join("opencl-aot"));
    foreach.words("-o=OUT --device=cpu IN").env("FATLINK_STOCK_DIR", "stock");
    let ran = foreach.env_remove("MAKEFLAGS").succeeds();

    let outputs = fake.scratch.text("outputs");
    assert!(outputs.lines().map(|it| fake.scratch.read(it)).eq((0..6).map(code)));
    assert!(ran.stdout.lines().eq(outputs.lines().map(|it| format!("built {it}"))), "{ran:?}");
    assert_eq!(fake.runs(), 6);
}
