//! AMD code: a clang offload bundle of code objects, or one code object.

use std::fmt;

use object::LittleEndian as LE;

use super::DeviceElf;
use crate::elf;
use crate::error::Result;
use crate::offload_bundle::{self, Bundle};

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

impl AmdCode {
    /// Reads what `Display` writes.
    pub fn parse(target_id: &str) -> Option<Self> {
        let mut words = target_id.split(':');
        let (processor, any) = (words.next()?.to_owned(), AmdFeature::Any);
        let mut code = Self { processor, xnack: any, sramecc: any };
        for word in words {
            match word {
                "xnack+" => code.xnack = AmdFeature::On,
                "xnack-" => code.xnack = AmdFeature::Off,
                "sramecc+" => code.sramecc = AmdFeature::On,
                "sramecc-" => code.sramecc = AmdFeature::Off,
                _ => return None,
            }
        }
        Some(code)
    }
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

/// Runs `read` on each code object of a bundle.
pub(super) fn bundle<T>(code: &[u8], read: impl Fn(&[u8]) -> Result<T>) -> Result<Vec<T>> {
    if offload_bundle::is_opaque(code) {
        return Ok(Vec::new());
    }
    let results = Bundle::parse(code)?.read_entries(|_, payload| {
        matches!(DeviceElf::of(payload), Some(DeviceElf::Amd)).then(|| read(payload)).transpose()
    })?;
    Ok(results.into_iter().flatten().collect())
}
