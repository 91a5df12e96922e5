//! LLVM's offload binary: entries of code, each with its kind of offloading and pairs of strings.
//! The new driver's objects hold one for each target, and a SYCLBIN file is one.

use crate::error::{Fields, ReadError, Result, part};

pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";
pub(crate) const HEADER_BYTES: u64 = 32;
pub(crate) const ENTRY_BYTES: u64 = 40;

pub struct OffloadBinary<'a> {
    /// As many as its header states.
    pub bytes: &'a [u8],
    pub version: u32,
    pub entries: Vec<Entry<'a>>,
}

pub struct Entry<'a> {
    pub offload_kind: u16,
    /// Where `code` starts in the binary.
    pub offset: u64,
    pub code: &'a [u8],
    binary: &'a [u8],
    /// Each row starts with the offsets of a key and its value.
    pairs: std::slice::ChunksExact<'a, u8>,
}

impl<'a> OffloadBinary<'a> {
    /// Reads the binary that `bytes` starts with.
    pub fn parse(bytes: &'a [u8]) -> Result<Self> {
        let header = part(bytes, 0, HEADER_BYTES, "the header")?;
        let version = header.u32_at(4);
        let (count, pair_bytes) = match version {
            _ if !header.starts_with(MAGIC) => return Err(ReadError::at(0, "no offload binary")),
            1 => (1, 16),
            2 => (header.u64_at(24), 24),
            _ => {
                return Err(ReadError::at(
                    4,
                    format!("offload binary version {version} is unknown"),
                ));
            }
        };
        let bytes = part(bytes, 0, header.u64_at(8).max(HEADER_BYTES), "the offload binary")?;
        let rows = |start, count: u64, size: u64, what| {
            Ok(part(bytes, start, count.saturating_mul(size), what)?.chunks_exact(size as usize))
        };
        // Entries may share their rows, so a small binary could describe a vast one.
        let mut pairs_left = bytes.len() as u64;
        let entry = |row: &[u8]| {
            let too_many = || {
                ReadError::at(row.u64_at(8), "the entries have more keys than the binary has bytes")
            };
            let pairs = rows(row.u64_at(8), row.u64_at(16), pair_bytes, "an entry's keys")?;
            pairs_left = pairs_left.checked_sub(row.u64_at(16)).ok_or_else(too_many)?;
            let (offset, code) =
                (row.u64_at(24), part(bytes, row.u64_at(24), row.u64_at(32), "an entry")?);
            Ok(Entry { offload_kind: row.u16_at(2), offset, code, binary: bytes, pairs })
        };
        let entries = rows(header.u64_at(16), count, ENTRY_BYTES, "the list of entries")?
            .map(entry)
            .collect::<Result<_>>()?;
        Ok(Self { bytes, version, entries })
    }
}

impl<'a> Entry<'a> {
    /// At most `limit` bytes of a key's value.
    pub fn value(&self, key: &str, limit: usize) -> Option<&'a [u8]> {
        let from = |offset: u64| self.binary.get(usize::try_from(offset).ok()?..);
        let is_key = |pair: &&[u8]| {
            let rest = from(pair.u64_at(0)).and_then(|text| text.strip_prefix(key.as_bytes()));
            rest.is_some_and(|rest| rest.first() == Some(&0))
        };
        let rest = from(self.pairs.clone().find(is_key)?.u64_at(8))?;
        rest[..rest.len().min(limit)].split(|&byte| byte == 0).next()
    }
}
