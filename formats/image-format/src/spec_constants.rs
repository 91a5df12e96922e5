//! Specialization constants, read from an image's property sets.
//!
//! In SPIR-V ("native") each scalar leaf of a constant has an id of its own. In ahead-of-time code
//! ("emulated") a constant is one leaf, and kernels read it from a buffer laid out like the
//! default values.

use crate::{PropertySets, PropertyValue, names};

/// The id of a descriptor that only stands for padding.
const PADDING: u32 = u32::MAX;
const DEFAULTS_KEY: &str = "all";

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SpecConstants {
    pub constants: Vec<SpecConstant>,
    /// Every default value at its [`SpecConstant::offset`]: the buffer that emulated kernels take.
    pub defaults: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SpecConstant {
    /// The symbolic id.
    pub name: String,
    /// Its position in the image's list.
    pub index: usize,
    /// Without padding.
    pub leaves: Vec<SpecLeaf>,
    /// Where it starts in [`SpecConstants::defaults`].
    pub offset: usize,
    /// Of its type.
    pub size: usize,
    /// `size` bytes.
    pub default: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SpecLeaf {
    /// The `SpecId` in SPIR-V.
    pub id: u32,
    /// Within the constant.
    pub offset: u32,
    pub size: u32,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
#[error("specialization constant {name}: {cause}")]
pub struct SpecConstantError {
    pub name: String,
    pub cause: &'static str,
}

impl SpecConstants {
    pub fn from_properties(sets: &PropertySets) -> Result<Self, SpecConstantError> {
        let blob = sets.get(names::SPEC_CONSTANT_DEFAULTS, DEFAULTS_KEY);
        let defaults = blob.and_then(PropertyValue::as_array).map_or(&[][..], |all| all.payload());
        let error = |name: &str, cause| SpecConstantError { name: name.to_owned(), cause };
        let mut described = Vec::new();
        for (name, value) in sets.set(names::SPEC_CONSTANTS).into_iter().flatten() {
            let cause = "its descriptors are not (id, offset, size) triples";
            described.push((name, descriptors(value).ok_or_else(|| error(name, cause))?));
        }
        let is_leaf = |leaf: &SpecLeaf| leaf.id != PADDING;
        let native = described.iter().any(|(_, all)| all.iter().filter(|l| is_leaf(l)).count() > 1);

        let (count, mut offset, mut constants) = (described.len(), 0, Vec::new());
        for (index, (name, mut leaves)) in described.into_iter().enumerate() {
            let padded = extent(&leaves);
            leaves.retain(is_leaf);
            // Emulated padding aligns the next constant; native padding is the type's own tail.
            let size = if native || index + 1 == count { padded } else { extent(&leaves) };
            let default = defaults.get(offset..).and_then(|rest| rest.get(..size));
            let default =
                default.ok_or_else(|| error(name, "its default value is missing"))?.into();
            constants.push(SpecConstant {
                name: name.clone(),
                index,
                leaves,
                offset,
                size,
                default,
            });
            offset += padded;
        }
        Ok(Self { constants, defaults: defaults.to_vec() })
    }
}

fn descriptors(value: &PropertyValue) -> Option<Vec<SpecLeaf>> {
    let words: Vec<_> = value.as_array()?.u32s().collect();
    let (triples, []) = words.as_chunks() else { return None };
    Some(triples.iter().map(|&[id, offset, size]| SpecLeaf { id, offset, size }).collect())
}

fn extent(leaves: &[SpecLeaf]) -> usize {
    leaves.iter().map(|leaf| leaf.offset as usize + leaf.size as usize).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(constants: &[&[u32]], bytes: u8) -> Result<Vec<(usize, usize, u8)>, &'static str> {
        let mut sets = PropertySets::default();
        for (index, triples) in constants.iter().enumerate() {
            let value = PropertyValue::u32s(triples.iter().copied());
            sets.insert(names::SPEC_CONSTANTS, index.to_string(), value);
        }
        let defaults = PropertyValue::bytes(Vec::from_iter(0..bytes));
        sets.insert(names::SPEC_CONSTANT_DEFAULTS, DEFAULTS_KEY, defaults);
        let all = SpecConstants::from_properties(&sets).map_err(|error| error.cause)?.constants;
        Ok(all
            .iter()
            .map(|constant| (constant.leaves.len(), constant.size, constant.default[0]))
            .collect())
    }

    #[test]
    fn native_constants_lie_back_to_back_and_keep_their_tail_padding() {
        let decoded = decode(&[&[0, 0, 1], &[1, 0, 8, 2, 8, 1, PADDING, 9, 7], &[3, 0, 8]], 25);
        assert_eq!(decoded, Ok(vec![(1, 1, 0), (2, 16, 1), (1, 8, 17)]));
    }

    #[test]
    fn emulated_padding_moves_the_next_constant_and_belongs_to_none() {
        let decoded = decode(&[&[0, 0, 1, PADDING, 1, 7], &[1, 0, 16], &[2, 0, 8]], 32);
        assert_eq!(decoded, Ok(vec![(1, 1, 0), (1, 16, 8), (1, 8, 24)]));
    }

    #[test]
    fn damaged_sets_are_refused() {
        assert_eq!(decode(&[&[0, 0, u32::MAX]], 4), Err("its default value is missing"));
        assert!(decode(&[&[0, 0]], 4).unwrap_err().contains("triples"));
    }
}
