//! Which device-configuration files a run uses.

use std::path::PathBuf;

use anyhow::Result;
use fatlink_device_config::DeviceConfig;

use crate::console;

#[derive(clap::Args, Clone, Default)]
pub struct ConfigFiles {
    /// Layer this YAML file over the built-in device table; may be repeated
    #[arg(long = "device-config", value_name = "FILE", global = true)]
    pub paths: Vec<PathBuf>,
}

impl ConfigFiles {
    /// Prints the files' warnings, so call it once.
    pub fn load(&self) -> Result<DeviceConfig> {
        Ok(DeviceConfig::load(&self.paths, console::warning)?)
    }
}
