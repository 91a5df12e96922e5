//! Edits each member of an archive. Names, order and symbols stay, so only sizes and the offsets
//! in the symbol index change.

use std::borrow::Cow;

use fatlink_image_format::Binary;
use object::archive::{Header, MAGIC};
use object::read::archive::{ArchiveFile, ArchiveKind};
use rustc_hash::FxHashMap;

use super::Edit;
use crate::code::Stored;
use crate::error::{Cause, Result, damaged, unsafe_layout};
use crate::output::{Extent, Extents};

const HEADER_BYTES: usize = size_of::<Header>();
const NOT_GNU: &str = "only archives in the GNU format can be edited";

pub struct Member<'a> {
    pub name: Cow<'a, str>,
    pub data: &'a [u8],
    header: Header,
    header_offset: u64,
}

impl Member<'_> {
    pub fn is_object(&self) -> bool {
        self.data.starts_with(&object::elf::ELFMAG) && Binary::is_host_file(self.data)
    }
}

/// Without the symbol index and the table of long names.
pub fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>> {
    let cut_short = |offset| damaged(offset, "an archive member is damaged or cut short");
    let mut read = MAGIC.len() as u64;
    let archive = ArchiveFile::parse(bytes).map_err(|_| cut_short(read))?;
    if !matches!(archive.kind(), ArchiveKind::Unknown | ArchiveKind::Gnu | ArchiveKind::Gnu64) {
        return unsafe_layout(NOT_GNU);
    }
    let mut members = Vec::new();
    for member in archive.members() {
        let member = member.map_err(|_| cut_short(read))?;
        let data = member.data(bytes).map_err(|_| cut_short(read))?;
        let header = *member.header().ok_or_else(|| cut_short(read))?;
        if header.name.starts_with(b"#1/") {
            return unsafe_layout(NOT_GNU);
        }
        let (start, length) = member.file_range();
        let name = String::from_utf8_lossy(member.name());
        members.push(Member { name, data, header, header_offset: start - HEADER_BYTES as u64 });
        read = start + length;
    }
    Ok(members)
}

pub fn edit<'a>(
    edit: &mut Edit<'_, 'a>,
    bytes: &'a [u8],
    mut stored: &mut [Stored],
) -> Result<Extents<'a>> {
    let members = members(bytes)?;
    // Before the first member stand the index and the long names.
    let first = members.first().map_or(bytes.len() as u64, |member| member.header_offset);
    let (mut body, mut moved) = (Extents::default(), FxHashMap::default());
    for mut member in members {
        moved.insert(member.header_offset, first + body.len());
        let content = if member.is_object() {
            let binary = Binary::read(member.data)?;
            let own = stored.split_off_mut(..binary.images.len());
            let own = own.expect("the archive's images are those of its objects");
            edit.apply(member.data, &binary, own).map_err(|it| it.in_member(member.name))?
        } else {
            Extent::Input(member.data).into()
        };
        let digits = format!("{:<10}", content.len()).into_bytes().try_into();
        member.header.size = digits.map_err(|_| Cause::Layout("a member is too large".into()))?;
        body.push(Extent::Owned(object::bytes_of(&member.header).to_vec()));
        body.append(content);
        body.push(Extent::Owned(vec![b'\n'; body.len() as usize % 2]));
    }
    let mut front = bytes[..first as usize].to_vec();
    update_index(&mut front, &moved)
        .ok_or_else(|| damaged(MAGIC.len() as u64, "the archive's symbol index is damaged"))?;
    let mut archive = Extents::from(Extent::Owned(front));
    archive.append(body);
    Ok(archive)
}

/// The index is a count and then each symbol's member, as big-endian words.
fn update_index(front: &mut [u8], moved: &FxHashMap<u64, u64>) -> Option<()> {
    let member = &mut front[MAGIC.len()..];
    let word = match member {
        [b'/', b' ', ..] => 4,
        _ if member.starts_with(b"/SYM64/") => 8,
        _ => return Some(()),
    };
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
