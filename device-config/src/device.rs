//! One resolved entry of the table, or one live device.

use crate::{Architecture, Aspects, Family, IpVersion, MatrixCombination};

/// In every fact, `None` is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    /// The canonical `-fsycl-targets` name.
    pub name: String,
    pub aliases: Vec<String>,
    /// The names under which it is sold. Reports use the first.
    pub products: Vec<String>,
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
            products: Vec::new(),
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

    /// Whether it is one device, whose driver's compiler also comes as a tool.
    pub fn can_be_precompiled_for(&self) -> bool {
        match self.architecture {
            // A family such as `bmg` has no version.
            Architecture::IntelGpu => !self.ip_versions.is_empty(),
            Architecture::Cpu(_) | Architecture::Nvidia(_) => true,
            _ => false,
        }
    }

    /// Whether the Intel GPU driver loads on this device a native binary built for `version`.
    pub fn accepts_binary(&self, version: IpVersion) -> bool {
        self.ip_versions.contains(&version) || self.compatible_binaries.contains(&version)
    }
}
