//! The symbols that a driver supplies to SPIR-V.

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

/// The name of a function in the global namespace, without its mangling.
fn plain(name: &str) -> &str {
    let is_digit = |character: char| character.is_ascii_digit();
    name.strip_prefix("_Z").map_or(name, |rest| rest.trim_start_matches(is_digit))
}

pub fn is_reserved(name: &str) -> bool {
    RESERVED.iter().any(|start| plain(name).starts_with(start))
}

pub fn may_be_opencl_c(name: &str) -> bool {
    OPENCL_C.iter().any(|start| plain(name).starts_with(start))
}
