//! The commands that the compiler driver prints under `-###`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::UsageError;
use crate::flags::syntax::{expand_with, read_response_file};

const STOP_BEFORE_LINK: [&str; 6] = ["-c", "-S", "-E", "-M", "-MM", "-fsyntax-only"];
/// The starts of flags whose next word is for another tool. Only a bare `-Xs` is such a flag too.
const FOR_OTHER_TOOLS: &str =
    "-Xlinker -Xclang -Xsycl-target- -Xopenmp-target -Xdevice-post-link -Xspirv-translator -mllvm";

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
    /// All that is no job: those, and what it says of itself under `-v`.
    pub prose: Vec<u8>,
    pub has_error: bool,
}

impl Job {
    pub fn from_words(words: impl IntoIterator<Item = OsString>) -> Option<Self> {
        let mut words = words.into_iter();
        Some(Self { program: words.next()?.into(), arguments: words.collect() })
    }

    /// With its response files read. A pipe is an error and stays unread, as whoever runs the
    /// command next would find it empty.
    pub fn expanded(&self) -> Result<Self, UsageError> {
        let arguments = expand_with(&self.arguments, |path| {
            if fs::metadata(path)?.file_type().is_fifo() {
                return Err(io::Error::other("it is a pipe"));
            }
            read_response_file(path)
        })?;
        Ok(Self { program: self.program.clone(), arguments })
    }

    /// Whether a compiler's command stops before any host link.
    pub fn only_compiles(&self) -> bool {
        let mut words = self.arguments.iter();
        while let Some(word) = words.next() {
            if passes_on_next_word(word.as_bytes()) {
                words.next();
            } else if STOP_BEFORE_LINK.iter().any(|&flag| word == flag) {
                return true;
            }
        }
        false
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

    /// The file that a compiler's command writes, in any spelling. The linker's own flag wins.
    pub fn named_output(&self) -> PathBuf {
        let (mut own, mut linkers) = (Vec::new(), Vec::new());
        let mut words = self.arguments.iter().map(|word| word.as_bytes());
        while let Some(word) = words.next() {
            match linker_list(word) {
                Some(list) => linkers.extend(list),
                None if word == b"-Xlinker" => linkers.extend(words.next()),
                None if passes_on_next_word(word) => _ = words.next(),
                None => own.push(word),
            }
        }
        let last = |words: &[&[u8]]| {
            let name = words.iter().enumerate().rev().find_map(|(at, &word)| match word {
                b"-o" | b"--output" => words.get(at + 1).copied(),
                _ => word.strip_prefix(b"--output=").or(word.strip_prefix(b"-o")),
            });
            name.map(|name| PathBuf::from(OsStr::from_bytes(name)))
        };
        last(&linkers).or(last(&own)).unwrap_or("a.out".into())
    }

    /// The line that the driver prints for it under `-v`.
    pub fn verbose_line(&self) -> Vec<u8> {
        let mut line = [b" ", &*quote(self.program.as_os_str())].concat();
        for word in &self.arguments {
            let is_plain = !word.as_bytes().iter().any(|byte| b" \"\\$".contains(byte));
            line.push(b' ');
            line.extend(if is_plain { word.as_bytes().to_vec() } else { quote(word) });
        }
        line.push(b'\n');
        line
    }

    pub fn mentions(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_bytes();
        self.arguments
            .iter()
            .any(|argument| memchr::memmem::find(argument.as_bytes(), path).is_some())
    }
}

fn passes_on_next_word(flag: &[u8]) -> bool {
    flag == b"-Xs" || FOR_OTHER_TOOLS.split(' ').any(|start| flag.starts_with(start.as_bytes()))
}

/// The words of a `-Wl,` option.
pub fn linker_list(word: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    Some(word.strip_prefix(b"-Wl,")?.split(|&byte| byte == b','))
}

pub fn strip_prefix<'a>(word: &'a OsStr, prefix: &str) -> Option<&'a OsStr> {
    word.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes)
}

/// In the quotes that the driver writes, and that it reads in a response file.
pub fn quote(word: &OsStr) -> Vec<u8> {
    let mut text = vec![b'"'];
    for &byte in word.as_bytes() {
        if b"\"\\$".contains(&byte) {
            text.push(b'\\');
        }
        text.push(byte);
    }
    text.push(b'"');
    text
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
                continue;
            }
            listing.prose.extend(line);
            if ["warning: ", "remark: ", "note: "].into_iter().any(says) {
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
    if let Some(name) = name
        && path.is_absolute()
        && !path.exists()
    {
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
    fn the_output_is_found_in_each_spelling() {
        for (line, output) in [
            ("c++ a.o", "a.out"),
            ("c++ -o old -oapp a.o", "app"),
            ("c++ --output=app --offload-compress", "app"),
            ("c++ -Wl,-z,now,-o,app -o other", "app"),
            ("c++ -Xlinker --output -Xlinker app", "app"),
            ("c++ -o app -Xs -options -mllvm -opt-bisect-limit=1 -Xlinker -E", "app"),
        ] {
            let job = Job::from_words(line.split(' ').map(OsString::from)).unwrap();
            assert_eq!(job.named_output(), Path::new(output), "{line}");
            assert!(!job.only_compiles(), "{line}");
        }
    }

    #[test]
    fn a_job_that_is_not_read_to_its_end_is_an_error() {
        assert!(Listing::parse(b" \"/bin/ld\" bare\n").has_error);
        assert!(Listing::parse(b"icpx: error: no such file\n").has_error);
    }
}
