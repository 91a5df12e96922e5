//! The members of an `ar` archive: a static library, or Intel GPU code for several devices.

mod write;

use object::archive::Header;
use object::read::archive::{ArchiveFile, ArchiveKind};

pub use self::write::{ArchiveWriter, write_archive};
use crate::error::{ReadError, Result, part};

pub(crate) const MAGIC: &[u8] = b"!<arch>\n";
pub(crate) const THIN_MAGIC: &[u8] = b"!<thin>\n";
const HEADER_BYTES: u64 = size_of::<Header>() as u64;

pub struct Member<'a> {
    pub name: &'a [u8],
    pub offset: u64,
    /// `None` in a thin archive, where the name is a path.
    pub bytes: Option<&'a [u8]>,
}

/// Without the symbol index and the table of long names.
pub fn members(bytes: &[u8]) -> Result<Vec<Member<'_>>> {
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

/// The contents of the first member that is not `ocloc`'s padding, without a look at the rest.
pub(crate) fn first_member(bytes: &[u8]) -> Option<&[u8]> {
    let mut members = ArchiveFile::parse(bytes).ok()?.members().map_while(|member| member.ok());
    members.find(|member| !member.name().starts_with(b"pad_"))?.data(bytes).ok()
}

/// Whether it holds its members, each right after a header of fixed size.
pub fn is_gnu(bytes: &[u8]) -> bool {
    let Ok(archive) = ArchiveFile::parse(bytes) else { return false };
    let has_bsd_name = |header: &Header| header.name.starts_with(b"#1/");
    let mut members = archive.members().map_while(|member| member.ok());
    matches!(archive.kind(), ArchiveKind::Unknown | ArchiveKind::Gnu | ArchiveKind::Gnu64)
        && !archive.is_thin()
        && !members.any(|member| member.header().is_none_or(has_bsd_name))
}
