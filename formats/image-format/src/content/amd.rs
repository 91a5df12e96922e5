//! AMD code: a clang offload bundle of code objects, or one code object.

use std::fmt;

use object::LittleEndian as LE;

use super::DeviceElf;
use crate::error::{Fields, ReadError, Result, part};
use crate::{compression, elf};

const BUNDLE_MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
const COMPRESSED_MAGIC: &[u8] = b"CCOB";
const METHOD_ZSTD: u16 = 1;
/// Entries may overlap, so their number is not bounded by their bytes.
const MAX_BUNDLE_ENTRIES: u64 = 1024;

/// What follows `gfx` for each processor number from 0x20 on; `-` marks an unassigned one.
const PROCESSORS: &str = "\
    600 601 700 701 702 703 704 - 801 802 803 810 900 902 904 906 \
    908 909 90c 1010 1011 1012 1030 1031 1032 1033 602 705 805 1035 1034 90a \
    940 1100 1013 1150 1103 1036 1101 1102 1200 1250 1151 941 942 - 1201 950 \
    1310 9-generic 10-1-generic 10-3-generic 11-generic 1152 - 1154 \
    1153 12-generic 1251 12-5-generic 1172 1170 1171 9-4-generic \
    - - 11-7-generic 13-generic";

/// One code object. Displays as its target id, such as `gfx90a:xnack+`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AmdCode {
    /// Such as `gfx90a` or `gfx11-generic`; `unknown-0xNN` for a number that is new to us.
    pub processor: String,
    pub xnack: AmdFeature,
    pub sramecc: AmdFeature,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AmdFeature {
    /// The processor lacks the feature, or the code runs with either setting.
    Any,
    Off,
    On,
}

impl fmt::Display for AmdCode {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.processor)?;
        for (name, setting) in [("sramecc", self.sramecc), ("xnack", self.xnack)] {
            match setting {
                AmdFeature::Any => {}
                AmdFeature::Off => write!(out, ":{name}-")?,
                AmdFeature::On => write!(out, ":{name}+")?,
            }
        }
        Ok(())
    }
}

pub(super) fn object(code: &[u8]) -> Result<AmdCode> {
    let header = elf::header(code)?;
    let flags = header.e_flags.get(LE).0;
    let number = (flags & 0xff) as usize;
    let name = number.checked_sub(0x20).and_then(|index| PROCESSORS.split(' ').nth(index));
    let setting = |bits: u32| match bits & 3 {
        2 => AmdFeature::Off,
        3 => AmdFeature::On,
        _ => AmdFeature::Any,
    };
    // Before code object version 4, which is ABI version 2, each feature had one bit for "on".
    let old = |bit: u32| if flags >> bit & 1 == 1 { AmdFeature::On } else { AmdFeature::Any };
    let (xnack, sramecc) = match header.e_ident.abi_version {
        ..2 => (old(8), old(9)),
        _ => (setting(flags >> 8), setting(flags >> 10)),
    };
    let processor = match name {
        None | Some("-") => format!("unknown-{number:#x}"),
        Some(name) => format!("gfx{name}"),
    };
    Ok(AmdCode { processor, xnack, sramecc })
}

pub(super) fn is_bundle(code: &[u8]) -> bool {
    code.starts_with(BUNDLE_MAGIC) || code.starts_with(COMPRESSED_MAGIC)
}

/// Runs `read` on each code object of a bundle.
pub(super) fn bundle<T>(code: &[u8], read: impl Fn(&[u8]) -> Result<T>) -> Result<Vec<T>> {
    if !code.starts_with(COMPRESSED_MAGIC) {
        return plain_bundle(code, read);
    }
    let header = part(code, 0, 8, "the bundle's header")?;
    let start = match (header.u16_at(4), header.u16_at(6)) {
        (1, METHOD_ZSTD) => 20,
        (2, METHOD_ZSTD) => 24,
        (3, METHOD_ZSTD) => 32,
        _ => return Ok(Vec::new()),
    };
    let frame = code.get(start..).unwrap_or_default();
    let plain = compression::decompress(frame).map_err(|error| error.within(start as u64))?;
    plain_bundle(&plain, read).map_err(|e| ReadError::at(0, format!("once decompressed, {e}")))
}

fn plain_bundle<T>(code: &[u8], read: impl Fn(&[u8]) -> Result<T>) -> Result<Vec<T>> {
    let mut at = BUNDLE_MAGIC.len() as u64;
    let count = part(code, at, 8, "the bundle's header")?.u64_at(0);
    if count > MAX_BUNDLE_ENTRIES {
        let cause = format!("a bundle of {count} entries; the limit is {MAX_BUNDLE_ENTRIES}");
        return Err(ReadError::at(at, cause));
    }
    at += 8;
    let mut results = Vec::new();
    for _ in 0..count {
        let entry = part(code, at, 24, "a bundle entry")?;
        at += 24 + part(code, at + 24, entry.u64_at(16), "a bundle entry's name")?.len() as u64;
        let (offset, length) = (entry.u64_at(0), entry.u64_at(8));
        if length == 0 {
            continue;
        }
        let payload = part(code, offset, length, "a bundled code object")?;
        if matches!(DeviceElf::of(payload), Some(DeviceElf::Amd)) {
            results.push(read(payload).map_err(|error| error.within(offset))?);
        }
    }
    Ok(results)
}
