//! The two ways in which a command fails, which have different exit statuses.
//!
//! Neither type is a `std::error::Error`, so a mistake in usage cannot end up among other errors.

/// A mistake in a command line.
#[derive(Debug)]
pub struct UsageError(pub String);

#[derive(Debug)]
pub enum Error {
    Usage(UsageError),
    Failed(anyhow::Error),
}

impl From<UsageError> for Error {
    fn from(mistake: UsageError) -> Self {
        Self::Usage(mistake)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
