//! A fault costs time and one warning, and never the link.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::Operation;
use bazel_remote_apis::google::protobuf::Any;
use fatlink_tests::{Farm, Run};
use prost::Message;
use tonic::Code;

use crate::proxy::{Call, Proxy, Reply};
use crate::{CACHE, COPY, EXECUTOR, Project, assert_one_warning, eventually, quiet};

const TIMEOUT: &str = "FATLINK_REMOTE_TIMEOUT";

/// A short timeout keeps a test quick, but on a busy machine it may end a healthy call before the
/// fault is reached. `attempt` then returns false, and is repeated with more seconds.
fn with_short_timeout(attempt: impl Fn(u32) -> bool) {
    assert!([1, 4, 16, 64, 256].into_iter().any(attempt), "the fault was never reached");
}

#[test]
fn a_server_that_is_down_gives_a_local_build_unless_that_is_forbidden() {
    let (farm, project) = (Farm::default(), Project::new(3, COPY));
    let address = farm.address();
    drop(farm);
    for variable in [CACHE, EXECUTOR] {
        let (said, runs) = project.build(variable, &[(variable, &address)]);
        assert_one_warning(&said, "cannot be reached");
        assert_eq!(runs, [3, 0]);

        let mut forbidden = project.bundle("forbidden");
        let said = forbidden.env(variable, &address).env("FATLINK_REMOTE_FALLBACK", "off").exits(1);
        assert!(said.stderr.contains("FATLINK_REMOTE_FALLBACK is off"), "{said:?}");
        assert_eq!((project.runs(), project.scratch.path("forbidden.o").exists()), ([0, 0], false));
    }
}

#[test]
fn a_call_that_is_never_answered_is_waited_for_once() {
    for (method, consequence) in [
        ("GetCapabilities", "building here"),
        ("GetActionResult", "building here"),
        ("UpdateActionResult", "some results are not shared"),
    ] {
        with_short_timeout(|seconds| {
            let (farm, project) = (Farm::default(), Project::new(3, COPY));
            let proxy = never_answering(&farm, method);
            let variables = [(CACHE, &*proxy.address()), (TIMEOUT, &seconds.to_string())];
            let (said, runs) = project.build("first", &variables);
            assert_one_warning(&said, "");
            assert_eq!(runs, [3, 0]);
            let calls = proxy.calls(method).len();
            assert!(calls <= 6, "{method} was called again");
            calls > 0 && said.contains(&format!("did not answer within {seconds}s; {consequence}"))
        });
    }
}

/// As BuildGrid does, this server turns away any call that finds all of its threads taken.
#[test]
fn a_busy_server_gets_fewer_actions_at_once_and_runs_them_all() {
    let (farm, project) = (Farm::default(), Project::new(16, COPY));
    let taken = AtomicUsize::new(0);
    let proxy = Proxy::new(&farm, move |call| {
        let reply = match (taken.fetch_add(1, Ordering::SeqCst), call.method()) {
            (3.., _) => Reply::error(Code::ResourceExhausted),
            (_, "Execute") => {
                // Longer than all attempts of one call.
                std::thread::sleep(std::time::Duration::from_millis(700));
                call.forward()
            }
            _ => call.forward(),
        };
        taken.fetch_sub(1, Ordering::SeqCst);
        reply
    });
    assert_eq!(project.build("first", &[(EXECUTOR, &proxy.address())]), quiet([0, 16]));
    assert!(proxy.calls("Execute").len() > 16, "the server was never busy");
}

#[test]
fn a_server_that_is_always_busy_gives_a_local_build() {
    with_short_timeout(|seconds| {
        let (farm, project) = (Farm::default(), Project::new(3, COPY));
        let proxy = Proxy::new(&farm, |_| Reply::error(Code::ResourceExhausted));
        let variables = [(CACHE, &*proxy.address()), (TIMEOUT, &seconds.to_string())];
        let (said, runs) = project.build("first", &variables);
        assert_one_warning(&said, "building here");
        assert_eq!(runs, [3, 0]);
        said.contains("ResourceExhausted")
    });
}

fn never_answering(farm: &Farm, method: &'static str) -> Proxy {
    Proxy::new(farm, move |call| match call.method() == method {
        true => Reply::never(),
        false => call.forward(),
    })
}

#[test]
fn an_action_that_never_ends_is_waited_for_once() {
    with_short_timeout(|seconds| {
        let (farm, project) = (Farm::default(), Project::new(3, COPY));
        let proxy = never_answering(&farm, "Execute");
        let limit = ("FATLINK_REMOTE_ACTION_TIMEOUT", &*seconds.to_string());
        let (said, runs) = project.build("first", &[(EXECUTOR, &proxy.address()), limit]);
        assert_one_warning(
            &said,
            &format!("did not finish an action within {seconds}s; building here"),
        );
        assert_eq!(runs, [3, 0]);
        let calls = proxy.calls("Execute").len();
        assert!(calls <= 3, "Execute was called again");
        calls > 0
    });
}

/// Sends `signal` to the server once a worker has started the tool, and returns the warning.
/// `None` if the link gave up on the server before that.
fn signal_in_mid_link(signal: i32, timeout: u32) -> Option<String> {
    let farm = Farm::default();
    // On a worker it lasts until the test's folder is removed.
    let stall = r#"while [ $place = worker ] && [ -e "$0" ]; do sleep 1; done"#;
    let project = Project::new(3, &format!("{stall}\n{COPY}"));
    let variables = [(EXECUTOR, &*farm.address()), (TIMEOUT, &timeout.to_string())];
    std::thread::scope(|scope| {
        let link = scope.spawn(|| project.build("first", &variables));
        eventually(|| link.is_finished() || project.scratch.text("log").contains("worker"));
        let is_in_mid_link = !link.is_finished();
        farm.signal(signal);
        let (said, runs) = link.join().unwrap();
        assert_eq!(runs[0], 3);
        is_in_mid_link.then_some(said)
    })
}

#[test]
fn a_server_that_is_killed_in_mid_link_gives_a_local_build() {
    assert_one_warning(&signal_in_mid_link(libc::SIGKILL, 120).unwrap(), "cannot be reached");
}

#[test]
fn a_server_that_is_frozen_in_mid_link_gives_a_local_build() {
    with_short_timeout(|seconds| {
        let said = signal_in_mid_link(libc::SIGSTOP, seconds);
        said.inspect(|said| assert_one_warning(said, "did not answer")).is_some()
    });
}

#[test]
fn a_farm_without_workers_is_given_up() {
    let stage = api::execution_stage::Value::Queued.into();
    let value = api::ExecuteOperationMetadata { stage, ..Default::default() }.encode_to_vec();
    let metadata = Some(Any { value, ..Default::default() });
    let queued = Operation { name: "queued".into(), metadata, ..Default::default() };
    with_short_timeout(|seconds| {
        let (farm, project, queued) = (Farm::default(), Project::new(1, COPY), queued.clone());
        let proxy = Proxy::new(&farm, move |call| match call.method() {
            "Execute" | "WaitExecution" => Reply::of(queued.clone()),
            _ => call.forward(),
        });
        let variables = [(EXECUTOR, &*proxy.address()), (TIMEOUT, &seconds.to_string())];
        let (said, runs) = project.build("first", &variables);
        assert_eq!(runs, [1, 0]);
        let has_timed_out = said.contains("did not answer");
        if !has_timed_out {
            assert_one_warning(&said, &format!("gave no action to a worker for {}s", 6 * seconds));
        }
        !has_timed_out
    });
}

#[test]
fn a_bad_download_is_never_used() {
    let (farm, project) = (Farm::default(), Project::new(2, COPY));
    project.build("first", &[(CACHE, &farm.address())]);
    let build = |machine: &str, rule: Box<dyn Fn(&Call) -> Reply + Send + Sync>| {
        let proxy = Proxy::new(&farm, rule);
        project.build(machine, &[(CACHE, &proxy.address()), ("FATLINK_REMOTE_READ_ONLY", "1")])
    };
    let reads = |edit: fn(&mut api::batch_read_blobs_response::Response)| {
        Box::new(move |call: &Call| match call.method() {
            "BatchReadBlobs" => call.forward().edited(|batch: &mut api::BatchReadBlobsResponse| {
                batch.responses.iter_mut().for_each(edit);
            }),
            _ => call.forward(),
        })
    };
    let flipped = build("flipped", reads(|blob| *blob.data.last_mut().unwrap() ^= 1));
    let cut = build("cut", reads(|blob| blob.data.truncate(100)));
    for (said, runs) in [flipped, cut] {
        assert_one_warning(&said, "does not match its digest");
        assert_eq!(runs, [2, 0]);
    }

    let evict = reads(|blob| blob.status.get_or_insert_default().code = Code::NotFound.into());
    assert_eq!(build("evicted", evict), quiet([2, 0]));

    let first_result = Mutex::new(None);
    let confuse = move |call: &Call| match call.method() {
        "GetActionResult" => {
            first_result.lock().unwrap().get_or_insert_with(|| call.forward()).clone()
        }
        _ => call.forward(),
    };
    let (said, runs) = build("confused", Box::new(confuse));
    assert_one_warning(&said, "something other than the action's result");
    assert_eq!(runs, [2, 0]);
}

#[test]
fn an_output_that_was_cut_before_it_was_stored_is_built_again() {
    let (farm, project) = (Farm::default(), Project::new(1, COPY));
    // Every output matches its digest, and the translator's has lost its end.
    let proxy = Proxy::new(&farm, Call::forward);
    project.build("first", &[(CACHE, &proxy.address())]);
    let batches = proxy.calls("BatchUpdateBlobs");
    let blobs = batches.iter().flat_map(|it| it.request::<api::BatchUpdateBlobsRequest>().requests);
    let mut stumps = std::collections::HashMap::new();
    for mut blob in blobs.filter(|blob| blob.data.len() > 200) {
        blob.data.truncate(blob.data.len() - 8);
        project.scratch.write("stump", &blob.data);
        let hash = project.scratch.command("sha256sum").arg("stump").succeeds().stdout[..64].into();
        let digest = api::Digest { hash, size_bytes: blob.data.len() as i64 };
        stumps.insert(blob.digest, (Some(digest), blob.data));
    }
    let proxy = Proxy::new(&farm, move |call| match (call.method(), call.earlier) {
        ("GetActionResult", 0) => call.forward().edited(|result: &mut api::ActionResult| {
            let file = &mut result.output_files[0];
            (file.digest, file.contents) = stumps[&file.digest].clone();
        }),
        _ => call.forward(),
    });
    project.build("second", &[(CACHE, &proxy.address())]);
    assert_eq!(project.counts("second"), [0, 1, 0, 1]);
}

#[test]
fn a_refused_upload_leaves_look_ups_working() {
    let (farm, project) = (Farm::default(), Project::new(2, COPY));
    let proxy = Proxy::new(&farm, |call| match call.method() {
        "UpdateActionResult" => Reply::error(Code::PermissionDenied),
        _ => call.forward(),
    });
    let (said, runs) = project.build("first", &[(EXECUTOR, &proxy.address())]);
    assert_one_warning(&said, "PermissionDenied");
    assert_eq!((runs, proxy.calls("GetActionResult").len()), ([0, 2], 4));
}

#[test]
fn two_hundred_and_fifty_six_actions_are_in_flight_and_an_interrupt_ends_them() {
    let (farm, project) = (Farm::default(), Project::new(300, COPY));
    let proxy = Proxy::new(&farm, |call| match call.method() {
        "Execute" => Reply::never(),
        "GetActionResult" => Reply::error(Code::NotFound),
        _ => call.forward(),
    });
    let mut command = project.bundle("first");
    command.arg("-j1").env(EXECUTOR, proxy.address()).env("FATLINK_REMOTE_TIMEOUT", "1000");
    // SAFETY: between fork and exec this makes one system call, which touches no memory.
    unsafe {
        command.pre_exec(|| {
            // Tests that run in the background inherit an ignored SIGINT.
            libc::signal(libc::SIGINT, libc::SIG_DFL);
            Ok(())
        })
    };
    let child = command.stderr(Stdio::piped()).spawn().unwrap();
    eventually(|| proxy.calls("Execute").len() >= 256);
    // SAFETY: kill touches no memory, and the process is our own child.
    unsafe { libc::kill(child.id() as i32, libc::SIGINT) };
    // No timeout ends this wait before a quarter of an hour.
    let ended = child.wait_with_output().unwrap();
    assert_eq!(ended.status.signal(), Some(libc::SIGINT));
    assert!(!String::from_utf8_lossy(&ended.stderr).contains("warning"), "{ended:?}");
    assert_eq!((proxy.calls("Execute").len(), project.runs()), (256, [0, 0]));
    let batches = ["FindMissingBlobs", "BatchUpdateBlobs"].map(|it| proxy.calls(it).len());
    assert!(batches.iter().all(|&count| count < 2 * 256), "{batches:?} calls for over 1000 blobs");
}
