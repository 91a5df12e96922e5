//! What the specification asks of a client: size limits, retries, missing blobs and reattaching.

use std::sync::Mutex;

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::bytestream::{ReadRequest, WriteRequest};
use bazel_remote_apis::google::longrunning::{Operation, operation};
use bazel_remote_apis::google::{protobuf::Any, rpc};
use fatlink_tests::Farm;
use prost::Message;
use tonic::{Code, Status};

use crate::proxy::{Call, Proxy, Reply};
use crate::{CACHE, COPY, EXECUTOR, Project, assert_one_warning, quiet};

fn with_capabilities(farm: &Farm, edit: fn(&mut api::CacheCapabilities)) -> Proxy {
    Proxy::new(farm, move |call| match call.method() {
        "GetCapabilities" => call.forward().edited(|all: &mut api::ServerCapabilities| {
            edit(all.cache_capabilities.as_mut().unwrap());
        }),
        _ => call.forward(),
    })
}

#[test]
fn a_blob_over_4_mib_is_streamed_and_a_broken_stream_goes_on() {
    let (farm, project) = (Farm::default(), Project::new(1, r#"seq 900000 > "$3""#));
    let proxy = Proxy::new(&farm, |call| match (call.method(), call.earlier) {
        ("Write", 0) => Reply::error(Code::Unavailable),
        ("Read", 0) => Reply {
            messages: call.forward().messages[..2].to_vec(),
            ..Reply::error(Code::Unavailable)
        },
        _ => call.forward(),
    });
    assert_eq!(project.build("first", &[(CACHE, &proxy.address())]), quiet([1, 0]));
    assert_eq!(project.build("second", &[(CACHE, &proxy.address())]), quiet([0, 0]));
    assert!(project.scratch.read("second.o").len() > 4 << 20);
    assert_eq!(proxy.calls("QueryWriteStatus").len(), 1);
    assert!(proxy.calls("Read")[1].request::<ReadRequest>().read_offset > 0);

    let executor = Farm::default();
    assert_eq!(project.build("third", &[(EXECUTOR, &executor.address())]), quiet([0, 1]));
}

#[test]
fn an_upload_goes_on_from_what_the_server_has_committed() {
    use bazel_remote_apis::google::bytestream::{QueryWriteStatusResponse, WriteResponse};
    let (farm, project) = (Farm::default(), Project::new(1, r#"seq 300000 > "$3""#));
    let proxy = Proxy::new(&farm, |call| match (call.method(), call.earlier) {
        ("Write", 0) => Reply::error(Code::Unavailable),
        ("QueryWriteStatus", _) => {
            Reply::of(QueryWriteStatusResponse { committed_size: 1000, complete: false })
        }
        ("Write", _) => Reply::of(WriteResponse { committed_size: 1001 }),
        _ => call.forward(),
    });
    let (said, _) = project.build("first", &[(CACHE, &proxy.address())]);
    assert_one_warning(&said, "kept 1001 of a blob's");
    let [first, second] = [0, 1].map(|index| proxy.calls("Write")[index].request::<WriteRequest>());
    assert_eq!((second.write_offset, &second.resource_name), (1000, &first.resource_name));
    assert_eq!(second.data[..100], first.data[1000..1100]);
}

#[test]
fn a_servers_limits_are_kept() {
    let (farm, project) = (Farm::default(), Project::new(8, r#"{ seq 500; cat "$1"; } > "$3""#));
    let proxy = with_capabilities(&farm, |it| it.max_cas_blob_size_bytes = 1500);
    assert_one_warning(&project.build("small", &[(CACHE, &proxy.address())]).0, "up to 1500 bytes");

    let proxy = with_capabilities(&farm, |it| it.max_batch_total_size_bytes = 1500);
    assert_eq!(project.build("first", &[(CACHE, &proxy.address())]), quiet([8, 0]));
    assert_eq!(project.build("second", &[(CACHE, &proxy.address())]), quiet([0, 0]));
    assert!(proxy.calls("BatchUpdateBlobs").iter().all(|call| call.messages[0].len() <= 1500));
    for call in proxy.calls("BatchReadBlobs") {
        let digests = call.request::<api::BatchReadBlobsRequest>().digests;
        assert!(digests.iter().map(|it| it.size_bytes).sum::<i64>() <= 1500);
    }
    assert_eq!([proxy.calls("Write").len(), proxy.calls("Read").len()], [8, 8]);

    let proxy = with_capabilities(&farm, |it| {
        it.digest_functions = vec![api::digest_function::Value::Md5.into()]
    });
    assert_one_warning(&project.build("md5", &[(CACHE, &proxy.address())]).0, "SHA-256");
}

#[test]
fn every_call_is_repeated_after_a_passing_fault() {
    let (farm, project) = (Farm::default(), Project::new(1, COPY));
    let proxy = Proxy::new(&farm, |call| match (call.method(), call.earlier) {
        (_, 0) => Reply::error(Code::Unavailable),
        ("BatchUpdateBlobs", 1) => {
            let blobs = call.request::<api::BatchUpdateBlobsRequest>().requests.into_iter();
            let status =
                Some(rpc::Status { code: Code::ResourceExhausted.into(), ..Default::default() });
            let refuse = |blob: api::batch_update_blobs_request::Request| {
                api::batch_update_blobs_response::Response {
                    digest: blob.digest,
                    status: status.clone(),
                }
            };
            Reply::of(api::BatchUpdateBlobsResponse { responses: blobs.map(refuse).collect() })
        }
        _ => call.forward(),
    });
    assert_eq!(project.build("first", &[(EXECUTOR, &proxy.address())]), quiet([0, 1]));
}

#[test]
fn a_request_to_stay_away_is_respected() {
    use tonic_types::{ErrorDetails, StatusExt};
    let (farm, project) = (Farm::default(), Project::new(1, COPY));
    let proxy = Proxy::new(&farm, |_| {
        let details = ErrorDetails::with_retry_info(Some(std::time::Duration::from_secs(3600)));
        let status =
            Status::with_error_details(Code::ResourceExhausted, "come back later", details);
        Reply { messages: Vec::new(), status }
    });
    assert_one_warning(&project.build("first", &[(CACHE, &proxy.address())]).0, "come back later");
    assert_eq!(proxy.calls("").len(), 1);
}

#[test]
fn a_broken_operation_is_reattached_and_a_forgotten_one_is_started_again() {
    let (farm, project) = (Farm::default(), Project::new(1, COPY));
    let finished = Mutex::new(None);
    let running = || Reply::of(Operation { name: "operations/7".into(), ..Default::default() });
    let proxy = Proxy::new(&farm, move |call| match (call.method(), call.earlier) {
        ("Execute", 0 | 1) => {
            *finished.lock().unwrap() = Some(call.forward());
            Reply { status: Status::unavailable("cut"), ..running() }
        }
        // More breaks than a call has attempts, as on a long action behind a proxy.
        ("WaitExecution", 0..6) => running(),
        ("WaitExecution", 6) => finished.lock().unwrap().take().unwrap(),
        ("WaitExecution", _) => Reply::error(Code::NotFound),
        _ => call.forward(),
    });
    assert_eq!(project.build("first", &[(EXECUTOR, &proxy.address())]), quiet([0, 1]));
    let waits = proxy.calls("WaitExecution");
    assert_eq!(waits[0].request::<api::WaitExecutionRequest>().name, "operations/7");
    assert_eq!((waits.len(), proxy.calls("Execute").len()), (8, 3));
}

#[test]
fn inputs_that_the_server_has_lost_are_sent_again() {
    let (farm, project) = (Farm::default(), Project::new(1, COPY));
    let has_executed = Mutex::new(false);
    let proxy = Proxy::new(&farm, move |call| match (call.method(), call.earlier) {
        // Until the first execution, the server claims to have everything.
        ("FindMissingBlobs", _) if !*has_executed.lock().unwrap() => {
            Reply::of(api::FindMissingBlobsResponse::default())
        }
        ("Execute", 0) => {
            *has_executed.lock().unwrap() = true;
            let status =
                Some(rpc::Status { code: Code::FailedPrecondition.into(), ..Default::default() });
            let value = api::ExecuteResponse { status, ..Default::default() }.encode_to_vec();
            let result = Some(operation::Result::Response(Any { value, ..Default::default() }));
            Reply::of(Operation { done: true, result, ..Default::default() })
        }
        _ => Call::forward(call),
    });
    assert_eq!(project.build("first", &[(EXECUTOR, &proxy.address())]), quiet([0, 1]));
}
