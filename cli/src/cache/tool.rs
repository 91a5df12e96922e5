//! A back end's identity: everything but arguments and inputs that decides what it writes.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, iter};

use fatlink_store::{Key, KeyBuilder};

/// Scripts and settings are known by their contents; larger files by size and time.
const MAX_HASHED_BYTES: u64 = 64 << 10;
const OCLOC_LIBRARIES: &[&str] =
    &["libocloc", "libigc", "libigdfcl", "libiga", "libopencl-clang", "libLLVM"];
/// Beside the CPU runtime: its settings, its built-in functions and its compiler's other parts.
const CPU_RUNTIME_FILES: &[&str] = &["cl", "libcommon_clang", "libocl_svml", "__ocl_svml"];
const IGC_SETTINGS: &str = "/tmp/IntelIGC/debugFlags/Options.txt";
const LLVM_TOOLS: [&str; 5] = ["llvm-spirv", "llvm-link", "clang", "lld", "clang-offload-bundler"];
/// Options and variables with such names ask for side effects, or make the tool read files that we
/// cannot see.
const UNCACHEABLE: [&str; 4] = ["DUMP", "SHADEROVERRIDE", "READDEBUGKEYS", "LOG_FILE"];
const CPU_FACTS: [&str; 4] = ["vendor_id", "cpu family", "model", "flags"];

/// Where a tool runs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Folder {
    Current,
    /// A fresh one, in which no relative path leads to a file.
    Empty,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tool {
    pub path: PathBuf,
    pub folder: Folder,
    /// `None` if the environment rules out caching.
    pub identity: Option<Key>,
}

impl Tool {
    pub fn new(path: PathBuf, folder: Folder) -> Self {
        Self { identity: identify(&path, folder), path, folder }
    }

    pub fn name(&self) -> impl std::fmt::Display {
        self.path.file_name().unwrap_or_default().display()
    }

    pub fn has_shim(&self) -> bool {
        crate::shims::BackEnd::ALL.iter().any(|back_end| self.path.ends_with(back_end.name()))
    }
}

fn identify(path: &Path, folder: Folder) -> Option<Key> {
    let real = fs::canonicalize(path).ok()?;
    let name = path.file_name()?.to_string_lossy();
    let mut key = KeyBuilder::new("tool 2");
    key.add(name.as_bytes());

    let (is_llvm, is_cuda) = (LLVM_TOOLS.contains(&&*name), name == "ptxas" || name == "fatbinary");
    // A program that we do not know may start any of those that we do.
    let is_unknown = !is_llvm && !is_cuda && name != "opencl-aot" && name != "ocloc";
    let (mut files, mut prefixes) = (Vec::new(), vec!["LD_PRELOAD", "LLVM_OVERRIDE"]);
    if is_unknown || name == "opencl-aot" {
        // Without -march it compiles for this processor.
        key.add(host_processor()?);
        files.extend(opencl_runtimes(&real));
        prefixes.extend(["CL_", "OCL", "OPENCL_", "VOLCANO_", "INTEL_OPENCL", "DISABLE_INFER_AS"]);
    }
    if is_unknown || name == "ocloc" {
        files.extend(libraries(&real, OCLOC_LIBRARIES));
        files.push(IGC_SETTINGS.into());
        prefixes.extend(["IGC_", "NEO", "OCLOC", "Override", "CM_"]);
    }
    if is_unknown || is_cuda {
        prefixes.extend(["PTXAS_", "NVCC_"]);
    }
    if is_unknown || is_llvm {
        files.extend(libraries(&real, &["libLLVM", "libclang-cpp"]));
        prefixes.push("CCC_OVERRIDE");
    }
    for file in iter::once(&real).chain(&files) {
        folder.add_file(&mut key, file);
    }
    let matters = |(name, _): &(OsString, _)| starts_with_any(name, &prefixes);
    let mut variables: Vec<_> = env::vars_os().filter(matters).collect();
    variables.sort();
    for (name, value) in variables {
        if is_uncacheable(&name) {
            return None;
        }
        folder.add_text(key.add(name.as_bytes()), &value);
    }
    Some(key.finish())
}

pub fn is_uncacheable(setting: &OsStr) -> bool {
    let capitals = setting.to_string_lossy().to_ascii_uppercase();
    !capitals.starts_with('/') && UNCACHEABLE.iter().any(|part| capitals.contains(part))
}

impl Folder {
    /// Adds an argument or a variable's value, and each file that some part of it may name.
    pub fn add_text(self, key: &mut KeyBuilder, text: &OsStr) {
        let text = text.as_bytes();
        key.add(text);
        let parts = iter::once(text).chain(text.split(|byte| b" =,:@'\"".contains(byte)));
        // As in `-L/path`.
        let from_root = |part: &[u8]| part.iter().position(|&byte| byte == b'/').unwrap_or(0);
        let mut paths: Vec<_> = parts.flat_map(|part| [part, &part[from_root(part)..]]).collect();
        // A bare word such as `pvc` is more likely the program being linked than an input.
        paths.retain(|path| path.contains(&b'/') || path.contains(&b'.'));
        paths.dedup();
        paths.into_iter().for_each(|path| self.add_file(key, OsStr::from_bytes(path).as_ref()));
    }

    fn add_file(self, key: &mut KeyBuilder, path: &Path) {
        let is_seen =
            |facts: &fs::Metadata| facts.is_file() && (path.is_absolute() || self == Self::Current);
        let Some(facts) = fs::metadata(path).ok().filter(is_seen) else { return };
        key.add("file").add(path.as_os_str().as_bytes());
        match (facts.len() <= MAX_HASHED_BYTES).then(|| fs::read(path).ok()).flatten() {
            Some(contents) => key.add(contents),
            None => key.add(format!("{} {} {}", facts.len(), facts.mtime(), facts.mtime_nsec())),
        };
    }
}

fn starts_with_any(name: &OsStr, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

fn files_in(folder: &Path, prefixes: &[&str]) -> Vec<PathBuf> {
    let names = fs::read_dir(folder).into_iter().flatten().flatten().map(|item| item.file_name());
    let wanted = names.filter(|name| starts_with_any(name, prefixes));
    let mut files: Vec<_> = wanted.map(|name| folder.join(name)).collect();
    files.sort();
    files
}

/// Every library so named that the loader might give `tool`, in the loader's order.
fn libraries(tool: &Path, prefixes: &[&str]) -> Vec<PathBuf> {
    let is_wanted =
        |path: &Path| path.file_name().is_some_and(|name| starts_with_any(name, prefixes));
    let mut folders = paths_in("LD_LIBRARY_PATH");
    folders.extend([tool.with_file_name(""), tool.with_file_name("../lib")]);
    let mut found: Vec<_> = folders.iter().flat_map(|folder| files_in(folder, prefixes)).collect();
    // Whatever its version, the loader's index holds its paths as C strings.
    let index = fs::read("/etc/ld.so.cache").unwrap_or_default();
    let paths = index.split(|&byte| byte == 0).filter(|text| text.starts_with(b"/"));
    let paths = paths.map(|text| Path::new(OsStr::from_bytes(text)));
    found.extend(paths.filter(|path| is_wanted(path)).map(Path::to_owned));
    found
}

/// `opencl-aot` only drives an OpenCL runtime: these are the ones it may find, with their data.
fn opencl_runtimes(tool: &Path) -> Vec<PathBuf> {
    let mut places = [paths_in("OCL_ICD_VENDORS"), paths_in("OPENCL_VENDOR_PATH")].concat();
    places.extend([tool.with_file_name("../etc/OpenCL/vendors"), "/etc/OpenCL/vendors".into()]);
    let mut runtimes = paths_in("OCL_ICD_FILENAMES");
    for place in places {
        for file in if place.is_dir() { files_in(&place, &[""]) } else { vec![place] } {
            if file.extension().is_some_and(|extension| extension == "icd") {
                let named = fs::read(file).unwrap_or_default();
                runtimes.push(OsStr::from_bytes(named.trim_ascii()).into());
            } else if file.is_file() {
                runtimes.push(file);
            }
        }
    }
    let (mut runtimes, bare): (Vec<_>, Vec<_>) =
        runtimes.into_iter().partition(|runtime| runtime.is_absolute());
    let bare: Vec<_> = bare.iter().filter_map(|name| name.file_name()?.to_str()).collect();
    if !bare.is_empty() {
        runtimes.extend(libraries(tool, &bare));
    }
    runtimes.push(tool.with_file_name("../lib/libintelocl.so"));
    runtimes.dedup();

    // The CPU runtime reads its settings from the working folder first.
    let mut files = vec![PathBuf::from("cl.cfg")];
    for runtime in runtimes {
        if runtime.with_file_name("cl.cfg").exists() {
            files.extend(files_in(&runtime.with_file_name(""), CPU_RUNTIME_FILES));
        }
        files.push(runtime);
    }
    files
}

fn host_processor() -> Option<String> {
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines().map_while(Result::ok);
    let first = lines.take_while(|line| !line.is_empty());
    Some(first.filter(|line| CPU_FACTS.iter().any(|fact| line.starts_with(fact))).collect())
}
