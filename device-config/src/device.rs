//! One resolved entry of the table, or one live device.

use crate::{Architecture, Aspects, Capability, Family, IpVersion, MatrixCombination};

/// In every fact, `None` is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// The canonical `-fsycl-targets` name.
    pub name: String,
    pub aliases: Vec<String>,
    pub architecture: Architecture,
    pub aspects: Aspects,
    pub sub_group_sizes: Option<Vec<u32>>,
    /// The most work-items in a work-group.
    pub max_work_group_size: Option<u64>,
    /// As x, y, z: the order of OpenCL, CUDA and the IR, and the reverse of SYCL's. Without
    /// these, any one axis may hold a whole group.
    pub max_work_item_sizes: Option<[u64; 3]>,
    /// Empty if the device has no matrix hardware.
    pub joint_matrix: Option<Vec<MatrixCombination>>,
    /// The most bytes that one kernel's arguments may take.
    pub max_argument_bytes: Option<u32>,
    /// The steppings of an Intel GPU. The first is also a name: `intel_gpu_12_60_7`.
    pub ip_versions: Vec<IpVersion>,
    /// This device also loads binaries that were built for these versions.
    pub compatible_binaries: Vec<IpVersion>,
    pub aot_toolchain: Option<String>,
    pub aot_toolchain_options: Option<String>,
    /// Where the facts come from.
    pub source: Option<String>,
}

impl Device {
    /// A device of which nothing more is known.
    pub fn new(name: impl Into<String>, architecture: Architecture) -> Self {
        Self {
            name: name.into(),
            aliases: Vec::new(),
            architecture,
            aspects: Aspects::default(),
            sub_group_sizes: None,
            max_work_group_size: None,
            max_work_item_sizes: None,
            joint_matrix: None,
            max_argument_bytes: None,
            ip_versions: Vec::new(),
            compatible_binaries: Vec::new(),
            aot_toolchain: None,
            aot_toolchain_options: None,
            source: None,
        }
    }

    pub fn family(&self) -> Family {
        self.architecture.family()
    }

    /// The target string that the stock runtime expects on an image for this target.
    pub fn runtime_target(&self) -> &'static str {
        match self.name.as_str() {
            "spir" | "spirv32" => "spir",
            _ => self.family().runtime_target(),
        }
    }

    /// Whether the Intel GPU driver loads on this device a native binary built for `version`.
    pub fn accepts_binary(&self, version: IpVersion) -> bool {
        self.ip_versions.contains(&version) || self.compatible_binaries.contains(&version)
    }

    /// What follows `-device` in the options for `ocloc`.
    pub fn ocloc_device(&self) -> Option<&str> {
        let words = self.aot_toolchain_options.as_deref()?.split_whitespace();
        words.skip_while(|&word| word != "-device").nth(1)
    }
}

/// The target name for an LLVM `target-cpu` such as `sm_86` or `gfx90a:xnack+`, whether or not
/// the table holds it.
pub fn target_for_cpu(target_cpu: &str) -> Option<String> {
    let processor = target_cpu.split(':').next()?;
    if processor.starts_with("compute_") {
        return Capability::parse(processor).map(|capability| format!("nvidia_gpu_{capability}"));
    }
    match Architecture::parse(processor)? {
        Architecture::Nvidia(capability) => Some(format!("nvidia_gpu_{capability}")),
        Architecture::Amd(processor) => Some(format!("amd_gpu_{}", processor.replace('-', "_"))),
        _ => None,
    }
}
