//! The layouts in which the offload drivers pack several modules together.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use fatlink_device_config::{Family, Triple};

use super::{BITCODE_MAGIC, Part};

/// Opens a file that is a bundle, and the name of each section that holds a part of one.
pub const BUNDLE_MAGIC: &str = "__CLANG_OFFLOAD_BUNDLE__";
const OFFLOAD_MAGIC: &[u8] = b"\x10\xff\x10\xad";
const OFFLOAD_VERSION: u64 = 1;
/// LLVM 21 made the kinds of offloading bits; before that SYCL was 4, which is now HIP.
const SYCL_KINDS: [u64; 2] = [8, 4];

/// A little-endian number of `size` bytes.
fn number(bytes: &[u8], at: u64, size: u64) -> Result<u64> {
    let field = range(bytes, at, size)?;
    Ok(field.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
}

fn range(bytes: &[u8], at: u64, size: u64) -> Result<&[u8]> {
    let part = bytes.get(at as usize..).and_then(|rest| rest.get(..size as usize));
    part.with_context(|| format!("{size} bytes at offset {at} of its device code are past the end"))
}

/// After the magic: a count, and for each entry its offset, its size and its id with a length.
pub fn bundle_entries(bytes: &Bytes) -> Result<Vec<(String, Bytes)>> {
    let mut at = BUNDLE_MAGIC.len() as u64 + 8;
    let entry = |_| {
        let [offset, size, length] = [0, 8, 16].map(|field| number(bytes, at + field, 8));
        let id = range(bytes, at + 24, length?)?;
        at += 24 + id.len() as u64;
        Ok((String::from_utf8_lossy(id).into(), bytes.slice_ref(range(bytes, offset?, size?)?)))
    };
    (0..number(bytes, BUNDLE_MAGIC.len() as u64, 8)?).map(entry).collect()
}

/// The binaries in a `.llvm.offloading` section; `None` for each that is not SYCL's.
pub fn offload_binaries(section: &Bytes) -> Result<Vec<Option<Part>>> {
    let (mut parts, mut rest) = (Vec::new(), &section[..]);
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        rest = &rest[start..];
        let at = section.len() - rest.len();
        ensure!(
            rest.starts_with(OFFLOAD_MAGIC) && number(rest, 4, 4)? == OFFLOAD_VERSION,
            "byte {at} of its offloading section starts no binary of version {OFFLOAD_VERSION}"
        );
        let binary = range(rest, 0, number(rest, 8, 8)?)?;
        parts.push(offload_binary(&section.slice_ref(binary))?);
        rest = &rest[binary.len()..];
    }
    Ok(parts)
}

/// The header gives the entry's offset at byte 16. The entry holds the kinds of image and of
/// offloading, flags, the offset and count of pairs of strings, and the image's offset and size.
fn offload_binary(binary: &Bytes) -> Result<Option<Part>> {
    let entry = range(binary, number(binary, 16, 8)?, 40)?;
    let field = |at| number(entry, at, 8);
    let pairs = range(binary, field(8)?, field(16)?.saturating_mul(16))?;
    let text = |offset: &[u8]| {
        let rest = binary.get(number(offset, 0, 8).ok()? as usize..)?;
        rest.split(|&byte| byte == 0).next()
    };
    let value = |key: &str| {
        let is_key = |pair: &&[u8]| {
            let at = number(pair, 0, 8).unwrap_or(u64::MAX);
            range(binary, at, key.len() as u64 + 1)
                .is_ok_and(|it| it.strip_suffix(&[0]) == Some(key.as_bytes()))
        };
        let found = pairs.chunks(16).find(is_key).and_then(|pair| text(&pair[8..]));
        String::from_utf8_lossy(found.unwrap_or_default()).into_owned()
    };
    let code = binary.slice_ref(range(binary, field(24)?, field(32)?)?);
    let kind = number(entry, 2, 2)?;
    let triple = value("triple");
    let could_be_hip = Triple::parse(&triple).family() == Some(Family::Amd);
    let is_sycl = kind == SYCL_KINDS[0] || kind == SYCL_KINDS[1] && !could_be_hip;
    let target = match value("arch").as_str() {
        "" | "generic" => triple,
        processor => format!("{triple}-{processor}"),
    };
    let (compile_options, link_options) = (value("compile-opts"), value("link-opts"));
    Ok(is_sycl.then_some(Part { target, code, compile_options, link_options }))
}

/// `ld -r` puts the sections of its inputs end to end. A module is its magic and then blocks, each
/// of which gives its length in its second word. Anything else stays in one piece.
pub fn concatenated_modules(mut code: Bytes) -> Vec<Bytes> {
    let end_of_first = |code: &[u8]| {
        let mut at = code.starts_with(BITCODE_MAGIC).then_some(BITCODE_MAGIC.len() as u64)?;
        while range(code, at, 4).ok()? != BITCODE_MAGIC {
            at += 8 + 4 * number(code, at + 4, 4).ok()?;
        }
        Some(at as usize)
    };
    let mut modules = Vec::new();
    while let Some(end) = end_of_first(&code) {
        modules.push(code.split_to(end));
    }
    modules.extend((!code.is_empty()).then_some(code));
    modules
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn modules_are_cut_between_blocks_and_not_at_a_magic_inside_one() {
        let module = [BITCODE_MAGIC, &[0x35, 0, 0, 0, 1, 0, 0, 0], BITCODE_MAGIC].concat();
        let modules = concatenated_modules(module.repeat(3).into());
        assert_eq!(modules, [&module[..]; 3]);
        assert_eq!(concatenated_modules("other".into()), ["other"]);
    }

    #[test]
    fn kind_4_is_sycl_unless_it_is_for_an_amd_gpu_by_any_spelling() {
        let is_sycl = |triple: &str| {
            let strings = format!("triple\0{triple}\0");
            let size = 88 + strings.len() as u64;
            let header = [u64::from_le_bytes(*b"\x10\xff\x10\xad\x01\0\0\0"), size, 32, 40];
            let (entry, pair) = ([4 << 16, 72, 1, 0, 0], [88, 95]);
            let words = header.into_iter().chain(entry).chain(pair).flat_map(u64::to_le_bytes);
            offload_binaries(&words.chain(strings.bytes()).collect()).unwrap()[0].is_some()
        };
        let triples = ["spir64-unknown-unknown", "amdgcn-amd-amdhsa", "amdgpu9.42-amd-amdhsa"];
        assert_eq!(triples.map(is_sycl), [true, false, false]);
    }

    #[test]
    fn lengths_past_the_end_are_errors() {
        let bundle = [BUNDLE_MAGIC.as_bytes(), &[0xff; 40]].concat();
        assert!(bundle_entries(&bundle.into()).unwrap_err().to_string().contains("past the end"));
        for size in [0, 8, 0xff] {
            let binary = [OFFLOAD_MAGIC, &[1, 0, 0, 0, size], &[0; 30]].concat();
            assert!(offload_binaries(&binary.into()).is_err(), "{size}");
        }
    }
}
