//! Blobs that are too large for a batch. A transfer that breaks goes on where it stopped.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bazel_remote_apis::google::bytestream::byte_stream_client::ByteStreamClient;
use bazel_remote_apis::google::bytestream::{QueryWriteStatusRequest, ReadRequest, WriteRequest};
use futures_util::stream;
use tokio::sync::{Mutex, Notify};
use tokio::time::timeout;
use tonic::transport::Channel;

use super::api::Digest;
use super::server::{MAX_RESPONSE_BYTES, random_uuid, silent_for};
use super::{Blob, Fault, Result, Server};

const CHUNK_BYTES: usize = 256 << 10;

impl Server {
    pub(super) async fn read_stream(&self, digest: &Digest) -> Result<Vec<u8>> {
        let (resource_name, received) = (self.resource("", digest), Mutex::new(Vec::new()));
        let progress = Notify::new();
        let attempt = || async {
            let mut received = received.lock().await;
            let request = ReadRequest {
                resource_name: resource_name.clone(),
                read_offset: received.len() as i64,
                read_limit: 0,
            };
            let mut chunks = self.byte_stream().read(self.request(request)).await?.into_inner();
            // What is too long fails the check of its digest, and must not fill the memory first.
            while received.len() as i64 <= digest.size_bytes
                && let Some(chunk) = chunks.message().await?
            {
                received.extend(chunk.data);
                progress.notify_one();
            }
            Ok(std::mem::take(&mut *received))
        };
        self.transfer(digest, &progress, attempt).await
    }

    pub(super) async fn write_stream(&self, blob: &Blob) -> Result<()> {
        let resource_name = self.resource(&format!("uploads/{}/", random_uuid()), &blob.digest);
        let (progress, has_started) = (Arc::new(Notify::new()), AtomicBool::new(false));
        let size = blob.bytes.len();
        let attempt = || async {
            let mut start = 0;
            if has_started.swap(true, Ordering::Relaxed) {
                let request = QueryWriteStatusRequest { resource_name: resource_name.clone() };
                // A server need not keep a broken upload, nor know this call.
                match self.byte_stream().query_write_status(self.request(request)).await {
                    Ok(status) if status.get_ref().complete => return Ok(blob.digest.size_bytes),
                    Ok(status) => {
                        start = status.get_ref().committed_size.clamp(0, size as i64) as usize
                    }
                    Err(_) => {}
                }
            }
            let (name, bytes, progress) =
                (resource_name.clone(), blob.bytes.clone(), progress.clone());
            // With everything committed, one empty chunk still has to finish the write.
            let chunks = (start..size.max(start + 1)).step_by(CHUNK_BYTES).map(move |offset| {
                let end = size.min(offset + CHUNK_BYTES);
                progress.notify_one();
                WriteRequest {
                    resource_name: name.clone(),
                    write_offset: offset as i64,
                    finish_write: end == size,
                    data: bytes[offset..end].to_vec(),
                }
            });
            let response = self.byte_stream().write(self.request(stream::iter(chunks))).await?;
            Ok(response.into_inner().committed_size)
        };
        match self.transfer(&blob.digest, &progress, attempt).await? {
            committed if committed == blob.digest.size_bytes => Ok(()),
            committed => Err(Fault::Refused(format!("kept {committed} of a blob's {size} bytes"))),
        }
    }

    /// Gives up when nothing moves for the timeout, or the whole takes more than that for each MiB.
    async fn transfer<T, Call: Future<Output = tonic::Result<T>>>(
        &self,
        digest: &Digest,
        progress: &Notify,
        attempt: impl FnMut() -> Call,
    ) -> Result<T> {
        let _permit = self.transfers.streams.acquire().await;
        let patience = self.settings.timeout;
        let stalled = async { while timeout(patience, progress.notified()).await.is_ok() {} };
        tokio::select! {
            answer = self.call_within(patience * (1 + (digest.size_bytes >> 20) as u32), attempt) => answer,
            () = stalled => Err(silent_for(patience)),
        }
    }

    fn resource(&self, upload: &str, Digest { hash, size_bytes }: &Digest) -> String {
        let name = format!("{}/{upload}blobs/{hash}/{size_bytes}", self.settings.instance);
        name.trim_start_matches('/').to_owned()
    }

    fn byte_stream(&self) -> ByteStreamClient<Channel> {
        ByteStreamClient::new(self.channel.clone()).max_decoding_message_size(MAX_RESPONSE_BYTES)
    }
}
