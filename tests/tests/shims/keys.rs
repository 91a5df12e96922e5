//! What is in a key and what is not, and outputs that a full disk cut short.

use std::process::Command;

use fatlink_tests::{Dpcpp, Run, Scratch, toolchain_part};

use crate::fake::{COPIES, Fake};

const OCLOC: &str = "-output k.out -file k.spv -output_no_suffix -spirv_input -device pvc -q";
/// Loads after stores, which is where the GPU compiler's workarounds for PVC show.
const KERNEL: &str = "kernel void sums(global float *to, global int *at, local float *row) {
    int me = get_global_id(0);
    row[get_local_id(0)] = to[at[me]];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 0; step < at[0]; step++) {
        to[step * 5 + me] += to[at[step] + me] * row[step];
        atomic_inc(at + step);
    }
}";

fn with_kernel() -> Scratch {
    let scratch = Scratch::default();
    scratch.write("k.cl", KERNEL);
    scratch.stock("clang").words("-x cl -target spir64 -O2 -c -emit-llvm k.cl").succeeds();
    scratch.stock("llvm-spirv").words("k.bc -o k.spv").succeeds();
    scratch.fatlink().words("shims --dir shims").succeeds();
    scratch
}

fn shim(scratch: &Scratch, tool: &str, line: &str) -> Command {
    let mut command = scratch.program(&format!("shims/{tool}"));
    command.words(line);
    command
}

fn hits_and_misses(scratch: &Scratch) -> [u64; 2] {
    let statistics = scratch.fatlink().words("cache --json").succeeds().json();
    ["hits", "misses"].map(|counter| statistics["back_ends"][counter].as_u64().unwrap())
}

#[test]
fn a_variable_that_no_list_names_is_in_the_key_and_a_jobs_number_is_not() {
    let scratch = with_kernel();
    let build = |mut tool: Command, variables: &[(&str, &str)]| {
        tool.envs(variables.iter().copied()).succeeds();
        scratch.read("k.out")
    };
    let ours = |variables| build(shim(&scratch, "ocloc", OCLOC), variables);
    let steering = [("ONEAPI_PVC_SEND_WAR_WA", "0")];
    let (steered, usual) = (ours(&steering), ours(&[]));
    let mut stock = scratch.command("ocloc");
    stock.words(OCLOC);
    assert!(steered != usual && steered == build(stock, &steering));

    let of_a_job =
        ["CI", "CI_JOB_ID", "BUILD_ID", "GITHUB_RUN_ID", "MY_JOB_NUMBER", "USER", "NEON_API_KEY"];
    assert!(ours(&of_a_job.map(|name| (name, "41"))) == usual);
    assert_eq!(hits_and_misses(&scratch), [1, 2]);
}

#[test]
fn a_tool_gets_the_variables_that_it_names_and_no_others() {
    let fake = Fake::new(r#"{ echo "$SPELLED_OUT"; env; } > "${1#-o=}""#);
    let compile = |value| {
        let variables =
            ["SPELLED_OUT", "CL_CONFIG_ANYTHING", "NEVER_NAMED", "FATLINK_REMOTE_HEADERS"];
        fake.compile("first").envs(variables.map(|name| (name, value))).succeeds();
        fake.scratch.text("first.out")
    };
    let seen = compile("1");
    assert!(
        seen.contains("\nSPELLED_OUT=1\n") && seen.contains("\nCL_CONFIG_ANYTHING=1\n"),
        "{seen}"
    );
    assert!(!seen.contains("NEVER_NAMED") && !seen.contains("FATLINK_REMOTE"), "{seen}");
    assert!(compile("2").starts_with("2\n"));
}

#[test]
fn an_interpreter_may_read_any_variable_but_those_of_a_job() {
    let fake = Fake::new(&format!("perl -e 1; {COPIES}"));
    for (name, runs) in [("CI_JOB_ID", 1), ("GITHUB_RUN_ID", 1), ("READ_BY_A_MODULE", 2)] {
        fake.compile("first").env(name, "7").succeeds();
        assert_eq!(fake.runs(), runs, "{name}");
    }
}

#[test]
fn the_program_that_a_launcher_starts_is_in_the_key() {
    for launcher in [r#"exec "$(dirname "$0")/../real/tool" "$@""#, r#"exec "$REAL_TOOL" "$@""#] {
        let fake = Fake::new(launcher);
        let compile = |level| {
            let mut command = fake.compile("first");
            command
                .env("REAL_TOOL", fake.scratch.path("real/tool"))
                .env("ITS_LEVEL", level)
                .succeeds();
            fake.scratch.text("first.out")
        };
        for version in ["old", "new"] {
            fake.scratch
                .script("real/tool", &format!("#!/bin/sh\necho {version} $ITS_LEVEL > ${{1#-o=}}"));
            assert_eq!(
                ["1", "2", "1"].map(compile),
                [1, 2, 1].map(|it| format!("{version} {it}\n"))
            );
        }
        assert_eq!(fake.runs(), 4);
    }
}

#[test]
fn the_same_ocloc_at_another_path_hits_until_a_library_changes() {
    let (scratch, installed) = (with_kernel(), toolchain_part("ocloc"));
    shim(&scratch, "ocloc", OCLOC).succeeds();

    scratch.command("cp").arg("-r").arg(installed.join("")).arg("moved").succeeds();
    let launcher = scratch.text("moved/bin/ocloc");
    let start = launcher.split('"').nth(1).unwrap().split_once("/files/").unwrap().0;
    scratch.script(
        "moved/bin/ocloc",
        &launcher.replace(start, scratch.path("moved").to_str().unwrap()),
    );
    let build = || shim(&scratch, "ocloc", OCLOC).env("FATLINK_STOCK_DIR", "moved/bin").succeeds();
    build();
    assert_eq!(hits_and_misses(&scratch), [1, 1]);

    scratch
        .command("sh")
        .args(["-c", "for it in moved/files/usr/lib/*/libigc.so.2; do echo >> $it; done"])
        .succeeds();
    build();
    assert_eq!(hits_and_misses(&scratch), [1, 2]);
}

/// On a full disk these tools leave the first pages of their output, and report success.
#[test]
fn part_of_an_output_is_neither_used_nor_stored() {
    let scratch = with_kernel();
    let dpcpp = Dpcpp::default();
    for (real, line) in [
        (dpcpp.tools().join("llvm-spirv"), "-o k.out k.bc"),
        (toolchain_part("ocloc").join("bin/ocloc"), OCLOC),
        (dpcpp.root().join("bin/opencl-aot"), "-o=k.out --device=cpu k.spv"),
    ] {
        let tool = real.file_name().unwrap().to_str().unwrap();
        let (flag, real) = (scratch.write("full", ""), real.display());
        let cut = format!("[ -e {} ] && truncate -s 1024 *.out", flag.display());
        scratch
            .script(format!("stock/{tool}"), &format!("#!/bin/sh\n{real} \"$@\"\n{cut}\nexit 0"));
        let build = || shim(&scratch, tool, line).env("FATLINK_STOCK_DIR", "stock").ran();

        scratch.write("k.out", "old");
        let ran = build();
        assert!(ran.stderr.contains(&format!("{tool} wrote only part of its output")), "{ran:?}");
        assert_eq!((ran.status, &*scratch.text("k.out")), (Some(1), "old"));
        std::fs::remove_file(flag).unwrap();
        assert!(build().status == Some(0) && scratch.read("k.out").len() > 1024);
    }
}

#[test]
fn bundle_finds_what_the_shims_built() {
    let scratch = with_kernel();
    let bundle = |target| {
        let line =
            format!("bundle k.bc --split off --no-fallback --json -o k.o --targets {target}");
        scratch.fatlink().words(&line).succeeds().json()["targets"][0]["cached"].as_u64()
    };
    assert_eq!(bundle("spir64"), Some(0));
    scratch.fatlink().words("extract k.o -o images").succeeds();
    let image = std::fs::read_dir(scratch.path("images")).unwrap().map(|it| it.unwrap().path());
    let image = image.into_iter().find(|path| path.extension().is_some_and(|it| it == "spv"));
    std::fs::copy(image.unwrap(), scratch.path("k.spv")).unwrap();

    let named_otherwise =
        "-file k.spv -output k.out -spirv_input -output_no_suffix -device 12.60.7";
    shim(&scratch, "ocloc", named_otherwise).succeeds();
    shim(&scratch, "opencl-aot", "-o=k.out --device=cpu k.spv").succeeds();
    assert_eq!(["intel_gpu_pvc", "spir64_x86_64"].map(bundle), [Some(1); 2]);
}
