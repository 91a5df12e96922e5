//! `--target` and `--kernel`, which narrow what `inspect`, `extract` and `check` look at.

use fatlink_device_config::DeviceConfig;

use crate::console;

#[derive(clap::Args, Default)]
pub struct TargetFilter {
    /// Only images for this target, alias or family (such as spir64_gen); may be repeated
    #[arg(long = "target", value_name = "NAME", value_delimiter = ',')]
    pub names: Vec<String>,
}

#[derive(clap::Args, Default)]
pub struct KernelFilter {
    /// Only kernels whose mangled or demangled name holds this text; may be repeated
    #[arg(long = "kernel", value_name = "TEXT")]
    pub texts: Vec<String>,
}

impl TargetFilter {
    /// Each name as given, and in its canonical form.
    pub fn resolve<'a>(&'a self, config: &'a DeviceConfig) -> Vec<&'a str> {
        let canonical = self.names.iter().filter_map(|name| Some(config.find(name)?.name.as_str()));
        self.names.iter().map(String::as_str).chain(canonical).collect()
    }
}

impl KernelFilter {
    pub fn is_set(&self) -> bool {
        !self.texts.is_empty()
    }

    pub fn keeps(&self, kernel: &str) -> bool {
        let holds = |name: &str| self.texts.iter().any(|text| name.contains(text));
        !self.is_set() || holds(kernel) || holds(&console::readable(kernel))
    }
}
