//! A client of the Remote Execution API v2. Nothing here knows what a back end is.

mod action_cache;
mod batch;
mod blob;
mod byte_stream;
mod cas;
mod connection;
mod execution;
mod server;
mod throttle;

pub(crate) use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
pub(crate) use blob::{ActionBlobs, Blob, InputFile, OUTPUT};
pub use connection::channel;
pub(crate) use execution::CachePolicy;
pub(crate) use server::Server;

/// Each text continues a sentence that starts with the server's address.
#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum Fault {
    /// The server is unreachable, silent or unsuitable, so any further call would only cost time.
    #[error("{0}")]
    Down(String),
    /// The same holds for calls of this kind, as when they are not permitted.
    #[error("{0}")]
    Unusable(String),
    /// The server has more calls than it can take, and may take fewer.
    #[error("{0}")]
    Busy(String),
    /// One request went wrong, and others may succeed.
    #[error("{0}")]
    Refused(String),
    #[error("has lost a blob")]
    Missing,
    #[error("sent a blob that does not match its digest")]
    Damaged,
    #[error("interrupted")]
    Interrupted,
}

pub(crate) type Result<T> = std::result::Result<T, Fault>;
