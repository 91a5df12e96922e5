pub type Result<T> = std::result::Result<T, Error>;

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    #[error("the file is empty")]
    Empty,
    #[error("not LLVM bitcode")]
    NotBitcode,
    #[error("damaged bitcode at byte {offset}: {cause}")]
    Damaged { offset: usize, cause: &'static str },
    /// Perhaps valid, but outside what this crate knows. It never guesses.
    #[error("{0}")]
    Unsupported(Box<str>),
}

impl Error {
    #[cold]
    pub(crate) fn damaged(cause: &'static str) -> Self {
        Self::Damaged { offset: 0, cause }
    }

    #[cold]
    pub(crate) fn unsupported(what: impl Into<Box<str>>) -> Self {
        Self::Unsupported(what.into())
    }

    /// Only the reader's outermost call knows the position; everything below leaves it out.
    pub(crate) fn at(self, offset: usize) -> Self {
        match self {
            Self::Damaged { cause, .. } => Self::Damaged { offset, cause },
            Self::Unsupported(what) => Self::unsupported(format!("{what} at byte {offset}")),
            other => other,
        }
    }
}
