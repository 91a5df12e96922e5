//! One run of a tool, described without the places of its files.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use fatlink_store::{Key, KeyBuilder};
use memchr::memmem;

use crate::ocloc::DeviceList;
use crate::{Folder, Runner, Tool};

const OUTPUT_NAME: &str = "image.out";

#[derive(Clone, Debug)]
pub struct Action {
    pub command: CommandLine,
    pub inputs: Vec<Blob>,
    /// Such as "kernel Scale for intel_gpu_pvc". It is not in the key. A miss is explained best if
    /// the next build gives the same work the same label.
    pub label: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct CommandLine {
    pub tool: Tool,
    pub arguments: Vec<Argument>,
    /// What the tool finds a single input called.
    pub input_name: String,
    pub folder: Folder,
}

/// A file that an action reads or writes.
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

/// The files of one run.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Names {
    pub inputs: Vec<PathBuf>,
    pub output: PathBuf,
}

#[derive(Debug, thiserror::Error)]
#[error("{tool} is given {} in a way that fatlink does not know", file.display())]
pub struct NotUnderstood {
    tool: String,
    file: PathBuf,
}

impl Action {
    pub fn names(&self) -> Names {
        let inputs = match self.inputs.len() {
            1 => vec![self.command.input_name.as_str().into()],
            count => (1..=count).map(|number| format!("input-{number}").into()).collect(),
        };
        Names { inputs, output: OUTPUT_NAME.into() }
    }

    /// Fails, saying what is missing, if `file` is only the start of what the tool writes.
    pub fn check_output(&self, file: &[u8]) -> Result<(), String> {
        if file.is_empty() {
            return Err("it is empty".into());
        }
        self.command.tool.kind().back_end().check_output(self, file)
    }
}

impl CommandLine {
    /// Gives the OpenCL compiler behind the tool one more option, if it has one and lacks that.
    pub fn add_build_option(&mut self, option: &str) {
        let words: Option<Vec<_>> = self.arguments.iter().map(Argument::pattern).collect();
        if let Some(mut words) = words.filter(|all| !all.iter().any(|word| word.contains(option))) {
            let back_end = self.tool.kind().back_end();
            back_end.add_build_options(&mut words, option);
            self.arguments =
                back_end.normalize(words.iter().map(|word| Argument::from_pattern(word)).collect());
        }
    }

    /// Puts `arguments` into the tool's usual spelling, so that equal work gets one key.
    pub fn new(tool: Tool, arguments: Vec<Argument>, folder: Folder) -> Self {
        let back_end = tool.kind().back_end();
        let (arguments, input_name) = (back_end.normalize(arguments), back_end.input_name().into());
        Self { tool, arguments, input_name, folder }
    }

    /// From the words after the program's name in a line of `icpx -###`, where `names` are the
    /// files that the action is to read and write. Any other file that the words name stays where
    /// it is, and is in the key by its contents.
    pub fn from_driver(
        tool: Tool,
        words: &[impl AsRef<OsStr>],
        names: &Names,
    ) -> Result<Self, NotUnderstood> {
        let inputs =
            names.inputs.iter().enumerate().map(|(index, name)| (name, Slot::Input(index)));
        let files: Vec<_> = inputs.chain([(&names.output, Slot::Output)]).collect();
        let argument = |word: &OsStr| {
            let file = |&(name, slot): &(&PathBuf, Slot)| {
                let prefix = word.as_bytes().strip_suffix(name.as_os_str().as_bytes())?;
                let is_whole = matches!(prefix, [] | [.., b'=' | b','] | b"-o");
                if is_whole {
                    Some(Argument::File(str::from_utf8(prefix).ok()?.into(), slot))
                } else {
                    None
                }
            };
            files.iter().find_map(file).unwrap_or_else(|| Argument::text(word))
        };
        let arguments = words.iter().map(|word| argument(word.as_ref())).collect();
        let command = Self::new(tool, arguments, Folder::Current);
        for (name, slot) in files {
            let is_named =
                |argument: &Argument| matches!(argument, Argument::File(_, own) if *own == slot);
            let holds_name = |argument: &Argument| {
                name.is_absolute()
                    && memmem::find(argument.bytes(), name.as_os_str().as_bytes()).is_some()
            };
            if !command.arguments.iter().any(is_named) || command.arguments.iter().any(holds_name) {
                return Err(NotUnderstood { tool: command.tool.name(), file: name.clone() });
            }
        }
        Ok(command)
    }

    /// The same work in the spelling that only the tool can tell, such as a GPU's IP version for
    /// its name. Whoever asks for the work then finds it under one key.
    pub fn settled(self, runner: &Runner) -> Self {
        let list = runner.caches().then(|| DeviceList::of(runner, &self)).flatten();
        let only = list.filter(|list| !list.is_archive()).and_then(|mut list| list.builds.pop());
        only.map_or(self, |build| build.command)
    }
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

    pub fn is(&self, text: &str) -> bool {
        self.as_text() == Some(text)
    }

    pub fn spell(&self, names: &Names) -> OsString {
        match self {
            Self::Text(text) => text.clone(),
            Self::File(prefix, slot) => {
                [prefix.as_ref(), names.of(*slot).as_os_str()].into_iter().collect()
            }
        }
    }

    /// A word that may end in `{input}`, `{second}` or `{output}`.
    pub(crate) fn from_pattern(word: &str) -> Self {
        let slots =
            [("{output}", Slot::Output), ("{input}", Slot::Input(0)), ("{second}", Slot::Input(1))];
        let file = |(name, slot)| Some(Self::File(word.strip_suffix(name)?.to_owned(), slot));
        slots.into_iter().find_map(file).unwrap_or_else(|| Self::text(word))
    }

    fn pattern(&self) -> Option<String> {
        match self {
            Self::Text(text) => text.to_str().map(str::to_owned),
            Self::File(prefix, Slot::Output) => Some(format!("{prefix}{{output}}")),
            Self::File(prefix, Slot::Input(0)) => Some(format!("{prefix}{{input}}")),
            Self::File(..) => None,
        }
    }

    /// Such words, with spaces between them.
    pub(crate) fn line(pattern: &str) -> Vec<Self> {
        pattern.split_whitespace().map(Self::from_pattern).collect()
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Text(text) => text.as_bytes(),
            Self::File(prefix, _) => prefix.as_bytes(),
        }
    }
}

impl Names {
    pub fn all(&self) -> impl Iterator<Item = &Path> {
        [&self.output].into_iter().chain(&self.inputs).map(PathBuf::as_path)
    }

    pub(crate) fn within(&self, folder: &Path) -> Self {
        let inputs = self.inputs.iter().map(|name| folder.join(name)).collect();
        Self { inputs, output: folder.join(&self.output) }
    }

    fn of(&self, slot: Slot) -> &Path {
        match slot {
            Slot::Input(index) => &self.inputs[index],
            Slot::Output => &self.output,
        }
    }
}

/// Bytes that are cheap to clone, and are hashed at most once.
#[derive(Clone)]
pub struct Blob(Arc<Hashed<dyn AsRef<[u8]> + Send + Sync>>);

struct Hashed<T: ?Sized> {
    digest: OnceLock<Key>,
    bytes: T,
}

impl Blob {
    pub fn new(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Self {
        Self(Arc::new(Hashed { digest: OnceLock::new(), bytes }))
    }

    pub fn digest(&self) -> Key {
        *self.0.digest.get_or_init(|| KeyBuilder::new("blob 1").add(&**self).finish())
    }
}

impl From<Vec<u8>> for Blob {
    fn from(bytes: Vec<u8>) -> Self {
        Self::new(bytes)
    }
}

impl Deref for Blob {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.bytes.as_ref()
    }
}

impl AsRef<[u8]> for Blob {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Blob {}

impl Hash for Blob {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest().hash(state);
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} bytes", self.len())
    }
}
