//! Every way to name a target: triples, aliases, IP versions, `ocloc`'s spellings and LLVM's
//! processors.

mod ocloc;
mod products;

use fatlink_image_format::layout::target_strings::{
    AMD, CPU, INTEL_GPU, NATIVE_CPU, NVIDIA, SPIRV,
};
use fatlink_image_format::words::nearest;
use fatlink_image_format::{PropertySets, PropertyValue, names};

use crate::config::lookup_key;
use crate::{Architecture, Capability, Device, DeviceConfig, Family, IpVersion};

const INTEL_GPU_PREFIX: &str = "intel_gpu_";
const DEVICE_PREFIXES: [&str; 4] = [INTEL_GPU_PREFIX, "intel_cpu_", "nvidia_gpu_", "amd_gpu_"];

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown target `{name}`; did you mean `{nearest}`? `fatlink devices` lists them all")]
pub struct UnknownTarget {
    pub name: String,
    pub nearest: String,
}

/// An LLVM triple, or an offload bundle's triple with a processor after it, as in
/// `nvptx64-nvidia-cuda--sm_80`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Triple<'a> {
    /// Such as `spir64_gen`.
    pub architecture: &'a str,
    /// Such as `sm_80`, `gfx11-generic` or `pvc`.
    pub processor: Option<&'a str>,
}

impl<'a> Triple<'a> {
    pub fn parse(text: &'a str) -> Self {
        let mut parts = text.splitn(4, '-');
        let architecture = parts.next().unwrap_or_default();
        let processor = parts.nth(2).map(|rest| rest.trim_start_matches('-'));
        Self { architecture, processor: processor.filter(|name| !name.is_empty()) }
    }

    /// `None` for a host, and for devices that fatlink does not build for.
    pub fn family(self) -> Option<Family> {
        let architecture = match self.architecture {
            "spirv64" => SPIRV,
            // From LLVM 23 on, as in `amdgpu9.42`.
            name if name.starts_with("amdgpu") => AMD,
            name => name,
        };
        Family::ALL.into_iter().find(|family| family.runtime_target() == architecture)
    }

    /// SPIR or SPIR-V of any width, for any back end.
    pub fn is_spir(self) -> bool {
        self.architecture.starts_with("spir")
    }

    /// SPIR that names no back end, and so may be left for the runtime to compile.
    pub fn is_portable_spir(self) -> bool {
        self.is_spir() && !self.architecture.contains('_')
    }

    /// `spir64` itself, which the driver leaves for the runtime to compile.
    pub fn is_spir64(self) -> bool {
        self.architecture == SPIRV
    }

    /// Of any width.
    pub fn is_nvptx(self) -> bool {
        self.architecture.starts_with("nvptx")
    }
}

impl Family {
    /// The target string by which the stock runtime knows this family's images.
    pub fn runtime_target(self) -> &'static str {
        match self {
            Self::Spirv => SPIRV,
            Self::IntelGpu => INTEL_GPU,
            Self::Nvidia => NVIDIA,
            Self::Amd => AMD,
            Self::Cpu => CPU,
            Self::NativeCpu => NATIVE_CPU,
        }
    }

    /// For a family's own name or the name of one device, whether or not the table holds it.
    pub fn of_target_name(name: &str) -> Option<Self> {
        let of_device =
            Architecture::from_target_name(name).map(|architecture| architecture.family());
        of_device.or_else(|| Triple::parse(name).family())
    }

    /// As `-fsycl-targets` and modules spell it.
    pub fn triple(self) -> &'static str {
        match self {
            Self::Spirv => "spir64-unknown-unknown",
            Self::IntelGpu => "spir64_gen-unknown-unknown",
            Self::Nvidia => "nvptx64-nvidia-cuda",
            Self::Amd => "amdgcn-amd-amdhsa",
            Self::Cpu => "spir64_x86_64-unknown-unknown",
            Self::NativeCpu => NATIVE_CPU,
        }
    }

    /// The family whose bitcode this one's back end takes: Intel's all start from SPIR.
    pub fn bitcode_family(self) -> Self {
        match self {
            Self::IntelGpu | Self::Cpu => Self::Spirv,
            other => other,
        }
    }
}

impl Architecture {
    /// What a name in the style of `-fsycl-targets` tells.
    pub(crate) fn from_target_name(name: &str) -> Option<Self> {
        match name.split_once("_gpu_") {
            Some(("intel", _)) => Some(Self::IntelGpu),
            Some(("nvidia" | "amd", processor)) => Self::parse(processor),
            _ => name.starts_with("intel_cpu_").then_some(Self::Cpu(None)),
        }
    }
}

impl Capability {
    /// Such as `nvidia_gpu_sm_90a`, whether or not the table holds it.
    pub fn target_name(self) -> String {
        format!("nvidia_gpu_{self}")
    }
}

/// Whether `name` starts as the name of one device does, whether or not the table holds it.
pub fn is_device_name(name: &str) -> bool {
    DEVICE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// The target name for an LLVM `target-cpu` such as `sm_86` or `gfx90a:xnack+`, whether or not
/// the table holds it.
pub fn target_for_cpu(target_cpu: &str) -> Option<String> {
    let processor = target_cpu.split(':').next()?;
    if processor.starts_with("compute_") {
        return Capability::parse(processor).map(Capability::target_name);
    }
    match Architecture::parse(processor)? {
        Architecture::Nvidia(capability) => Some(capability.target_name()),
        Architecture::Amd(processor) => Some(format!("amd_gpu_{}", processor.replace('-', "_"))),
        _ => None,
    }
}

impl Device {
    /// `pvc` for `intel_gpu_pvc`.
    pub fn intel_product(&self) -> Option<&str> {
        self.name.strip_prefix(INTEL_GPU_PREFIX)
    }

    /// What follows `-device` in the options for `ocloc`.
    pub fn ocloc_device(&self) -> Option<&str> {
        let words = self.aot_toolchain_options.as_deref()?.split_whitespace();
        words.skip_while(|&word| word != "-device").nth(1)
    }

    /// The IP version in the code that `ocloc` builds for this entry.
    pub fn built_for(&self) -> Option<IpVersion> {
        let name = lookup_key(self.ocloc_device()?);
        let by_name = ocloc::built_for(&name).or_else(|| ocloc::stepping(&name));
        by_name.or(self.ip_versions.first().copied())
    }

    /// The target string that the stock runtime expects on an image for this target.
    pub fn runtime_target(&self) -> &'static str {
        match self.name.as_str() {
            "spir" | "spirv32" => "spir",
            _ => self.family().runtime_target(),
        }
    }

    /// The `compile_target` of this target's images. The stock runtime compares it with its
    /// device's name for equality, which would lock out the later GPUs that run NVIDIA's and AMD's
    /// code.
    pub fn compile_target(&self) -> Option<&str> {
        matches!(self.architecture, Architecture::IntelGpu | Architecture::Cpu(_))
            .then_some(&self.name)
    }
}

impl DeviceConfig {
    /// By name, alias or the IP version in a name: `intel_gpu_12_60_7`.
    pub(crate) fn find_exactly(&self, name: &str) -> Option<&Device> {
        let key = lookup_key(name);
        let by_version = || {
            let version = IpVersion::parse(key.strip_prefix(INTEL_GPU_PREFIX)?)?;
            // Another stepping needs other code, so it is not a name for the same target.
            self.owner_of(version).filter(|device| device.ip_versions[0] == version)
        };
        self.by_lookup_key(&key).or_else(by_version)
    }

    /// By name, alias, triple (`spir64_gen-unknown-unknown`), LLVM processor (`sm_86`), or any of
    /// `ocloc`'s spellings for the code that the entry builds (`bmg-g21`, `20.1.0`, `0xe20b`).
    pub fn find(&self, name: &str) -> Option<&Device> {
        const VENDORS: [&str; 4] = ["-unknown", "-nvidia", "-amd", "-pc"];
        let architecture =
            || VENDORS.iter().filter_map(|vendor| name.find(vendor)).min().map(|at| &name[..at]);
        let key = lookup_key(name);
        let product = key.strip_prefix(INTEL_GPU_PREFIX).unwrap_or(&key);
        // Another stepping needs other code, so it is not a name for the same target.
        let builds_it = |device: &&Device| {
            ocloc::stepping(product).is_none_or(|version| {
                device.ip_versions.first() == Some(&version) || device.built_for() == Some(version)
            })
        };
        self.find_exactly(name)
            .or_else(|| self.find_exactly(architecture()?))
            .or_else(|| self.by_target_cpu(name))
            .or_else(|| self.by_ocloc_name(product).filter(builds_it))
    }

    /// Makes [`Self::find`] take a well-formed name that reports print and the table lacks: another
    /// stepping, or a GPU that is newer than the table, of which only the family's facts are known.
    /// It is for judging code, not for building it. Returns the name of an entry that it adds.
    pub fn admit(&mut self, name: &str) -> Option<String> {
        if self.find(name).is_some() {
            return None;
        }
        let key = lookup_key(name);
        let version = ocloc::stepping(key.strip_prefix(INTEL_GPU_PREFIX).unwrap_or(&key));
        let canonical = match version {
            Some(version) => self.name_of_ip_version(version),
            None => target_for_cpu(key.split_once("_gpu_").map_or(&key, |(_, rest)| rest))?,
        };
        if version.is_some()
            && let Some(known) = self.find_exactly(&canonical)
        {
            self.add_alias(key, &known.name.clone());
            return None;
        } else if is_device_name(&key) && version.is_none() && key != canonical {
            return None;
        }
        self.add_to_family(&canonical, version)?;
        self.add_alias(key, &canonical);
        Some(canonical)
    }

    /// As [`Self::admit`], for a name that a compiler has taken and that so is no slip. It may also
    /// be an Intel product that is newer than the table. Returns whether it adds an entry.
    pub fn admit_from_compiler(&mut self, name: &str) -> bool {
        self.admit(name).is_some()
            || (self.find(name).is_none() && self.add_to_family(name, None).is_some())
    }

    fn add_to_family(&mut self, name: &str, version: Option<IpVersion>) -> Option<()> {
        let architecture = Architecture::from_target_name(name)?;
        let family = self.find_exactly(architecture.family().runtime_target())?;
        self.put(Device {
            name: name.to_owned(),
            architecture,
            aliases: Vec::new(),
            ip_versions: Vec::from_iter(version),
            ..family.clone()
        });
        Some(())
    }

    /// For an entry such as `intel_gpu_bmg`, which is one binary for several GPUs: those GPUs. No
    /// device reports the family's name, so the stock runtime needs an image for each of them.
    pub fn members<'a>(&'a self, family: &Device) -> impl Iterator<Item = &'a Device> + use<'a> {
        let version = if family.ip_versions.is_empty() { family.built_for() } else { None };
        self.iter()
            .filter(move |device| version.is_some_and(|version| device.accepts_binary(version)))
    }

    /// Has the stock runtime use an image only on the devices that `target` stands for.
    pub fn restrict_to(&self, target: &Device, properties: &mut PropertySets) {
        let Some(required) = target.compile_target() else { return };
        let required = PropertyValue::bytes(required);
        properties.insert(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET, required);
        let members: Vec<_> = self.members(target).map(|member| member.name.as_str()).collect();
        if !members.is_empty() {
            let members = PropertyValue::bytes(members.join(","));
            properties.insert(names::IMAGE_FACTS, names::MEMBERS, members);
        }
    }

    /// As [`Self::find`], with an error that names the nearest target.
    pub fn get(&self, name: &str) -> Result<&Device, UnknownTarget> {
        self.find(name).ok_or_else(|| UnknownTarget {
            name: name.to_owned(),
            nearest: nearest(name, self.names()).unwrap_or_default().to_owned(),
        })
    }

    /// The Intel GPU with this version, or else with another stepping of it.
    pub fn by_ip_version(&self, version: IpVersion) -> Option<&Device> {
        let stepping =
            |device: &&Device| device.ip_versions.iter().any(|own| own.same_product(version));
        self.owner_of(version).or_else(|| self.iter().find(stepping))
    }

    /// The name to print for an Intel GPU: its entry's, or else `intel_gpu_40_1_0`.
    pub fn name_of_ip_version(&self, version: IpVersion) -> String {
        let by_number = || format!("{INTEL_GPU_PREFIX}{version}").replace('.', "_");
        self.by_ip_version(version).map_or_else(by_number, |entry| entry.name.clone())
    }

    /// By one item of `ocloc -device`, such as `pvc`, `pvc-xt-b0`, `12.60.7` or `0x0bd5`. Ranges and
    /// names of whole generations give `None`.
    pub fn by_ocloc_name(&self, name: &str) -> Option<&Device> {
        let key = lookup_key(name);
        if let Some(version) = ocloc::stepping(&key) {
            return self.by_ip_version(version);
        }
        let key = ocloc::product_of_pci_id(&key).unwrap_or(&key);
        let compiled_as =
            |device: &&Device| device.ocloc_device().is_some_and(|own| lookup_key(own) == key);
        let named = self.find_exactly(&format!("{INTEL_GPU_PREFIX}{key}"));
        named.or_else(|| self.iter().find(compiled_as))
    }

    /// By an LLVM `target-cpu` such as `sm_86` or `gfx90a`.
    pub fn by_target_cpu(&self, target_cpu: &str) -> Option<&Device> {
        self.find_exactly(&target_for_cpu(target_cpu)?)
    }
}
