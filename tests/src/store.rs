//! Results that owe nothing to fatlink, kept beside the toolchain so that each is made once.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::toolchain::toolchain_root;

/// The file or folder `NAME-HASH.EXTENSION` on `shelf`, which `make` writes if it is missing.
/// `key` must hold everything that the result depends on.
pub fn stored(shelf: &str, name: &Path, key: &[&[u8]], make: impl FnOnce(&Path)) -> PathBuf {
    let hash = blake3::hash(&key.join(&0)).to_hex();
    let stem = format!("{}-{}", name.file_stem().unwrap().display(), &hash[..16]);
    let extension = name.extension().unwrap_or_default().display();
    let shelf = toolchain_root().join(shelf);
    let path = shelf.join(format!("{stem}.{extension}"));
    if path.exists() {
        return path;
    }

    fs::create_dir_all(&shelf).unwrap();
    let lock = File::create(shelf.join(format!("{stem}.lock"))).unwrap();
    lock.lock().unwrap();
    if !path.exists() {
        let staging = tempfile::tempdir_in(&shelf).unwrap();
        let partial = staging.path().join(path.file_name().unwrap());
        make(&partial);
        fs::rename(partial, &path).unwrap();
    }
    path
}

/// Like [`stored`], for a small value.
pub fn stored_value<T>(name: &str, key: &[&[u8]], make: impl FnOnce() -> T) -> T
where
    T: serde::Serialize + serde::de::DeserializeOwned,
{
    let write = |path: &Path| fs::write(path, serde_json::to_vec(&make()).unwrap()).unwrap();
    let path = stored("results", &Path::new(name).with_extension("json"), key, write);
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}
