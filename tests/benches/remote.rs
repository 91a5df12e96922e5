//! The remote cache and remote execution, against `buildbox-casd` on loopback.
//!
//!     cargo bench --bench remote [-- grpc://ADDRESS]
//!
//! It measures what an action costs on top of its tool, and the link of a fresh checkout on an
//! empty machine. From that link's action times it works out a model of larger farms. Exits with 1
//! on a regression. An address names another server for the cost of an action. Its workers must
//! see this machine's files.

use std::error::Error;
use std::fs;
use std::process::{Command, ExitCode};
use std::time::{Instant, UNIX_EPOCH};

use api::content_addressable_storage_client::ContentAddressableStorageClient;
use api::execution_client::ExecutionClient;
use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use bazel_remote_apis::google::longrunning::operation::Result::Response;
use fatlink_tests::{Farm, Goals, Run, Scratch, case, fatlink_binary};
use prost::Message;
use sha2::{Digest, Sha256};
use tonic::transport::Endpoint;

const SMALL_KERNELS: usize = 20;
const TARGETS: &str = "-fsycl-targets=intel_gpu_pvc,intel_gpu_bmg_g21,intel_gpu_lnl_m";
const ROUNDS: usize = 5;

fn median(mut round: impl FnMut(usize) -> f64) -> f64 {
    let mut figures: Vec<_> = (0..ROUNDS).map(&mut round).collect();
    figures.sort_by(f64::total_cmp);
    figures[ROUNDS / 2]
}

/// Makes an action new to a server that has answered earlier runs.
fn salt() -> u128 {
    UNIX_EPOCH.elapsed().unwrap().as_nanos()
}

/// Milliseconds for each of a row of small actions, one at a time.
struct Overheads {
    hit: f64,
    /// On top of a local run.
    run: f64,
    /// The same where the action brings its own fatlink.
    run_with_program: f64,
    servers_share: f64,
}

/// Each round measures all of them, so that the machine's drift touches them alike.
fn overheads(address: &str) -> Vec<Overheads> {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let scratch = Scratch::default();
    let bundle = |variables: &[(&str, &str)]| {
        let _ = fs::remove_dir_all(scratch.path("cache/back-ends"));
        let mut command = scratch.fatlink();
        command.words("bundle k.bc --split kernel --no-fallback --targets spir64 -j1 -o k.o");
        command.env("FATLINK_REMOTE_JOBS", "1").env("FATLINK_REMOTE_FALLBACK", "off");
        command.envs(variables.iter().copied()).cost().seconds * 1000.0 / SMALL_KERNELS as f64
    };
    let new_kernels = || {
        let version = salt();
        let kernel =
            |number| format!("define spir_kernel void @k{version}_{number}() {{ ret void }}\n");
        let kernels: String = (0..SMALL_KERNELS).map(kernel).collect();
        scratch.write("k.ll", format!("target triple = \"spir64-unknown-unknown\"\n{kernels}"));
        scratch.stock("llvm-link").words("k.ll -o k.bc").succeeds();
    };
    let executor = ("FATLINK_REMOTE_EXECUTOR", address);
    let installed = ("FATLINK_REMOTE_WORKER_FATLINK", fatlink_binary().to_str().unwrap());
    let round = |_| {
        let [run_with_program, run] = [&[executor][..], &[executor, installed]].map(|variables| {
            new_kernels();
            bundle(variables) - bundle(&[])
        });
        let servers_share = runtime.block_on(servers_share(address)).unwrap();
        let hit = bundle(&[("FATLINK_REMOTE_CACHE", address)]);
        Overheads { hit, run, run_with_program, servers_share }
    };
    (0..ROUNDS).map(round).collect()
}

/// Milliseconds that the server takes for an action that only copies a file, with the inputs in its
/// storage already. No client can have a smaller overhead.
async fn servers_share(address: &str) -> Result<f64, Box<dyn Error>> {
    let mut requests = Vec::new();
    let mut blob = |data: Vec<u8>| {
        let hash = format!("{:x}", Sha256::digest(&data));
        let digest = Some(api::Digest { hash, size_bytes: data.len() as i64 });
        let request = api::batch_update_blobs_request::Request::default();
        requests.push(api::batch_update_blobs_request::Request { digest, data, ..request });
        requests[requests.len() - 1].digest.clone()
    };
    let command = api::Command {
        arguments: ["/bin/cp", "input", "result"].map(String::from).into(),
        output_paths: vec!["result".into()],
        ..Default::default()
    };
    let action = |number: usize| {
        let digest = blob(format!("{} {number}", salt()).into());
        let files = vec![api::FileNode { name: "input".into(), digest, ..Default::default() }];
        let action = api::Action {
            command_digest: blob(command.encode_to_vec()),
            input_root_digest: blob(api::Directory { files, ..Default::default() }.encode_to_vec()),
            ..Default::default()
        };
        api::ExecuteRequest { action_digest: blob(action.encode_to_vec()), ..Default::default() }
    };
    let actions: Vec<_> = (0..SMALL_KERNELS).map(action).collect();
    let channel = fatlink_remote::channel(&Endpoint::from_shared(address.replace("grpc", "http"))?);
    let upload = api::BatchUpdateBlobsRequest { requests, ..Default::default() };
    ContentAddressableStorageClient::new(channel.clone()).batch_update_blobs(upload).await?;

    let (mut client, start) = (ExecutionClient::new(channel), Instant::now());
    for action in actions {
        let mut updates = client.execute(action).await?.into_inner();
        let response = loop {
            if let Some(Response(it)) = updates.message().await?.ok_or("no response")?.result {
                break api::ExecuteResponse::decode(&*it.value)?;
            }
        };
        assert_eq!(response.result.map(|it| it.output_files.len()), Some(1));
    }
    Ok(start.elapsed().as_secs_f64() * 1000.0 / SMALL_KERNELS as f64)
}

struct Checkout(Scratch);

impl Checkout {
    fn new() -> Self {
        let scratch = Scratch::default();
        scratch.write("app.cpp", fs::read(case("many_kernels.cpp")).unwrap());
        scratch.icpx().arg(TARGETS).words("-DKERNELS=100 -c app.cpp").succeeds();
        Self(scratch)
    }

    /// With nothing in the local cache, not even the digests of the tools.
    fn link(&self, farm: &Farm) -> Command {
        let _ = fs::remove_dir_all(self.0.path("cache"));
        let mut command = self.0.fatlink();
        command.words("link --trace trace.json icpx -fsycl app.o").arg(TARGETS);
        command.env("FATLINK_REMOTE_CACHE", farm.address()).env("FATLINK_REMOTE_FALLBACK", "off");

        command
    }

    /// The processor time of each back end that the last link ran here.
    fn local_runs(&self) -> Vec<f64> {
        let trace: serde_json::Value = serde_json::from_slice(&self.0.read("trace.json")).unwrap();
        let runs =
            trace["traceEvents"].as_array().unwrap().iter().filter(|it| it["cat"] == "Local runs");
        runs.map(|run| run["args"]["cpu_seconds"].as_f64().unwrap()).collect()
    }
}

/// When the last worker is done, if the longest action always goes to the first free one.
fn span_on(workers: usize, mut actions: Vec<f64>) -> f64 {
    actions.sort_by(|one, other| other.total_cmp(one));
    let mut busy_until = vec![0.0; workers];
    for seconds in actions {
        *busy_until.iter_mut().min_by(|one, other| f64::total_cmp(one, other)).unwrap() += seconds;
    }
    busy_until.into_iter().fold(0.0, f64::max)
}

fn main() -> ExitCode {
    let farm = Farm::default();
    let address = std::env::args().find(|it| it.starts_with("grpc://"));
    let rounds = overheads(&address.unwrap_or(farm.address()));
    println!("| Each action, one at a time | Milliseconds |\n|---|---|");
    let row = |name: &str, figure: fn(&Overheads) -> f64| {
        let figure = median(|round| figure(&rounds[round]));
        println!("| {name} | {figure:.1} |");
        figure
    };
    let hit = row("A remote hit, in all", |it| it.hit);
    let run = row("A remote run, over a local one", |it| it.run);
    let server = row("Of that, the server's share", |it| it.servers_share);
    row("Of that, fatlink's share, here and on the worker", |it| it.run - it.servers_share);
    let sent = row("A remote run that brings its own fatlink", |it| it.run_with_program);

    let (first, fresh) = (Checkout::new(), Checkout::new());
    let stock = first.0.icpx().arg(TARGETS).arg("app.o").cost().seconds;
    let cold = first.link(&farm).cost().seconds;
    let from_remote = median(|_| fresh.link(&farm).cost().seconds);
    assert_eq!(fresh.local_runs(), [0.0; 0], "the fresh checkout ran back ends");
    println!("\n| Link | Seconds | Speed-up over stock |\n|---|---|---|");
    for (name, seconds) in [
        ("Stock", stock),
        ("`fatlink link`, filling the remote cache", cold),
        ("`fatlink link`, fresh checkout on an empty machine", from_remote),
    ] {
        println!("| {name} | {seconds:.2} | {:.1} |", stock / seconds);
    }

    let actions = first.local_runs();
    let (total, longest) = (actions.iter().sum::<f64>(), span_on(actions.len(), actions.clone()));
    println!(
        "\nModel from {} actions of {total:.1} s in all, the longest {longest:.2} s:",
        actions.len()
    );
    println!("\n| Copies of the work | One worker | 16 | 64 | 256 |\n|---|---|---|---|---|");
    for copies in [1, (1200.0 / total).round() as usize] {
        let remote_actions =
            Vec::from_iter(actions.iter().map(|it| it + sent / 1000.0)).repeat(copies);
        let seconds = [1, 16, 64, 256].map(|workers| {
            format!("{:.1}", from_remote * copies as f64 + span_on(workers, remote_actions.clone()))
        });
        println!("| {copies} | {} |", seconds.join(" | "));
    }

    println!();
    let mut goals = Goals::default();
    goals.at_most("A remote hit, in ms", hit, 25.0, 25.0);
    // No client can spare the server's own share.
    goals.at_most("Overhead of a remote run, in ms", run.max(sent), 25.0, (server + 40.0).round());
    goals.at_least("Fresh checkout, times as fast as stock", stock / from_remote, 20.0, 20.0);
    goals.finish()
}
