//! What Intel's CPU and GPU compilers read that their files do not spell out.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use crate::loader::SearchPath;
use crate::{Installation, Libraries};

/// The starts of variable names that the compilers put together at run time.
pub const CPU_PREFIXES: &[&str] = &["CL_", "OCL_", "OPENCL_", "VOLCANO_", "INTEL_OPENCL_"];
pub const GPU_PREFIXES: &[&str] = &["IGC_", "NEO_", "NEO_L0_", "NEO_OCL_", "OCLOC_", "CM_"];

/// The CPU runtime looks for this file in the working folder, and then beside itself.
pub const CPU_SETTINGS: &str = "cl.cfg";
const GPU_SETTINGS: &str = "/tmp/IntelIGC/debugFlags/Options.txt";
/// The CPU runtime's settings, its built-in functions and its compiler's other parts.
const CPU_RUNTIME_FILES: [&str; 4] = ["cl", "libcommon_clang", "libocl_svml", "__ocl_svml"];

pub fn add_gpu_settings(installation: &mut Installation) {
    installation.add_prefixes(GPU_PREFIXES);
    installation.add_data(GPU_SETTINGS.as_ref());
}

/// Adds an OpenCL or Level Zero driver, given by its path or by the name that the loader is asked for.
pub fn add_driver(installation: &mut Installation, library: &Path) {
    let is_bare = library.parent() == Some(Path::new(""));
    let found = is_bare.then(|| SearchPath::default().find(&library.to_string_lossy()));
    for library in found.unwrap_or_else(|| vec![library.to_owned()]) {
        match library.with_file_name(CPU_SETTINGS).exists() {
            true => add_cpu_runtime(installation, &library),
            false => installation.add_program(&library, Libraries::AlsoLoaded),
        }
    }
}

/// Its copy of Clang names libraries that it never loads, the whole SYCL runtime among them.
fn add_cpu_runtime(installation: &mut Installation, library: &Path) {
    installation.add_program(library, Libraries::AlsoNeighbours);
    let listing = fs::read_dir(library.with_file_name("")).into_iter().flatten().flatten();
    // Of several links to one file the first gives the name, so the order must not be the disk's.
    for path in BTreeSet::from_iter(listing.map(|item| item.path())) {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        if CPU_RUNTIME_FILES.iter().any(|start| name.starts_with(start)) {
            match name.contains(".so") {
                true => installation.add_program(&path, Libraries::Linked),
                false => installation.add_data(&path),
            }
        }
    }
}
