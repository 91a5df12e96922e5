//! Wheels, which are ZIP files: their members, within limits.

use std::io::{self, Read, Seek};

use zip::ZipArchive;
use zip::result::ZipError;

/// What one member of a wheel may expand to.
pub const MAX_MEMBER_BYTES: u64 = 4 << 30;
/// What all members of one wheel may expand to.
pub const MAX_WHEEL_BYTES: u64 = 32 << 30;

pub fn is_wheel(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

#[derive(Debug, thiserror::Error)]
pub enum WheelError {
    #[error("the wheel is damaged or cut short")]
    Damaged(#[from] ZipError),
    #[error("{0} expands to {1} bytes; the limit is {MAX_MEMBER_BYTES}")]
    LargeMember(String, u64),
    #[error("its members expand to more than the limit of {MAX_WHEEL_BYTES} bytes")]
    TooLarge,
    #[error("it does not expand to the {0} bytes that the wheel states")]
    OtherSize(u64),
}

impl From<io::Error> for WheelError {
    fn from(error: io::Error) -> Self {
        Self::Damaged(error.into())
    }
}

/// Cloning is cheap if cloning `R` is, and gives another thread a reader of its own.
#[derive(Clone)]
pub struct Wheel<R> {
    /// For those who copy members without expanding them.
    pub zip: ZipArchive<R>,
}

pub struct Member {
    pub index: usize,
    pub name: String,
    pub size: u64,
}

impl<R: Read + Seek> Wheel<R> {
    /// With its members, in their order.
    pub fn open(reader: R) -> Result<(Self, Vec<Member>), WheelError> {
        let zip = ZipArchive::new(reader)?;
        let (mut members, mut total) = (Vec::new(), 0);
        for index in 0..zip.len() {
            let entry = zip.by_index_data(index)?;
            let (name, size) = (entry.name()?.into_owned(), entry.size());
            if size > MAX_MEMBER_BYTES {
                return Err(WheelError::LargeMember(name, size));
            }
            total += size;
            if total > MAX_WHEEL_BYTES {
                return Err(WheelError::TooLarge);
            }
            members.push(Member { index, name, size });
        }
        Ok((Self { zip }, members))
    }

    /// Reading it to its end compares its checksum.
    pub fn content(&mut self, member: &Member) -> Result<impl Read, WheelError> {
        // One byte more than is stated reaches that end.
        Ok(self.zip.by_index(member.index)?.take(member.size + 1))
    }

    /// At most the first `length` bytes.
    pub fn head(&mut self, member: &Member, length: u64) -> Result<Vec<u8>, WheelError> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length.min(member.size + 1) as usize).map_err(io::Error::from)?;
        self.content(member)?.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn read(&mut self, member: &Member) -> Result<Vec<u8>, WheelError> {
        let bytes = self.head(member, u64::MAX)?;
        if bytes.len() as u64 != member.size {
            return Err(WheelError::OtherSize(member.size));
        }
        Ok(bytes)
    }
}
