//! The error that the run-time library hands to programs.

use std::path::Path;
use std::{fmt, io};

use fatlink_image_format::words::is_control;

/// What went wrong, for a program to act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// There is code for the device, but the device lacks something that the kernel needs.
    Unsupported,
    /// No image holds code for the kernel that the device could load.
    NoImage,
    /// Only JIT is left, and `Fallback::Forbid` rules it out.
    FallbackForbidden,
    /// Several libraries use the name; pick one with `Selector::library`.
    Ambiguous,
    /// A name, index, size or setting is wrong.
    InvalidArgument,
    /// A file cannot be read, or is damaged.
    BadInput,
    /// A driver failed, or refused every image.
    Driver,
}

/// A failure, or the reason for a no. It prints as one line.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    kernel: Option<String>,
    device: Option<String>,
    unmet: Vec<String>,
}

/// A value, or an [`Error`].
pub type Result<T> = std::result::Result<T, Error>;

/// Names come from files, and must not break a line or steer a terminal.
pub fn printable(text: &str) -> String {
    text.replace(is_control, "\u{fffd}")
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = printable(&message.to_string());
        Self(Box::new(Details { kind, message, kernel: None, device: None, unmet: Vec::new() }))
    }

    #[doc(hidden)]
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    #[doc(hidden)]
    pub fn unreadable(path: &Path, cause: io::Error) -> Self {
        Self::new(ErrorKind::BadInput, format!("cannot read {}: {cause}", path.display()))
    }

    #[doc(hidden)]
    pub fn about(mut self, kernel: Option<&str>, device: Option<&str>) -> Self {
        self.0.kernel = kernel.map(str::to_owned);
        self.0.device = device.map(str::to_owned);
        self
    }

    #[doc(hidden)]
    pub fn with_unmet(mut self, unmet: Vec<String>) -> Self {
        self.0.unmet = unmet;
        self
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The kernel that was asked for, if any.
    pub fn kernel(&self) -> Option<&str> {
        self.0.kernel.as_deref()
    }

    /// The name of the device that was asked about, if any.
    pub fn device(&self) -> Option<&str> {
        self.0.device.as_deref()
    }

    /// For [`ErrorKind::Unsupported`], every requirement that the device does not meet, such as
    /// `aspect::fp16`.
    pub fn unmet_requirements(&self) -> impl Iterator<Item = &str> {
        self.0.unmet.iter().map(String::as_str)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {}

/// The readers of files give a chain of places that ends in the cause.
impl From<anyhow::Error> for Error {
    fn from(error: anyhow::Error) -> Self {
        Self::new(ErrorKind::BadInput, format!("{error:#}"))
    }
}
