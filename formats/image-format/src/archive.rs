//! The members of an `ar` archive: a static library, or Intel GPU code for several devices.

use object::read::archive::ArchiveFile;

use crate::error::{ReadError, Result, part};

pub(crate) const MAGIC: &[u8] = b"!<arch>\n";
pub(crate) const THIN_MAGIC: &[u8] = b"!<thin>\n";

pub(crate) struct Member<'a> {
    pub name: &'a [u8],
    pub offset: u64,
    /// `None` in a thin archive, where the name is a path.
    pub bytes: Option<&'a [u8]>,
}

pub(crate) fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>> {
    let damaged = |offset| ReadError::at(offset, "an archive member's header is damaged");
    let mut next = MAGIC.len() as u64;
    let mut members = Vec::new();
    for member in ArchiveFile::parse(bytes).map_err(|_| damaged(next))?.members() {
        let member = member.map_err(|_| damaged(next))?;
        let (offset, length) = member.file_range();
        let data = (!member.is_thin()).then(|| part(bytes, offset, length, "an archive member"));
        members.push(Member { name: member.name(), offset, bytes: data.transpose()? });
        next = offset.saturating_add(length);
    }
    Ok(members)
}
