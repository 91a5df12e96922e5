//! The commands that the compiler driver prints under `-###`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Job {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

/// What the driver printed.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Listing {
    pub jobs: Vec<Job>,
    /// Its own warnings and remarks, as it would have printed them in a real run.
    pub diagnostics: Vec<u8>,
    pub has_error: bool,
}

impl Job {
    pub fn from_words(words: impl IntoIterator<Item = OsString>) -> Option<Self> {
        let mut words = words.into_iter();
        Some(Self { program: words.next()?.into(), arguments: words.collect() })
    }

    pub fn name(&self) -> &str {
        self.program.file_name().and_then(OsStr::to_str).unwrap_or_default()
    }

    pub fn has(&self, word: &str) -> bool {
        self.arguments.iter().any(|argument| argument == word)
    }

    /// What follows `prefix` in each argument that starts with it.
    pub fn values<'a>(&'a self, prefix: &'a str) -> impl Iterator<Item = &'a OsStr> {
        self.arguments.iter().filter_map(move |argument| strip_prefix(argument, prefix))
    }

    /// The position of the argument after the last `-o`.
    pub fn output_position(&self) -> Option<usize> {
        let flag = self.arguments.iter().rposition(|argument| argument == "-o")?;
        (flag + 1 < self.arguments.len()).then_some(flag + 1)
    }

    pub fn output(&self) -> Option<&Path> {
        Some(self.arguments[self.output_position()?].as_ref())
    }

    pub fn mentions(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_bytes();
        self.arguments.iter().any(|it| memchr::memmem::find(it.as_bytes(), path).is_some())
    }
}

pub fn strip_prefix<'a>(word: &'a OsStr, prefix: &str) -> Option<&'a OsStr> {
    word.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes)
}

impl Listing {
    /// A job is a line of words that each follow a space and stand in quotes, where a backslash
    /// escapes. A word may hold a line break.
    pub fn parse(mut text: &[u8]) -> Self {
        let mut listing = Self::default();
        while !text.is_empty() {
            let mut words = Vec::new();
            while let Some((word, rest)) = text.strip_prefix(b" \"").and_then(quoted) {
                words.push(word);
                text = rest;
            }
            let line = text.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
            text = &text[line.len()..];
            let says = |level: &str| memchr::memmem::find(line, level.as_bytes()).is_some();
            // The driver also shows the commands that it ran to make its plan, with bare words.
            if line.trim_ascii().is_empty() {
                listing.has_error |= words.iter_mut().any(|word| find_libspirv(word).is_none());
                listing.jobs.extend(Job::from_words(words));
            } else if ["warning: ", "remark: ", "note: "].into_iter().any(says) {
                listing.diagnostics.extend(line);
            } else {
                listing.has_error |= says("error: ") || !words.is_empty();
            }
        }
        listing
    }
}

/// Under `-###` the driver names the first place where libspirv may be, without looking. `None` if
/// `word` is such a name, and the library is not above that place either.
fn find_libspirv(word: &mut OsString) -> Option<()> {
    let path = Path::new(word);
    let name = path.file_name().filter(|name| name.to_string_lossy().contains("libspirv-"));
    if let Some(name) = name.filter(|_| path.is_absolute() && !path.exists()) {
        let places =
            |root: &Path| ["lib/clc", "share/clc"].map(|folder| root.join(folder).join(name));
        *word = path.ancestors().flat_map(places).find(|place| place.exists())?.into();
    }
    Some(())
}

/// The word up to the closing quote, and what follows that.
fn quoted(text: &[u8]) -> Option<(OsString, &[u8])> {
    let (mut word, mut bytes) = (Vec::new(), text.iter());
    loop {
        match *bytes.next()? {
            b'"' => return Some((OsString::from_vec(word), bytes.as_slice())),
            b'\\' => word.push(*bytes.next()?),
            byte => word.push(byte),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_keep_their_words_and_the_banner_is_dropped() {
        let text = "Target: x86_64\n\"/bin/bundler\" -list \nicpx: warning: unused\n \
                    \"/bin/ld\" \"-o\" \"a \\\"b\\$\\\\\nc\" \"\"\n";
        let listing = Listing::parse(text.as_bytes());
        let words = ["/bin/ld", "-o", "a \"b$\\\nc", ""].map(OsString::from);
        assert_eq!(listing.jobs, Vec::from_iter(Job::from_words(words)));
        assert_eq!(listing.diagnostics, b"icpx: warning: unused\n");
        assert!(!listing.has_error);
    }

    #[test]
    fn a_job_that_is_not_read_to_its_end_is_an_error() {
        assert!(Listing::parse(b" \"/bin/ld\" bare\n").has_error);
        assert!(Listing::parse(b"icpx: error: no such file\n").has_error);
    }
}
