//! The kinds of variable that need no look at a tool's files.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use crate::Text;

/// These only say where files are, and the files themselves are in a key.
const LOCATING: [&str; 7] = [
    "PATH",
    "LD_LIBRARY_PATH",
    "HOME",
    "TMPDIR",
    "OCL_ICD_VENDORS",
    "OCL_ICD_FILENAMES",
    "OPENCL_VENDOR_PATH",
];
/// The starts of names that describe a session or a job. Only a script that spells one gets it.
const OF_THE_SESSION: &str = "BUILDKITE BUILD_ID BUILD_NUMBER BUILD_TAG BUILD_URL CARGO_MAKEFLAGS \
    CIRCLE_ CI_ DBUS_ GITHUB_ HOSTNAME LS_COLORS MAKEFLAGS MAKELEVEL MFLAGS OLDPWD PWD RUNNER_ \
    SHLVL SLURM_ SSH_ TERM_ TMUX XDG_ CUDA_VISIBLE_DEVICES ONEAPI_DEVICE_SELECTOR ZE_AFFINITY_MASK";
/// The loader reads these for every program.
pub(crate) const OF_THE_LOADER: [&str; 2] = ["LD_PRELOAD", "LD_AUDIT"];
const SECRETS: [&str; 4] = ["TOKEN", "SECRET", "PASSW", "CREDENTIAL"];
const SIDE_EFFECTS: [&str; 4] = ["DUMP", "SHADEROVERRIDE", "READDEBUGKEYS", "LOG_FILE"];

/// A variable of this process that a tool can read.
#[derive(Clone, Debug)]
pub struct Variable {
    pub name: OsString,
    pub value: OsString,
    pub text: Text,
    /// Its name only starts like the tool's own, so it may as well be another program's secret.
    pub is_guessed: bool,
}

/// The variables that every tool is given although no key holds them. Their paths are absolute, so
/// that they lead to the same files from any folder.
pub fn locating_variables() -> Vec<(OsString, OsString)> {
    let absolute = |path: PathBuf| match path.exists() {
        true => std::path::absolute(&path).unwrap_or(path),
        false => path,
    };
    let located = |name: &str| {
        let value = env::var_os(name)?;
        Some((
            name.into(),
            env::join_paths(env::split_paths(&value).map(absolute)).unwrap_or(value),
        ))
    };
    LOCATING.into_iter().filter_map(located).collect()
}

/// Whether an option or a variable's name asks for files to be written, or makes a compiler read
/// files that no key can hold.
pub fn has_side_effects(setting: &OsStr) -> bool {
    let capitals = setting.to_string_lossy().to_ascii_uppercase();
    !capitals.starts_with('/') && SIDE_EFFECTS.iter().any(|part| capitals.contains(part))
}

pub(crate) fn is_never_in_a_key(name: &str) -> bool {
    LOCATING.contains(&name) || name.starts_with("FATLINK_") || name == "_"
}

/// A secret may start like a compiler's variables, as `NEON_API_KEY` does.
pub(crate) fn is_of_the_session(name: &str) -> bool {
    SECRETS.iter().any(|part| name.contains(part))
        || name.ends_with("_KEY")
        || OF_THE_SESSION.split(' ').any(|start| name.starts_with(start))
}
