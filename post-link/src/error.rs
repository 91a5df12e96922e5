#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Bitcode(fatlink_bitcode::Error),
    /// The input is not wrong, but only the stock tool can process it. Reads on from a file name.
    #[error("{0}")]
    HandOver(String),
    #[error("the value for specialization constant {name} has {given} bytes, not {expected}")]
    BakedSize { name: String, given: usize, expected: usize },
}

impl From<fatlink_bitcode::Error> for Error {
    fn from(error: fatlink_bitcode::Error) -> Self {
        match error {
            fatlink_bitcode::Error::Unsupported(what) => Self::HandOver(format!("holds {what}")),
            other => Self::Bitcode(other),
        }
    }
}
