//! Finding the toolchain's own tools, and handing work over to them.

use std::fmt::Display;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, iter};

use anyhow::{Context, Result, bail};
use object::Object;

use crate::{console, files};

const STOCK_DIR: &str = "FATLINK_STOCK_DIR";
/// The tools that fatlink processes above this one are waiting for. A script that leads back to
/// fatlink is thus started once, not for ever.
const CALLERS: &str = "FATLINK_INTERNAL_CALLERS";
/// These must match the compiler exactly, so a wrong `FATLINK_STOCK_DIR` is not passed over.
pub const REPLACED_TOOLS: [&str; 2] = ["sycl-post-link", "clang-offload-wrapper"];
const COMPILERS: [&str; 5] = ["icpx", "icx", "dpcpp", "clang", "llvm-foreach"];
const MAX_ANCESTORS: usize = 4;

/// An ELF note by which every copy and release of fatlink knows the others. Stripping keeps it.
#[used]
#[unsafe(link_section = ".note.fatlink")]
static MARK: [u32; 5] = [8, 0, 1, u32::from_ne_bytes(*b"fatl"), u32::from_ne_bytes(*b"ink\0")];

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

/// A command for a tool that [`find`] returned.
pub fn command(tool: &Path) -> Command {
    let mut command = Command::new(tool);
    if let Ok(chain) = env::join_paths(callers().into_iter().chain(fs::canonicalize(tool))) {
        command.env(CALLERS, chain);
    }
    command
}

/// A command for the stock `tool`, after a note that gives `reason`, such as "app.bc uses ESIMD".
/// Fails under `FATLINK_HANDOVER=never`.
pub fn hand_over(tool: &str, reason: impl Display) -> Result<Command> {
    if env::var_os("FATLINK_HANDOVER").is_some_and(|policy| policy == "never") {
        bail!("{reason}; that needs the stock {tool}, and FATLINK_HANDOVER=never forbids it");
    }
    let path = find(tool).with_context(|| reason.to_string())?;
    console::note(format_args!("{reason}; handing over to the stock {tool}"));
    Ok(command(&path))
}

fn how_to_get(tool: &str) -> String {
    let source = match tool {
        "ocloc" => {
            "it is in Intel's GPU driver packages (intel-ocloc, or Debian's intel-opencl-icd)"
        }
        "ptxas" | "fatbinary" => "it is in the CUDA toolkit (conda-forge: cuda-nvcc-tools)",
        "sycl-post-link"
        | "clang-offload-wrapper"
        | "clang-offload-bundler"
        | "llvm-spirv"
        | "llvm-link"
        | "opencl-aot"
        | "clang"
        | "lld" => "it comes with DPC++ (conda-forge: dpcpp_linux-64)",
        _ => "it is not part of DPC++",
    };
    format!("{source}; put it on PATH, or name its folder in {STOCK_DIR}")
}

fn callers() -> Vec<PathBuf> {
    env::var_os(CALLERS).map(|chain| env::split_paths(&chain).collect()).unwrap_or_default()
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
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    folders.into_iter().filter_map(move |folder| std::path::absolute(folder.join(program)).ok())
}

fn compiler_on_path() -> Option<PathBuf> {
    // A compiler cache may have put a link of its own first.
    let real = |path| fs::canonicalize(path).ok().filter(|real| is_compiler(real));
    Some(on_path("icpx").find_map(real)?.parent()?.to_owned())
}

fn calling_compiler() -> Option<PathBuf> {
    let parent_of = |process: &u32| {
        let status = fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    let ancestors = iter::successors(Some(std::os::unix::process::parent_id()), parent_of);
    let program = |process| fs::read_link(format!("/proc/{process}/exe")).ok();
    let compiler = ancestors.take(MAX_ANCESTORS).filter_map(program).find(|path| is_compiler(path));
    Some(compiler?.parent()?.to_owned())
}

fn is_compiler(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_variant = |rest: &str| rest.is_empty() || rest.starts_with(['-', '+']);
    COMPILERS.iter().any(|compiler| name.strip_prefix(compiler).is_some_and(is_variant))
}

fn is_executable(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|facts| facts.is_file() && facts.permissions().mode() & 0o111 != 0)
}

fn is_fatlink(path: &Path) -> bool {
    let is_marked = |bytes: &[u8]| {
        object::File::parse(bytes).is_ok_and(|elf| elf.section_by_name(".note.fatlink").is_some())
    };
    files::read(path).is_ok_and(|bytes| is_marked(&bytes))
}
