//! Wheels, which are ZIP files. Members are expanded in memory, one at a time.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, ensure};
use zip::ZipArchive;

/// What one member of a wheel may expand to.
pub const MAX_MEMBER_BYTES: u64 = 4 << 30;
/// What all members of one wheel may expand to.
pub const MAX_WHEEL_BYTES: u64 = 32 << 30;

pub fn is_wheel(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}

/// Takes the name and stated size of each member.
pub fn check_limits(members: impl IntoIterator<Item = (impl AsRef<str>, u64)>) -> Result<()> {
    let mut total = 0;
    for (name, size) in members {
        let name = name.as_ref();
        ensure!(
            size <= MAX_MEMBER_BYTES,
            "{name} expands to {size} bytes; the limit is {MAX_MEMBER_BYTES}"
        );
        total += size;
        ensure!(
            total <= MAX_WHEEL_BYTES,
            "its members expand to more than the limit of {MAX_WHEEL_BYTES} bytes"
        );
    }
    Ok(())
}

/// Cloning is cheap if cloning `B` is, and gives another thread a reader of its own.
#[derive(Clone)]
pub(crate) struct Wheel<B>(ZipArchive<Cursor<B>>);

pub(crate) struct Member {
    pub index: usize,
    pub name: String,
    pub size: u64,
}

impl<B: AsRef<[u8]>> Wheel<B> {
    pub fn open(bytes: B) -> Result<Self> {
        ZipArchive::new(Cursor::new(bytes)).map(Self).context("the wheel is damaged or cut short")
    }

    /// Fails if they are past the limits.
    pub fn members(&mut self) -> Result<Vec<Member>> {
        let count = self.0.len();
        let member = |index| {
            let file = self.0.by_index_raw(index)?;
            Ok(Member {
                index,
                name: String::from_utf8_lossy(file.name_raw()).into(),
                size: file.size(),
            })
        };

        let members = (0..count).map(member).collect::<Result<Vec<_>>>()?;
        check_limits(members.iter().map(|member| (&member.name, member.size)))?;
        Ok(members)
    }

    /// At most the first `length` bytes.
    pub fn head(&mut self, member: &Member, length: u64) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(length.min(member.size + 1) as usize)?;
        self.0.by_index(member.index)?.take(length).read_to_end(&mut bytes)?;
        Ok(bytes)
    }

    pub fn read(&mut self, member: &Member) -> Result<Vec<u8>> {
        // Asking for one byte more reaches the end, where the checksum is compared.
        let bytes = self.head(member, member.size + 1)?;
        ensure!(
            bytes.len() as u64 == member.size,
            "it does not expand to the {} bytes that the wheel states",
            member.size
        );
        Ok(bytes)
    }
}
