//! The device code of CUDA and HIP. A *module* is one fatbin or one offload bundle, which a host
//! file registers with its runtime. Its *members* are alternatives, of which a GPU gets one.

mod image;
mod kernels;

use std::borrow::Cow;
use std::fmt;

pub use self::image::ModuleMember;
pub use self::kernels::KernelNames;
use crate::error::Result;
use crate::fatbin::{self, Fatbin, Packing};
use crate::offload_bundle::{self, Bundle};
use crate::{AmdCode, NvidiaArch, NvidiaCode, elf, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Platform {
    Cuda,
    Hip,
}

pub(crate) const RELOCATABLE_SECTION: &[u8] = b"__nv_relfatbin";
pub(crate) const CODE_SECTIONS: [(&[u8], Platform); 3] = [
    (b".nv_fatbin", Platform::Cuda),
    (RELOCATABLE_SECTION, Platform::Cuda),
    (b".hip_fatbin", Platform::Hip),
];

pub struct Module<'a> {
    pub container: Container<'a>,
    pub role: Role,
    /// Where it starts in the file.
    pub offset: u64,
    /// False if it lies among host data.
    pub has_own_section: bool,
    /// Where the file keeps each pointer to it that is part of a record for the runtime.
    pub records: Vec<u64>,
    /// The archive member that holds it.
    pub archive_member: Option<Cow<'a, str>>,
}

pub enum Container<'a> {
    Fatbin(Fatbin<'a>),
    Bundle(Bundle<'a>),
}

/// What a module has to do with the device link that `nvcc -rdc` needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Role {
    /// It needs no other module.
    Whole,
    /// The result of a device link.
    Linked,
    /// An input of a device link in the same file. The driver links the inputs anew for a GPU
    /// that the result has no code for.
    LinkInput,
    /// The input of a device link that is still to come.
    Relocatable,
}

/// What the header of a member says that it is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MemberCode {
    Nvidia(NvidiaCode),
    /// NVVM IR, which only a device link takes.
    Lto(NvidiaArch),
    Amd(AmdCode),
    /// `amdgcnspirv`, which AMD's runtime compiles for any of its GPUs.
    AmdSpirv,
    /// A bundle's entry for the host, which is empty.
    Host,
    Unknown,
}

/// Device code that is in a file, and in no verdict.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unread {
    pub platform: Platform,
    pub kind: UnreadKind,
    pub section: String,
    pub archive_member: Option<String>,
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnreadKind {
    /// Among the host's data, so that only the library's own code knows when it is loaded.
    Embedded,
    /// In a file of its own, in a folder or a wheel.
    Loose,
    /// In a form that is new to us, or that only the vendor's tools read.
    Opaque,
    /// LLVM IR that the compiler will turn into GPU code when the object is linked.
    NotCompiled,
}

/// A clause that stands by itself.
impl fmt::Display for Unread {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} of {} code", words::bytes(self.bytes), self.platform.name())?;
        if !self.section.is_empty() {
            write!(out, " in {}", words::escape(&self.section))?;
        }
        if let Some(member) = &self.archive_member {
            write!(out, " of {}", words::escape(member))?;
        }
        let why = match self.kind {
            UnreadKind::Embedded => "the host code keeps it as data, and loads it itself",
            UnreadKind::Loose => "it is a file of its own, which a library loads itself",
            UnreadKind::Opaque => "it is LTO code, or in a form that only the vendor's tools read",
            UnreadKind::NotCompiled => "it becomes GPU code only when the object is linked",
        };
        write!(out, " was not read: {why}")
    }
}

impl Platform {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "CUDA",
            Self::Hip => "HIP",
        }
    }

    /// Of a file that is a fatbin, a bundle, a cubin or an AMD code object, by its first 64 bytes.
    pub fn of_file(head: &[u8]) -> Option<Self> {
        let header = if head.starts_with(elf::MAGIC) { elf::header(head).ok() } else { None };
        match header.map(|header| header.e_machine.get(object::LittleEndian)) {
            Some(object::elf::EM_CUDA) => Some(Self::Cuda),
            Some(object::elf::EM_AMDGPU) => Some(Self::Hip),
            _ if fatbin::is_fatbin(head) => Some(Self::Cuda),
            _ if offload_bundle::is_bundle(head) => Some(Self::Hip),
            _ => None,
        }
    }
}

impl<'a> Container<'a> {
    /// The one that `bytes` starts with.
    pub fn parse(platform: Platform, bytes: &'a [u8]) -> Result<Self> {
        match platform {
            Platform::Cuda => Fatbin::parse(bytes).map(Self::Fatbin),
            Platform::Hip => Bundle::parse(bytes).map(Self::Bundle),
        }
    }

    pub fn bytes(&self) -> &'a [u8] {
        match self {
            Self::Fatbin(fatbin) => fatbin.bytes,
            Self::Bundle(bundle) => bundle.bytes,
        }
    }
}

impl<'a> Module<'a> {
    pub fn platform(&self) -> Platform {
        match self.container {
            Container::Fatbin(_) => Platform::Cuda,
            Container::Bundle(_) => Platform::Hip,
        }
    }

    pub fn bytes(&self) -> &'a [u8] {
        self.container.bytes()
    }

    /// In the order of the fatbin's members or of the bundle's entries.
    pub fn members(&self) -> Vec<MemberCode> {
        let of_fatbin = |member: &fatbin::Member| match member.loadable() {
            Some(code) => MemberCode::Nvidia(code),
            None if member.kind == fatbin::Kind::Lto => MemberCode::Lto(member.arch),
            None => MemberCode::Unknown,
        };
        match &self.container {
            Container::Fatbin(fatbin) => fatbin.members.iter().map(of_fatbin).collect(),
            Container::Bundle(bundle) => {
                bundle.entries.iter().map(|entry| MemberCode::of_entry(&entry.id)).collect()
            }
        }
    }

    /// What reading all of it decompresses.
    pub fn size(&self) -> u64 {
        match &self.container {
            Container::Fatbin(fatbin) => {
                fatbin.members.iter().map(fatbin::Member::size).fold(0, u64::saturating_add)
            }
            Container::Bundle(bundle) => {
                let entries = bundle.entries.iter().map(|entry| entry.range.len() as u64);
                entries.sum::<u64>().max(bundle.compressed.map_or(0, |compressed| compressed.size))
            }
        }
    }

    /// Whether it has device code, none of which tells its kernels.
    pub(crate) fn is_opaque(&self) -> bool {
        let is_readable = |member: &fatbin::Member| {
            member.loadable().is_some() && member.packing != Some(Packing::Opaque)
        };
        match &self.container {
            Container::Fatbin(fatbin) => {
                !fatbin.members.is_empty() && !fatbin.members.iter().any(is_readable)
            }
            Container::Bundle(_) => {
                let members = self.members();
                members.contains(&MemberCode::Unknown)
                    && members
                        .iter()
                        .all(|code| matches!(code, MemberCode::Unknown | MemberCode::Host))
            }
        }
    }
}

impl MemberCode {
    /// AMD's runtime goes by the id too, and not by the code.
    fn of_entry(id: &str) -> Self {
        if id.starts_with("host-") {
            Self::Host
        } else if id.ends_with("-amdgcnspirv") {
            Self::AmdSpirv
        } else {
            let target = id.find("-gfx").and_then(|start| AmdCode::parse(&id[start + 1..]));
            target.map_or(Self::Unknown, Self::Amd)
        }
    }
}
