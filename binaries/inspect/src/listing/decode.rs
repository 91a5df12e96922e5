//! Turns properties, requirements and contents into words and JSON values.

use fatlink_device_config::{IpVersion, aspect_label};
use fatlink_image_format::{
    Content, IntelGpuArch, NvidiaContainer, NvidiaKind, PropertySets, PropertyValue, Releases,
    Requirements, SpecConstant, names,
};
use indexmap::IndexMap;
use serde::Serialize;

use fatlink_image_format::words;
use fatlink_image_format::words::{hex, join};

/// The word for a kind of code in JSON, its name for people, and the extension of its files.
pub struct Kind {
    pub key: &'static str,
    pub label: &'static str,
    pub extension: &'static str,
}

pub fn kind(content: &Content) -> Kind {
    let (key, label, extension) = match content {
        Content::Empty => ("empty", "empty", "bin"),
        Content::SpirV => ("spirv", "SPIR-V", "spv"),
        Content::LlvmBitcode => ("llvm-bitcode", "LLVM bitcode", "bc"),
        Content::IntelGpu(image) if image.is_archive => {
            ("intel-gpu-archive", "Intel GPU archive", "a")
        }
        Content::IntelGpu(_) => ("intel-gpu", "Intel GPU", "elf"),
        Content::Nvidia { container: NvidiaContainer::Fatbin, .. } => {
            ("fatbin", "fatbin", "fatbin")
        }
        Content::Nvidia { container: NvidiaContainer::Cubin, .. } => ("cubin", "cubin", "cubin"),
        Content::Nvidia { container: NvidiaContainer::Ptx, .. } => ("ptx", "PTX", "ptx"),
        Content::Nvidia { container: NvidiaContainer::Lto, .. } => ("lto-ir", "LTO IR", "ltoir"),
        Content::Amd { bundled: true, .. } => ("amd-bundle", "AMD bundle", "hipfb"),
        Content::Amd { bundled: false, .. } => ("amd-object", "AMD code object", "hsaco"),
        Content::Cpu(_) => ("cpu", "CPU", "elf"),
        Content::Unknown => ("unknown", "unknown", "bin"),
    };
    Kind { key, label, extension }
}

/// Each piece of code in an image: what it is, and the architecture that it states.
pub fn members(content: &Content) -> Vec<(&'static str, String)> {
    match content {
        Content::IntelGpu(image) => {
            let native = image.binaries.iter().map(|arch| ("native", intel_arch(arch)));
            native.chain(image.has_spirv.then(|| ("spirv", "spir64".to_owned()))).collect()
        }
        Content::Nvidia { members, .. } => {
            let kind = |kind| if kind == NvidiaKind::Cubin { "cubin" } else { "ptx" };
            members.iter().map(|member| (kind(member.kind), member.arch.to_string())).collect()
        }
        Content::Amd { members, .. } => {
            members.iter().map(|member| ("native", member.to_string())).collect()
        }
        Content::Cpu(isa) => vec![("native", isa.march().unwrap_or("unknown").to_owned())],
        _ => Vec::new(),
    }
}

fn intel_arch(arch: &IntelGpuArch) -> String {
    match (arch, arch.ip_versions().as_slice()) {
        (IntelGpuArch::Named(name), _) => name.clone(),
        (_, []) => "unknown".to_owned(),
        (_, &[first, .., last]) => format!("{} to {}", IpVersion(first), IpVersion(last)),
        (_, &[only]) => IpVersion(only).to_string(),
    }
}

/// Such as `fatbin (PTX sm_86, cubin sm_86)`.
pub fn describe(content: &Content) -> String {
    let words = members(content).into_iter().map(|(kind, arch)| match kind {
        "spirv" => "SPIR-V".to_owned(),
        "ptx" => format!("PTX {arch}"),
        "cubin" => format!("cubin {arch}"),
        _ => arch,
    });
    match join(words, ", ") {
        none if none.is_empty() => kind(content).label.to_owned(),
        list => format!("{} ({list})", kind(content).label),
    }
}

/// In SYCL's order, without the dimensions that the compiler filled in.
fn work_group_size(needs: &Requirements) -> Vec<u64> {
    let dimensions = needs.work_group_dimensions.map_or(usize::MAX, |count| count as usize);
    needs.work_group_size.iter().take(dimensions).rev().copied().collect()
}

/// Requirements as JSON shows them.
#[derive(serde::Serialize)]
pub struct Needs {
    aspects: Vec<String>,
    sub_group_size: Option<u32>,
    work_group_size: Option<Vec<u64>>,
    joint_matrix: Vec<String>,
    joint_matrix_mad: Vec<String>,
    fixed_targets: Vec<u32>,
    argument_bytes: Option<u32>,
    esimd: bool,
}

impl From<Requirements> for Needs {
    fn from(needs: Requirements) -> Self {
        Self {
            aspects: needs.aspects.iter().copied().map(aspect_label).collect(),
            sub_group_size: needs.sub_group_size,
            work_group_size: Some(work_group_size(&needs)).filter(|sizes| !sizes.is_empty()),
            joint_matrix: needs.joint_matrix,
            joint_matrix_mad: needs.joint_matrix_mad,
            fixed_targets: needs.fixed_targets,
            argument_bytes: needs.argument_bytes,
            esimd: needs.esimd,
        }
    }
}

/// One phrase for each requirement.
pub fn requirement_phrases(needs: &Requirements) -> Vec<String> {
    let mut phrases: Vec<_> = needs.aspects.iter().copied().map(aspect_label).collect();
    phrases.extend(needs.sub_group_size.map(|size| format!("sub-group size {size}")));
    if !needs.work_group_size.is_empty() {
        phrases.push(format!("work-group size {}", join(work_group_size(needs), "x")));
    }
    phrases.extend(needs.joint_matrix.iter().map(|shape| format!("joint_matrix({shape})")));
    phrases.extend(needs.joint_matrix_mad.iter().map(|shape| format!("joint_matrix_mad({shape})")));
    if !needs.fixed_targets.is_empty() {
        phrases.push(format!("fixed targets {}", join(&needs.fixed_targets, "/")));
    }
    phrases
}

/// A property's value, by what its set and key say that it means.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Property {
    Number(u32),
    Numbers(Vec<u64>),
    Names(Vec<String>),
    Text(String),
    Leaves(Vec<Leaf>),
    Bytes { hex: String },
    ArgumentMask { arguments: usize, removed: Vec<usize> },
    DeviceGlobal { size: u32, image_scope: bool },
    Pipe { size: u32 },
}

#[derive(Serialize)]
pub struct Leaf {
    /// `None` for padding.
    id: Option<u32>,
    offset: u32,
    size: u32,
}

/// By set, and then by key.
pub type Properties = IndexMap<String, IndexMap<String, Property>>;

pub fn properties(sets: &PropertySets, releases: Releases) -> Properties {
    let set = |(name, set): (&str, &fatlink_image_format::PropertySet)| {
        let keys =
            set.iter().map(|(key, value)| (key.clone(), property(name, key, value, releases)));
        (name.to_owned(), keys.collect())
    };
    sets.iter().map(set).collect()
}

fn property(set: &str, key: &str, value: &PropertyValue, releases: Releases) -> Property {
    let array = match value {
        &PropertyValue::U32(number) => return Property::Number(number),
        PropertyValue::Bytes(array) => array,
    };
    let numbers = || Property::Numbers(array.u32s().map(u64::from).collect());
    let bytes = || Property::Bytes { hex: hex(array.payload()) };
    match (set, key, &Vec::from_iter(array.u32s())[..]) {
        (names::DEVICE_REQUIREMENTS, "aspects", all) => {
            Property::Names(all.iter().map(|&number| releases.aspect(number).to_string()).collect())
        }
        (names::DEVICE_REQUIREMENTS, "reqd_work_group_size_uint64_t", _) => {
            Property::Numbers(array.u64s().collect())
        }
        (names::DEVICE_REQUIREMENTS, "fixed_target" | "reqd_work_group_size", _) => numbers(),
        (names::DEVICE_REQUIREMENTS, "reqd_sub_group_size" | "work_group_num_dim", &[number]) => {
            Property::Number(number)
        }
        (names::SPEC_CONSTANTS, _, all) => {
            let leaf = |&[id, offset, size]: &[u32; 3]| Leaf {
                id: (id != u32::MAX).then_some(id),
                offset,
                size,
            };
            Property::Leaves(all.as_chunks().0.iter().map(leaf).collect())
        }
        (names::SPEC_CONSTANT_DEFAULTS, ..) => bytes(),
        (names::KERNEL_PARAM_OPT, ..) => {
            let removed = array.bits().enumerate().filter(|bit| bit.1).map(|bit| bit.0);
            Property::ArgumentMask { arguments: array.bits().count(), removed: removed.collect() }
        }
        (names::DEVICE_GLOBALS, _, &[size, scope]) => {
            Property::DeviceGlobal { size, image_scope: scope != 0 }
        }
        (names::HOST_PIPES, _, &[size]) => Property::Pipe { size },
        (names::PROGRAM_METADATA, _, _) if key.ends_with("work_group_size") => numbers(),
        _ => match str::from_utf8(array.payload()) {
            Ok(text) if !text.contains(char::is_control) => Property::Text(text.to_owned()),
            _ => bytes(),
        },
    }
}

/// A symbolic id is a mangled name, after a unique prefix if the variable is not external.
pub fn constant_name(id: &str) -> String {
    words::readable(id.find("_Z").map_or(id, |start| &id[start..]))
}

/// Binaries do not record a constant's type, so each leaf shows as the numbers it may be.
pub fn default_value(constant: &SpecConstant) -> String {
    let leaves = constant.leaves.iter().map(|leaf| {
        let bytes = constant.default.get(leaf.offset as usize..).unwrap_or_default();
        scalar(bytes.get(..leaf.size as usize).unwrap_or(bytes))
    });
    match constant.leaves.len() {
        1 => join(leaves, ""),
        _ => format!("{{{}}}", join(leaves, ", ")),
    }
}

fn scalar(bytes: &[u8]) -> String {
    let (integer, float) = match *bytes {
        [a] => (a.into(), None),
        [a, b] => (i16::from_le_bytes([a, b]).into(), None),
        [a, b, c, d] => {
            let word = [a, b, c, d];
            (i32::from_le_bytes(word).into(), likely_float(f32::from_le_bytes(word)))
        }
        _ => match bytes.try_into() {
            Ok(word) => (i64::from_le_bytes(word), likely_float(f64::from_le_bytes(word))),
            Err(_) => return format!("bytes {}", hex(bytes)),
        },
    };
    float.map_or_else(|| integer.to_string(), |float| format!("{float} or {integer}"))
}

/// Small integers, read as floats, are tiny or not a number.
fn likely_float(number: impl Into<f64> + std::fmt::Debug + Copy) -> Option<String> {
    (1e-20..1e20).contains(&number.into().abs()).then(|| format!("{number:?}"))
}
