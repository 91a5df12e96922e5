//! Keys, and the layout of an entry: [`MAGIC`], a BLAKE3 hash of key and payload, the payload.

use std::fmt;

/// The last byte is the format's version. An entry of another version is a miss.
const MAGIC: &[u8; 8] = b"fatlink\x01";
const HEADER_BYTES: usize = MAGIC.len() + blake3::OUT_LEN;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Key(blake3::Hash);

/// Hashes a sequence of parts. Different sequences give different keys, however they concatenate.
#[derive(Clone)]
pub struct KeyBuilder(blake3::Hasher);

impl KeyBuilder {
    /// `purpose` names the user and the version of its payload, such as `"jit 1"`.
    pub fn new(purpose: &str) -> Self {
        let mut builder = Self(blake3::Hasher::new());
        builder.add(purpose);
        builder
    }

    pub fn add(&mut self, part: impl AsRef<[u8]>) -> &mut Self {
        let part = part.as_ref();
        self.0.update(&(part.len() as u64).to_le_bytes()).update(part);
        self
    }

    pub fn finish(&self) -> Key {
        Key(self.0.finalize())
    }
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

pub(crate) fn spells_a_key(text: &str) -> bool {
    blake3::Hash::from_hex(text).is_ok()
}

pub(crate) fn header(key: &Key, payload: &[u8]) -> Vec<u8> {
    [MAGIC.as_slice(), blake3::keyed_hash(key.0.as_bytes(), payload).as_bytes()].concat()
}

/// `None` unless `stored` is a whole entry that was written for `key`.
pub(crate) fn payload(key: &Key, mut stored: Vec<u8>) -> Option<Vec<u8>> {
    let (found, payload) = stored.split_at_checked(HEADER_BYTES)?;
    (found == header(key, payload)).then(|| {
        stored.drain(..HEADER_BYTES);
        stored
    })
}
