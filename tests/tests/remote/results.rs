//! What comes from a cache or a worker is what this machine would have built.

use std::path::PathBuf;

use fatlink_tests::{Dpcpp, Farm, Run, case};

use crate::proxy::{Call, Proxy, Reply};
use crate::{CACHE, COPY, EXECUTOR, Project, assert_one_warning, quiet};

const FLAGS: &str = "-fsycl-targets=spir64_x86_64 -fsycl-device-code-split=per_kernel";

fn two_kernels() -> PathBuf {
    Dpcpp::default().compile(&case("many_kernels.cpp"), &format!("{FLAGS} -DKERNELS=2 -c"))
}

#[test]
fn real_back_ends_give_the_same_bytes_on_workers_and_a_second_machine_runs_none() {
    let (farm, project) = (Farm::default(), Project::new(2, COPY));
    let bundle = |machine: &str, variables: &[(&str, String)]| {
        let mut command = project.on(machine, project.scratch.fatlink());
        command
            .words("bundle -q k.bc --split kernel --targets intel_gpu_pvc,spir64_x86_64 -o out.o");
        command.words("--dpcpp-release 2025.3");
        assert_eq!(command.envs(variables.to_vec()).succeeds().stderr, "");
        (project.scratch.read("out.o"), project.counts(machine))
    };
    let (local, [hits, 0, 0, runs]) = bundle("local", &[]) else { panic!("a remote was used") };
    assert!(runs >= 6);
    let (first, counts) = bundle("first", &[(EXECUTOR, farm.address())]);
    assert!(first == local && counts[2] > 0 && counts[3] == 0, "{counts:?}");
    let (second, counts) = bundle("second", &[(CACHE, farm.address())]);
    assert!(second == local);
    assert_eq!((counts[0] + counts[1], counts[2], counts[3]), (hits + runs, 0, 0));
}

#[test]
fn the_shims_are_served_and_warn_once_in_a_link() {
    let (farm, project) = (Farm::default(), Project::new(0, COPY));
    let object = two_kernels();
    let link = |machine: &str, variable: &str, address: &str| {
        let mut command = project.on(machine, project.scratch.icpx_with_fatlink());
        let said = command.words(FLAGS).arg(&object).env(variable, address).succeeds().stderr;
        let [_, remote_hits, remote_runs, local_runs] = project.counts(machine);
        let checksum = project.scratch.program("a.out").succeeds().stdout;
        (said, [remote_hits, remote_runs, local_runs], checksum)
    };
    let (said, counts, checksum) = link("first", EXECUTOR, &farm.address());
    assert_eq!((&*said, counts), ("", [0, 4, 0]));
    assert_eq!(link("second", CACHE, &farm.address()), (said, [4, 0, 0], checksum.clone()));

    let refusing = Proxy::new(&farm, |_| Reply::error(tonic::Code::Unauthenticated));
    let (said, _, local_checksum) = link("third", EXECUTOR, &refusing.address());
    assert_one_warning(&said, "Unauthenticated");
    assert_eq!((refusing.calls("").len(), local_checksum), (1, checksum));
}

#[test]
fn the_whole_link_is_served_and_reports_where_its_results_came_from() {
    let (farm, project) = (Farm::default(), Project::new(0, COPY));
    let object = two_kernels();
    let link = |machine: &str, variable: &str, address: &str| {
        let mut command = project.on(machine, project.scratch.fatlink());
        command.words("link --timings icpx -fsycl").words(FLAGS).arg(&object);
        let report = command.env(variable, address).succeeds().stderr;
        let row = report.lines().find(|line| line.starts_with("opencl-aot")).expect(&report);
        let origins: Vec<_> = row.split_whitespace().skip(1).take(4).collect();
        (origins.join(" "), project.scratch.read("a.out"))
    };
    let (local, program) = link("local", CACHE, "");
    let (first, from_workers) = link("first", EXECUTOR, &farm.address());
    let (second, from_cache) = link("second", CACHE, &farm.address());
    assert_eq!([local, first, second], ["0 0 0 2", "0 0 2 0", "0 2 0 0"]);
    assert!(from_workers == program && from_cache == program);
}

#[test]
fn local_results_are_shared_and_the_local_cache_comes_first() {
    let (farm, project) = (Farm::default(), Project::new(3, COPY));
    let proxy = Proxy::new(&farm, Call::forward);
    let remote = [(CACHE, &*proxy.address())];
    assert_eq!(project.build("first", &remote), quiet([3, 0]));
    assert_eq!(project.build("second", &remote), quiet([0, 0]));
    let calls = proxy.calls("").len();
    assert_eq!(project.build("second", &remote), quiet([0, 0]));
    assert_eq!((proxy.calls("").len(), project.counts("second")), (calls, [6, 6, 0, 0]));
    let table = project.on("second", project.scratch.fatlink()).arg("cache").succeeds().stdout;
    assert!(table.contains("6 remote hits and 0 remote runs"), "{table}");
}

#[test]
fn a_read_only_build_takes_results_and_gives_none() {
    let (farm, project) = (Farm::default(), Project::new(2, COPY));
    let proxy = Proxy::new(&farm, Call::forward);
    let untrusted = [(CACHE, &*proxy.address()), ("FATLINK_REMOTE_READ_ONLY", "1")];
    assert_eq!(project.build("first", &untrusted), quiet([2, 0]));
    assert_eq!(project.build("trusted", &[(CACHE, &farm.address())]), quiet([2, 0]));
    assert_eq!(project.build("second", &untrusted), quiet([0, 0]));
    for write in ["UpdateActionResult", "BatchUpdateBlobs", "Write"] {
        assert!(proxy.calls(write).is_empty(), "{write}");
    }
}

#[test]
fn an_answer_from_the_executors_own_cache_counts_as_a_hit() {
    let (farm, project) = (Farm::default(), Project::new(2, COPY));
    // No cache entry is recorded, so the second machine asks the executor again.
    let remote = [(EXECUTOR, &*farm.address()), ("FATLINK_REMOTE_READ_ONLY", "1")];
    assert_eq!(project.build("first", &remote), quiet([0, 2]));
    assert_eq!(project.build("second", &remote), quiet([0, 0]));
    assert_eq!(["first", "second"].map(|it| project.counts(it)), [[0, 0, 4, 0], [0, 4, 0, 0]]);
}

#[test]
fn the_cache_and_the_executor_may_be_two_servers() {
    let (cache, executor, project) = (Farm::default(), Farm::default(), Project::new(2, COPY));
    let both = [(CACHE, &*cache.address()), (EXECUTOR, &*executor.address())];
    assert_eq!(project.build("first", &both), quiet([0, 2]));
    drop(executor);
    assert_eq!(project.build("second", &both), quiet([0, 0]));
}

#[test]
fn a_worker_needs_no_fatlink_of_its_own() {
    let (farm, project) = (Farm::default(), Project::new(1, COPY));
    let remote = [(EXECUTOR, &*farm.address()), ("FATLINK_REMOTE_WORKER_FATLINK", "")];
    assert_eq!(project.build("first", &remote), quiet([0, 1]));
}

#[test]
fn a_worker_builds_only_with_the_same_tool_wherever_it_has_that() {
    let (farm, project) = (Farm::default(), Project::new(2, COPY));
    let script = project.scratch.text("sdk/tool");
    let map = format!("{0}/sdk={0}/opt", project.scratch.root().display());
    let remote = [
        (EXECUTOR, &*farm.address()),
        ("FATLINK_REMOTE_PATH_MAP", &map),
        ("FATLINK_REMOTE_READ_ONLY", "1"),
    ];
    for (machine, workers_tool, complaint) in [
        ("absent", None, "it has no "),
        ("other", Some(format!("{script}echo newer >> \"$3\"\n")), "differs from ours"),
    ] {
        workers_tool.map(|text| project.scratch.script("opt/tool", &text));
        let (said, runs) = project.build(machine, &remote);
        assert_one_warning(&said, complaint);
        assert_eq!(runs, [2, 0]);
    }
    // The server has kept those failures.
    project.scratch.script("opt/tool", &script);
    assert_eq!(project.build("same", &remote), quiet([0, 2]));
}

#[test]
fn a_workers_own_variables_do_not_reach_the_tool() {
    let farm = Farm::default();
    let project = Project::new(1, r#"{ echo "${TUNING:-3}"; cat "$1"; } > "$3""#);
    let start = project.scratch.text("worker-fatlink").replace(" exec ", " TUNING=4 exec ");
    project.scratch.script("worker-fatlink", &start);
    assert_eq!(project.build("first", &[(EXECUTOR, &farm.address())]), quiet([0, 1]));
}

#[test]
fn a_tool_that_fails_is_reported_as_without_a_farm() {
    let farm = Farm::default();
    let project = Project::new(1, "echo 'error: too many registers' >&2; exit 3");
    let said = project.bundle("first").env(EXECUTOR, farm.address()).exits(1).stderr;
    assert!(said.contains("too many registers") && !said.contains("remote"), "{said}");

    let project = Project::new(1, &format!("[ $place = here ] || exit 3\n{COPY}"));
    let (said, runs) = project.build("second", &[(EXECUTOR, &farm.address())]);
    assert_one_warning(&said, "a worker on which tool fails");
    assert_eq!(runs, [1, 1]);
}
