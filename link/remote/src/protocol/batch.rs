//! Gathers requests that are made at about the same time into batches.
//!
//! Nothing waits for a batch to fill: requests collect while earlier batches are under way.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{Semaphore, oneshot};

use super::{Fault, Result};

/// With more at once, they would share the line until all of them time out.
pub(super) const TRANSFERS_AT_ONCE: usize = 4;

pub(super) struct Batcher<Item, Answer> {
    queue: Mutex<VecDeque<Waiting<Item, Answer>>>,
    permits: Semaphore,
}

struct Waiting<Item, Answer> {
    item: Item,
    bytes: usize,
    reply: oneshot::Sender<Result<Answer>>,
}

impl<Item: Send + 'static, Answer: Send + 'static> Batcher<Item, Answer> {
    pub fn new() -> Arc<Self> {
        Arc::new(Self { queue: Mutex::default(), permits: Semaphore::new(TRANSFERS_AT_ONCE) })
    }

    /// `item` adds `bytes` to a batch of at most `limit`. `send` answers a batch in its order.
    pub async fn submit<Sent: Future<Output = Result<Vec<Answer>>> + Send>(
        self: &Arc<Self>,
        (item, bytes): (Item, usize),
        limit: usize,
        send: impl Fn(Vec<Item>) -> Sent + Send + 'static,
    ) -> Result<Answer> {
        let (reply, answer) = oneshot::channel();
        self.queue().push_back(Waiting { item, bytes, reply });
        // The caller's other requests join the queue meanwhile.
        tokio::task::yield_now().await;
        let batcher = Arc::clone(self);
        tokio::spawn(async move {
            let _permit = batcher.permits.acquire().await;
            while let Some((items, replies)) = batcher.next_batch(limit) {
                let answers = match send(items).await {
                    Ok(answers) => answers.into_iter().map(Ok).collect(),
                    Err(fault) => Vec::from_iter(replies.iter().map(|_| Err(fault.clone()))),
                };
                replies
                    .into_iter()
                    .zip(answers)
                    .for_each(|(reply, answer)| drop(reply.send(answer)));
            }
        });
        answer.await.unwrap_or_else(|_| Err(Fault::Refused("left a request unanswered".into())))
    }

    fn queue(&self) -> MutexGuard<'_, VecDeque<Waiting<Item, Answer>>> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[expect(clippy::type_complexity, reason = "a pair of lists")]
    fn next_batch(
        &self,
        limit: usize,
    ) -> Option<(Vec<Item>, Vec<oneshot::Sender<Result<Answer>>>)> {
        let mut queue = self.queue();
        queue.retain(|waiting| !waiting.reply.is_closed());
        let mut total = queue.front()?.bytes;
        let fits = |waiting: &&Waiting<_, _>| {
            total += waiting.bytes;
            total <= limit
        };
        let count = 1 + queue.iter().skip(1).take_while(fits).count();
        Some(queue.drain(..count).map(|waiting| (waiting.item, waiting.reply)).unzip())
    }
}
