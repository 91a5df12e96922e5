//! NVIDIA code: a fatbin, or a cubin or PTX on its own.

use std::fmt;

use object::LittleEndian as LE;

use crate::elf;
use crate::error::{Fields, ReadError, Result, part};

const FATBIN_MAGIC: &[u8] = &0xba55_ed50_u32.to_le_bytes();
const FATBIN_HEADER_BYTES: u64 = 16;
const MEMBER_HEADER_BYTES: u64 = 48;
const MEMBER_PTX: u16 = 1;
const MEMBER_CUBIN: u16 = 2;
const FLAG_ARCHITECTURE: u64 = 1 << 20;
const FLAG_FAMILY: u64 = 1 << 21;
/// PTX names its target in its first directives.
const PTX_HEAD_BYTES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NvidiaContainer {
    Fatbin,
    Cubin,
    Ptx,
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
    fn new(number: u32, architecture: bool, family: bool) -> Self {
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

pub(super) struct Member<'a> {
    pub code: NvidiaCode,
    /// Where its header starts.
    start: u64,
    /// Where its payload starts.
    pub offset: u64,
    /// May be compressed in NVIDIA's own way.
    pub payload: &'a [u8],
}

/// The cubin and PTX members.
pub(super) fn fatbin(code: &[u8]) -> Result<Vec<Member<'_>>> {
    let header = part(code, 0, FATBIN_HEADER_BYTES, "the fatbin header")?;
    let mut at = u64::from(header.u16_at(6));
    let end = at + part(code, at, header.u64_at(8), "the fatbin")?.len() as u64;
    let mut members = Vec::new();
    while at < end {
        let header = part(code, at, MEMBER_HEADER_BYTES, "a fatbin member's header")?;
        let offset = at + u64::from(header.u32_at(4));
        if offset < at + MEMBER_HEADER_BYTES {
            return Err(ReadError::at(at, "a fatbin member's header is too short"));
        }
        let payload = part(code, offset, header.u64_at(8), "a fatbin member")?;
        let start = std::mem::replace(&mut at, offset + payload.len() as u64);
        let kind = match header.u16_at(0) {
            MEMBER_PTX => NvidiaKind::Ptx { version: (header.u16_at(26), header.u16_at(24)) },
            MEMBER_CUBIN => NvidiaKind::Cubin,
            _ => continue,
        };
        let flag = |bit: u64| header.u64_at(40) & bit != 0;
        let arch = NvidiaArch::new(header.u32_at(28), flag(FLAG_ARCHITECTURE), flag(FLAG_FAMILY));
        members.push(Member { code: NvidiaCode { kind, arch }, start, offset, payload });
    }
    Ok(members)
}

pub fn is_fatbin(code: &[u8]) -> bool {
    code.starts_with(FATBIN_MAGIC)
}

/// A fatbin with only the cubin or PTX at `index`. `None` if the code is no intact fatbin.
pub fn fatbin_with_only(code: &[u8], index: usize) -> Option<Vec<u8>> {
    let member = fatbin(code).ok().filter(|_| is_fatbin(code))?.into_iter().nth(index)?;
    let header = code.get(..code.u16_at(6).into())?;
    let bytes = &code[member.start as usize..member.offset as usize + member.payload.len()];
    Some([header.get(..8)?, &(bytes.len() as u64).to_le_bytes(), header.get(16..)?, bytes].concat())
}

pub(super) fn cubin(code: &[u8]) -> Result<NvidiaCode> {
    let header = elf::header(code)?;
    let flags = header.e_flags.get(LE).0;
    // The flags were rearranged in ABI version 8.
    let arch = match header.e_ident.abi_version {
        ..8 => NvidiaArch::new(flags & 0xff, flags & 0x800 != 0, false),
        _ => NvidiaArch::new(flags >> 8 & 0xff, flags & 0x8 != 0, false),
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
