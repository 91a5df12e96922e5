//! Prunes each member of an archive. Names, order and symbols stay, so only sizes and the offsets
//! in the symbol index change.

use fatlink_image_format::{Binary, ReadError};
use object::archive::{Header, MAGIC};
use object::read::archive::{ArchiveFile, ArchiveKind};
use rustc_hash::FxHashMap;

use super::{Pruner, Stretch, problem};
use crate::blob::Blob;

const HEADER_BYTES: usize = size_of::<Header>();

pub fn prune<'a>(bytes: &'a [u8], pruner: &mut Pruner) -> Result<Vec<Stretch<'a>>, ReadError> {
    let damaged = |offset| problem(offset, "an archive member is damaged or cut short");
    let archive = ArchiveFile::parse(bytes).map_err(|_| damaged(MAGIC.len() as u64))?;
    let index_word = match archive.kind() {
        ArchiveKind::Unknown | ArchiveKind::Gnu => 4,
        ArchiveKind::Gnu64 => 8,
        _ => return Err(problem(0, "only archives in the GNU format can be pruned")),
    };
    let owned = |bytes: Vec<u8>| Stretch::Bytes(Blob::Memory(bytes.into()));
    let mut stretches = Vec::new();
    let mut moved = FxHashMap::default();
    // Before the first member stand the index and the long names.
    let mut first = None;
    let (mut read, mut written) = (MAGIC.len() as u64, 0);
    for member in archive.members() {
        let member = member.map_err(|_| damaged(read))?;
        let data = member.data(bytes).map_err(|_| damaged(read))?;
        let (start, length) = member.file_range();
        let mut header = *member.header().ok_or_else(|| damaged(read))?;
        if header.name.starts_with(b"#1/") {
            return Err(problem(read, "only archives in the GNU format can be pruned"));
        }
        let header_offset = start - HEADER_BYTES as u64;
        moved.insert(header_offset, *first.get_or_insert(header_offset) + written);
        read = start + length;

        let content = if data.starts_with(&object::elf::ELFMAG) && Binary::is_host_file(data) {
            let name = String::from_utf8_lossy(member.name());
            pruner.prune_object(data).map_err(|ReadError { offset, cause }| {
                problem(start.saturating_add(offset), format!("in {name}: {cause}"))
            })?
        } else {
            Stretch::Bytes(Blob::Memory(data.into()))
        };
        let size = content.len();
        let digits = format!("{size:<10}").into_bytes().try_into();
        header.size = digits.map_err(|_| problem(start, "the member is too large"))?;
        let padding = vec![b'\n'; size as usize % 2];
        written += HEADER_BYTES as u64 + size + padding.len() as u64;
        stretches.extend([owned(object::bytes_of(&header).to_vec()), content, owned(padding)]);
    }
    let mut front = bytes[..first.map_or(bytes.len(), |offset| offset as usize)].to_vec();
    update_index(&mut front, index_word, &moved)
        .ok_or_else(|| problem(MAGIC.len() as u64, "the archive's symbol index is damaged"))?;
    stretches.insert(0, owned(front));
    Ok(stretches)
}

/// The index is a count and then each symbol's member, as big-endian words.
fn update_index(front: &mut [u8], word: usize, moved: &FxHashMap<u64, u64>) -> Option<()> {
    let member = &mut front[MAGIC.len()..];
    if !member.starts_with(b"/ ") && !member.starts_with(b"/SYM64/") {
        return Some(());
    }
    let number = |bytes: &[u8]| bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte));
    let mut words = member.get_mut(HEADER_BYTES..)?.chunks_exact_mut(word);
    for _ in 0..number(words.next()?) {
        let slot = words.next()?;
        let offset = moved.get(&number(slot))?.to_be_bytes();
        let (high, low) = offset.split_at(8 - word);
        (number(high) == 0).then(|| slot.copy_from_slice(low))?;
    }
    Some(())
}
