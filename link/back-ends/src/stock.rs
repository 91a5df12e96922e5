//! Finding the toolchain's own tools, and handing work over to them.

use std::ffi::OsString;
use std::fmt::Display;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use object::{Object, elf};

use fatlink_tool_identity::paths_in;

use crate::Kind;
use crate::process::{Process, ancestors};

pub(crate) const STOCK_DIR: &str = "FATLINK_STOCK_DIR";
/// The tools that fatlink processes above this one are waiting for. A script that leads back to
/// fatlink is thus started once, not for ever.
const CALLERS: &str = "FATLINK_INTERNAL_CALLERS";
/// These must match the compiler exactly, so a wrong `FATLINK_STOCK_DIR` is not passed over.
pub const REPLACED_TOOLS: [&str; 3] =
    ["sycl-post-link", "clang-offload-wrapper", "clang-linker-wrapper"];
const COMPILERS: [&str; 5] = ["icpx", "icx", "dpcpp", "clang", "llvm-foreach"];
const MAX_ANCESTORS: usize = 4;

/// Work that fatlink leaves to a stock tool.
pub struct HandOver {
    pub command: Command,
    /// For the user: why, and to which tool.
    pub note: String,
}

/// Looks in `FATLINK_STOCK_DIR`, beside the calling compiler, beside `icpx`, then on `PATH`.
/// The result is never fatlink.
pub fn find(tool: &str) -> Result<PathBuf> {
    let callers = callers();
    let is_stock = |path: &PathBuf| {
        is_executable(path)
            && !is_fatlink(path)
            && fs::canonicalize(path).is_ok_and(|real| !callers.contains(&real))
    };
    let beside = |folder: PathBuf| tool_folders(folder).map(|own| own.join(tool)).find(is_stock);

    if let Some(folder) = env::var_os(STOCK_DIR).filter(|folder| !folder.is_empty()) {
        match beside(std::path::absolute(&folder)?) {
            Some(found) => return Ok(found),
            None if REPLACED_TOOLS.contains(&tool) => bail!(
                "cannot find the stock {tool} in {} ({STOCK_DIR}); name DPC++'s bin/compiler folder",
                folder.display()
            ),
            None => {}
        }
    }
    // The calling compiler would take from PATH what it lacks, not from another compiler.
    let beside_icpx = || beside(compiler_on_path()?);
    let from_path = || on_path(tool).find(is_stock);
    let found = match calling_compiler() {
        Some(folder) => beside(folder).or_else(from_path).or_else(beside_icpx),
        None => beside_icpx().or_else(from_path),
    };
    found.with_context(|| format!("cannot find the stock {tool}; {}", how_to_get(tool)))
}

/// The program of one of the driver's jobs or, if that is a shim, the tool that it stands for.
pub fn in_place_of(program: &Path) -> Result<PathBuf> {
    match program.file_name() {
        Some(name) if program.is_symlink() && is_fatlink(program) => find(&name.to_string_lossy()),
        _ => Ok(program.to_owned()),
    }
}

/// A command for a tool that [`find`] returned.
pub fn command(tool: &Path) -> Command {
    let mut command = Command::new(tool);
    if let Ok(chain) = env::join_paths(callers().into_iter().chain(fs::canonicalize(tool))) {
        command.env(CALLERS, chain);
    }
    command
}

/// Fails under `FATLINK_HANDOVER=never`. `reason` is such as "app.bc uses ESIMD".
pub fn hand_over(tool: &str, reason: impl Display) -> Result<HandOver> {
    if !allows_hand_over() {
        bail!("{reason}; that needs the stock {tool}, and FATLINK_HANDOVER=never forbids it");
    }
    let command = command(&find(tool).with_context(|| reason.to_string())?);
    Ok(HandOver { command, note: format!("{reason}; handing over to the stock {tool}") })
}

pub fn allows_hand_over() -> bool {
    env::var_os("FATLINK_HANDOVER").is_none_or(|policy| policy != "never")
}

fn how_to_get(tool: &str) -> String {
    let source = match REPLACED_TOOLS.contains(&tool) {
        true => crate::tools::FROM_DPCPP,
        false => Kind::of(tool.as_ref()).back_end().source(),
    };
    format!("{source}; put it on PATH, or name its folder in {STOCK_DIR}")
}

fn callers() -> Vec<PathBuf> {
    paths_in(CALLERS)
}

/// DPC++ spreads its tools over `bin` and `bin/compiler`.
fn tool_folders(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let other = match folder.parent() {
        Some(bin) if folder.ends_with("compiler") => bin.to_owned(),
        _ => folder.join("compiler"),
    };
    [folder, other].into_iter()
}

fn on_path(program: &str) -> impl Iterator<Item = PathBuf> {
    paths_in("PATH")
        .into_iter()
        .filter_map(move |folder| std::path::absolute(folder.join(program)).ok())
}

fn compiler_on_path() -> Option<PathBuf> {
    Some(fs::canonicalize(driver_on_path("icpx")?).ok()?.parent()?.to_owned())
}

/// The first real compiler called `name` on `PATH`. A cache or a script may stand before it.
pub fn driver_on_path(name: &str) -> Option<PathBuf> {
    on_path(name).find(|path| Program::of(path) != Program::Other)
}

/// What the first word of a command is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    /// A compiler driver with DPC++'s tools beside it. Only this is safe to ask for its plan.
    SyclDriver,
    /// A clang that links no SYCL.
    PlainDriver,
    /// It may be a wrapper that starts a driver, and does whatever it likes when it is asked.
    Other,
}

impl Program {
    /// A bare name is looked for on `PATH`.
    pub fn of(program: &Path) -> Self {
        let path = match program.to_str().filter(|name| !name.contains('/')) {
            Some(name) => on_path(name).find(|path| is_executable(path)),
            None => Some(program.to_owned()),
        };
        let is_driver = |real: &PathBuf| {
            is_compiler(real)
                && fatlink_files::read(real).is_ok_and(|bytes| bytes.starts_with(&elf::ELFMAG))
        };
        let Some(real) = path.and_then(|path| fs::canonicalize(path).ok()).filter(is_driver) else {
            return Self::Other;
        };
        let mut folders = tool_folders(real.with_file_name(""));
        match folders.any(|folder| folder.join(REPLACED_TOOLS[0]).exists()) {
            true => Self::SyclDriver,
            false => Self::PlainDriver,
        }
    }
}

/// The compiler processes above this one, nearest first, each with its program.
fn calling_compilers() -> impl Iterator<Item = (Process, PathBuf)> {
    let with_program = |process: Process| process.program().map(|program| (process, program));
    ancestors().take(MAX_ANCESTORS).filter_map(with_program).filter(|(_, path)| is_compiler(path))
}

/// The folder of the compiler that started this process.
pub fn calling_compiler() -> Option<PathBuf> {
    Some(calling_compilers().next()?.1.parent()?.to_owned())
}

/// The compiler driver that started this process, perhaps through `llvm-foreach`.
pub(crate) fn calling_driver() -> Option<Process> {
    Some(calling_compilers().find(|(_, path)| !path.ends_with("llvm-foreach"))?.0)
}

/// The arguments of that driver.
pub fn calling_arguments() -> Option<Vec<OsString>> {
    calling_driver()?.arguments()
}

fn is_compiler(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_variant = |rest: &str| rest.is_empty() || rest.starts_with(['-', '+']);
    COMPILERS.iter().any(|compiler| name.strip_prefix(compiler).is_some_and(is_variant))
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|facts| facts.is_file() && facts.permissions().mode() & 0o111 != 0)
}

/// The `fatlink` binary carries this note.
pub(crate) fn is_fatlink(path: &Path) -> bool {
    let is_marked = |bytes: &[u8]| {
        object::File::parse(bytes).is_ok_and(|elf| elf.section_by_name(".note.fatlink").is_some())
    };
    fatlink_files::read(path).is_ok_and(|bytes| is_marked(&bytes))
}
