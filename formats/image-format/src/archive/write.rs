//! Writes archives: a static library whose members have changed, or the code for several Intel GPUs.

use std::mem::offset_of;

use object::archive::Header;
use rustc_hash::FxHashMap;

use super::{HEADER_BYTES, MAGIC, Member};

/// The GPU driver reads each member in place.
const GPU_ALIGNMENT: usize = 8;

/// Gives the members of a GNU archive new sizes. Their contents stay with the caller, who writes
/// what [`Self::finish`] returns, and then each member in its frame.
pub struct ArchiveWriter<'a> {
    archive: &'a [u8],
    /// The symbol index and the long names stand before this offset.
    front: u64,
    end: u64,
    /// The new offset of each header, by its old one.
    moved: FxHashMap<u64, u64>,
}

impl<'a> ArchiveWriter<'a> {
    pub fn new(archive: &'a [u8], members: &[Member]) -> Self {
        let front = members.first().map_or(archive.len() as u64, |own| own.offset - HEADER_BYTES);
        Self { archive, front, end: front, moved: FxHashMap::default() }
    }

    /// What stands before and after a content of `bytes`. `None` if no header can state so many.
    pub fn frame(&mut self, member: &Member, bytes: u64) -> Option<(Vec<u8>, Vec<u8>)> {
        let start = member.offset - HEADER_BYTES;
        self.moved.insert(start, self.end);
        self.end += HEADER_BYTES + bytes.next_multiple_of(2);
        let header = self.archive[start as usize..member.offset as usize].to_vec();
        Some((with_size(header, bytes)?, vec![b'\n'; bytes as usize % 2]))
    }

    /// The start of the archive. `None` if its symbol index is damaged.
    pub fn finish(self) -> Option<Vec<u8>> {
        let mut front = self.archive[..self.front as usize].to_vec();
        // The index is a count and then each symbol's member, as big-endian words.
        let member = &mut front[MAGIC.len()..];
        let word = match member {
            [b'/', b' ', ..] => 4,
            _ if member.starts_with(b"/SYM64/") => 8,
            _ => return Some(front),
        };
        let number = |bytes: &[u8]| bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte));
        let mut words = member.get_mut(HEADER_BYTES as usize..)?.chunks_exact_mut(word);
        for _ in 0..number(words.next()?) {
            let slot = words.next()?;
            let offset = self.moved.get(&number(slot))?.to_be_bytes();
            let (high, low) = offset.split_at(8 - word);
            if number(high) != 0 {
                return None;
            }
            slot.copy_from_slice(low);
        }
        Some(front)
    }
}

fn with_size(mut header: Vec<u8>, bytes: u64) -> Option<Vec<u8>> {
    let digits: [u8; 10] = format!("{bytes:<10}").into_bytes().try_into().ok()?;
    header[offset_of!(Header, size)..][..digits.len()].copy_from_slice(&digits);
    Some(header)
}

/// An archive with no index. Takes each member's name, of at most 15 bytes, and contents. Like `ocloc`,
/// it aligns a member by putting one called `pad_N` before it.
pub fn write_archive(members: &[(&[u8], &[u8])]) -> Vec<u8> {
    let (mut archive, mut pads, header) = (MAGIC.to_vec(), 0, HEADER_BYTES as usize);
    for (name, contents) in members {
        if !(archive.len() + header).is_multiple_of(GPU_ALIGNMENT) {
            let spaces = GPU_ALIGNMENT - (archive.len() + 2 * header) % GPU_ALIGNMENT;
            append(&mut archive, &format!("pad_{pads}"), &[b' '; GPU_ALIGNMENT][..spaces]);
            pads += 1;
        }
        append(&mut archive, &String::from_utf8_lossy(name), contents);
    }
    archive
}

fn append(archive: &mut Vec<u8>, name: &str, contents: &[u8]) {
    // After the name: time, user, group, mode and size.
    let name = format!("{name}/");
    let header = format!("{name:<16.16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", 0, 0, 0, 644, 0);
    let header = with_size(header.into_bytes(), contents.len() as u64);
    archive.extend(header.expect("GPU code is limited to far less"));
    archive.extend_from_slice(contents);
    archive.resize(archive.len().next_multiple_of(2), 0);
}
