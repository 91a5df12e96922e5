//! The layouts in which the offload drivers pack several modules together.

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use fatlink_device_config::{Family, Triple};
use fatlink_image_format::offload_binary::{Entry, OffloadBinary};

use super::{BITCODE_MAGIC, Part};

/// LLVM 21 made the kinds of offloading bits; before that SYCL was 4, which is now HIP.
const SYCL_KINDS: [u16; 2] = [8, 4];

/// The entries of the binaries in a `.llvm.offloading` section; `None` for each that is not SYCL's.
pub fn offload_binaries(section: &Bytes) -> Result<Vec<Option<Part>>> {
    let (mut parts, mut rest) = (Vec::new(), &section[..]);
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        rest = &rest[start..];
        let place = || format!("at byte {} of its offloading section", section.len() - rest.len());
        let binary = OffloadBinary::parse(rest).with_context(place)?;
        // What the entries of a later version mean to the driver is not known.
        ensure!(binary.version == 1, "{} starts a binary of version {}", place(), binary.version);
        parts.extend(binary.entries.iter().map(|entry| part(entry, section)));
        rest = &rest[binary.bytes.len()..];
    }
    Ok(parts)
}

fn part(entry: &Entry, section: &Bytes) -> Option<Part> {
    let value = |key| {
        String::from_utf8_lossy(entry.value(key, usize::MAX).unwrap_or_default()).into_owned()
    };
    let (code, kind, triple) = (section.slice_ref(entry.code), entry.offload_kind, value("triple"));
    let could_be_hip = Triple::parse(&triple).family() == Some(Family::Amd);
    let is_sycl = kind == SYCL_KINDS[0] || kind == SYCL_KINDS[1] && !could_be_hip;
    let target = match value("arch").as_str() {
        "" | "generic" => triple,
        processor => format!("{triple}-{processor}"),
    };
    let (compile_options, link_options) = (value("compile-opts"), value("link-opts"));
    is_sycl.then_some(Part { target, code, compile_options, link_options })
}

/// `ld -r` puts the sections of its inputs end to end. A module is its magic and then blocks, each
/// of which gives its length in its second word. Anything else stays in one piece.
pub fn concatenated_modules(mut code: Bytes) -> Vec<Bytes> {
    let end_of_first = |code: &[u8]| {
        let mut at = code.starts_with(BITCODE_MAGIC).then_some(BITCODE_MAGIC.len())?;
        while code.get(at..at + 4)? != BITCODE_MAGIC {
            at += 8 + 4 * u32::from_le_bytes(*code.get(at + 4..)?.first_chunk()?) as usize;
        }
        Some(at)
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
        for size in [0, 8, 0xff] {
            let binary =
                [fatlink_image_format::offload_binary::MAGIC, &[1, 0, 0, 0, size], &[0; 30]]
                    .concat();
            assert!(offload_binaries(&binary.into()).is_err(), "{size}");
        }
    }
}
