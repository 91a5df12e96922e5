//! Which device-configuration files a run uses.

#[derive(clap::Args, Clone, Default)]
pub struct ConfigFiles {
    /// Layer this YAML file over the built-in device table; may be repeated
    #[arg(long = "device-config", value_name = "FILE", global = true)]
    pub paths: Vec<std::path::PathBuf>,
}
