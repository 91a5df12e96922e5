//! What a run wrote, and its form in the cache.

use std::os::unix::ffi::OsStrExt;

use indexmap::IndexSet;
use memchr::memmem;

use crate::{Blob, Names};

const MAX_MESSAGE_LINES: usize = 20;

/// What a successful run wrote.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ActionOutput {
    pub file: Blob,
    pub messages: Messages,
}

/// What a tool printed, with marks in place of the names of its files.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Messages {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

impl ActionOutput {
    /// The payload is stdout and stderr, each after its length as a u64, then the file.
    pub fn to_payload(&self) -> Vec<u8> {
        let mut payload = Vec::with_capacity(self.file.len() + 256);
        for text in [&self.messages.stdout, &self.messages.stderr] {
            payload.extend((text.len() as u64).to_le_bytes());
            payload.extend(text);
        }
        payload.extend_from_slice(&self.file);
        payload
    }

    pub fn from_payload(mut payload: Vec<u8>) -> Option<Self> {
        let (stdout, rest) = split_counted(&payload)?;
        let (stderr, file) = split_counted(rest)?;
        let messages = Messages { stdout: stdout.to_vec(), stderr: stderr.to_vec() };
        payload.drain(..payload.len() - file.len());
        Some(Self { file: payload.into(), messages })
    }

    /// Whether the file would be wrong for a run whose files have other names than `names`.
    pub fn embeds(&self, names: &Names) -> bool {
        names.all().any(|name| memmem::find(&self.file, name.as_os_str().as_bytes()).is_some())
    }
}

impl Messages {
    pub(crate) fn new(stdout: Vec<u8>, stderr: Vec<u8>, names: &Names) -> Self {
        let marks = marks(names);
        let mark = |text| marks.iter().fold(text, |text, (name, mark)| replace(text, name, mark));
        Self { stdout: mark(stdout), stderr: mark(stderr) }
    }

    /// Standard output and standard error, speaking of `names`.
    pub fn naming(&self, names: &Names) -> [Vec<u8>; 2] {
        let marks = marks(names);
        let name = |text| marks.iter().fold(text, |text, (name, mark)| replace(text, mark, name));
        [name(self.stdout.clone()), name(self.stderr.clone())]
    }

    /// The distinct lines that pass `filter`, each indented on a new line. `ocloc` says everything
    /// several times.
    pub(crate) fn indented(&self, names: &Names, filter: fn(&str) -> bool) -> String {
        let texts = self.naming(names).map(|text| String::from_utf8_lossy(&text).into_owned());
        let lines = texts.iter().flat_map(|text| text.lines());
        let lines: IndexSet<_> =
            lines.filter(|line| !line.trim().is_empty() && filter(line)).collect();
        let more = (lines.len() > MAX_MESSAGE_LINES).then_some("...");
        let shown = lines.into_iter().take(MAX_MESSAGE_LINES).chain(more);
        shown.flat_map(|line| ["\n  ", line]).collect()
    }
}

/// Each name with its mark. One name may be part of another, so the longest come first.
fn marks(names: &Names) -> Vec<(&[u8], Vec<u8>)> {
    let marks = (0..).map(|index| format!("\0\x01{}\0", "\x02".repeat(index)).into_bytes());
    let mut pairs: Vec<_> =
        names.all().map(|name| name.as_os_str().as_bytes()).zip(marks).collect();
    pairs.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
    pairs
}

fn split_counted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)
}

fn replace(text: Vec<u8>, from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(text.len());
    let mut done = 0;
    for at in memmem::find_iter(&text, from) {
        replaced.extend([&text[done..at], to].concat());
        done = at + from.len();
    }
    replaced.extend(&text[done..]);
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_payload_format_still_loads() {
        let payload = b"\x03\0\0\0\0\0\0\0\0\x01\0\x07\0\0\0\0\0\0\0in \0\x01\x02\0code";
        let output = ActionOutput::from_payload(payload.to_vec()).unwrap();
        let names = Names { inputs: vec!["a.spv".into()], output: "a.out".into() };
        assert_eq!(output.messages.naming(&names), ["a.out", "in a.spv"].map(Vec::from));
        assert_eq!((&*output.file, &*output.to_payload()), (&b"code"[..], &payload[..]));
    }
}
