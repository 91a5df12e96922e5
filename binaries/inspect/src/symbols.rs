//! Device functions that an image needs and no file of the build supplies.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::FileFacts;
use crate::words::short_name;

/// Starts of the names that the compiler and Intel's drivers reserve.
const RESERVED: [&str; 4] = ["__", "llvm.", "spirv.", "intel_"];
/// Starts of the names of OpenCL C's functions. A driver has those, but users name theirs alike.
const OPENCL_C: [&str; 16] = [
    "get_global_",
    "get_local_",
    "get_group_",
    "get_num_",
    "get_sub_group_",
    "get_max_sub_group_",
    "sub_group_",
    "work_group_",
    "atomic_",
    "atom_",
    "native_",
    "vload",
    "vstore",
    "barrier",
    "prefetch",
    "printf",
];

#[derive(Clone)]
pub(crate) enum Unresolved {
    /// The image asks the runtime for it.
    Import(String),
    /// The image calls it as if it were there.
    Undefined(String),
    /// The same, but the driver may have a function of that name.
    MaybeBuiltIn(String),
}

impl Unresolved {
    pub fn is_certain(&self) -> bool {
        !matches!(self, Self::MaybeBuiltIn(_))
    }

    /// A predicate whose subject is a kernel.
    pub fn reason(&self) -> String {
        match self {
            Self::Import(name) => {
                format!("needs {}, which none of the given files exports", short_name(name))
            }
            Self::Undefined(name) => format!(
                "is in an image that calls {}, which no device code defines; define it as SYCL_EXTERNAL and link its object",
                short_name(name)
            ),
            Self::MaybeBuiltIn(name) => format!(
                "is in an image that calls {}, which only the driver can define",
                short_name(name)
            ),
        }
    }
}

/// The name of a function in the global namespace, without its mangling.
fn plain(name: &str) -> &str {
    name.strip_prefix("_Z")
        .map_or(name, |rest| rest.trim_start_matches(|it: char| it.is_ascii_digit()))
}

pub(crate) fn is_built_in(name: &str) -> bool {
    RESERVED.iter().any(|start| plain(name).starts_with(start))
}

/// Marks each image that cannot be built, and each that imports from only such images. Every
/// image and import is visited once.
pub(crate) fn resolve(files: &mut [FileFacts]) {
    let images: Vec<_> = files.iter().flat_map(|file| &file.images).collect();
    let virtual_functions: FxHashSet<_> =
        images.iter().flat_map(|it| it.virtual_functions.iter().flatten()).collect();
    let (mut exporters, mut importers) =
        (FxHashMap::<_, usize>::default(), FxHashMap::<_, Vec<_>>::default());
    for (index, image) in images.iter().enumerate() {
        image.exports.iter().for_each(|name| *exporters.entry(name).or_default() += 1);
        image.imports.iter().for_each(|name| importers.entry(name).or_default().push(index));
    }
    let own_fault = |image: &&crate::build::ImageFacts| {
        let is_supplied =
            |name: &String| image.virtual_functions.is_some() && virtual_functions.contains(name);
        let mut undefined = image.undefined.iter().filter(|name| !is_supplied(name));
        let is_users =
            |name: &&String| !OPENCL_C.iter().any(|start| plain(name).starts_with(start));
        let import =
            image.imports.iter().find(|name| !exporters.contains_key(name) && !is_supplied(name));
        (import.cloned().map(Unresolved::Import))
            .or_else(|| undefined.clone().find(is_users).cloned().map(Unresolved::Undefined))
            .or_else(|| undefined.next().cloned().map(Unresolved::MaybeBuiltIn))
    };
    let mut faults: Vec<_> = images.iter().map(own_fault).collect();
    let fails = |fault: &Option<Unresolved>| fault.as_ref().is_some_and(Unresolved::is_certain);
    let mut pending: Vec<_> = (0..images.len()).filter(|&index| fails(&faults[index])).collect();
    while let Some(failed) = pending.pop() {
        for name in &images[failed].exports {
            let left = exporters.entry(name).or_default();
            *left -= 1;
            for &importer in importers.get(name).filter(|_| *left == 0).into_iter().flatten() {
                if !fails(&faults[importer]) {
                    faults[importer] = faults[failed].clone();
                    pending.push(importer);
                }
            }
        }
    }
    for (image, fault) in files.iter_mut().flat_map(|file| &mut file.images).zip(faults) {
        image.unresolved = fault;
    }
}
