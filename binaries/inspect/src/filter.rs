//! `--target` and `--kernel`, which narrow what `inspect`, `extract` and `check` look at.

use fatlink_device_config::DeviceConfig;

use fatlink_image_format::words;

#[derive(Default)]
pub struct TargetFilter {
    /// Targets, aliases or families such as `spir64_gen`.
    pub names: Vec<String>,
}

#[derive(Default)]
pub struct KernelFilter {
    /// Parts of mangled or demangled names, or the tags of shortened ones.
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
        let has_tag = || self.texts.contains(&words::tag(kernel));
        !self.is_set() || holds(kernel) || has_tag() || holds(&words::readable(kernel))
    }
}
