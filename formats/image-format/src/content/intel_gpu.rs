//! Output of `ocloc`: an ELF file for one GPU, or an archive of them.

use std::borrow::Cow;

use memchr::memmem;
use object::LittleEndian as LE;
use object::read::elf::SectionHeader;

use super::{DeviceElf, KernelCode, kernels};
use crate::archive;
use crate::elf::Elf;
use crate::error::{Fields, Result, part, text};

pub(super) const SPIRV_SECTION_TYPE: u32 = 0xff00_0009;
const NOTES_SECTION: &str = ".note.intelgt.compat";
/// Holds the older "patch token" format.
pub(super) const TOKENS_SECTION: &str = "Intel(R) OpenCL Device Binary";
pub(super) const TOKENS_HEADER_BYTES: u64 = 28;
/// The archive member that holds SPIR-V for all devices.
const SHARED_IR_MEMBER: &[u8] = b"generic_ir";

const NOTE_PRODUCT_FAMILY: u32 = 1;
const NOTE_CORE_FAMILY: u32 = 2;
const NOTE_TARGET_FLAGS: u32 = 3;
const NOTE_FORMAT_VERSION: u32 = 4;
const NOTE_IP_VERSION: u32 = 6;
const REVISION_MASK: u32 = 0x3f;

const fn ip(architecture: u32, release: u32, revision: u32) -> u32 {
    architecture << 22 | release << 14 | revision
}

/// IP version, product family and core family of the GPUs that `ocloc` knew before it wrote IP
/// versions, as its release 22.43 writes them.
const OLDER_GPUS: [(u32, u32, u32); 21] = [
    (ip(8, 0, 0), 16, 11),
    (ip(9, 0, 9), 18, 12),
    (ip(9, 1, 9), 19, 12),
    (ip(9, 2, 9), 20, 12),
    (ip(9, 3, 0), 22, 12),
    (ip(9, 4, 0), 23, 12),
    (ip(9, 5, 0), 20, 12),
    (ip(9, 6, 0), 19, 12),
    (ip(9, 7, 0), 20, 12),
    (ip(11, 0, 0), 26, 15),
    (ip(11, 2, 0), 28, 15),
    (ip(12, 0, 0), 29, 18),
    (ip(12, 1, 0), 30, 18),
    (ip(12, 2, 0), 31, 18),
    (ip(12, 3, 0), 32, 18),
    (ip(12, 4, 0), 33, 18),
    (ip(12, 10, 0), 1210, 18),
    (ip(12, 55, 8), 1270, 3079),
    (ip(12, 56, 5), 1270, 3079),
    (ip(12, 57, 0), 1270, 3079),
    (ip(12, 60, 7), 1271, 3080),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct IntelGpuImage {
    pub is_archive: bool,
    /// One for each native binary.
    pub binaries: Vec<IntelGpuArch>,
    /// The GPU driver can compile this where no native binary fits.
    pub has_spirv: bool,
}

/// One ELF file of `ocloc`: a member of an archive, or the whole image.
#[derive(Clone, Debug)]
pub struct IntelGpuMember<'a> {
    /// Such as `64.12.60.7`; empty outside an archive.
    pub name: &'a [u8],
    /// Where `bytes` start in the image.
    pub offset: u64,
    pub bytes: &'a [u8],
    /// `None` for the member that holds only SPIR-V, and for a binary that does not say.
    pub arch: Option<IntelGpuArch>,
    pub spirv: Option<&'a [u8]>,
}

impl<'a> IntelGpuMember<'a> {
    /// The names of [`Self::kernels`], without a look at their code.
    pub fn kernel_names(&self) -> Result<Vec<Cow<'a, str>>> {
        let file = Elf::parse(self.bytes).map_err(|error| error.within(self.offset))?;
        if file.section(TOKENS_SECTION).is_some() {
            return Ok(self.kernels()?.into_iter().map(|kernel| kernel.name.into()).collect());
        }
        let mut bytes_left = 2 * self.bytes.len();
        let names = file.sections.iter().map(|section| file.name(section));
        // Sections may all claim the same name.
        let names = names.map_while(|name| {
            bytes_left = bytes_left.checked_sub(name.len())?;
            Some(name)
        });
        Ok(names.filter_map(|name| name.strip_prefix(b".text.")).map(text).collect())
    }

    /// The options that `ocloc` gave the GPU compiler, where it recorded them.
    pub fn build_options(&self) -> Option<&'a [u8]> {
        self.section(".misc.buildOptions").or_else(|| self.section("BuildOptions"))
    }

    /// Whether some kernel reaches a buffer or an image through a bindless surface.
    pub fn is_bindless(&self) -> bool {
        let description = self.section(".ze_info").unwrap_or_default();
        let is_mode = |at| description[..at].trim_ascii_end().ends_with(b"addrmode:");
        memmem::find_iter(description, b"bindless").any(is_mode)
    }

    /// The major and minor version of the format in which its kernels are described.
    pub fn format_version(&self) -> Option<(u32, u32)> {
        let notes = notes(self.section(NOTES_SECTION)?).ok()?;
        let version = text(notes.iter().find(|(kind, _)| *kind == NOTE_FORMAT_VERSION)?.1);
        let (major, minor) = version.trim_end_matches('\0').split_once('.')?;
        major.parse().ok().zip(minor.parse().ok())
    }

    fn section(&self, name: &str) -> Option<&'a [u8]> {
        let file = Elf::parse(self.bytes).ok()?;
        file.data(file.section(name)?).ok()
    }

    /// The kernels that have machine code here.
    pub fn kernels(&self) -> Result<Vec<KernelCode>> {
        kernels::in_elf(self.bytes).map_err(|error| error.within(self.offset))
    }
}

/// What one native binary says of the GPU it is for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum IntelGpuArch {
    /// Architecture in bits 22-31, release in bits 14-21, revision in the low bits.
    IpVersion(u32),
    ProductFamily {
        family: u32,
        revision: u32,
    },
    /// All that the patch token format tells.
    CoreFamily {
        family: u32,
        revision: u32,
    },
    /// An archive member named for a device or family, such as `dg2`.
    Named(String),
}

impl IntelGpuArch {
    /// The IP versions that it may have been built for: one if that is certain, none if unknown.
    pub fn ip_versions(&self) -> Vec<u32> {
        let (revision, related): (_, Vec<_>) = match *self {
            Self::IpVersion(version) => return vec![version],
            Self::Named(_) => return Vec::new(),
            Self::ProductFamily { family, revision } => {
                (revision, OLDER_GPUS.iter().filter(|gpu| gpu.1 == family).collect())
            }
            Self::CoreFamily { family, revision } => {
                (revision, OLDER_GPUS.iter().filter(|gpu| gpu.2 == family).collect())
            }
        };
        let mut versions: Vec<_> = related.into_iter().map(|gpu| gpu.0).collect();
        if versions.iter().any(|version| version & REVISION_MASK == revision) {
            versions.retain(|version| version & REVISION_MASK == revision);
        }
        let revised = |version| version & !REVISION_MASK | revision & REVISION_MASK;
        versions.into_iter().map(revised).collect()
    }
}

fn read_member<'a>(name: &'a [u8], offset: u64, code: &'a [u8]) -> Result<IntelGpuMember<'a>> {
    let file = Elf::parse(code)?;
    let own = if let Some(notes) = file.section(NOTES_SECTION) {
        from_notes(file.data(notes)?).map_err(|error| error.within(notes.sh_offset(LE)))?
    } else if let Some(tokens) = file.section(TOKENS_SECTION) {
        let header = part(code, tokens.sh_offset(LE), TOKENS_HEADER_BYTES, "the program header")?;
        Some(IntelGpuArch::CoreFamily { family: header.u32_at(8), revision: header.u32_at(20) })
    } else {
        None
    };
    let arch = match (from_member_name(&text(name)), own) {
        (_, own) if name.is_empty() => own,
        _ if name == SHARED_IR_MEMBER => None,
        (IntelGpuArch::Named(_), exact @ Some(IntelGpuArch::IpVersion(_))) => exact,
        (named, _) => Some(named),
    };
    let spirv = file.sections.iter().find(|section| section.sh_type(LE).0 == SPIRV_SECTION_TYPE);
    let spirv = spirv.map(|section| file.data(section)).transpose()?;
    Ok(IntelGpuMember { name, offset, bytes: code, arch, spirv })
}

/// The kind and value of each of Intel's. Read by hand, since `ocloc` does not always pad the last.
fn notes(notes: &[u8]) -> Result<Vec<(u32, &[u8])>> {
    let mut values = Vec::new();
    let mut at = 0;
    while notes.len() as u64 >= at + 12 {
        let header = part(notes, at, 12, "a note")?;
        let [owner_bytes, value_bytes] = [0, 4].map(|field| u64::from(header.u32_at(field)));
        let owner = part(notes, at + 12, owner_bytes, "a note's owner")?;
        let value_at = at + 12 + owner_bytes.next_multiple_of(4);
        let value = part(notes, value_at, value_bytes, "a note's value")?;
        if owner.eq_ignore_ascii_case(b"IntelGT\0") {
            values.push((header.u32_at(8), value));
        }
        at = value_at + value_bytes.next_multiple_of(4);
    }
    Ok(values)
}

fn from_notes(section: &[u8]) -> Result<Option<IntelGpuArch>> {
    let values = notes(section)?;
    let note = |kind: u32| {
        let (_, value) = values.iter().rfind(|(own, value)| *own == kind && value.len() == 4)?;
        Some(value.u32_at(0)).filter(|&value| value != 0)
    };
    let revision = note(NOTE_TARGET_FLAGS).unwrap_or_default() >> 8 & 0x1f;
    let product = |family| IntelGpuArch::ProductFamily { family, revision };
    let core = |family| IntelGpuArch::CoreFamily { family, revision };
    Ok((note(NOTE_IP_VERSION).map(IntelGpuArch::IpVersion))
        .or(note(NOTE_PRODUCT_FAMILY).map(product))
        .or(note(NOTE_CORE_FAMILY).map(core)))
}

fn is_gpu_elf(bytes: &[u8]) -> bool {
    matches!(DeviceElf::of(bytes), Some(DeviceElf::IntelGpu))
}

/// Goes by the first real member, so that a large static library is not walked.
pub(super) fn is_archive(bytes: &[u8]) -> bool {
    archive::first_member(bytes).is_some_and(is_gpu_elf)
}

/// The ELF files in `ocloc`'s output, in order; none if the code is of another kind. Those with an
/// `arch` are the [`IntelGpuImage::binaries`].
pub fn intel_gpu_members(code: &[u8]) -> Result<Vec<IntelGpuMember<'_>>> {
    let files = match code.starts_with(archive::MAGIC) {
        true => archive::members(code)?,
        false => vec![archive::Member { name: b"", offset: 0, bytes: Some(code) }],
    };
    let members = files.into_iter().filter_map(|file| {
        let bytes = file.bytes.filter(|bytes| is_gpu_elf(bytes))?;
        Some(read_member(file.name, file.offset, bytes).map_err(|error| error.within(file.offset)))
    });
    members.collect()
}

pub(super) fn read(code: &[u8]) -> Result<IntelGpuImage> {
    let members = intel_gpu_members(code)?;
    Ok(IntelGpuImage {
        is_archive: code.starts_with(archive::MAGIC),
        has_spirv: members.iter().any(|member| member.spirv.is_some()),
        binaries: members.into_iter().filter_map(|member| member.arch).collect(),
    })
}

/// The SPIR-V that `ocloc` kept beside its native code, if this is such an image.
pub fn embedded_spirv(code: &[u8]) -> Result<Option<&[u8]>> {
    Ok(intel_gpu_members(code)?.into_iter().find_map(|member| member.spirv))
}

/// Members are named `64.12.60.7` or `64.dg2`: the pointer size, then the device.
fn from_member_name(name: &str) -> IntelGpuArch {
    let device = name.strip_prefix("64.").or(name.strip_prefix("32.")).unwrap_or(name);
    let numbers: Option<Vec<u8>> = device.split('.').map(|number| number.parse().ok()).collect();
    match numbers.as_deref() {
        Some(&[architecture, release, revision]) => {
            IntelGpuArch::IpVersion(ip(architecture.into(), release.into(), revision.into()))
        }
        _ => IntelGpuArch::Named(device.to_owned()),
    }
}
