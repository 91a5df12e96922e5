//! The folder whose `icpx`, `icx` and `clang++` are `fatlink link` before the real compiler.
//!
//! They are scripts that name that compiler, and not links that look for one when they run: ccache
//! knows a compiler by its file's size and time, and would take two compilers for one.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail};
use fatlink_back_ends::stock::{self, Program};
use fatlink_files::Staged;
use fatlink_store::KeyBuilder;

use super::folder::{link, make_lasting};

/// The flag of `fatlink link` by which it knows that it runs under a compiler's name.
pub const AS_COMPILER: &str = "as-compiler";
const NAMES: [&str; 3] = ["icpx", "icx", "clang++"];
const FIRST_LINES: &[u8] = b"#!/bin/sh\n# Written by fatlink shims --compilers.\n";
/// PyTorch and others find these from the real path of `icpx`.
const INSTALLATION: [&str; 4] = ["include", "lib", "share", "bin/compiler"];
/// The scripts' times lie within so many seconds of 1970.
const TIME_RANGE: u64 = 1 << 30;

pub struct Compilers {
    pub binary: PathBuf,
    /// Absolute paths of the device-configuration files that links through this folder use.
    pub configs: Vec<PathBuf>,
    /// Absolute paths. Each script has its driver's name.
    pub drivers: Vec<PathBuf>,
}

impl Compilers {
    /// The real compilers on `PATH`; none unless one of them links SYCL.
    pub fn on_path() -> Vec<PathBuf> {
        let found = NAMES.map(stock::driver_on_path);
        let Some(sycl) =
            found.iter().flatten().find(|path| Program::of(path) == Program::SyclDriver)
        else {
            return Vec::new();
        };
        let own =
            |name| Some(sycl.with_file_name("compiler").join(name)).filter(|own| own.exists());
        NAMES.iter().zip(&found).filter_map(|(name, path)| path.clone().or(own(name))).collect()
    }

    /// Makes the folder that belongs to this binary and these compilers.
    pub fn make_default(&self) -> Result<PathBuf> {
        let paths = [&self.binary].into_iter().chain(&self.drivers).chain(&self.configs);
        make_lasting("compilers", paths, |root| {
            let folder = self.make(&root.join("bin"))?;
            let real = fs::canonicalize(&self.drivers[0])?;
            let installation = real.ancestors().nth(2).unwrap_or(&real);
            for part in INSTALLATION.iter().filter(|part| installation.join(part).exists()) {
                link(&installation.join(part), &root.join(part))?;
            }
            Ok(folder)
        })
    }

    /// Makes or mends the scripts in `folder`. Each appears by a rename, so makers may race.
    pub fn make(&self, folder: &Path) -> Result<PathBuf> {
        let make = || {
            fs::create_dir_all(folder)?;
            for driver in &self.drivers {
                self.write_script(driver, &folder.join(driver.file_name().unwrap_or_default()))?;
            }
            anyhow::Ok(std::path::absolute(folder)?)
        };
        make().with_context(|| format!("cannot make compilers in {}", folder.display()))
    }

    fn write_script(&self, driver: &Path, script: &Path) -> Result<()> {
        let text = self.script(driver)?;
        let time = self.time_for(driver)?;
        if let Ok(facts) = fs::symlink_metadata(script) {
            let old = fatlink_files::read(script)?;
            if !old.starts_with(FIRST_LINES) {
                bail!("{} exists and is not fatlink's", script.display());
            }
            if *old == text && facts.modified()? == time {
                return Ok(());
            }
        }
        let staged = Staged::new(script, |file| {
            file.write_all(&text)?;
            file.set_permissions(Permissions::from_mode(0o755))?;
            Ok(file.set_modified(time)?)
        });
        Ok(staged?.commit()?)
    }

    fn script(&self, driver: &Path) -> Result<Vec<u8>> {
        let as_compiler = format!("--{AS_COMPILER}");
        let mut words = vec![self.binary.as_os_str().as_bytes(), b"link", as_compiler.as_bytes()];
        for config in &self.configs {
            words.extend([b"--device-config", config.as_os_str().as_bytes()]);
        }
        words.push(driver.as_os_str().as_bytes());
        Ok([FIRST_LINES, b"exec ", &shlex::bytes::try_join(words)?, b" \"$@\"\n"].concat())
    }

    /// A time that changes with whatever a script's output depends on, for ccache to see.
    fn time_for(&self, driver: &Path) -> Result<SystemTime> {
        let mut key = KeyBuilder::new("compiler time");
        for path in [&*self.binary, driver].into_iter().chain(self.configs.iter().map(Path::new)) {
            let facts = fs::metadata(path).with_context(|| path.display().to_string())?;
            key.add(path.as_os_str().as_bytes()).add(facts.len().to_le_bytes());
            key.add(facts.mtime().to_le_bytes());
        }
        let number = u64::from_str_radix(&key.finish().to_string()[..16], 16)?;
        Ok(SystemTime::UNIX_EPOCH + Duration::from_secs(number % TIME_RANGE))
    }
}
