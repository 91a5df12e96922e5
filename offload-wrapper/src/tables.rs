//! The structures that the SYCL runtime reads, as numbers and pointers that have no address yet.

use std::borrow::Cow;

use fatlink_image_format::layout::{
    EntryLayout, ImageLayout, POINTER_BYTES, descriptor, image, image_record, property,
    property_set, symbols,
};
use fatlink_image_format::{PropertySets, PropertyValue, names};
use rustc_hash::FxHashMap;

use crate::store::{BlobId, Store, StoredImage};
use crate::{Error, Image, Options};

/// Keeps a property file from multiplying itself without bound. No family has as many.
const MAX_MEMBERS: usize = 64;

/// A table points only into those before it, which spares LLVM's parser forward references.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Table {
    Entries,
    Properties,
    PropertySets,
    Images,
}

#[derive(Clone, Copy, Debug)]
pub enum Base {
    Constants,
    Table(Table),
    Code(BlobId),
}

#[derive(Clone, Copy, Debug)]
pub enum Word {
    Number(u64),
    Pointer(Base, u64),
}

pub struct Descriptor {
    pub symbol: String,
    pub exported: bool,
    pub words: Vec<Word>,
}

/// One of the two functions that a descriptor is handed to, and how it comes to be called.
pub struct Hook {
    caller: &'static str,
    pub callee: &'static str,
    pub at_exit: bool,
}

pub const HOOKS: [Hook; 2] = [
    Hook { caller: symbols::CONSTRUCTOR, callee: symbols::REGISTER, at_exit: false },
    Hook { caller: symbols::DESTRUCTOR, callee: symbols::UNREGISTER, at_exit: true },
];

#[derive(Default)]
pub struct Tables {
    /// Strings, property values and manifests, each distinct one once.
    pub constants: Vec<u8>,
    words: [Vec<Word>; Table::ALL.len()],
    /// Each holds as many images as its 16-bit count allows.
    pub descriptors: Vec<Descriptor>,
    /// For `.tgtimg`.
    pub records: Vec<Word>,
}

impl Table {
    pub const ALL: [Self; 4] = [Self::Entries, Self::Properties, Self::PropertySets, Self::Images];

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Entries => ".sycl_offloading.entries",
            Self::Properties => ".sycl_offloading.properties",
            Self::PropertySets => ".sycl_offloading.property_sets",
            Self::Images => symbols::IMAGES,
        }
    }
}

impl Hook {
    pub fn caller(&self, descriptor: usize) -> String {
        numbered(self.caller, descriptor)
    }
}

fn numbered(symbol: &str, number: usize) -> String {
    if number == 0 { symbol.to_owned() } else { format!("{symbol}.{number}") }
}

impl Tables {
    pub fn new(images: &[Image], store: &Store, options: &Options) -> Result<Self, Error> {
        let (exported, release) = (options.descriptor_name.as_deref(), options.release);
        let layout = release.image_record;
        let mut records = Vec::with_capacity(images.len());
        for (index, image) in images.iter().enumerate() {
            if image.manifest.is_some() && layout.manifest.is_none() {
                return Err(Error::Manifest { image: index, release });
            }
            let sets = image.properties.for_release(release);
            let sets = sets.map_err(|cause| Error::OtherRelease { image: index, cause })?;
            records.extend(for_each_member(sets).into_iter().map(|sets| (index, sets)));
        }
        if let Some(name) = exported {
            check_name(name)?;
            let is_own = |table: &Table| table.symbol().strip_prefix(symbols::PREFIX) == Some(name);
            if name.is_empty() || Table::ALL.iter().any(is_own) {
                return Err(Error::ReservedName(name.to_owned()));
            } else if records.len() > descriptor::MAX_IMAGES {
                return Err(Error::TooManyForOneDescriptor(records.len()));
            }
        }
        let mut builder = Builder::default();
        for (index, sets) in &records {
            let stored = store.images[*index];
            builder.add_image(
                &images[*index],
                sets,
                layout,
                stored,
                store.blob(stored.blob).len(),
            )?;
        }
        let describe = |(number, group): (usize, &[_])| {
            let first = number * descriptor::MAX_IMAGES * layout.bytes;
            let mut words = Vec::new();
            Fields::append(&mut words, descriptor::BYTES)
                .number(descriptor::VERSION, descriptor::CURRENT_VERSION)
                .number(descriptor::IMAGE_COUNT, group.len() as u16)
                .pointer(descriptor::IMAGES, Base::Table(Table::Images), first as u64);
            let symbol = match exported {
                Some(name) => format!("{}{name}", symbols::PREFIX),
                None => numbered(symbols::DESCRIPTOR, number),
            };
            Descriptor { symbol, exported: exported.is_some(), words }
        };
        let descriptors =
            records.chunks(descriptor::MAX_IMAGES).enumerate().map(describe).collect();
        Ok(Self { descriptors, ..builder.tables })
    }

    /// Those that are not empty, in order.
    pub fn iter(&self) -> impl Iterator<Item = (Table, &[Word])> {
        let all = Table::ALL.into_iter().zip(self.words.iter().map(Vec::as_slice));
        all.filter(|(_, words)| !words.is_empty())
    }
}

/// No device reports a family's name, so an image for a family is listed for each of its GPUs.
fn for_each_member(sets: Cow<PropertySets>) -> Vec<Cow<PropertySets>> {
    let members = sets.get(names::IMAGE_FACTS, names::MEMBERS).and_then(PropertyValue::as_str);
    let Some(members) = members else { return vec![sets] };
    let mut common = PropertySets::clone(&sets);
    common.set_mut(names::IMAGE_FACTS).shift_remove(names::MEMBERS);
    let for_one = |member| {
        let mut own = common.clone();
        own.insert(names::DEVICE_REQUIREMENTS, names::COMPILE_TARGET, PropertyValue::bytes(member));
        Cow::Owned(own)
    };
    members.split(',').take(MAX_MEMBERS).map(for_one).collect()
}

fn check_name(name: &str) -> Result<(), Error> {
    if name.contains('\0') { Err(Error::NulInName(name.to_owned())) } else { Ok(()) }
}

#[derive(Clone, Copy)]
struct Span {
    base: Base,
    start: u64,
    end: u64,
}

/// One structure, zero until its fields are set by their byte offsets.
struct Fields<'a>(&'a mut [Word]);

impl<'a> Fields<'a> {
    fn append(words: &'a mut Vec<Word>, bytes: usize) -> Self {
        let start = words.len();
        words.resize(start + bytes / POINTER_BYTES, Word::Number(0));
        Self(&mut words[start..])
    }

    fn number(self, field: usize, number: impl Into<u64>) -> Self {
        if let Word::Number(word) = &mut self.0[field / POINTER_BYTES] {
            *word |= number.into() << (field % POINTER_BYTES * 8);
        }
        self
    }

    fn pointer(self, field: usize, base: Base, offset: u64) -> Self {
        self.0[field / POINTER_BYTES] = Word::Pointer(base, offset);
        self
    }

    fn range(self, field: usize, span: Option<Span>) -> Self {
        let Some(Span { base, start, end }) = span else { return self };
        self.pointer(field, base, start).pointer(field + POINTER_BYTES, base, end)
    }
}

#[derive(Default)]
struct Builder<'a> {
    tables: Tables,
    strings: FxHashMap<&'a str, u64>,
    arrays: FxHashMap<Cow<'a, [u8]>, u64>,
}

impl<'a> Builder<'a> {
    fn add_image(
        &mut self,
        image: &'a Image,
        properties: &'a PropertySets,
        layout: ImageLayout,
        stored: StoredImage,
        bytes: u64,
    ) -> Result<(), Error> {
        let target = self.string(image.target)?;
        let compile_options = self.string(image.compile_options)?;
        let link_options = self.string(image.link_options)?;
        let manifest = image.manifest.as_deref().map(|manifest| self.array(manifest.into()));
        let entries = self.add_entries(&image.symbols)?;
        let property_sets = self.add_property_sets(properties)?;
        let code = if bytes == 0 {
            Span { base: Base::Constants, start: 0, end: 0 }
        } else {
            Fields::append(&mut self.tables.records, image_record::BYTES)
                .pointer(image_record::ADDRESS, Base::Code(stored.blob), 0)
                .number(image_record::SIZE, bytes);
            Span { base: Base::Code(stored.blob), start: 0, end: bytes }
        };
        let fields = self
            .append(Table::Images, layout.bytes)
            .number(image::VERSION, layout.version)
            .number(image::KIND, image::KIND_SYCL)
            .number(image::FORMAT, stored.format as u8)
            .pointer(image::TARGET, Base::Constants, target)
            .pointer(image::COMPILE_OPTIONS, Base::Constants, compile_options)
            .pointer(image::LINK_OPTIONS, Base::Constants, link_options)
            .range(layout.code, Some(code))
            .range(layout.entries, entries)
            .range(layout.property_sets, property_sets);
        if let Some(field) = layout.manifest {
            fields.range(field, manifest);
        }
        Ok(())
    }

    fn add_entries(&mut self, symbols: &'a [String]) -> Result<Option<Span>, Error> {
        let start = self.end_of(Table::Entries);
        for symbol in symbols {
            let (name, layout) = (self.string(symbol)?, EntryLayout::CLASSIC);
            self.append(Table::Entries, layout.bytes).pointer(layout.name, Base::Constants, name);
        }
        Ok(self.since(Table::Entries, start))
    }

    fn add_property_sets(&mut self, sets: &'a PropertySets) -> Result<Option<Span>, Error> {
        let start = self.end_of(Table::PropertySets);
        for (name, set) in sets.iter() {
            let first = self.end_of(Table::Properties);
            for (key, value) in set {
                self.add_property(key, value)?;
            }
            let (name, properties) = (self.string(name)?, self.since(Table::Properties, first));
            self.append(Table::PropertySets, property_set::BYTES)
                .pointer(property_set::NAME, Base::Constants, name)
                .range(property_set::PROPERTIES, properties);
        }
        Ok(self.since(Table::PropertySets, start))
    }

    fn add_property(&mut self, key: &'a str, value: &PropertyValue) -> Result<(), Error> {
        let name = self.string(key)?;
        let fields = match value {
            PropertyValue::U32(number) => self
                .append(Table::Properties, property::BYTES)
                .number(property::TYPE, property::TYPE_U32)
                .number(property::SIZE, *number),
            PropertyValue::Bytes(array) => {
                let Span { base, start, end } = self.array(array.to_stored().into());
                self.append(Table::Properties, property::BYTES)
                    .pointer(property::VALUE, base, start)
                    .number(property::TYPE, property::TYPE_BYTE_ARRAY)
                    .number(property::SIZE, end - start)
            }
        };
        fields.pointer(property::NAME, Base::Constants, name);
        Ok(())
    }

    fn string(&mut self, text: &'a str) -> Result<u64, Error> {
        check_name(text)?;
        let constants = &mut self.tables.constants;
        Ok(*self.strings.entry(text).or_insert_with(|| {
            let start = constants.len();
            constants.extend_from_slice(text.as_bytes());
            constants.push(0);
            start as u64
        }))
    }

    /// Aligned, because the runtime reads numbers straight out of it. A NUL follows, not counted
    /// in its size, because the runtime reads some values as C strings.
    fn array(&mut self, bytes: Cow<'a, [u8]>) -> Span {
        let (constants, length) = (&mut self.tables.constants, bytes.len() as u64);
        let start = *self.arrays.entry(bytes).or_insert_with_key(|bytes| {
            let start = constants.len().next_multiple_of(POINTER_BYTES);
            constants.resize(start, 0);
            constants.extend_from_slice(bytes);
            constants.push(0);
            start as u64
        });
        Span { base: Base::Constants, start, end: start + length }
    }

    fn append(&mut self, table: Table, bytes: usize) -> Fields<'_> {
        Fields::append(&mut self.tables.words[table as usize], bytes)
    }

    fn end_of(&self, table: Table) -> u64 {
        (self.tables.words[table as usize].len() * POINTER_BYTES) as u64
    }

    fn since(&self, table: Table, start: u64) -> Option<Span> {
        let end = self.end_of(table);
        (end > start).then_some(Span { base: Base::Table(table), start, end })
    }
}
