//! The device code of CUDA and HIP. A *module* is one fatbin or one offload bundle, which a host
//! file registers with its runtime. Its *members* are alternatives, of which a GPU gets one.

mod kernels;

use std::borrow::Cow;

pub use self::kernels::KernelNames;
use crate::error::Result;
use crate::fatbin::{self, Fatbin, Packing};
use crate::offload_bundle::Bundle;
use crate::{AmdCode, NvidiaArch, NvidiaCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Platform {
    Cuda,
    Hip,
}

pub struct Module<'a> {
    pub container: Container<'a>,
    pub role: Role,
    /// Where it starts in the file.
    pub offset: u64,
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
    /// In a form that is new to us, or that only the vendor's tools read.
    Opaque,
    /// LLVM IR that the compiler will turn into GPU code when the object is linked.
    NotCompiled,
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

    /// The length of each member, decompressed.
    pub fn member_sizes(&self) -> Vec<u64> {
        match &self.container {
            Container::Fatbin(fatbin) => fatbin.members.iter().map(fatbin::Member::size).collect(),
            Container::Bundle(bundle) => {
                bundle.entries.iter().map(|entry| entry.range.len() as u64).collect()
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
