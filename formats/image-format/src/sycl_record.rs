//! What the SYCL runtime's record says of an image: its target, options and properties.

use std::borrow::Cow;
use std::collections::HashSet;

use crate::error::text;
use crate::layout::ImageFormat;
use crate::{ByteArray, PropertySets, PropertyValue, Releases};

#[derive(Clone, Debug)]
pub struct SyclRecord<'a> {
    /// Such as `spir64_gen`; empty for a bare image.
    pub target_string: Cow<'a, str>,
    pub format: ImageFormat,
    pub compile_options: Cow<'a, str>,
    pub link_options: Cow<'a, str>,
    /// Which descriptor of the file lists it, counting from 0, and where that is.
    pub descriptor: usize,
    pub descriptor_offset: u64,
    /// The releases that the record and its file allow, whatever its properties add.
    pub(crate) container: Releases,
    pub(crate) properties: Properties<'a>,
}

impl SyclRecord<'_> {
    /// States nothing.
    pub const BLANK: Self = Self {
        target_string: Cow::Borrowed(""),
        format: ImageFormat::None,
        compile_options: Cow::Borrowed(""),
        link_options: Cow::Borrowed(""),
        descriptor: 0,
        descriptor_offset: 0,
        container: Releases::ALL,
        properties: Properties::Embedded(Vec::new()),
    };
}

#[derive(Clone, Debug)]
pub(crate) enum Properties<'a> {
    /// Most callers want a key or two of thousands of images, so these are not copied.
    Embedded(Vec<Embedded<'a>>),
    Parsed(PropertySets),
}

/// A set's name, or a key of the set named last.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Embedded<'a> {
    Set(&'a [u8]),
    Number(&'a [u8], u32),
    /// In stored form, with its length checked.
    Array(&'a [u8], &'a [u8]),
    Text(&'a [u8], &'a [u8]),
}

impl<'a> Embedded<'a> {
    fn key(&self) -> Option<&'a [u8]> {
        match *self {
            Self::Set(_) => None,
            Self::Number(key, _) | Self::Array(key, _) | Self::Text(key, _) => Some(key),
        }
    }

    fn value(&self) -> Option<PropertyValue> {
        match *self {
            Self::Set(_) => None,
            Self::Number(_, number) => Some(PropertyValue::U32(number)),
            Self::Array(_, stored) => ByteArray::from_stored(stored).map(PropertyValue::Bytes),
            Self::Text(_, bytes) => Some(PropertyValue::bytes(bytes)),
        }
    }
}

fn items_of<'i, 'a>(
    items: &'i [Embedded<'a>],
    set: &str,
) -> impl Iterator<Item = &'i Embedded<'a>> {
    let mut is_inside = false;
    items.iter().filter(move |item| match item {
        Embedded::Set(name) => {
            is_inside = *name == set.as_bytes();
            false
        }
        _ => is_inside,
    })
}

impl Properties<'_> {
    pub fn all(&self) -> PropertySets {
        let items = match self {
            Self::Parsed(sets) => return sets.clone(),
            Self::Embedded(items) => items,
        };
        let mut sets = PropertySets::default();
        for group in items.chunk_by(|_, next| next.key().is_some()) {
            if let [Embedded::Set(name), keys @ ..] = group {
                let pair = |item: &Embedded| Some((text(item.key()?).into_owned(), item.value()?));
                sets.set_mut(&text(name)).extend(keys.iter().filter_map(pair));
            }
        }
        sets
    }

    pub fn get(&self, set: &str, key: &str) -> Option<PropertyValue> {
        match self {
            Self::Parsed(sets) => sets.get(set, key).cloned(),
            Self::Embedded(items) => items_of(items, set)
                .filter(|item| item.key() == Some(key.as_bytes()))
                .last()?
                .value(),
        }
    }

    pub fn set(&self, set: &str) -> Vec<(Cow<'_, str>, PropertyValue)> {
        match self {
            Self::Parsed(sets) => {
                let pairs = sets.set(set).into_iter().flatten();
                pairs.map(|(key, value)| (key.into(), value.clone())).collect()
            }
            Self::Embedded(items) => items_of(items, set)
                .filter_map(|item| Some((text(item.key()?), item.value()?)))
                .collect(),
        }
    }

    pub fn keys(&self, set: &str) -> HashSet<&[u8]> {
        match self {
            Self::Parsed(sets) => {
                sets.set(set).into_iter().flat_map(|set| set.keys()).map(String::as_bytes).collect()
            }
            Self::Embedded(items) => items_of(items, set).filter_map(Embedded::key).collect(),
        }
    }
}
