//! The device link.
//!
//! Internal to fatlink: this interface may change in any release.

pub mod flags;

/// A mistake in a command line.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct UsageError(pub String);
