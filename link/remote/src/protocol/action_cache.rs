//! The action cache, which maps an action's digest to its output.

use std::sync::Arc;

use tokio::sync::SemaphorePermit;
use tonic::transport::Channel;

use super::api::action_cache_client::ActionCacheClient;
use super::server::MAX_RESPONSE_BYTES;
use super::{ActionBlobs, Blob, Fault, OUTPUT, Result, Server, api};

/// The protocol has no batch of look-ups, so many share one connection.
pub(super) const CALLS_AT_ONCE: usize = 64;

impl Server {
    /// `None` if the server has no such result, or no longer has its output.
    pub async fn look_up(self: &Arc<Self>, action: &ActionBlobs) -> Result<Option<Blob>> {
        self.capabilities().await?;
        let request = api::GetActionResultRequest {
            instance_name: self.instance(),
            action_digest: Some(action.digest.clone()),
            ..Default::default()
        };
        let fetch = async {
            let attempt = || async {
                self.action_cache().get_action_result(self.request(request.clone())).await
            };
            let turn = self.turn().await;
            let result = self.call(attempt).await?.into_inner();
            drop(turn);
            match result.exit_code {
                0 => self.download_output(result).await,
                _ => Err(Fault::Missing),
            }
        };
        match fetch.await {
            Err(Fault::Missing) => Ok(None),
            output => output.map(Some),
        }
    }

    /// Whether the server says that this client may record results.
    pub async fn accepts_results(&self) -> Result<bool> {
        let cache = self.capabilities().await?.cache_capabilities.as_ref();
        let updates = cache.and_then(|cache| cache.action_cache_update_capabilities.as_ref());
        Ok(updates.is_none_or(|updates| updates.update_enabled))
    }

    pub async fn record(self: &Arc<Self>, action: &ActionBlobs, output: Blob) -> Result<()> {
        let file = api::OutputFile {
            path: OUTPUT.to_owned(),
            digest: Some(output.digest.clone()),
            ..Default::default()
        };
        // The action and its command must be stored before a result refers to them.
        self.upload(&[action.blobs.as_slice(), &[output]].concat()).await?;
        let request = api::UpdateActionResultRequest {
            instance_name: self.instance(),
            action_digest: Some(action.digest.clone()),
            action_result: Some(api::ActionResult {
                output_files: vec![file],
                ..Default::default()
            }),
            ..Default::default()
        };
        let attempt = || async {
            self.action_cache().update_action_result(self.request(request.clone())).await
        };
        let _turn = self.turn().await;
        self.call(attempt).await.map(drop)
    }

    /// A call's time limit starts when its turn comes.
    async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        self.action_cache_calls.acquire().await.ok()
    }

    fn action_cache(&self) -> ActionCacheClient<Channel> {
        ActionCacheClient::new(self.channel.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }
}
