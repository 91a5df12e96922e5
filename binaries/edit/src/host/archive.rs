//! Edits each member of an archive. Names, order and symbols stay, so only sizes and the offsets
//! in the symbol index change.

use fatlink_image_format::Binary;
use fatlink_image_format::archive::{self, ArchiveWriter, Member};

use super::Edit;
use crate::code::Stored;
use crate::error::{FileError, Result, damaged, unsafe_layout};
use crate::output::{Extent, Extents};

pub fn is_object(content: &[u8]) -> bool {
    content.starts_with(&object::elf::ELFMAG) && Binary::is_host_file(content)
}

pub fn edit<'a>(
    edit: &mut Edit<'_, 'a>,
    bytes: &'a [u8],
    mut stored: &mut [Stored],
) -> Result<Extents<'a>> {
    edit_each_object(bytes, |object, _| {
        let binary = Binary::read(object)?;
        let own = stored.split_off_mut(..binary.images.len());
        edit.apply(object, &binary, own.expect("the archive's images are those of its objects"))
    })
}

/// `edit` gets each object, and its offset in the archive.
pub fn edit_each_object<'a>(
    bytes: &'a [u8],
    mut edit: impl FnMut(&'a [u8], u64) -> Result<Extents<'a>>,
) -> Result<Extents<'a>> {
    let members = archive::members(bytes)?;
    if !archive::is_gnu(bytes) {
        return unsafe_layout("only archives in the GNU format can be edited");
    }
    let (mut writer, mut body) = (ArchiveWriter::new(bytes, &members), Extents::default());
    for member @ Member { name, bytes, .. } in &members {
        let old = bytes.unwrap_or_default();
        let content = if is_object(old) {
            let edited = edit(old, member.offset);
            edited.map_err(|cause| cause.in_member(String::from_utf8_lossy(name)))?
        } else {
            Extent::Input(old).into()
        };
        let frame = writer.frame(member, content.len());
        let (before, after) =
            frame.ok_or_else(|| FileError::Layout("a member is too large".into()))?;
        body.push(Extent::Owned(before));
        body.append(content);
        body.push(Extent::Owned(after));
    }
    let index = object::archive::MAGIC.len() as u64;
    let front =
        writer.finish().ok_or_else(|| damaged(index, "the archive's symbol index is damaged"))?;
    let mut archive = Extents::from(Extent::Owned(front));
    archive.append(body);
    Ok(archive)
}
