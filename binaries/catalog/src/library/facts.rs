//! What is known of one image: from its properties at once, and from its code on first use.

use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{
    self as format, Content, IntelGpuMember, ReadError, Requirements, fatbin_with_only,
    intel_gpu_members, names, spirv_undefined_symbols, spirv_version,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::built_ins::is_reserved;
use super::code::{Code, Form, Label};
use super::own_needs::{OwnNeeds, own_needs};
use crate::device::Fingerprint;
use crate::fork::{Lazy, Locked, defaults};

pub struct Facts {
    pub label: Label,
    /// The one architecture on which the SYCL runtime uses the image.
    pub compile_target: Option<String>,
    /// Whether the image is for a runtime that is too old to mind that.
    pub is_target_ignored: bool,
    pub requirements: Requirements,
    pub linkage: Linkage,
    pub stored_bytes: usize,
    pub is_placeholder: bool,
    /// Its file hides it from a processor that cannot run it.
    pub is_guarded: bool,
    /// Built for given values of the specialization constants.
    pub is_variant: bool,
    pub constants_damage: Option<String>,
    /// The messages of drivers that refused the image.
    pub refusals: Locked<FxHashMap<(Fingerprint, Form), String>>,
    pub members: Lazy<Identified>,
    pub target: Lazy<String>,
    pub property_text: Lazy<String>,
}

/// What ties an image to others.
#[derive(Default)]
pub struct Linkage {
    pub imports: Vec<String>,
    /// Sorted.
    pub exports: Vec<String>,
    /// The sets of virtual functions that it defines or calls.
    pub virtual_sets: Vec<String>,
}

/// `None` if the code is of no kind that we know.
pub type Identified = Result<Option<Members>, ReadError>;

/// The loadable members of an image.
pub struct Members {
    pub codes: Vec<Code>,
    /// For each, the bytes that a driver compiles when it is loaded.
    pub jit_bytes: Vec<u64>,
    /// For each, the image's kernels that it lacks.
    pub absent_kernels: Box<[Lazy<FxHashSet<String>>]>,
    /// What a SPIR-V image declares and does not define, less what the compiler reserves.
    pub undefined: Vec<String>,
    pub own_needs: OwnNeeds,
}

impl Facts {
    /// Runs for each of thousands of images, so it copies no property set that it does not need.
    pub fn new(image: &format::Image, table: &DeviceConfig) -> Self {
        let compile_target = image.property(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET);

        Self {
            label: Label::of(image, table),
            is_target_ignored: compile_target.is_some()
                && !image.releases().iter().any(|release| release.minds_compile_target),
            compile_target: compile_target.and_then(|value| value.as_str().map(str::to_owned)),
            requirements: image.requirements(),
            linkage: Linkage::of(image),
            stored_bytes: image.stored.len(),
            is_placeholder: image.is_placeholder(),
            is_guarded: image.property(names::IMAGE_FACTS, names::GUARDED).is_some(),
            is_variant: !image.property_set(names::BAKED_CONSTANTS).is_empty(),
            constants_damage: image.spec_constants().err().map(|error| error.to_string()),
            refusals: Locked::default(),
            members: Lazy::new(),
            target: Lazy::new(),
            property_text: Lazy::new(),
        }
    }
}

impl Linkage {
    fn of(image: &format::Image) -> Self {
        let keys =
            |set| Vec::from_iter(image.property_set(set).into_iter().map(|pair| pair.0.into()));
        let virtual_functions = image.property_set(names::VIRTUAL_FUNCTIONS);
        let lists = virtual_functions.iter().filter_map(|(_, value)| value.as_str());
        let mut exports = keys(names::EXPORTED_SYMBOLS);
        exports.sort_unstable();
        Self {
            imports: keys(names::IMPORTED_SYMBOLS),
            exports,
            virtual_sets: lists.flat_map(|list| list.split(',')).map(str::to_owned).collect(),
        }
    }

    /// Whether it needs no other image.
    pub fn is_alone(&self) -> bool {
        self.imports.is_empty() && self.virtual_sets.is_empty()
    }

    /// Whether other images may need this one.
    pub fn is_provider(&self) -> bool {
        !self.exports.is_empty() || !self.virtual_sets.is_empty()
    }
}

/// Decompresses the image. It also finds the absent kernels if `in_full` asks for that, or if that
/// would otherwise take a second decompression.
pub fn identify(
    image: &format::Image,
    label: &Label,
    table: &DeviceConfig,
    in_full: bool,
) -> Identified {
    image.read_code(|bytes| {
        let content = Content::identify(bytes)?;
        let Some(mut codes) = Code::all_in(&content, label, table) else { return Ok(None) };
        let mut jit_bytes = vec![0; codes.len()];
        for (member, code) in codes.iter_mut().enumerate() {
            if let Code::Spirv { version } = code {
                *version = spirv_version(bytes);
            }
            if code.form() == Form::Portable {
                let size =
                    fatbin_with_only(bytes, member).map_or(bytes.len(), |fatbin| fatbin.len());
                jit_bytes[member] = size as u64;
            }
        }
        let mut absent = Vec::new();
        if let Content::IntelGpu(_) = content {
            let members = intel_gpu_members(bytes)?;
            let binaries = members.iter().filter(|member| member.arch.is_some());
            if in_full || image.is_compressed() {
                absent.extend(binaries.clone().map(|binary| absent_from(image, binary)));
            }
            // The driver compiles a lone binary's SPIR-V, or that which an archive holds for all.
            let mut for_any_gpu =
                members.iter().filter(|member| member.name.is_empty() || member.arch.is_none());
            let shared = for_any_gpu.find_map(|member| member.spirv);
            for (code, member) in codes.iter_mut().zip(binaries) {
                if let Code::IntelGpu(binary) = code {
                    binary.complete(member, shared);
                }
            }
            if let Some(spirv) = shared {
                codes.push(Code::IntelEmbeddedSpirv);
                jit_bytes.push(spirv.len() as u64);
            }
        }
        let absent_kernels: Box<[Lazy<_>]> = defaults(codes.len());
        for (cell, kernels) in absent_kernels.iter().zip(absent) {
            cell.get_or_init(|| kernels);
        }
        let mut undefined = Vec::new();
        if content == Content::SpirV {
            let names = spirv_undefined_symbols(bytes).unwrap_or_default().into_iter();
            undefined.extend(names.filter(|name| !is_reserved(name)).map(String::from));
        }
        Ok(Some(Members {
            absent_kernels,
            codes,
            jit_bytes,
            own_needs: own_needs(image, bytes),
            undefined,
        }))
    })
}

/// The kernels that the image lists and its binary at `member` lacks. `ocloc` leaves out a kernel
/// that it cannot build for a GPU, and still succeeds.
pub fn absent_kernels(image: &format::Image, member: usize) -> FxHashSet<String> {
    let absent = image.read_code(|bytes| {
        let mut binaries =
            intel_gpu_members(bytes)?.into_iter().filter(|member| member.arch.is_some());
        Ok(binaries.nth(member).map(|binary| absent_from(image, &binary)))
    });
    absent.ok().flatten().unwrap_or_default()
}

fn absent_from(image: &format::Image, binary: &IntelGpuMember) -> FxHashSet<String> {
    let Ok(defined) = binary.kernel_names().map(FxHashSet::from_iter) else {
        return FxHashSet::default();
    };
    image
        .kernels()
        .filter(|kernel| !defined.contains(*kernel))
        .map(|kernel| kernel.to_string())
        .collect()
}
