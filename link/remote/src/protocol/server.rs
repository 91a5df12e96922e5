//! One server: its connections, headers and capabilities, and the rules for retrying a call.

use std::error::Error;
use std::iter;
use std::sync::Arc;
use std::time::Duration;

use bazel_remote_apis::google::rpc;
use prost::Message;
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, sleep, timeout_at};
use tonic::metadata::BinaryMetadataValue;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Request, Status};
use tonic_types::StatusExt;

use super::api::capabilities_client::CapabilitiesClient;
use super::api::digest_function::Value::Sha256;
use super::throttle::Throttle;
use super::{Fault, Result, action_cache, api, cas, connection, execution};
use crate::settings::{Address, Settings};

pub(super) const MAX_ATTEMPTS: u32 = 4;
const FIRST_DELAY: Duration = Duration::from_millis(40);
/// A server may inline an output of more than gRPC's usual 4 MiB.
pub(super) const MAX_RESPONSE_BYTES: usize = 64 << 20;
const REQUEST_METADATA: &str = "build.bazel.remote.execution.v2.requestmetadata-bin";

pub(crate) struct Server {
    pub(super) settings: Arc<Settings>,
    pub(super) channel: Channel,
    pub(super) transfers: cas::Transfers,
    pub(super) operations: execution::Operations,
    pub(super) action_cache_calls: Semaphore,
    pub(super) throttle: Throttle,
    uses_tls: bool,
    request_metadata: BinaryMetadataValue,
    capabilities: OnceCell<Result<api::ServerCapabilities>>,
}

impl Server {
    /// Connects on first use. Needs a Tokio runtime.
    pub fn new(address: &Address, settings: &Arc<Settings>) -> Result<Arc<Self>> {
        let mut endpoint = Endpoint::from(address.uri.clone())
            .connect_timeout(settings.timeout)
            .initial_stream_window_size(8 << 20)
            .initial_connection_window_size(32 << 20);
        if address.uses_tls {
            endpoint = endpoint.tls_config(settings.tls.clone()).map_err(|error| {
                let cause = innermost(&error);
                Fault::Down(format!("cannot be reached with these TLS settings: {cause}"))
            })?;
        }
        let metadata = api::RequestMetadata {
            tool_details: Some(api::ToolDetails {
                tool_name: "fatlink".to_owned(),
                tool_version: env!("CARGO_PKG_VERSION").to_owned(),
            }),
            tool_invocation_id: random_uuid(),
            ..Default::default()
        };
        Ok(Arc::new(Self {
            settings: Arc::clone(settings),
            channel: connection::channel(&endpoint),
            transfers: cas::Transfers::new(),
            operations: execution::Operations::new(&endpoint, settings.jobs),
            action_cache_calls: Semaphore::new(action_cache::CALLS_AT_ONCE),
            throttle: Throttle::new(),
            uses_tls: address.uses_tls,
            request_metadata: BinaryMetadataValue::from_bytes(&metadata.encode_to_vec()),
            capabilities: OnceCell::new(),
        }))
    }

    pub(super) fn instance(&self) -> String {
        self.settings.instance.clone()
    }

    pub(super) fn request<T>(&self, message: T) -> Request<T> {
        let mut request = Request::new(message);
        for (name, value) in &self.settings.headers {
            request.metadata_mut().append(name, value.clone());
        }
        request.metadata_mut().insert_bin(REQUEST_METADATA, self.request_metadata.clone());
        request
    }

    /// Asked for once. Fails if the server cannot work with SHA-256.
    pub async fn capabilities(&self) -> Result<&api::ServerCapabilities> {
        let ask = || async {
            let found = self.ask_capabilities().await?;
            let mut lists = found.cache_capabilities.iter().map(|cache| &cache.digest_functions);
            if lists.any(|list| !list.is_empty() && !list.contains(&Sha256.into())) {
                return Err(Fault::Down("does not offer SHA-256 digests".into()));
            }
            Ok(found)
        };
        let settled = || async {
            match ask().await {
                Err(busy @ Fault::Busy(_)) => Err(busy),
                answer => Ok(answer),
            }
        };
        self.capabilities.get_or_try_init(settled).await?.as_ref().map_err(Clone::clone)
    }

    pub(super) async fn ask_capabilities(&self) -> Result<api::ServerCapabilities> {
        let answer = self.call(|| async {
            let request =
                self.request(api::GetCapabilitiesRequest { instance_name: self.instance() });
            let mut client = CapabilitiesClient::new(self.channel.clone());
            match client.get_capabilities(request).await {
                Err(status) if status.code() == Code::NotFound => {
                    Err(Status::invalid_argument(status.message()))
                }
                answer => Ok(answer?.into_inner()),
            }
        });
        answer.await.map_err(|fault| match fault {
            Fault::Busy(_) => fault,
            _ => Fault::Down(fault.to_string()),
        })
    }

    pub(super) async fn call<T, Call: Future<Output = tonic::Result<T>>>(
        &self,
        attempt: impl FnMut() -> Call,
    ) -> Result<T> {
        self.call_within(self.settings.timeout, attempt).await
    }

    /// Repeats a call that fails for a passing reason. All attempts share `limit`.
    pub(super) async fn call_within<T, Call: Future<Output = tonic::Result<T>>>(
        &self,
        limit: Duration,
        mut attempt: impl FnMut() -> Call,
    ) -> Result<T> {
        let deadline = Instant::now() + limit;
        let mut failures = 0;
        loop {
            let status = match timeout_at(deadline, attempt()).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(status)) => status,
                Err(_) => return Err(silent_for(limit)),
            };
            failures += 1;
            match retry_delay(&status, failures).filter(|&delay| delay < deadline - Instant::now())
            {
                Some(delay) => sleep(delay).await,
                None => return Err(self.fault(&status)),
            }
        }
    }

    /// Waits before a call is repeated, or gives the fault that ends it.
    pub(super) async fn back_off(&self, status: &Status, failures: u32) -> Result<()> {
        let delay = retry_delay(status, failures).filter(|&delay| delay < self.settings.timeout);
        sleep(delay.ok_or_else(|| self.fault(status))?).await;
        Ok(())
    }

    pub(super) fn fault(&self, status: &Status) -> Fault {
        let text = match status.source() {
            Some(cause) if self.uses_tls => {
                format!("cannot be reached over TLS: {}", innermost(cause))
            }
            Some(cause) => format!("cannot be reached: {}", innermost(cause)),
            None => format!("answered {:?}: {}", status.code(), status.message()),
        };
        let text = self.settings.printable(text.trim_end_matches([':', ' ']));
        let asked = status.get_details_retry_info().and_then(|info| info.retry_delay);
        match status.code() {
            Code::ResourceExhausted if asked < Some(self.settings.timeout) => Fault::Busy(text),
            Code::NotFound => Fault::Missing,
            Code::InvalidArgument
            | Code::FailedPrecondition
            | Code::OutOfRange
            | Code::DataLoss => Fault::Refused(text),
            _ if status.source().is_some() => Fault::Down(text),
            Code::Unavailable | Code::Unauthenticated => Fault::Down(text),
            _ => Fault::Unusable(text),
        }
    }
}

pub(super) fn silent_for(limit: Duration) -> Fault {
    Fault::Down(format!("did not answer within {limit:?}"))
}

/// How long to wait after so many failures in a row; `None` if the call should not be repeated.
fn retry_delay(status: &Status, failures: u32) -> Option<Duration> {
    use Code::*;
    let asked = status.get_details_retry_info().and_then(|info| info.retry_delay);
    // A connection that breaks shows as any of the first four.
    let may_pass = matches!(
        status.code(),
        Unavailable
            | Unknown
            | Internal
            | Cancelled
            | Aborted
            | ResourceExhausted
            | DeadlineExceeded
    );
    let growing = || (FIRST_DELAY * 3u32.pow(failures - 1)).mul_f64(0.75 + fastrand::f64() / 2.0);
    (failures < MAX_ATTEMPTS && (may_pass || asked.is_some()))
        .then(|| asked.unwrap_or_else(growing))
}

/// A status from inside a response, as if the call had ended with it.
pub(super) fn check(status: Option<&rpc::Status>) -> tonic::Result<()> {
    match status.filter(|status| status.code != Code::Ok as i32) {
        None => Ok(()),
        Some(it) => {
            Err(Status::with_details(it.code.into(), &it.message, it.encode_to_vec().into()))
        }
    }
}

pub(super) fn random_uuid() -> String {
    uuid::Builder::from_random_bytes(fastrand::u128(..).to_le_bytes()).into_uuid().to_string()
}

fn innermost(error: &dyn Error) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}
