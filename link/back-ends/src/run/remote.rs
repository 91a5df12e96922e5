//! What the runner asks of a remote cache and executor. The calls block, each on its own thread.

use fatlink_store::Key;

use crate::{Action, ActionOutput, Origin, Runner};

/// The action is not to be built here either, for this reason.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct RemoteError(pub String);

/// The runner checks that each output is whole, and keeps it in the local cache. An action whose
/// result must not be cached never comes here.
pub trait Remote: Send + Sync {
    /// How many actions may wait on it at once. They take none of this machine's job slots.
    fn in_flight(&self) -> usize;

    /// Called after the local cache has missed.
    fn look_up(&self, key: &Key) -> Result<Option<ActionOutput>, RemoteError>;

    /// Called after [`Self::look_up`] has missed. With `None`, the action is run here. The origin
    /// is a remote hit if the executor answered from its own cache.
    fn execute(
        &self,
        runner: &Runner,
        action: &Action,
        key: &Key,
    ) -> Result<Option<(ActionOutput, Origin)>, RemoteError>;

    /// Called after a run, here or there. Dropping the remote waits for the upload.
    fn store(&self, key: &Key, output: &ActionOutput);
}
