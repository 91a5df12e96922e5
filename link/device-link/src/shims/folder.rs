//! The folder of links that `icpx -B` takes its tools from.

use std::fs::{self, DirBuilder};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{env, io};

use anyhow::{Context, Result, bail};
use fatlink_store::KeyBuilder;

pub struct Shims<'a> {
    pub names: &'a [&'a str],
    pub binary: PathBuf,
    /// Absolute paths of the device-configuration files that links through this folder use.
    pub configs: Vec<PathBuf>,
}

impl Shims<'_> {
    /// Makes the folder that belongs to this binary's location.
    pub fn make_default(&self) -> Result<PathBuf> {
        let paths = [&self.binary].into_iter().chain(&self.configs);
        make_lasting("shims", paths, |folder| self.make(folder))
    }

    /// Makes or mends the links in `folder`. Each appears by a rename, so makers may race.
    pub fn make(&self, folder: &Path) -> Result<PathBuf> {
        let make = || {
            fs::create_dir_all(folder)?;
            for name in self.names {
                link(&self.binary, &folder.join(name))?;
            }
            for (index, config) in self.configs.iter().enumerate() {
                link(config, &config_link(folder, index))?;
            }
            for stale in configs_in(folder).iter().skip(self.configs.len()) {
                let _ = fs::remove_file(stale);
            }
            anyhow::Ok(std::path::absolute(folder)?)
        };
        make().with_context(|| format!("cannot make shims in {}", folder.display()))
    }
}

/// Has `make` fill the folder of this `kind` that belongs to `paths`, in the first place that allows it.
///
/// That is not the cache folder: the driver passes over a missing `-B` folder in silence, and
/// people delete caches freely.
pub(super) fn make_lasting<'a>(
    kind: &str,
    paths: impl IntoIterator<Item = &'a PathBuf>,
    make: impl Fn(&Path) -> Result<PathBuf>,
) -> Result<PathBuf> {
    let mut key = KeyBuilder::new(&format!("{kind} 1"));
    for path in paths {
        key.add(path.as_os_str().as_bytes());
    }
    let name = &key.finish().to_string()[..16];
    let make_under = |parent: PathBuf| make(&parent.join(kind).join(name));
    data_folder()
        .and_then(make_under)
        .or_else(|error| private_temporary_folder().and_then(make_under).map_err(|_| error))
}

/// The device-configuration files that `folder` was made with.
pub fn configs_in(folder: &Path) -> Vec<PathBuf> {
    (0..).map(|index| config_link(folder, index)).take_while(|link| link.is_symlink()).collect()
}

fn config_link(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("fatlink-device-config-{index}.yaml"))
}

pub(super) fn link(target: &Path, link: &Path) -> Result<()> {
    match fs::read_link(link) {
        Ok(existing) if existing == target => return Ok(()),
        Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
            bail!("{} exists and is not a link", link.display())
        }
        _ => {}
    }
    let folder = link.parent().unwrap_or(Path::new("."));
    let fresh = tempfile::Builder::new().make_in(folder, |path| symlink(target, path))?;
    Ok(fresh.persist(link).map_err(|failure| failure.error)?)
}

fn data_folder() -> Result<PathBuf> {
    let named = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let folder = named.or_else(|| Some(env::home_dir()?.join(".local/share")));
    Ok(folder
        .context("there is no home folder for the shims; name one with --dir")?
        .join("fatlink"))
}

/// The compiler runs what it finds there, so no other user may be able to write to it.
fn private_temporary_folder() -> Result<PathBuf> {
    // SAFETY: geteuid takes no arguments and cannot fail.
    let user = unsafe { libc::geteuid() };
    let folder = fatlink_files::temporary_folder().join(format!("fatlink-{user}"));
    DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
    let facts = fs::symlink_metadata(&folder)?;
    if !facts.is_dir() || facts.uid() != user || facts.mode() & 0o022 != 0 {
        bail!("{} is not private", folder.display());
    }
    Ok(folder)
}
