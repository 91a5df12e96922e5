//! `.tgtsym`, which lists `sycl-TRIPLE.SYMBOL` for each symbol of unlinked device code, and outlasts
//! that code in a host link.

use std::ops::Range;

pub const SECTION: &str = ".tgtsym";

pub struct Line<'a> {
    /// Within the section, with its final zero.
    pub place: Range<u64>,
    /// `TRIPLE.SYMBOL`.
    pub name: &'a [u8],
    pub triple: &'a [u8],
}

/// Those of SYCL.
pub fn lines(section: &[u8]) -> impl Iterator<Item = Line<'_>> {
    let mut end = 0;
    section.split_inclusive(|&byte| byte == 0).filter_map(move |line| {
        let start = end;
        end += line.len() as u64;
        let name = line.strip_suffix(b"\0").unwrap_or(line).strip_prefix(b"sycl-")?;
        Some(Line { place: start..end, name, triple: name.split(|&byte| byte == b'.').next()? })
    })
}
