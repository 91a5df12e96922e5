//! The specialization constants that a file's images declare.

use std::collections::BTreeMap;
use std::ops::Range;

use fatlink_image_format::{self as format, SpecConstants, names};

#[derive(Clone, Debug)]
pub struct Constant {
    pub size: usize,
    /// `None` if only variant images use the constant.
    pub default: Option<Vec<u8>>,
    /// The bytes that are not padding, as far as any image tells.
    leaves: Vec<Range<usize>>,
}

/// An image whose constants cannot be read is refused when it is considered.
pub fn declared(image: &format::Image) -> SpecConstants {
    SpecConstants::from_properties(&image.properties()).unwrap_or_default()
}

pub fn baked(image: &format::Image) -> Option<Vec<(String, Vec<u8>)>> {
    let properties = image.properties();
    let bytes = |value: &format::PropertyValue| match value {
        format::PropertyValue::U32(number) => number.to_le_bytes().to_vec(),
        format::PropertyValue::Bytes(array) => array.payload().to_vec(),
    };
    Some(
        properties
            .set(names::BAKED_CONSTANTS)?
            .iter()
            .map(|(id, value)| (id.clone(), bytes(value)))
            .collect(),
    )
}

pub fn collect(images: &[format::Image]) -> BTreeMap<String, Constant> {
    let mut all = BTreeMap::<String, Constant>::new();
    for constant in images.iter().flat_map(|image| declared(image).constants) {
        let range = |leaf: &format::SpecLeaf| {
            leaf.offset as usize..leaf.offset as usize + leaf.size as usize
        };
        let leaves: Vec<_> = constant.leaves.iter().map(range).collect();
        // SPIR-V describes each member, where other code describes the whole.
        let detail = |size, leaves: &[_]| (size, leaves.len());
        let known = all.get(&constant.name).map(|known| detail(known.size, &known.leaves));
        if known < Some(detail(constant.size, &leaves)) {
            let default = Some(constant.default);
            all.insert(constant.name, Constant { size: constant.size, default, leaves });
        }
    }
    for (id, value) in images.iter().filter_map(baked).flatten() {
        let (size, leaves) = (value.len(), Vec::from([Range { start: 0, end: value.len() }]));
        all.entry(id).or_insert(Constant { size, default: None, leaves });
    }
    all
}

impl Constant {
    /// Padding holds no value, so it must not make two values differ.
    pub fn without_padding(&self, value: &[u8]) -> Vec<u8> {
        let mut clean = vec![0; value.len()];
        for leaf in self.leaves.iter().filter(|leaf| leaf.end <= value.len()) {
            clean[leaf.clone()].copy_from_slice(&value[leaf.clone()]);
        }
        clean
    }

    pub fn clean_default(&self) -> Option<Vec<u8>> {
        self.default.as_deref().map(|default| self.without_padding(default))
    }
}
