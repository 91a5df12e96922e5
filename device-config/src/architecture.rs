//! What kind of machine a target is, and the version numbers that decide which code it loads.

use std::fmt;

/// Which back end makes a target's code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Family {
    /// Compiled at run time, by any device that takes SPIR-V.
    Spirv,
    IntelGpu,
    Nvidia,
    Amd,
    /// The OpenCL CPU device.
    Cpu,
    /// DPC++'s `native_cpu`, whose kernels are linked into the host program.
    NativeCpu,
}

impl Family {
    pub(crate) const ALL: [Self; 6] =
        [Self::Spirv, Self::IntelGpu, Self::Nvidia, Self::Amd, Self::Cpu, Self::NativeCpu];
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Architecture {
    /// No one device: `spir64`, `spir64_gen`, `nvptx64`, `amdgcn` or `native_cpu`.
    Generic(Family),
    /// Which one is told by [`crate::Device::ip_versions`].
    IntelGpu,
    Nvidia(Capability),
    /// A processor name, such as `gfx90a` or `gfx11-generic`.
    Amd(String),
    /// `spir64_x86_64` stands for any CPU, and so has no instruction set.
    Cpu(Option<InstructionSet>),
}

impl Architecture {
    pub fn family(&self) -> Family {
        match self {
            Self::Generic(family) => *family,
            Self::IntelGpu => Family::IntelGpu,
            Self::Nvidia(_) => Family::Nvidia,
            Self::Amd(_) => Family::Amd,
            Self::Cpu(_) => Family::Cpu,
        }
    }

    /// Reads what `Display` writes.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let text = text.to_ascii_lowercase().replace('-', "_");
        match text.as_str() {
            "intel_gpu" => Some(Self::IntelGpu),
            "cpu" | "spir64_x86_64" => Some(Self::Cpu(None)),
            _ if text.starts_with("sm_") => Capability::parse(&text).map(Self::Nvidia),
            _ if text.strip_prefix("gfx").is_some_and(is_processor_number) => {
                Some(Self::Amd(text.replace('_', "-")))
            }
            _ => Family::ALL
                .into_iter()
                .find(|family| family.runtime_target() == text)
                .map(Self::Generic),
        }
    }
}

fn is_processor_number(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_digit())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

impl fmt::Display for Architecture {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Generic(family) => out.pad(family.runtime_target()),
            Self::IntelGpu => out.pad("intel_gpu"),
            Self::Nvidia(capability) => out.pad(&capability.to_string()),
            Self::Amd(processor) => out.pad(processor),
            Self::Cpu(_) => out.pad("cpu"),
        }
    }
}

/// An NVIDIA compute capability, shown as `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Capability {
    pub major: u32,
    pub minor: u32,
    pub suffix: Suffix,
}

/// Each has the features of the one before, and runs on fewer GPUs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Suffix {
    None,
    /// `f`
    Family,
    /// `a`
    Exact,
}

impl Capability {
    /// Takes `sm_86`, `compute_90a` or `100f`.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.strip_prefix("sm_").or(text.strip_prefix("compute_")).unwrap_or(text);
        let (digits, suffix) = match (text.strip_suffix('a'), text.strip_suffix('f')) {
            (Some(digits), _) => (digits, Suffix::Exact),
            (_, Some(digits)) => (digits, Suffix::Family),
            _ => (text, Suffix::None),
        };
        let number: u32 = digits.parse().ok().filter(|number| (10..10_000).contains(number))?;
        Some(Self { major: number / 10, minor: number % 10, suffix })
    }

    /// Whether PTX written for `self` loads on `device`, whose suffix does not matter.
    pub fn ptx_runs_on(self, device: Self) -> bool {
        match self.suffix {
            Suffix::None => (device.major, device.minor) >= (self.major, self.minor),
            Suffix::Family | Suffix::Exact => self.cubin_runs_on(device),
        }
    }

    /// Whether a cubin built for `self` loads on `device`, whose suffix does not matter.
    ///
    /// A Tegra GPU shares cubins with no other. From CUDA 13.2 on it also loads desktop ones, which
    /// a capability alone cannot promise.
    pub fn cubin_runs_on(self, device: Self) -> bool {
        const TEGRA: [(u32, u32); 5] = [(3, 2), (5, 3), (6, 2), (7, 2), (8, 7)];
        let (code, device) = (self.present_number(), device.present_number());
        match self.suffix {
            _ if TEGRA.contains(&code) || TEGRA.contains(&device) => code == device,
            Suffix::Exact => code == device,
            Suffix::None | Suffix::Family => code.0 == device.0 && device.1 >= code.1,
        }
    }

    /// 10.1 never belonged to the 10.x family, and was later renumbered 11.0.
    fn present_number(self) -> (u32, u32) {
        match (self.major, self.minor) {
            (10, 1) => (11, 0),
            number => number,
        }
    }
}

impl fmt::Display for Capability {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let suffix = match self.suffix {
            Suffix::None => "",
            Suffix::Family => "f",
            Suffix::Exact => "a",
        };
        write!(out, "sm_{}{}{suffix}", self.major, self.minor)
    }
}

/// An Intel GPU's version as the drivers report it, shown as `12.60.7`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct IpVersion(pub u32);

impl IpVersion {
    const ARCHITECTURE_SHIFT: u32 = 22;
    const RELEASE_SHIFT: u32 = 14;

    pub fn new(architecture: u32, release: u32, revision: u32) -> Option<Self> {
        let fits = architecture < 1 << 10 && release < 1 << 8 && revision < 1 << 14;
        let product = architecture << Self::ARCHITECTURE_SHIFT | release << Self::RELEASE_SHIFT;
        fits.then_some(Self(product | revision))
    }

    /// Takes `12.60.7` or `12_60_7`.
    pub fn parse(text: &str) -> Option<Self> {
        let mut parts = text.split(['.', '_']).map(|part| part.parse().ok());
        let version = Self::new(parts.next()??, parts.next()??, parts.next()??)?;
        parts.next().is_none().then_some(version)
    }

    pub fn architecture(self) -> u32 {
        self.0 >> Self::ARCHITECTURE_SHIFT
    }

    pub fn release(self) -> u32 {
        self.0 >> Self::RELEASE_SHIFT & 0xff
    }

    pub fn revision(self) -> u32 {
        self.0 & 0x3fff
    }

    /// Whether the two differ in their stepping at most.
    pub fn same_product(self, other: Self) -> bool {
        self.0 >> Self::RELEASE_SHIFT == other.0 >> Self::RELEASE_SHIFT
    }
}

impl fmt::Display for IpVersion {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}.{}.{}", self.architecture(), self.release(), self.revision())
    }
}

/// The levels that `opencl-aot -march` builds for. A CPU runs its own and every lower one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum InstructionSet {
    Sse42,
    Avx,
    Avx2,
    Avx512,
}

impl InstructionSet {
    pub const ALL: [Self; 4] = [Self::Sse42, Self::Avx, Self::Avx2, Self::Avx512];

    pub fn name(self) -> &'static str {
        match self {
            Self::Sse42 => "sse4.2",
            Self::Avx => "avx",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    /// Ignores case and punctuation, so `AVX-512` and `sse42` are understood.
    pub fn parse(text: &str) -> Option<Self> {
        let bare = |text: &str| text.replace(['.', '-', '_'], "").to_ascii_lowercase();
        Self::ALL.into_iter().find(|set| bare(set.name()) == bare(text))
    }
}

impl fmt::Display for InstructionSet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(self.name())
    }
}
