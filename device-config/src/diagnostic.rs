//! Errors and warnings that point into a configuration file.

use fatlink_image_format::words::nearest;

/// Both count from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    pub const START: Self = Self { line: 1, column: 1 };

    pub fn problem(self, message: impl Into<String>) -> Problem {
        Problem { place: self, message: message.into() }
    }
}

/// A diagnostic whose file the caller knows.
#[derive(Debug)]
pub(crate) struct Problem {
    place: Place,
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Problem>;

impl Problem {
    pub fn in_file(self, file: &str) -> Diagnostic {
        let Place { line, column } = self.place;
        // Messages quote the file's text, and must stay on one harmless line.
        let message = self.message.replace(char::is_control, " ");
        Diagnostic { file: file.to_owned(), line, column, message }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{file}:{line}:{column}: {message}")]
pub struct Diagnostic {
    pub file: String,
    pub line: usize,
    pub column: usize,
    pub message: String,
}

/// ``unknown aspect `fp46`; did you mean `fp64`?``
pub(crate) fn unknown<'a>(
    kind: &str,
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> String {
    let hint = nearest(typed, candidates).map(|name| format!("; did you mean `{name}`?"));
    format!("unknown {kind} `{typed}`{}", hint.unwrap_or_default())
}
