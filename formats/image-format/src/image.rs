//! One device image, borrowed from the file or the process that holds it.

use std::borrow::Cow;

use crate::error::{ReadError, Result, text};
use crate::layout::ImageFormat;
use crate::{
    AspectId, ByteArray, Content, PropertySets, PropertyValue, Release, Releases, Requirements,
};
use crate::{compression, names};

#[derive(Clone, Debug, Default)]
pub struct Image<'a> {
    /// Such as `spir64_gen`; empty for a bare image.
    pub target_string: Cow<'a, str>,
    pub format: ImageFormat,
    pub compile_options: Cow<'a, str>,
    pub link_options: Cow<'a, str>,
    /// The code as stored, which may be compressed. Identical images may share these bytes.
    pub stored: &'a [u8],
    /// Where `stored` starts in the file; in a running process, its address.
    pub offset: u64,
    /// The same for the runtime's record of it, and for the descriptor that lists that.
    pub record_offset: u64,
    pub descriptor_offset: u64,
    /// Kernels, and any functions that the image exports.
    pub entries: Vec<Cow<'a, str>>,
    /// Which descriptor of the file lists it, counting from 0.
    pub descriptor: usize,
    /// The archive member that holds it.
    pub member: Option<Cow<'a, str>>,
    /// The releases that its record and its file allow. [`Self::releases`] adds its properties.
    pub(crate) container: Releases,
    pub(crate) properties: Properties<'a>,
}

#[derive(Clone, Debug)]
pub(crate) enum Properties<'a> {
    /// Most callers want a key or two of thousands of images, so these are not copied.
    Embedded(Vec<Embedded<'a>>),
    Parsed(PropertySets),
}

impl Default for Properties<'_> {
    fn default() -> Self {
        Self::Embedded(Vec::new())
    }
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

impl<'a> Image<'a> {
    /// An image that is a file of its own, with what a file table says of it.
    pub fn bare(stored: &'a [u8], properties: PropertySets) -> Self {
        let compressed = stored.starts_with(compression::MAGIC);
        let format = if compressed { ImageFormat::Compressed } else { ImageFormat::None };
        Self { stored, format, properties: Properties::Parsed(properties), ..Self::default() }
    }

    pub fn is_compressed(&self) -> bool {
        self.format == ImageFormat::Compressed
    }

    /// The length of [`Self::code`], without decompressing.
    pub fn size(&self) -> Result<u64> {
        if !self.is_compressed() {
            return Ok(self.stored.len() as u64);
        }
        compression::content_size(self.stored).map_err(|error| error.within(self.offset))
    }

    /// The code, decompressed anew on each call if it is stored compressed.
    pub fn code(&self) -> Result<Cow<'a, [u8]>> {
        if !self.is_compressed() {
            return Ok(self.stored.into());
        }
        compression::decompress(self.stored).map(Cow::Owned).map_err(|e| e.within(self.offset))
    }

    /// Runs a reader on the code, and places its error in the file.
    pub fn read_code<T>(&self, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        read(&self.code()?).map_err(|error| match self.is_compressed() {
            true => ReadError::at(self.offset, format!("once decompressed, {error}")),
            false => error.within(self.offset),
        })
    }

    pub fn content(&self) -> Result<Content> {
        self.read_code(Content::identify)
    }

    /// A copy of all property sets. [`Self::property`] is much cheaper for a few keys.
    pub fn properties(&self) -> PropertySets {
        let items = match &self.properties {
            Properties::Parsed(sets) => return sets.clone(),
            Properties::Embedded(items) => items,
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

    pub fn property(&self, set: &str, key: &str) -> Option<PropertyValue> {
        match &self.properties {
            Properties::Parsed(sets) => sets.get(set, key).cloned(),
            Properties::Embedded(items) => {
                items_of(items, set).filter(|it| it.key() == Some(key.as_bytes())).last()?.value()
            }
        }
    }

    /// The keys and values of one set, at no cost for the others.
    pub fn property_set(&self, set: &str) -> Vec<(Cow<'_, str>, PropertyValue)> {
        match &self.properties {
            Properties::Parsed(sets) => {
                let pairs = sets.set(set).into_iter().flatten();
                pairs.map(|(key, value)| (key.into(), value.clone())).collect()
            }
            Properties::Embedded(items) => {
                items_of(items, set).filter_map(|it| Some((text(it.key()?), it.value()?))).collect()
            }
        }
    }

    /// The releases of DPC++ that it may be written for.
    pub fn releases(&self) -> Releases {
        self.container & Releases::with_properties(|set, key| self.property(set, key))
    }

    pub fn requirements(&self) -> Requirements {
        Requirements::from_sets(|name| self.property_set(name), self.releases())
    }

    /// Its properties for wrapping it anew, with aspects that read the same under `release`. One
    /// that has no name here or no number there stays unknown.
    pub fn properties_for(&self, release: Release) -> PropertySets {
        let mut sets = self.properties();
        if sets.get(names::DEVICE_REQUIREMENTS, names::ASPECTS).is_some() {
            let number =
                |it: AspectId| it.name().and(release.aspect_number(it)).unwrap_or(u32::MAX);
            let numbers = PropertyValue::u32s(self.requirements().aspects.into_iter().map(number));
            sets.insert(names::DEVICE_REQUIREMENTS, names::ASPECTS, numbers);
        }
        sets.state_release(release);
        sets
    }

    /// Whether it lists kernels without holding their code: marked so by fatlink, or empty.
    pub fn is_placeholder(&self) -> bool {
        let mark = self.property(names::IMAGE_FACTS, names::PLACEHOLDER);
        self.stored.is_empty() || mark.and_then(|mark| mark.as_u32()).is_some_and(|mark| mark != 0)
    }

    /// The entries that are neither exported nor virtual functions.
    pub fn kernels(&self) -> impl Iterator<Item = &Cow<'a, str>> {
        let exported: std::collections::HashSet<&[u8]> = match &self.properties {
            Properties::Parsed(sets) => {
                let keys = sets.set(names::EXPORTED_SYMBOLS).into_iter().flat_map(|set| set.keys());
                keys.map(String::as_bytes).collect()
            }
            Properties::Embedded(items) => {
                items_of(items, names::EXPORTED_SYMBOLS).filter_map(Embedded::key).collect()
            }
        };
        // An unsplit image lists virtual functions beside its kernels, so their names must tell.
        let has_virtual =
            self.property(names::VIRTUAL_FUNCTIONS, "virtual-functions-set").is_some();
        let is_method = |name: &str| {
            name.starts_with("_Z") && !name.starts_with("_ZTS") && !name.contains("__sycl_kernel_")
        };
        let is_function =
            move |name: &str| exported.contains(name.as_bytes()) || has_virtual && is_method(name);
        self.entries.iter().filter(move |name| !is_function(name))
    }
}
