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
    &["libocloc", "libigc", "libigdfcl", "libiga", "libopencl-clang", "libLLVMSPIRV"];
const IGC_SETTINGS: &str = "/tmp/IntelIGC/debugFlags/Options.txt";
/// Variables with such names ask for side effects, or make the tool read files that we cannot see.
const UNCACHEABLE_VARIABLES: [&str; 4] = ["DUMP", "SHADEROVERRIDE", "READDEBUGKEYS", "LOG_FILE"];
const CPU_FACTS: [&str; 4] = ["vendor_id", "cpu family", "model", "flags"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Tool {
    pub path: PathBuf,
    /// `None` if the environment rules out caching.
    pub identity: Option<Key>,
}

impl Tool {
    pub fn new(path: PathBuf) -> Self {
        Self { identity: identify(&path), path }
    }

    pub fn name(&self) -> impl std::fmt::Display {
        self.path.file_name().unwrap_or_default().display()
    }

    pub fn has_shim(&self) -> bool {
        crate::shims::BackEnd::ALL.iter().any(|back_end| self.path.ends_with(back_end.name()))
    }
}

fn identify(path: &Path) -> Option<Key> {
    let real = fs::canonicalize(path).ok()?;
    let name = path.file_name()?.to_string_lossy();
    let mut key = KeyBuilder::new("tool 1");
    key.add(name.as_bytes());
    let (files, prefixes): (_, &[_]) = match &*name {
        "opencl-aot" => {
            // Without -march it compiles for this processor.
            key.add(host_processor()?);
            (opencl_runtimes(&real), &["CL_", "OCL_", "VOLCANO_", "INTEL_OPENCL"])
        }
        "ocloc" => {
            let mut files = libraries(&real, OCLOC_LIBRARIES);
            files.push(IGC_SETTINGS.into());
            (files, &["IGC_", "NEO", "OCLOC", "Override", "CM_"])
        }
        "ptxas" | "fatbinary" => (Vec::new(), &["PTXAS_", "NVCC_"]),
        _ => (libraries(&real, &["libLLVM", "libclang-cpp"]), &["CCC_OVERRIDE"]),
    };
    for file in iter::once(&real).chain(&files) {
        add_file(&mut key, file);
    }
    let matters =
        |(name, _): &(OsString, _)| name == "LD_PRELOAD" || starts_with_any(name, prefixes);
    let mut variables: Vec<_> = env::vars_os().filter(matters).collect();
    variables.sort();
    for (name, value) in variables {
        let capitals = name.to_string_lossy().to_ascii_uppercase();
        if UNCACHEABLE_VARIABLES.iter().any(|part| capitals.contains(part)) {
            return None;
        }
        key.add(name.as_bytes()).add(value.as_bytes());
    }
    Some(key.finish())
}

/// Adds a file that belongs to the toolchain, or the fact that it is missing.
pub fn add_file(key: &mut KeyBuilder, path: &Path) {
    key.add(path.as_os_str().as_bytes());
    match fs::metadata(path) {
        Ok(facts) if facts.is_file() && facts.len() <= MAX_HASHED_BYTES => {
            key.add(fs::read(path).unwrap_or_default())
        }
        Ok(facts) => key.add(format!("{} {} {}", facts.len(), facts.mtime(), facts.mtime_nsec())),
        Err(_) => key.add("missing"),
    };
}

fn starts_with_any(name: &OsStr, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.as_bytes().starts_with(prefix.as_bytes()))
}

fn paths_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut files: Vec<_> = listing.map(|item| item.path()).collect();
    files.sort();
    files
}

/// Every library so named that the loader might give `tool`, in the loader's order.
fn libraries(tool: &Path, prefixes: &[&str]) -> Vec<PathBuf> {
    let is_wanted =
        |path: &Path| path.file_name().is_some_and(|name| starts_with_any(name, prefixes));
    let mut folders = paths_in("LD_LIBRARY_PATH");
    folders.extend([tool.with_file_name(""), tool.with_file_name("../lib")]);
    let mut found = Vec::new();
    for folder in folders {
        let start = found.len();
        let listing = fs::read_dir(&folder).into_iter().flatten().flatten();
        let names = listing.map(|item| item.file_name()).filter(|name| is_wanted(name.as_ref()));
        found.extend(names.map(|name| folder.join(name)));
        found[start..].sort();
    }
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
        for file in if place.is_dir() { files_in(&place) } else { vec![place] } {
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
        let settings = runtime.with_file_name("cl.cfg");
        if settings.exists() {
            files.extend([settings, runtime.with_file_name("clbltfnshared.rtl")]);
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
