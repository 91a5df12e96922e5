//! Clang's offload bundle: one translation unit's code for several targets, compressed as a whole or not.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use md5::{Digest, Md5};

use crate::compression;
use crate::error::{Fields, ReadError, Result, part, text};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub(crate) const COMPRESSED_MAGIC: &[u8] = b"CCOB";
/// Of a bundle in a host file, and of each entry in it.
pub const ALIGNMENT: u64 = 4096;
/// The most that the wrapper gives an image.
const PACKED_ALIGNMENT: usize = 16;
const METHOD_ZSTD: u16 = 1;
const HASH_BYTES: usize = 8;
/// Its offset, its length and the length of its id.
const ENTRY_BYTES: u64 = 24;
/// Entries may overlap, so their number is not bounded by their bytes.
const MAX_ENTRIES: u64 = 1024;
/// The list of entries lies within this much of a compressed bundle's content.
const MAX_LIST_BYTES: u64 = 128 << 10;

pub struct Bundle<'a> {
    /// From its magic to the end of its last entry, or of its compressed content.
    pub bytes: &'a [u8],
    pub entries: Vec<Entry>,
    pub compressed: Option<Compressed<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Compressed<'a> {
    /// Of the header: 1 states no length, 2 has 32-bit sizes and 3 has 64-bit ones.
    pub version: u16,
    /// Where `frame` starts in the bundle.
    start: u64,
    frame: &'a [u8],
    pub(crate) size: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Such as `hipv4-amdgcn-amd-amdhsa--gfx90a:xnack+`.
    pub id: String,
    /// Within [`Bundle::plain`].
    pub range: Range<usize>,
}

pub fn is_bundle(code: &[u8]) -> bool {
    code.starts_with(MAGIC) || code.starts_with(COMPRESSED_MAGIC)
}

/// Whether it is compressed with zlib, or has a header that is new to us.
pub fn is_opaque(code: &[u8]) -> bool {
    code.starts_with(COMPRESSED_MAGIC)
        && code.len() >= 8
        && !matches!((code.u16_at(4), code.u16_at(6)), (1..=3, METHOD_ZSTD))
}

impl<'a> Bundle<'a> {
    /// Reads the list of entries of the bundle that `bytes` starts with, and decompresses no more.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        if !bytes.starts_with(COMPRESSED_MAGIC) {
            let (entries, list_end) = entries(bytes, bytes.len() as u64)?;
            let end = entries.iter().map(|entry| entry.range.end).fold(list_end, usize::max);
            return Ok(Self { bytes: &bytes[..end], entries, compressed: None });
        }
        let compressed = Compressed::parse(bytes)?;
        let mut list = Vec::new();
        zstd::Decoder::with_buffer(compressed.frame)
            .and_then(|content| content.single_frame().take(MAX_LIST_BYTES).read_to_end(&mut list))
            .map_err(|error| {
                ReadError::at(compressed.start, format!("cannot decompress the bundle: {error}"))
            })?;
        let (entries, _) =
            entries(&list, compressed.size).map_err(|error| error.inside(0, true))?;
        let bytes = &bytes[..compressed.start as usize + compressed.frame.len()];
        Ok(Self { bytes, entries, compressed: Some(compressed) })
    }

    /// The bundle as it is without compression.
    pub fn plain(&self) -> Result<Cow<'a, [u8]>> {
        self.compressed.map_or(Ok(self.bytes.into()), |all| all.expand().map(Cow::Owned))
    }

    /// Runs a reader on each entry that is not empty, and places its error in the bundle.
    pub fn read_entries<T>(
        &self,
        mut read: impl FnMut(&Entry, &[u8]) -> Result<T>,
    ) -> Result<Vec<T>> {
        let plain = self.plain()?;
        let read = |entry: &Entry| {
            read(entry, &plain[entry.range.clone()]).map_err(|error| {
                error.within(entry.range.start as u64).inside(0, self.compressed.is_some())
            })
        };
        self.entries.iter().filter(|entry| !entry.range.is_empty()).map(read).collect()
    }
}

impl<'a> Compressed<'a> {
    fn parse(bytes: &'a [u8]) -> Result<Self> {
        if is_opaque(bytes) {
            return Err(ReadError::at(4, "only bundles of versions 1 to 3 with zstd can be read"));
        }
        let version = part(bytes, 0, 8, "the bundle's header")?.u16_at(4);
        let start = [20, 24, 32][usize::from(version) - 1];
        let header = part(bytes, 0, start, "the bundle's header")?;
        let (total, size) = match version {
            1 => {
                let frame = zstd::zstd_safe::find_frame_compressed_size(&bytes[header.len()..]);
                let damaged = |_| ReadError::at(start, "the compressed bundle is damaged");
                (start + frame.map_err(damaged)? as u64, header.u32_at(8).into())
            }
            2 => (header.u32_at(8).into(), header.u32_at(12).into()),
            _ => (header.u64_at(8), header.u64_at(16)),
        };
        let frame = part(bytes, start, total.saturating_sub(start), "the compressed bundle")?;
        compression::check_size(size).map_err(|error| error.within(start))?;
        Ok(Self { version, start, frame, size })
    }

    pub fn expand(&self) -> Result<Vec<u8>> {
        compression::decompress_to(self.frame, self.size).map_err(|error| error.within(self.start))
    }
}

/// `list` starts a plain bundle of at most `size` bytes. Also returns where the list ends.
fn entries(list: &[u8], size: u64) -> Result<(Vec<Entry>, usize)> {
    if !list.starts_with(MAGIC) {
        return Err(ReadError::at(0, "no offload bundle starts here"));
    }
    let mut at = MAGIC.len() as u64;
    let count = part(list, at, 8, "the bundle's header")?.u64_at(0);
    if count > MAX_ENTRIES {
        let cause = format!("a bundle of {count} entries; the limit is {MAX_ENTRIES}");
        return Err(ReadError::at(at, cause));
    }
    at += 8;
    let mut entries = Vec::new();
    for _ in 0..count {
        let fields = part(list, at, ENTRY_BYTES, "a bundle entry")?;
        let id = part(list, at + ENTRY_BYTES, fields.u64_at(16), "a bundle entry's name")?;
        at += ENTRY_BYTES + id.len() as u64;
        let (start, length) = (fields.u64_at(0), fields.u64_at(8));
        let range = match start.checked_add(length) {
            _ if length == 0 => 0..0,
            Some(end) if end <= size => start as usize..end as usize,
            _ => {
                let cause =
                    format!("a bundled code object ({length} bytes) runs past the end of the data");
                return Err(ReadError::at(start, cause));
            }
        };
        entries.push(Entry { id: text(id).into_owned(), range });
    }
    Ok((entries, at as usize))
}

/// A plain bundle of these ids and their code. The host's entry is among them, with no code.
pub fn write(entries: &[(&str, &[u8])]) -> Vec<u8> {
    write_aligned(entries, ALIGNMENT as usize)
}

/// As [`write`], for a SYCL image. That starts at no page, so its entries need not either.
pub fn write_packed(entries: &[(&str, &[u8])]) -> Vec<u8> {
    write_aligned(entries, PACKED_ALIGNMENT)
}

fn write_aligned(entries: &[(&str, &[u8])], alignment: usize) -> Vec<u8> {
    let list: usize = entries.iter().map(|(id, _)| ENTRY_BYTES as usize + id.len()).sum();
    let mut bundle = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    let mut end = bundle.len() + list;
    for (id, code) in entries {
        let start = end.next_multiple_of(alignment);
        bundle.extend(
            [start, code.len(), id.len()].map(|field| (field as u64).to_le_bytes()).concat(),
        );
        bundle.extend(id.as_bytes());
        end = start + code.len();
    }
    for (_, code) in entries {
        bundle.resize(bundle.len().next_multiple_of(alignment), 0);
        bundle.extend(*code);
    }
    bundle
}

/// A plain bundle compressed, behind a header of `version`. `None` if it is past the limit.
pub fn compress(plain: &[u8], version: u16, level: i32) -> Option<Vec<u8>> {
    use zstd::zstd_safe::CParameter;
    compression::check_size(plain.len() as u64).ok()?;
    // Entries for related GPUs are alike, and lie far apart.
    let mut compressor = zstd::bulk::Compressor::new(level).ok()?;
    compressor.set_parameter(CParameter::EnableLongDistanceMatching(true)).ok()?;
    let frame = compressor.compress(plain).ok()?;
    let (length, size) = (frame.len() as u64, plain.len() as u64);
    let sizes = match version {
        1 => (size as u32).to_le_bytes().to_vec(),
        2 => [24 + length as u32, size as u32].map(u32::to_le_bytes).concat(),
        _ => [32 + length, size].map(u64::to_le_bytes).concat(),
    };
    let form = [version, METHOD_ZSTD].map(u16::to_le_bytes).concat();
    Some([COMPRESSED_MAGIC, &form, &sizes, &Md5::digest(plain)[..HASH_BYTES], &frame].concat())
}
