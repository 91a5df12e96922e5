//! A fault costs time and one warning, and never the link.

use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Stdio;
use std::sync::Mutex;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::Operation;
use bazel_remote_apis::google::protobuf::Any;
use fatlink_tests::{Farm, Run};
use prost::Message;
use tonic::Code;

use crate::proxy::{Call, Proxy, Reply};
use crate::{CACHE, COPY, EXECUTOR, Project, assert_one_warning, eventually, quiet};

const SHORT_TIMEOUT: (&str, &str) = ("FATLINK_REMOTE_TIMEOUT", "2");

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
    let (farm, project) = (Farm::default(), Project::new(3, COPY));
    for (method, variable, complaint) in [
        ("GetCapabilities", CACHE, "did not answer within 2s; building here"),
        ("GetActionResult", CACHE, "did not answer within 2s; building here"),
        ("UpdateActionResult", CACHE, "did not answer within 2s; some results are not shared"),
        ("Execute", EXECUTOR, "did not finish an action within 2s; building here"),
    ] {
        let proxy = Proxy::new(&farm, move |call| match call.method() == method {
            true => Reply::never(),
            false => call.forward(),
        });
        let short =
            [SHORT_TIMEOUT, ("FATLINK_REMOTE_ACTION_TIMEOUT", "2"), (variable, &proxy.address())];
        let (said, runs) = project.build(method, &short);
        assert_one_warning(&said, complaint);
        assert_eq!(runs, [3, 0]);
        assert!(proxy.calls(method).len() <= 6, "{method} was called again");
    }
}

#[test]
fn a_server_that_is_killed_or_frozen_in_mid_link_gives_a_local_build() {
    for (signal, complaint) in
        [(libc::SIGKILL, "cannot be reached"), (libc::SIGSTOP, "did not answer")]
    {
        let farm = Farm::default();
        let project = Project::new(3, &format!("[ $place = here ] || sleep 20\n{COPY}"));
        let (said, runs) = std::thread::scope(|scope| {
            scope.spawn(|| {
                eventually(|| project.scratch.text("log").contains("worker"));
                farm.signal(signal);
            });
            project.build("first", &[(EXECUTOR, &farm.address()), ("FATLINK_REMOTE_TIMEOUT", "4")])
        });
        assert_one_warning(&said, complaint);
        assert_eq!(runs[0], 3);
    }
}

#[test]
fn a_farm_without_workers_is_given_up() {
    let (farm, project) = (Farm::default(), Project::new(1, COPY));
    let stage = api::execution_stage::Value::Queued.into();
    let value = api::ExecuteOperationMetadata { stage, ..Default::default() }.encode_to_vec();
    let metadata = Some(Any { value, ..Default::default() });
    let queued = Operation { name: "queued".into(), metadata, ..Default::default() };
    let proxy = Proxy::new(&farm, move |call| match call.method() {
        "Execute" | "WaitExecution" => Reply::of(queued.clone()),
        _ => call.forward(),
    });
    let (said, runs) = project.build("first", &[(EXECUTOR, &proxy.address()), SHORT_TIMEOUT]);
    assert_one_warning(&said, "gave no action to a worker for 12s");
    assert_eq!(runs, [1, 0]);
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
