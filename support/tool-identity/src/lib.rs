//! What decides a compiler's output, besides its input and options: the contents of its files, and
//! the variables that those files can read. The cache of back-end results and the JIT cache both
//! take their keys from here.
//!
//! An [`Installation`] starts from a program or library and follows it to the others that it starts
//! or loads. Each file is read once, and what was learned is remembered in the cache folder.
//!
//! Internal to fatlink: this interface may change in any release.

mod installation;
pub mod intel;
mod loader;
mod script;
mod survey;
mod text;
mod variables;

use std::path::{Path, PathBuf};

use fatlink_store::{Key, KeyBuilder};

pub use installation::{Installation, Libraries};
pub use loader::paths_in;
pub use text::{Folder, Text};
pub use variables::{Variable, has_side_effects, locating_variables};

/// What steers the compiler inside the OpenCL or Level Zero drivers `libraries`: their files, their
/// settings and this process's variables. `None` if a variable asks for more than code, such as a
/// dump, so that nothing may be taken from a cache. What is learned is kept under `cache_folder`.
pub fn driver_key(libraries: &[PathBuf], cache_folder: Option<&Path>) -> Option<Key> {
    let mut installation = Installation::default();
    installation.cache_folder = cache_folder.map(Path::to_owned);
    for library in libraries {
        intel::add_driver(&mut installation, library);
    }
    installation.add_prefixes(intel::CPU_PREFIXES);
    intel::add_gpu_settings(&mut installation);

    let mut key = KeyBuilder::new("driver 1");
    key.add(installation.text(intel::CPU_SETTINGS.as_ref(), Folder::Current).portable);
    for variable in installation.variables(Folder::Current) {
        if has_side_effects(&variable.name) {
            return None;
        }
        key.add(variable.name.as_encoded_bytes()).add(variable.text.portable);
    }
    for (name, digest) in installation.files() {
        key.add(name).add(digest);
    }
    Some(key.finish())
}
