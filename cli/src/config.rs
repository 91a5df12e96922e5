//! Which device-configuration files a run uses.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fatlink_device_config::{
    DeviceConfig, ENVIRONMENT_VARIABLE, MAX_FILE_BYTES, environment_paths,
};

use crate::console;

#[derive(clap::Args, Clone, Default)]
pub struct ConfigFiles {
    /// Layer this YAML file over the built-in device table; may be repeated
    #[arg(long = "device-config", value_name = "FILE", global = true)]
    pub paths: Vec<PathBuf>,
}

impl ConfigFiles {
    /// The built-in table, then the files of `FATLINK_DEVICE_CONFIG`, then those of the flags.
    /// Prints the files' warnings, so call it once.
    pub fn load(&self) -> Result<DeviceConfig> {
        let mut config = DeviceConfig::builtin();
        let from_variable = format!(", which {ENVIRONMENT_VARIABLE} names");
        let inherited = environment_paths();
        let inherited = inherited.iter().map(|path| (path, from_variable.as_str()));
        for (path, origin) in inherited.chain(self.paths.iter().map(|path| (path, ""))) {
            let name = path.display().to_string();
            let bytes = read_up_to_limit(path)
                .with_context(|| format!("cannot read the device configuration {name}{origin}"))?;
            config.layer(&name, &bytes)?.iter().for_each(console::warning);
        }
        Ok(config)
    }
}

/// Stops one byte past the limit, so that an endless pipe is refused like any large file.
fn read_up_to_limit(path: &Path) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    source.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
