//! The content-addressable storage: small blobs go in batches, large ones in streams.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures_util::future::try_join_all;
use tokio::sync::{OnceCell, Semaphore};
use tonic::transport::Channel;
use tonic::{Code, Status};

use super::api::content_addressable_storage_client::ContentAddressableStorageClient;
use super::api::{self, Digest, batch_update_blobs_request};
use super::batch::{Batcher, TRANSFERS_AT_ONCE};
use super::blob::digest_of;
use super::server::{MAX_RESPONSE_BYTES, check};
use super::{Blob, Fault, OUTPUT, Result, Server};

/// Well under gRPC's usual limit on a message, which holds even where a server states none.
const MAX_BATCH_BYTES: usize = 1 << 20;
/// An upper bound for a digest, a status and their framing.
const ITEM_OVERHEAD_BYTES: usize = 128;
const MAX_DOWNLOAD_BYTES: i64 = 4 << 30;

pub(super) struct Transfers {
    presence: Arc<Batcher<Digest, bool>>,
    writes: Arc<Batcher<Blob, tonic::Result<()>>>,
    reads: Arc<Batcher<Digest, tonic::Result<Vec<u8>>>>,
    pub streams: Semaphore,
    /// Many actions share an input, and it is sent once. A set cell means that the server has it.
    uploads: Mutex<HashMap<Digest, Arc<OnceCell<()>>>>,
}

impl Transfers {
    pub fn new() -> Self {
        Self {
            presence: Batcher::new(),
            writes: Batcher::new(),
            reads: Batcher::new(),
            streams: Semaphore::new(TRANSFERS_AT_ONCE),
            uploads: Mutex::default(),
        }
    }

    fn uploads(&self) -> MutexGuard<'_, HashMap<Digest, Arc<OnceCell<()>>>> {
        self.uploads.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The server has said that some of these are gone, so the next upload asks again.
    pub fn forget(&self, blobs: &[Blob]) {
        let mut uploads = self.uploads();
        blobs.iter().for_each(|blob| drop(uploads.remove(&blob.digest)));
    }
}

impl Server {
    /// Sends those that the server lacks.
    pub async fn upload(self: &Arc<Self>, blobs: &[Blob]) -> Result<()> {
        let uploads = blobs.iter().filter(|blob| !blob.bytes.is_empty()).map(|blob| async {
            let cell = Arc::clone(self.transfers.uploads().entry(blob.digest.clone()).or_default());
            cell.get_or_try_init(|| self.upload_if_missing(blob)).await.copied()
        });
        try_join_all(uploads).await.map(drop)
    }

    /// The action's one output, checked against its digest.
    pub async fn download_output(self: &Arc<Self>, result: api::ActionResult) -> Result<Blob> {
        let file = result.output_files.into_iter().find(|file| file.path == OUTPUT);
        let (digest, inlined) = file
            .and_then(|file| Some((file.digest?, file.contents)))
            .ok_or_else(|| Fault::Refused("sent a result without an output".into()))?;
        self.download(digest, inlined).await
    }

    /// `inlined` is what a response held of the blob, which is all of it or nothing.
    pub async fn download(self: &Arc<Self>, digest: Digest, inlined: Vec<u8>) -> Result<Blob> {
        let size = digest.size_bytes;
        let is_hash =
            digest.hash.len() == 64 && digest.hash.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !is_hash || !(0..=MAX_DOWNLOAD_BYTES).contains(&size) {
            return Err(Fault::Refused("named a blob with a bad digest or of over 4 GiB".into()));
        }
        let (limit, weight) = (self.batch_limit().await?, size as usize + ITEM_OVERHEAD_BYTES);
        let bytes = if size == 0 || !inlined.is_empty() {
            inlined
        } else if weight > limit {
            self.read_stream(&digest).await?
        } else {
            self.call_for_item(|| {
                let server = Arc::clone(self);
                let send = move |digests| Arc::clone(&server).read_batch(digests);
                self.transfers.reads.submit((digest.clone(), weight), limit, send)
            })
            .await?
        };
        match digest_of(&bytes) == digest {
            true => Ok(Blob { digest, bytes: bytes.into() }),
            false => Err(Fault::Damaged),
        }
    }

    async fn batch_limit(&self) -> Result<usize> {
        let cache = self.capabilities().await?.cache_capabilities.as_ref();
        let stated = cache.and_then(|cache| usize::try_from(cache.max_batch_total_size_bytes).ok());
        Ok(stated.filter(|&bytes| bytes > 0).unwrap_or(usize::MAX).min(MAX_BATCH_BYTES))
    }

    async fn upload_if_missing(self: &Arc<Self>, blob: &Blob) -> Result<()> {
        let server = Arc::clone(self);
        let send = move |digests| Arc::clone(&server).find_present(digests);
        let item = (blob.digest.clone(), ITEM_OVERHEAD_BYTES);
        if self.transfers.presence.submit(item, MAX_BATCH_BYTES, send).await? {
            return Ok(());
        }
        let cache = self.capabilities().await?.cache_capabilities.as_ref();
        let (size, most) =
            (blob.digest.size_bytes, cache.map_or(0, |cache| cache.max_cas_blob_size_bytes));
        if most > 0 && size > most {
            return Err(Fault::Refused(format!("takes blobs of up to {most} bytes, not {size}")));
        }
        let (limit, weight) = (self.batch_limit().await?, blob.bytes.len() + ITEM_OVERHEAD_BYTES);
        if weight > limit {
            return self.write_stream(blob).await;
        }
        self.call_for_item(|| {
            let server = Arc::clone(self);
            let send = move |blobs| Arc::clone(&server).write_batch(blobs);
            self.transfers.writes.submit((blob.clone(), weight), limit, send)
        })
        .await
    }

    /// The items of a batch fail on their own, and one that may pass joins a later batch.
    async fn call_for_item<T, Call: Future<Output = Result<tonic::Result<T>>>>(
        &self,
        mut submit: impl FnMut() -> Call,
    ) -> Result<T> {
        let mut failures = 0;
        loop {
            let status = match submit().await? {
                Ok(answer) => return Ok(answer),
                Err(status) => status,
            };
            failures += 1;
            self.back_off(&status, failures).await?;
        }
    }

    fn cas(&self) -> ContentAddressableStorageClient<Channel> {
        ContentAddressableStorageClient::new(self.channel.clone())
            .max_decoding_message_size(MAX_RESPONSE_BYTES)
    }

    async fn find_present(self: Arc<Self>, digests: Vec<Digest>) -> Result<Vec<bool>> {
        let request = api::FindMissingBlobsRequest {
            instance_name: self.instance(),
            blob_digests: digests,
            ..Default::default()
        };
        let attempt =
            || async { self.cas().find_missing_blobs(self.request(request.clone())).await };
        let missing = self.call(attempt).await?.into_inner().missing_blob_digests;
        let missing: HashSet<_> = missing.iter().collect();
        Ok(request.blob_digests.iter().map(|digest| !missing.contains(digest)).collect())
    }

    async fn write_batch(self: Arc<Self>, blobs: Vec<Blob>) -> Result<Vec<tonic::Result<()>>> {
        let item = |blob: &Blob| batch_update_blobs_request::Request {
            digest: Some(blob.digest.clone()),
            data: blob.bytes.to_vec(),
            ..Default::default()
        };
        let attempt = || async {
            let request = api::BatchUpdateBlobsRequest {
                instance_name: self.instance(),
                requests: blobs.iter().map(item).collect(),
                ..Default::default()
            };
            self.cas().batch_update_blobs(self.request(request)).await
        };
        let responses = self.call(attempt).await?.into_inner().responses;
        let answer = |blob: &Blob| {
            let found =
                responses.iter().find(|response| response.digest.as_ref() == Some(&blob.digest));
            check(found.ok_or_else(left_out)?.status.as_ref())
        };
        Ok(blobs.iter().map(answer).collect())
    }

    async fn read_batch(
        self: Arc<Self>,
        digests: Vec<Digest>,
    ) -> Result<Vec<tonic::Result<Vec<u8>>>> {
        let request = api::BatchReadBlobsRequest {
            instance_name: self.instance(),
            digests: HashSet::<_>::from_iter(&digests).into_iter().cloned().collect(),
            ..Default::default()
        };
        let attempt = || async { self.cas().batch_read_blobs(self.request(request.clone())).await };
        let responses = self.call(attempt).await?.into_inner().responses;
        let answer = |digest: &Digest| {
            let found = responses.iter().find(|response| response.digest.as_ref() == Some(digest));
            let found = found.ok_or_else(left_out)?;
            check(found.status.as_ref()).map(|()| found.data.clone())
        };
        Ok(digests.iter().map(answer).collect())
    }
}

fn left_out() -> Status {
    Status::new(Code::Internal, "a blob is left out of the response")
}
