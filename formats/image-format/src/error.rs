//! The error of every binary reader here, and bounds-checked reads that produce it.

/// Damage at a byte of the input; in a running process, at an address.
#[derive(Clone, Debug, thiserror::Error, PartialEq, Eq, Hash)]
#[error("offset {offset:#x}: {cause}")]
pub struct ReadError {
    pub offset: u64,
    pub cause: String,
}

pub(crate) type Result<T> = std::result::Result<T, ReadError>;

impl ReadError {
    pub(crate) fn at(offset: u64, cause: impl Into<String>) -> Self {
        Self { offset, cause: cause.into() }
    }

    /// For an error in a part that starts at `start` of the whole.
    pub fn within(self, start: u64) -> Self {
        Self { offset: self.offset.saturating_add(start), ..self }
    }

    /// As [`Self::within`], for a part that may be stored compressed.
    pub(crate) fn inside(self, start: u64, is_compressed: bool) -> Self {
        if is_compressed {
            Self::at(start, format!("once decompressed, {self}"))
        } else {
            self.within(start)
        }
    }
}

pub(crate) fn range(bytes: &[u8], start: u64, length: u64) -> Option<&[u8]> {
    bytes.get(usize::try_from(start).ok()?..)?.get(..usize::try_from(length).ok()?)
}

/// `length` bytes from `start`, which hold `what`.
pub(crate) fn part<'a>(bytes: &'a [u8], start: u64, length: u64, what: &str) -> Result<&'a [u8]> {
    range(bytes, start, length).ok_or_else(|| {
        ReadError::at(start, format!("{what} ({length} bytes) runs past the end of the data"))
    })
}

/// Little-endian fields of a structure whose length has been checked.
pub(crate) trait Fields {
    fn u16_at(&self, offset: usize) -> u16;
    fn u32_at(&self, offset: usize) -> u32;
    fn u64_at(&self, offset: usize) -> u64;
}

fn field<const N: usize>(bytes: &[u8], offset: usize) -> [u8; N] {
    *bytes[offset..].first_chunk().expect("the field lies within its structure")
}

impl Fields for [u8] {
    fn u16_at(&self, offset: usize) -> u16 {
        u16::from_le_bytes(field(self, offset))
    }

    fn u32_at(&self, offset: usize) -> u32 {
        u32::from_le_bytes(field(self, offset))
    }

    fn u64_at(&self, offset: usize) -> u64 {
        u64::from_le_bytes(field(self, offset))
    }
}

/// Borrows unless the bytes are not UTF-8.
pub(crate) fn text(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    // The strict check is several times faster on ASCII than the lossy one.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Into::into)
}
