//! Shares back-end results between machines and runs back ends on a build farm, through Bazel's
//! Remote Execution API v2.
//!
//! | Module | Holds |
//! |---|---|
//! | `client` | The runner's [`fatlink_back_ends::Remote`]: what is asked, and what a fault leads to |
//! | `services` | The servers, and which of their services are given up for this link |
//! | `worker` | The command that a worker runs, which checks that its tool is ours |
//! | `protocol` | The calls themselves, with batches, streams and retries |
//! | `connection_test` | Tries each service once |
//!
//! Internal to fatlink: this interface may change in any release.

mod client;
mod connection_test;
mod protocol;
mod services;
mod settings;
pub mod worker;

pub use client::Client;
pub use connection_test::{Check, test_connection};
pub use protocol::channel;
pub use settings::{BadSetting, Settings};
