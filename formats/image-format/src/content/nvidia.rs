//! NVIDIA code: which GPUs a cubin or PTX is for.

use std::fmt;

use object::LittleEndian as LE;

use crate::elf::{self, Elf};
use crate::error::{Fields, Result};

/// In `.nv.compat`: whether the cubin is for an `a` target.
const ACCELERATOR_TARGET: u8 = 9;
/// PTX names its target in its first directives.
const PTX_HEAD_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NvidiaContainer {
    Fatbin,
    Cubin,
    Ptx,
    /// A fatbin's member of NVVM IR.
    Lto,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NvidiaCode {
    pub kind: NvidiaKind,
    pub arch: NvidiaArch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NvidiaKind {
    Cubin,
    /// With the major and minor version of the PTX language.
    Ptx {
        version: (u16, u16),
    },
}

/// A compute capability. Displays as `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NvidiaArch {
    pub major: u32,
    pub minor: u32,
    pub suffix: NvidiaSuffix,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum NvidiaSuffix {
    None,
    /// `f`. A cubin outside a fatbin does not record it.
    Family,
    /// `a`.
    Architecture,
}

impl NvidiaArch {
    pub(crate) fn new(number: u32, architecture: bool, family: bool) -> Self {
        let suffix = match (architecture, family) {
            (true, _) => NvidiaSuffix::Architecture,
            (_, true) => NvidiaSuffix::Family,
            _ => NvidiaSuffix::None,
        };
        Self { major: number / 10, minor: number % 10, suffix }
    }
}

impl fmt::Display for NvidiaArch {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let suffix = match self.suffix {
            NvidiaSuffix::None => "",
            NvidiaSuffix::Family => "f",
            NvidiaSuffix::Architecture => "a",
        };
        write!(out, "sm_{}{}{suffix}", self.major, self.minor)
    }
}

/// The number and the value of each attribute in a cubin's `.nv.info` or `.nv.compat`.
pub(super) fn attributes(mut section: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    /// In other formats the value is where this one has its length.
    const SIZED: u8 = 4;
    std::iter::from_fn(move || {
        let (head, mut rest) = section.split_at_checked(4)?;
        let mut value = &head[2..];
        if head[0] == SIZED {
            (value, rest) = rest.split_at_checked(head.u16_at(2).into())?;
        }
        section = rest;
        Some((head[1], value))
    })
}

/// CUDA 13 no longer says so in the header.
fn is_for_accelerator(cubin: &[u8]) -> bool {
    let Ok(file) = Elf::parse(cubin) else { return false };
    let section = file.section(".nv.compat").and_then(|section| file.data(section).ok());
    attributes(section.unwrap_or_default())
        .any(|(number, value)| number == ACCELERATOR_TARGET && value.first() == Some(&1))
}

pub(super) fn cubin(code: &[u8]) -> Result<NvidiaCode> {
    let header = elf::header(code)?;
    let flags = header.e_flags.get(LE).0;
    // The flags were rearranged in ABI version 8.
    let arch = match header.e_ident.abi_version {
        ..8 => NvidiaArch::new(flags & 0xff, flags & 0x800 != 0, false),
        _ => {
            NvidiaArch::new(flags >> 8 & 0xff, flags & 0x8 != 0 || is_for_accelerator(code), false)
        }
    };
    Ok(NvidiaCode { kind: NvidiaKind::Cubin, arch })
}

pub(super) fn ptx(code: &[u8]) -> Option<NvidiaCode> {
    let head = String::from_utf8_lossy(&code[..code.len().min(PTX_HEAD_BYTES)]);
    let lines = head.lines().map(|line| line.split_once("//").map_or(line, |(before, _)| before));
    let words = lines.flat_map(|line| line.split([' ', '\t', ','])).filter(|word| !word.is_empty());
    let mut words = words.skip_while(|&word| word != ".version").skip(1);
    let (major, minor) = words.next()?.split_once('.')?;
    words.next().filter(|&word| word == ".target")?;
    let target = words.find_map(|word| word.strip_prefix("sm_"))?;
    let number = target.trim_end_matches(['a', 'f']).parse().ok()?;
    Some(NvidiaCode {
        kind: NvidiaKind::Ptx { version: (major.parse().ok()?, minor.parse().ok()?) },
        arch: NvidiaArch::new(number, target.ends_with('a'), target.ends_with('f')),
    })
}
