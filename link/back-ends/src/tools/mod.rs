//! What is known about each tool, behind one interface. A new tool is a new file and a new [`Kind`].

mod clang;
mod fatbinary;
pub mod lld;
pub mod llvm_link;
pub mod llvm_spirv;
pub mod ocloc;
mod offload_bundler;
mod opencl_aot;
mod ptxas;
mod request;
mod users_own;
mod whole;

use std::hash::{Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::{ffi::OsString, fmt};

use fatlink_tool_identity::{Installation, Libraries};

pub use request::Request;
pub(crate) use {
    clang::{to_amd_bitcode, to_ptx},
    fatbinary::arguments as fatbinary_arguments,
    lld::arguments as lld_arguments,
    offload_bundler::arguments as bundler_arguments,
    opencl_aot::arguments as opencl_aot_arguments,
    ptxas::arguments as ptxas_arguments,
    users_own::arguments as users_own_arguments,
};

use crate::{Action, Argument};

pub(crate) const FROM_DPCPP: &str = "it comes with DPC++ (conda-forge: dpcpp_linux-64)";
const FROM_CUDA: &str = "it is in the CUDA toolkit (conda-forge: cuda-nvcc-tools)";

pub(crate) trait BackEnd {
    fn name(&self) -> &'static str;

    /// Tells a user who lacks the tool where it comes from.
    fn source(&self) -> &'static str {
        FROM_DPCPP
    }

    fn input_name(&self) -> &'static str;

    fn cost(&self) -> Cost {
        Cost { time_per_byte: 1, base_memory: 64 << 20, memory_per_byte: 30 }
    }

    /// Whether the tool loads libraries that it is not linked with.
    fn libraries(&self) -> Libraries {
        Libraries::Linked
    }

    /// Adds what steers the tool at `program` and cannot be found by following its files.
    fn add_steering(&self, _installation: &mut Installation, _program: &Path) {}

    /// Adds what the tool does with `files` that its arguments name, beyond reading them.
    fn add_named_files(&self, _installation: &mut Installation, _files: &[PathBuf]) {}

    /// Files that the tool reads from the folder that it runs in.
    fn settings_in_working_folder(&self) -> &'static [&'static str] {
        &[]
    }

    /// What the output takes from the machine that builds it, by name.
    fn machine_facts(&self, _arguments: &[Argument]) -> Option<(String, String)> {
        None
    }

    /// The starts of the flags that make the tool read or write files that no entry can hold.
    fn uncacheable_flags(&self) -> &'static [&'static str] {
        &[]
    }

    /// One spelling for command lines that do the same.
    fn normalize(&self, arguments: Vec<Argument>) -> Vec<Argument> {
        arguments
    }

    /// The arguments to run with, where the inputs have a say in them.
    fn suited_to_inputs(&self, action: &Action) -> Vec<Argument> {
        action.command.arguments.clone()
    }

    /// Puts options for an OpenCL compiler among the user's `words`.
    fn add_build_options(&self, _words: &mut Vec<String>, _options: &str) {}

    /// The compiler driver's use of the tool, if it has a shim.
    fn recognise(&self, _words: &[OsString]) -> Option<Request> {
        None
    }

    /// Whether a line is a warning of this tool's that the user can do nothing about.
    fn is_chatter(&self, _line: &str) -> bool {
        false
    }

    /// What the user can do about a failure with these `messages`.
    fn advice(&self, _messages: &str) -> Option<&'static str> {
        None
    }

    /// Fails if `output` is only the start of what the tool writes.
    fn check_output(&self, action: &Action, output: &[u8]) -> Result<(), String>;
}

/// Guesses, from the size of the input.
pub(crate) struct Cost {
    /// Relative to `llvm-spirv`.
    pub time_per_byte: u64,
    pub base_memory: u64,
    pub memory_per_byte: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    LlvmSpirv,
    Ocloc,
    OpenclAot,
    Ptxas,
    Fatbinary,
    Clang,
    Lld,
    LlvmLink,
    OffloadBundler,
    /// Any other program, such as one that a device configuration names.
    UsersOwn,
}

impl Kind {
    /// Those that have a name.
    pub const ALL: [Self; 9] = [
        Self::LlvmSpirv,
        Self::Ocloc,
        Self::OpenclAot,
        Self::Ptxas,
        Self::Fatbinary,
        Self::Clang,
        Self::Lld,
        Self::LlvmLink,
        Self::OffloadBundler,
    ];
    /// Those that the driver takes from the shims folder.
    pub const WITH_SHIM: [Self; 3] = [Self::LlvmSpirv, Self::Ocloc, Self::OpenclAot];

    /// By the program's name, which may end in a version, as `clang-21` does.
    pub fn of(program: &Path) -> Self {
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        let is_version = |rest: &str| {
            rest.is_empty() || rest.starts_with('-') && rest[1..].starts_with(char::is_numeric)
        };
        let is_named = |kind: &Self| name.strip_prefix(kind.name()).is_some_and(is_version);
        Self::ALL.into_iter().find(is_named).unwrap_or(Self::UsersOwn)
    }

    pub fn name(self) -> &'static str {
        self.back_end().name()
    }

    /// `None` unless `words` are the compiler driver's use of a tool that has a shim.
    pub fn recognise(self, words: &[OsString]) -> Option<Request> {
        self.back_end().recognise(words)
    }

    pub(crate) fn is_from_cuda(self) -> bool {
        self.back_end().source() == FROM_CUDA
    }

    pub(crate) fn back_end(self) -> &'static dyn BackEnd {
        match self {
            Self::LlvmSpirv => &llvm_spirv::LlvmSpirv,
            Self::Ocloc => &ocloc::Ocloc,
            Self::OpenclAot => &opencl_aot::OpenclAot,
            Self::Ptxas => &ptxas::Ptxas,
            Self::Fatbinary => &fatbinary::Fatbinary,
            Self::Clang => &clang::Clang,
            Self::Lld => &lld::Lld,
            Self::LlvmLink => &llvm_link::LlvmLink,
            Self::OffloadBundler => &offload_bundler::OffloadBundler,
            Self::UsersOwn => &users_own::UsersOwn,
        }
    }
}

/// A program. Its files are looked at when a key first needs them, once for all of its clones.
#[derive(Clone)]
pub struct Tool {
    path: Arc<Path>,
    kind: Kind,
    installation: Arc<OnceLock<Installation>>,
}

impl Tool {
    /// `path` is absolute. [`crate::Toolchain`] finds a tool by its name.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        Self { kind: Kind::of(&path), path: path.into(), installation: Arc::default() }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    pub fn name(&self) -> String {
        self.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
    }

    pub(crate) fn installation(&self) -> &Installation {
        self.installation.get_or_init(|| {
            let (mut installation, back_end) = (Installation::default(), self.kind.back_end());
            installation.add_program(&self.path, back_end.libraries());
            let real = self.path.canonicalize().unwrap_or_else(|_| self.path.to_path_buf());
            back_end.add_steering(&mut installation, &real);
            installation
        })
    }
}

impl PartialEq for Tool {
    fn eq(&self, other: &Self) -> bool {
        self.path == other.path
    }
}

impl Eq for Tool {}

impl Hash for Tool {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.path.hash(state);
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.path.fmt(out)
    }
}
