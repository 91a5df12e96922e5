//! Property sets, and the `.prop` text that carries them from post-link to the wrapper.

use indexmap::IndexMap;

const ALPHABET: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// The keys of one set, in file order.
pub type PropertySet = IndexMap<String, PropertyValue>;

/// All sets of one image, in file order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PropertySets(IndexMap<String, PropertySet>);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum PropertyValue {
    U32(u32),
    Bytes(ByteArray),
}

/// A payload whose length is counted in bits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ByteArray {
    bits: u64,
    payload: Vec<u8>,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("line {line}: {cause}")]
pub struct PropertyError {
    pub line: usize,
    pub cause: &'static str,
}

impl ByteArray {
    pub fn from_bits(bits: &[bool]) -> Self {
        let pack = |byte: &[bool]| byte.iter().rev().fold(0, |all, &bit| all << 1 | u8::from(bit));
        Self { bits: bits.len() as u64, payload: bits.chunks(8).map(pack).collect() }
    }

    /// Reads the stored form: the length in bits as a little-endian u64, then the payload.
    pub fn from_stored(stored: &[u8]) -> Option<Self> {
        Self::split_stored(stored).map(|(bits, payload)| Self { bits, payload: payload.to_vec() })
    }

    pub(crate) fn split_stored(stored: &[u8]) -> Option<(u64, &[u8])> {
        let (length, rest) = stored.split_first_chunk()?;
        let bits = u64::from_le_bytes(*length);
        Some((bits, rest.get(..usize::try_from(bits.div_ceil(8)).ok()?)?))
    }

    pub fn to_stored(&self) -> Vec<u8> {
        [&self.bits.to_le_bytes(), self.payload.as_slice()].concat()
    }

    pub fn payload(&self) -> &[u8] {
        &self.payload
    }

    pub fn bits(&self) -> impl Iterator<Item = bool> {
        (0..self.bits as usize).map(|bit| self.payload[bit / 8] >> (bit % 8) & 1 == 1)
    }

    pub fn u32s(&self) -> impl Iterator<Item = u32> {
        self.payload.as_chunks().0.iter().map(|item| u32::from_le_bytes(*item))
    }

    pub fn u64s(&self) -> impl Iterator<Item = u64> {
        self.payload.as_chunks().0.iter().map(|item| u64::from_le_bytes(*item))
    }

    /// Not RFC 4648: six bits at a time, least significant first, with no padding.
    fn encode(&self, text: &mut String) {
        for group in self.to_stored().chunks(3) {
            let word = group.iter().rev().fold(0, |all, &byte| all << 8 | usize::from(byte));
            text.extend((0..=group.len()).map(|at| char::from(ALPHABET[word >> (6 * at) & 63])));
        }
    }

    fn decode(text: &str) -> Result<Self, &'static str> {
        let mut stored = Vec::with_capacity(text.len() * 3 / 4);
        for group in text.as_bytes().chunks(4) {
            let mut word = 0;
            for character in group.iter().rev() {
                let digit = ALPHABET.iter().position(|letter| letter == character);
                word = word << 6 | digit.ok_or("a byte array holds only A-Z, a-z, 0-9, + and /")?;
            }
            stored.extend_from_slice(&word.to_le_bytes()[..group.len() - 1]);
        }
        Self::from_stored(&stored).ok_or("the byte array is shorter than its length says")
    }
}

impl PropertyValue {
    pub fn bytes(payload: impl Into<Vec<u8>>) -> Self {
        let payload = payload.into();
        Self::Bytes(ByteArray { bits: payload.len() as u64 * 8, payload })
    }

    pub fn u32s(items: impl IntoIterator<Item = u32>) -> Self {
        Self::bytes(items.into_iter().flat_map(u32::to_le_bytes).collect::<Vec<_>>())
    }

    pub fn u64s(items: impl IntoIterator<Item = u64>) -> Self {
        Self::bytes(items.into_iter().flat_map(u64::to_le_bytes).collect::<Vec<_>>())
    }

    /// The number, whichever of the two types carries it: producers disagree.
    pub fn as_u32(&self) -> Option<u32> {
        match self {
            Self::U32(number) => Some(*number),
            Self::Bytes(array) => array.u32s().next(),
        }
    }

    pub fn as_array(&self) -> Option<&ByteArray> {
        match self {
            Self::U32(_) => None,
            Self::Bytes(array) => Some(array),
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        str::from_utf8(self.as_array()?.payload()).ok()
    }
}

impl PropertySets {
    pub fn parse(text: &str) -> Result<Self, PropertyError> {
        let mut sets = Self::default();
        let mut current = None;
        for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.is_empty()) {
            let error = |cause| PropertyError { line: index + 1, cause };
            if let Some(header) = line.strip_prefix('[') {
                let name = header.strip_suffix(']').ok_or(error("the set's name lacks its ]"))?;
                current = Some(sets.set_mut(name));
                continue;
            }
            let set = current.as_mut().ok_or(error("a property stands before any [set]"))?;
            let (key, value) = parse_property(line).map_err(error)?;
            set.insert(key.to_owned(), value);
        }
        Ok(sets)
    }

    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for (name, set) in &self.0 {
            text.extend(["[", name, "]\n"]);
            for (key, value) in set {
                text.push_str(key);
                match value {
                    PropertyValue::U32(number) => text.extend(["=1|", &number.to_string()]),
                    PropertyValue::Bytes(array) => {
                        text.push_str("=2|");
                        array.encode(&mut text);
                    }
                }
                text.push('\n');
            }
        }
        text
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &PropertySet)> {
        self.0.iter().map(|(name, set)| (name.as_str(), set))
    }

    pub fn set(&self, name: &str) -> Option<&PropertySet> {
        self.0.get(name)
    }

    /// The named set, added empty at the end if it is new.
    pub fn set_mut(&mut self, name: &str) -> &mut PropertySet {
        self.0.entry(name.to_owned()).or_default()
    }

    pub fn get(&self, set: &str, key: &str) -> Option<&PropertyValue> {
        self.set(set)?.get(key)
    }

    pub fn insert(&mut self, set: &str, key: impl Into<String>, value: PropertyValue) {
        self.set_mut(set).insert(key.into(), value);
    }

    /// Whether the key is present and not zero.
    pub fn flag(&self, set: &str, key: &str) -> bool {
        self.get(set, key).and_then(PropertyValue::as_u32).is_some_and(|number| number != 0)
    }
}

fn parse_property(line: &str) -> Result<(&str, PropertyValue), &'static str> {
    let (key, typed) = line.split_once('=').ok_or("expected KEY=TYPE|VALUE")?;
    let value = match typed.split_once('|').ok_or("expected KEY=TYPE|VALUE")? {
        ("1", number) => PropertyValue::U32(number.parse().map_err(|_| "not a 32-bit number")?),
        ("2", array) => PropertyValue::Bytes(ByteArray::decode(array)?),
        _ => return Err("the property type must be 1 (number) or 2 (byte array)"),
    };
    Ok((key, value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn byte_arrays_are_spelled_as_the_stock_tool_spells_them() {
        let mut sets = PropertySets::default();
        sets.insert("s", "empty", PropertyValue::bytes([]));
        sets.insert("s", "text", PropertyValue::bytes("abc"));
        sets.insert("s", "six", PropertyValue::u32s([6]));
        sets.insert("s", "bits", PropertyValue::Bytes(ByteArray::from_bits(&[true, false, true])));
        sets.insert("t", "number", PropertyValue::U32(7));
        let text = "[s]\nempty=2|AAAAAAAAAAA\ntext=2|YAAAAAAAAAQYiNG\nsix=2|gAAAAAAAAAgBAAAA\n\
                    bits=2|DAAAAAAAAAQB\n[t]\nnumber=1|7\n";
        assert_eq!(sets.to_text(), text);
        assert_eq!(PropertySets::parse(text), Ok(sets));
    }

    #[test]
    fn bad_lines_are_named() {
        for text in ["\nk=1|1", "[s]\nk=3|1", "[s]\nk=2|AAAAAAAAAAA=", "[s]\nk=2|gAAAAAAAAAA"] {
            assert_eq!(PropertySets::parse(text).unwrap_err().line, 2, "{text}");
        }
    }
}
