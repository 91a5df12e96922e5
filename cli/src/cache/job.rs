//! One run of a back end, described without the names of its files, and its result in the cache.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use fatlink_store::{Key, KeyBuilder, Store};
use memchr::memmem;

use super::tool::{self, Tool};
use crate::stock;

/// A file that a job reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Slot {
    Input(usize),
    Output,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Argument {
    Text(OsString),
    /// The file's name, after a prefix such as `-o=`.
    File(String, Slot),
}

impl Argument {
    pub fn text(text: impl AsRef<OsStr>) -> Self {
        Self::Text(text.as_ref().to_owned())
    }

    pub fn file(slot: Slot) -> Self {
        Self::File(String::new(), slot)
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => text.to_str(),
            _ => None,
        }
    }
}

pub struct Job<'a> {
    pub tool: &'a Tool,
    pub arguments: &'a [Argument],
    pub inputs: &'a [&'a [u8]],
}

/// Where one run has its files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Names {
    pub inputs: Vec<PathBuf>,
    pub output: PathBuf,
}

/// What a successful run wrote.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Product {
    pub output: Vec<u8>,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Names {
    fn of(&self, slot: Slot) -> &Path {
        match slot {
            Slot::Input(index) => &self.inputs[index],
            Slot::Output => &self.output,
        }
    }

    /// Each name with what stands for it in stored messages. One name may be part of another, so
    /// the longest come first.
    fn stand_ins(&self) -> Vec<(&[u8], Vec<u8>)> {
        let names = [&self.output].into_iter().chain(&self.inputs);
        let marks = (0..).map(|index| format!("\0\x01{}\0", "\x02".repeat(index)).into_bytes());
        let mut pairs: Vec<_> = names.map(|name| name.as_os_str().as_bytes()).zip(marks).collect();
        pairs.sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        pairs
    }

    fn appear_in(&self, bytes: &[u8]) -> bool {
        let mut names =
            self.inputs.iter().chain([&self.output]).filter_map(|path| path.file_name());
        names.any(|name| memmem::find(bytes, name.as_bytes()).is_some())
    }
}

impl Job<'_> {
    /// `None` if the result must not be cached.
    pub fn key(&self) -> Option<Key> {
        let mut key = KeyBuilder::new("back end 1");
        key.add(self.tool.identity?.to_string());
        for argument in self.arguments {
            match argument {
                Argument::Text(text) if tool::is_uncacheable(text) => return None,
                Argument::Text(text) => self.tool.folder.add_text(key.add("text"), text),
                Argument::File(prefix, Slot::Output) => {
                    key.add("output").add(prefix);
                }
                Argument::File(prefix, Slot::Input(index)) => {
                    key.add("input").add(prefix).add(self.inputs[*index]);
                }
            }
        }
        Some(key.finish())
    }

    pub fn spell(&self, names: &Names) -> Vec<OsString> {
        let spell = |argument: &Argument| match argument {
            Argument::Text(text) => text.clone(),
            Argument::File(prefix, slot) => {
                [prefix.as_ref(), names.of(*slot).as_os_str()].into_iter().collect()
            }
        };
        self.arguments.iter().map(spell).collect()
    }

    /// A command whose messages are captured, and whose process dies with the calling thread.
    pub fn command(&self, names: &Names) -> Command {
        let mut command = stock::command(&self.tool.path);
        command.args(self.spell(names));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // SAFETY: between fork and exec this makes one system call, which touches no memory.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
                Ok(())
            })
        };
        command
    }
}

impl Product {
    /// The stored result, with its messages speaking of `names`.
    pub fn load(store: &Store, key: &Key, names: &Names) -> Option<Self> {
        let payload = store.get(key)?;
        let (stdout, rest) = split_counted(&payload)?;
        let (stderr, output) = split_counted(rest)?;
        let restore = |text: &[u8]| {
            let pairs = names.stand_ins();
            pairs.iter().fold(text.to_vec(), |text, (name, mark)| replace(&text, mark, name))
        };
        Some(Self { output: output.to_vec(), stdout: restore(stdout), stderr: restore(stderr) })
    }

    /// Whether the output would be wrong for a run whose files have other names.
    pub fn embeds(&self, names: &Names) -> bool {
        names.appear_in(&self.output)
    }

    /// The payload is stdout and stderr, each after its length as a u64, then the output.
    pub fn save(&self, store: &Store, key: &Key, names: &Names) {
        let pairs = names.stand_ins();
        let mut payload = Vec::with_capacity(self.output.len() + 256);
        for text in [&self.stdout, &self.stderr] {
            let text =
                pairs.iter().fold(text.clone(), |text, (name, mark)| replace(&text, name, mark));
            payload.extend((text.len() as u64).to_le_bytes());
            payload.extend(text);
        }
        payload.extend(&self.output);
        store.put(key, &payload);
    }
}

fn split_counted(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(usize::try_from(u64::from_le_bytes(*length)).ok()?)
}

fn replace(text: &[u8], from: &[u8], to: &[u8]) -> Vec<u8> {
    let mut replaced = Vec::with_capacity(text.len());
    let mut done = 0;
    for at in memmem::find_iter(text, from) {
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
        let folder = tempfile::tempdir().unwrap();
        let (store, key) = (Store::new(folder.path(), 1 << 20), KeyBuilder::new("test").finish());
        store.put(&key, b"\x03\0\0\0\0\0\0\0\0\x01\0\x07\0\0\0\0\0\0\0in \0\x01\x02\0code");
        let names = Names { inputs: vec!["a.spv".into()], output: "a.out".into() };
        let [output, stdout, stderr] = ["code", "a.out", "in a.spv"].map(Vec::from);
        assert_eq!(Product::load(&store, &key, &names), Some(Product { output, stdout, stderr }));
    }
}
