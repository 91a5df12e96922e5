//! Runs an action on the server's workers, and follows its operation until it is done.

use std::sync::Arc;

use bazel_remote_apis::google::longrunning::{Operation, operation};
use futures_util::future::select_all;
use prost::Message;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, timeout};
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status, Streaming};

use super::api::execution_client::ExecutionClient;
use super::api::execution_stage::Value::Queued;
use super::server::{MAX_ATTEMPTS, MAX_RESPONSE_BYTES, check};
use super::{ActionBlobs, Fault, Result, Server, api};

/// Each operation holds a stream, and servers and proxies often allow 100 on a connection.
const STREAMS_PER_CONNECTION: usize = 64;
/// In timeouts: how long all of a link's actions may be queued while none of them runs.
const QUEUE_PATIENCE: u32 = 6;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CachePolicy {
    Use,
    /// Runs the action again, and replaces the result that the server has kept.
    Skip,
}

pub(super) struct Operations {
    connections: Vec<(Channel, Semaphore)>,
    /// When the server last answered a probe.
    last_probe: Mutex<Instant>,
    /// When one of our actions was last seen outside the queue.
    last_progress: Mutex<Instant>,
}

impl Operations {
    pub fn new(endpoint: &Endpoint, jobs: usize) -> Self {
        let connection = |_| (super::channel(endpoint), Semaphore::new(STREAMS_PER_CONNECTION));
        Self {
            connections: (0..jobs.div_ceil(STREAMS_PER_CONNECTION)).map(connection).collect(),
            last_probe: Mutex::new(Instant::now()),
            last_progress: Mutex::new(Instant::now()),
        }
    }
}

/// What is known of one operation.
#[derive(Default)]
struct Tracked {
    /// For reattaching; empty until the server has named it.
    name: String,
    queued_since: Option<Instant>,
    updates: usize,
}

impl Server {
    pub async fn offers_execution(&self) -> Result<()> {
        match &self.capabilities().await?.execution_capabilities {
            Some(execution) if execution.exec_enabled => Ok(()),
            _ => Err(Fault::Refused("does not offer execution to this client".into())),
        }
    }

    /// The response has a good status, but the command may have failed.
    pub async fn execute(
        self: &Arc<Self>,
        action: &ActionBlobs,
        policy: CachePolicy,
    ) -> Result<api::ExecuteResponse> {
        self.offers_execution().await?;
        let free =
            self.operations.connections.iter().map(|(channel, streams)| {
                Box::pin(async move { (channel, streams.acquire().await) })
            });
        let ((channel, _stream), ..) = select_all(free).await;
        let request = api::ExecuteRequest {
            instance_name: self.instance(),
            action_digest: Some(action.digest.clone()),
            skip_cache_lookup: policy == CachePolicy::Skip,
            ..Default::default()
        };
        let attempts = async {
            let mut failures = 0;
            loop {
                self.upload(&action.blobs).await?;
                let status = match self.run_operation(channel, &request).await? {
                    Ok(response) => return Ok(response),
                    Err(status) => status,
                };
                failures += 1;
                match status.code() {
                    // The server has lost an input or the operation. Not every server says which.
                    Code::FailedPrecondition | Code::NotFound if failures < MAX_ATTEMPTS => {
                        self.transfers.forget(&action.blobs);
                    }
                    // The action ran out of time, and would do so again.
                    Code::DeadlineExceeded => {
                        return Err(Fault::Refused(self.fault(&status).to_string()));
                    }
                    Code::ResourceExhausted => self.back_off(&status, failures).await?,
                    _ => self
                        .back_off(&status, failures)
                        .await
                        .map_err(|error| Fault::Refused(error.to_string()))?,
                }
            }
        };
        let limit = self.settings.action_timeout;
        let late = |_| Err(Fault::Unusable(format!("did not finish an action within {limit:?}")));
        timeout(limit, attempts).await.unwrap_or_else(late)
    }

    /// Starts an operation, and reattaches to it whenever its stream ends early. The inner error
    /// concerns this operation alone.
    async fn run_operation(
        &self,
        channel: &Channel,
        request: &api::ExecuteRequest,
    ) -> Result<tonic::Result<api::ExecuteResponse>> {
        let mut client =
            ExecutionClient::new(channel.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES);
        let (mut tracked, mut failures) = (Tracked::default(), 0);
        loop {
            let (started, updates) = (Instant::now(), tracked.updates);
            let name = tracked.name.clone();
            let open = async {
                match name.is_empty() {
                    true => client.execute(self.request(request.clone())).await,
                    false => {
                        client
                            .wait_execution(self.request(api::WaitExecutionRequest { name }))
                            .await
                    }
                }
            };
            let ended = match self.while_alive(open, &tracked).await? {
                Ok(stream) => self.follow(stream.into_inner(), &mut tracked).await?,
                Err(status) => Err(status),
            };
            let status = match ended {
                Ok(outcome) => return Ok(response_of(outcome)),
                Err(status)
                    if matches!(status.code(), Code::FailedPrecondition | Code::NotFound) =>
                {
                    return Ok(Err(status));
                }
                Err(status) => status,
            };
            // Proxies cut long streams, so a break counts only until the server is heard again.
            let was_attached = tracked.updates > updates && !tracked.name.is_empty();
            failures = if was_attached || started.elapsed() > self.settings.timeout {
                1
            } else {
                failures + 1
            };
            self.back_off(&status, failures).await?;
        }
    }

    async fn follow(
        &self,
        mut stream: Streaming<Operation>,
        tracked: &mut Tracked,
    ) -> Result<tonic::Result<Option<operation::Result>>> {
        loop {
            let operation = match self.while_alive(stream.message(), tracked).await? {
                Ok(Some(operation)) => operation,
                Ok(None) => return Ok(Err(Status::unavailable("the operation's stream ended"))),
                Err(status) => return Ok(Err(status)),
            };
            let metadata = operation.metadata.as_ref().map(|packed| packed.value.as_slice());
            let metadata =
                metadata.and_then(|bytes| api::ExecuteOperationMetadata::decode(bytes).ok());
            let is_queued =
                !operation.done && metadata.is_some_and(|metadata| metadata.stage() == Queued);
            tracked.queued_since =
                is_queued.then(|| tracked.queued_since.unwrap_or_else(Instant::now));
            tracked.updates += 1;
            self.check_queue(tracked).await?;
            if operation.done {
                return Ok(Ok(operation.result));
            }
            if !operation.name.is_empty() {
                tracked.name = operation.name;
            }
        }
    }

    /// A stream is silent both while an action runs and when the server hangs. HTTP/2 pings would
    /// tell which, but servers close connections that ping often, so a cheap call is the probe.
    async fn while_alive<T>(&self, wait: impl Future<Output = T>, tracked: &Tracked) -> Result<T> {
        let interval = self.settings.timeout / 2;
        let watch = async {
            loop {
                tokio::time::sleep(interval).await;
                self.check_queue(tracked).await?;
                let mut last_probe = self.operations.last_probe.lock().await;
                if last_probe.elapsed() >= interval {
                    match self.ask_capabilities().await {
                        Ok(_) | Err(Fault::Busy(_)) => *last_probe = Instant::now(),
                        Err(fault) => return Err(fault),
                    }
                }
            }
        };
        tokio::select! {
            answer = wait => Ok(answer),
            fault = watch => fault,
        }
    }

    /// A farm with no worker for our platform would keep an action queued for ever.
    async fn check_queue(&self, tracked: &Tracked) -> Result<()> {
        let mut last_progress = self.operations.last_progress.lock().await;
        let patience = self.settings.timeout * QUEUE_PATIENCE;
        match tracked.queued_since {
            Some(since) if since.max(*last_progress).elapsed() > patience => {
                return Err(Fault::Unusable(format!(
                    "gave no action to a worker for {patience:?}"
                )));
            }
            None if tracked.updates > 0 => *last_progress = Instant::now(),
            _ => {}
        }
        Ok(())
    }
}

fn response_of(outcome: Option<operation::Result>) -> tonic::Result<api::ExecuteResponse> {
    let response = match outcome {
        Some(operation::Result::Response(any)) => api::ExecuteResponse::decode(&*any.value).ok(),
        // Servers must not set this, but a proxy may.
        Some(operation::Result::Error(status)) => check(Some(&status)).map(|()| None)?,
        None => None,
    };
    let response = response.ok_or_else(|| Status::data_loss("the operation has no response"))?;
    check(response.status.as_ref()).map(|()| response)
}
