//! What machine an image is for: first by its properties, then by its code.

use fatlink_device_config::{
    Architecture, Capability, DeviceConfig, Family, IpVersion, Suffix, target_for_cpu,
};
use fatlink_image_format::layout::target_strings;
use fatlink_image_format::module::{MemberCode, ModuleMember, Platform};
use fatlink_image_format::{
    AmdCode, AmdFeature, Content, CpuIsa, Image, IntelGpuArch, IntelGpuMember, NvidiaArch,
    NvidiaCode, NvidiaKind, NvidiaSuffix, names,
};

/// How code becomes a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Native,
    /// SPIR-V or PTX, which the driver compiles.
    Portable,
    /// The SPIR-V inside Intel GPU code, which the driver compiles when no binary there fits.
    Embedded,
}

impl Form {
    pub const ALL: [Self; 3] = [Self::Native, Self::Portable, Self::Embedded];
}

/// One loadable member of an image. In every fact, `None` is unknown.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Code {
    Spirv {
        version: Option<(u8, u8)>,
    },
    IntelGpu(IntelBinary),
    /// Built for one of these, with no stepping that the driver would compare.
    IntelProduct(Vec<IpVersion>),
    IntelEmbeddedSpirv,
    Cubin(Capability),
    Ptx {
        capability: Capability,
        version: Option<(u16, u16)>,
    },
    Amd(AmdCode),
    Cpu(Option<CpuIsa>),
}

/// What Intel's GPU driver looks at in a native binary.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IntelBinary {
    /// The driver compares it, stepping included.
    pub version: IpVersion,
    pub lookup: Lookup,
    pub is_bindless: bool,
    /// It may be built to bypass the cache that later drivers write back to.
    pub has_old_cache_policy: bool,
    /// Of the SPIR-V that the driver can rebuild it from.
    pub spirv_bytes: Option<u64>,
}

/// How the driver comes upon a binary.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    Alone,
    /// As an archive's member such as `64.20.1.0`.
    ByVersion,
    /// As one such as `64.bmg`.
    ByFamily,
}

impl IntelBinary {
    /// Adds what only `member` itself tells. `shared` is the SPIR-V that its archive holds for all.
    pub(super) fn complete(&mut self, member: &IntelGpuMember, shared: Option<&[u8]>) {
        const LAST_WITH_OLD_POLICY: (u32, u32) = (1, 60);
        const WRITE_BACK: &str = "-cl-store-cache-default=7 -cl-load-cache-default=4";
        self.lookup = match member.name.get(3) {
            None => Lookup::Alone,
            Some(first) if first.is_ascii_digit() => Lookup::ByVersion,
            Some(_) => Lookup::ByFamily,
        };
        self.is_bindless = member.is_bindless();
        self.has_old_cache_policy =
            member.format_version().is_some_and(|own| own <= LAST_WITH_OLD_POLICY)
                && !String::from_utf8_lossy(member.build_options().unwrap_or_default())
                    .contains(WRITE_BACK);
        self.spirv_bytes = member.spirv.or(shared).map(|spirv| spirv.len() as u64);
    }
}

/// What an image's target string and properties say, which costs no look at the code.
#[derive(Debug)]
pub struct Label {
    /// Canonical if the table knows it; empty if the image has no target string.
    pub name: String,
    pub family: Option<Family>,
    /// What such an image holds; empty if the name stands for a whole family of GPUs.
    pub codes: Vec<Code>,
}

impl Code {
    pub fn form(&self) -> Form {
        match self {
            Self::Spirv { .. } | Self::Ptx { .. } => Form::Portable,
            Self::IntelEmbeddedSpirv => Form::Embedded,
            _ => Form::Native,
        }
    }

    /// The members of identified code, in the order of the container, without embedded SPIR-V.
    /// `None` if it is of no known kind.
    pub fn all_in(content: &Content, label: &Label, table: &DeviceConfig) -> Option<Vec<Self>> {
        Some(match content {
            Content::SpirV => vec![Self::Spirv { version: None }],
            Content::Cpu(isa) => vec![Self::Cpu(Some(*isa))],
            Content::Nvidia { members, .. } => members.iter().map(Self::nvidia).collect(),
            Content::Amd { members, .. } => members.iter().cloned().map(Self::Amd).collect(),
            Content::IntelGpu(image) => match (image.binaries.as_slice(), label.codes.as_slice()) {
                // Older binaries only name a generation, so the label is the more exact.
                (
                    [] | [IntelGpuArch::ProductFamily { .. } | IntelGpuArch::CoreFamily { .. }],
                    [Self::IntelProduct(_)],
                ) => label.codes.clone(),
                (binaries, _) => binaries.iter().map(|binary| Self::intel(binary, table)).collect(),
            },
            Content::Empty | Content::LlvmBitcode => Vec::new(),
            Content::Unknown => return None,
        })
    }

    /// `None` unless it is machine code or PTX.
    pub fn of_member(member: &MemberCode) -> Option<Self> {
        match member {
            MemberCode::Nvidia(code) => Some(Self::nvidia(code)),
            MemberCode::Amd(code) => Some(Self::Amd(code.clone())),
            _ => None,
        }
    }

    pub fn capability(arch: NvidiaArch) -> Capability {
        let suffix = match arch.suffix {
            NvidiaSuffix::None => Suffix::None,
            NvidiaSuffix::Family => Suffix::Family,
            NvidiaSuffix::Architecture => Suffix::Exact,
        };
        Capability { major: arch.major, minor: arch.minor, suffix }
    }

    fn nvidia(member: &NvidiaCode) -> Self {
        let capability = Self::capability(member.arch);
        match member.kind {
            NvidiaKind::Cubin => Self::Cubin(capability),
            NvidiaKind::Ptx { version } => Self::Ptx { capability, version: Some(version) },
        }
    }

    fn intel(binary: &IntelGpuArch, table: &DeviceConfig) -> Self {
        match binary {
            IntelGpuArch::IpVersion(version) => Self::IntelGpu(IntelBinary {
                version: IpVersion(*version),
                lookup: Lookup::Alone,
                is_bindless: false,
                has_old_cache_policy: false,
                spirv_bytes: None,
            }),
            IntelGpuArch::Named(name) => {
                // For a family, `ocloc` builds the code of one of its GPUs.
                let version = table.by_ocloc_name(name).and_then(|gpu| gpu.built_for());
                let entry = version.and_then(|version| table.by_ip_version(version));
                Self::IntelProduct(entry.map(|gpu| gpu.ip_versions.clone()).unwrap_or_default())
            }
            _ => Self::IntelProduct(binary.ip_versions().into_iter().map(IpVersion).collect()),
        }
    }

    /// The canonical `-fsycl-targets` name.
    pub fn target(&self, table: &DeviceConfig) -> String {
        match self {
            Self::Spirv { .. } | Self::IntelEmbeddedSpirv => target_strings::SPIRV.to_owned(),
            Self::Cpu(_) => target_strings::CPU.to_owned(),
            Self::IntelGpu(binary) => table.name_of_ip_version(binary.version),
            Self::IntelProduct(versions) => match versions.as_slice() {
                [first, ..] if is_one_product(versions) => table.name_of_ip_version(*first),
                _ => target_strings::INTEL_GPU.to_owned(),
            },
            Self::Cubin(capability) | Self::Ptx { capability, .. } => capability.target_name(),
            Self::Amd(code) => {
                target_for_cpu(&code.processor).unwrap_or_else(|| target_strings::AMD.to_owned())
            }
        }
    }
}

pub fn is_one_product(versions: &[IpVersion]) -> bool {
    versions.windows(2).all(|pair| pair[0].same_product(pair[1]))
}

pub fn family_of(platform: Platform) -> Family {
    match platform {
        Platform::Cuda => Family::Nvidia,
        Platform::Hip => Family::Amd,
    }
}

impl Label {
    fn of_member(member: &ModuleMember, table: &DeviceConfig) -> Self {
        let (family, code) = (family_of(member.platform), Code::of_member(&member.code));
        let name = match (&code, &member.code) {
            (Some(code), _) => code.target(table),
            (None, &MemberCode::Lto(arch)) => Code::capability(arch).target_name(),
            (None, _) => family.runtime_target().to_owned(),
        };
        Self { name, family: Some(family), codes: Vec::from_iter(code) }
    }

    pub fn of(image: &Image, table: &DeviceConfig) -> Self {
        if let Some(member) = image.module_member() {
            return Self::of_member(member, table);
        }
        let text = |set, key| Some(image.property(set, key)?.as_str()?.to_owned());
        let is_embedded_ir =
            image.sycl().target_string.starts_with(target_strings::EMBEDDED_IR_PREFIX);
        // Release 0.1.0 labelled native code from `-fno-sycl-rdc` as SPIR-V.
        let is_credible =
            |name: &String| name != target_strings::SPIRV || *name == image.sycl().target_string;
        let stated = text(names::IMAGE_FACTS, names::TARGET)
            .filter(is_credible)
            .or_else(|| text(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET))
            .or_else(|| offload_architecture(image));
        let name = match stated {
            Some(name) if !is_embedded_ir => name,
            _ => image.sycl().target_string.to_string(),
        };
        let Some(entry) = table.find(&name) else {
            let family = table.find(&image.sycl().target_string).map(|entry| entry.family());
            return Self { name, family, codes: Vec::new() };
        };
        let codes = match &entry.architecture {
            Architecture::Generic(Family::Spirv) => vec![Code::Spirv { version: None }],
            Architecture::IntelGpu if !entry.ip_versions.is_empty() => {
                vec![Code::IntelProduct(entry.ip_versions.clone())]
            }
            Architecture::Generic(_) | Architecture::IntelGpu => Vec::new(),
            // DPC++ puts both into each image.
            &Architecture::Nvidia(capability) => {
                vec![Code::Cubin(capability), Code::Ptx { capability, version: None }]
            }
            Architecture::Amd(processor) => {
                let (processor, any) = (processor.clone(), AmdFeature::Any);
                vec![Code::Amd(AmdCode { processor, xnack: any, sramecc: any })]
            }
            Architecture::Cpu(_) => vec![Code::Cpu(None)],
        };
        Self { name: entry.name.clone(), family: Some(entry.family()), codes }
    }

    /// Whether the code can make [`Self::name`] more exact.
    pub fn is_vague(&self) -> bool {
        self.name.is_empty()
            || self
                .family
                .is_some_and(|family| self.codes.is_empty() && self.name == family.runtime_target())
    }

    /// Every target that the image serves, sorted.
    pub fn targets(&self, codes: &[Code], table: &DeviceConfig) -> Vec<String> {
        let own = codes.iter().filter(|code| code.form() != Form::Embedded);
        let mut targets: Vec<_> = own.map(|code| code.target(table)).collect();
        if !self.is_vague() || targets.is_empty() {
            return vec![self.name.clone()];
        }
        targets.sort_unstable();
        targets.dedup();
        targets
    }

    /// The one name for an image; for several targets, that of their family.
    pub fn target(&self, codes: &[Code], table: &DeviceConfig) -> String {
        let mut targets = self.targets(codes, table);
        let family = match codes.first() {
            _ if targets.len() == 1 => return targets.remove(0),
            Some(Code::Cubin(_) | Code::Ptx { .. }) => Family::Nvidia,
            Some(Code::Amd(_)) => Family::Amd,
            _ => Family::IntelGpu,
        };
        family.runtime_target().to_owned()
    }
}

/// The driver leaves an AMD image's processor in its options.
fn offload_architecture(image: &Image) -> Option<String> {
    let words = image.sycl().compile_options.split_whitespace();
    let named: Vec<_> = words.filter_map(|word| word.strip_prefix("--offload-arch=")).collect();
    // The wrapper hands one target's options on to the next target.
    let is_amd = image.sycl().target_string == target_strings::AMD;
    match named[..] {
        [only] if is_amd => target_for_cpu(only),
        _ => None,
    }
}
