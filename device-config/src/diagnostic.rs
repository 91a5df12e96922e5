//! Errors and warnings that point into a configuration file.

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

/// The candidate that `typed` most likely meant: `pvc` finds `intel_gpu_pvc`, as `intel_gpu_pcv` does.
pub(crate) fn nearest<'a>(
    typed: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    const COMPARED_CHARACTERS: usize = 80;
    let typed: String = typed.to_ascii_lowercase().chars().take(COMPARED_CHARACTERS).collect();
    let distance = |candidate: &&str| {
        let whole = strsim::osa_distance(&typed, candidate);
        let tails = candidate.match_indices(['_', '-']).map(|(at, _)| &candidate[at + 1..]);
        let tail = tails.map(|tail| strsim::osa_distance(&typed, tail)).min();
        // A tail counts only when it is close: short words are a few edits from anything.
        let tail = tail.filter(|&edits| edits * 3 <= typed.len());
        let shared = typed.bytes().zip(candidate.bytes()).take_while(|(a, b)| a == b).count();
        // Of two that are as near, swapped letters are the likelier slip.
        let foreign = candidate.chars().any(|letter| !typed.contains(letter));
        (tail.map_or(whole, |tail| tail.min(whole)), foreign, std::cmp::Reverse(shared))
    };
    candidates.into_iter().min_by_key(distance)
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
