//! Follows a descriptor to its images, in a file or in the running process.

use crate::error::{Fields, ReadError, Result, text};
use crate::layout::{
    EntryLayout, ImageFormat, ImageLayout, POINTER_BYTES, descriptor, image, property, property_set,
};
use crate::sycl_record::{Embedded, Properties};
use crate::{Abi, ByteArray, Image, Releases, SyclRecord};

/// Bytes of structures, names and properties that one descriptor may lead to; code is not counted.
pub const MAX_DESCRIPTOR_BYTES: u64 = 1 << 32;

/// An address space whose contents live for `'a`. `None` means that nothing is mapped there.
pub trait Memory<'a> {
    /// Never asked for address 0 or for no bytes.
    fn bytes(&self, address: u64, length: usize) -> Option<&'a [u8]>;

    /// The bytes before the next NUL. Never asked for address 0.
    fn string(&self, address: u64) -> Option<&'a [u8]>;

    /// The pointer stored at `address`, after relocation.
    fn pointer(&self, address: u64) -> Option<u64> {
        Some(self.bytes(address, POINTER_BYTES)?.u64_at(0))
    }

    /// What errors and [`Image::offset`] call this address.
    fn offset(&self, address: u64) -> u64 {
        address
    }
}

/// The images of the descriptor at `address`. Their code is neither read nor decompressed.
pub fn read_descriptor<'a>(memory: &impl Memory<'a>, address: u64) -> Result<Vec<Image<'a>>> {
    let mut images = Vec::new();
    Walker::new(memory, MAX_DESCRIPTOR_BYTES).descriptor(address, 0, &mut images)?;
    Ok(images)
}

pub(crate) struct Walker<'m, M> {
    memory: &'m M,
    /// Structures may point at one another's data, so a small input could describe a vast one.
    bytes_left: u64,
}

/// An array of structures, checked to be mapped.
struct Array<'a> {
    address: u64,
    bytes: &'a [u8],
}

impl<'a> Array<'a> {
    fn items(&self, size: usize) -> impl ExactSizeIterator<Item = (u64, &'a [u8])> + use<'a> {
        let start = self.address;
        let items = self.bytes.chunks_exact(size).enumerate();
        items.map(move |(index, item)| (start + (index * size) as u64, item))
    }
}

impl<'a, 'm, M: Memory<'a>> Walker<'m, M> {
    pub fn new(memory: &'m M, max_bytes: u64) -> Self {
        Self { memory, bytes_left: max_bytes }
    }

    pub fn descriptor(&mut self, at: u64, index: usize, images: &mut Vec<Image<'a>>) -> Result<()> {
        let fields = self.array(at, at, descriptor::BYTES as u64, "the descriptor")?.bytes;
        let version = fields.u16_at(descriptor::VERSION);
        if version != descriptor::CURRENT_VERSION {
            return Err(self.error(at, format!("descriptor version {version} is unknown")));
        }
        let count = u64::from(fields.u16_at(descriptor::IMAGE_COUNT));
        if count == 0 {
            return Ok(());
        }
        let field = at + descriptor::IMAGES as u64;
        let first = self.pointer(field)?;
        let version = self.array(field, first, 2, "the image list")?.bytes.u16_at(image::VERSION);
        let layout = ImageLayout::of_version(version)
            .ok_or_else(|| self.error(first, format!("image version {version} is unknown")))?;
        let list = self.array(field, first, count * layout.bytes as u64, "the image list")?;
        let descriptor = (index, self.memory.offset(at));
        images.reserve(count as usize);
        for (address, fields) in list.items(layout.bytes) {
            images.push(self.image(address, fields, layout, descriptor)?);
        }
        Ok(())
    }

    fn image(
        &mut self,
        at: u64,
        fields: &[u8],
        layout: ImageLayout,
        (descriptor, descriptor_offset): (usize, u64),
    ) -> Result<Image<'a>> {
        let (version, kind) = (fields.u16_at(image::VERSION), fields[image::KIND]);
        if version != layout.version || kind != image::KIND_SYCL {
            let cause = format!("not a SYCL image like the first (version {version}, kind {kind})");
            return Err(self.error(at, cause));
        }
        let format = fields[image::FORMAT];
        let format = ImageFormat::from_number(format)
            .ok_or_else(|| self.error(at, format!("image format {format} is unknown")))?;
        let field = |offset: usize| at + offset as u64;
        let target_string = text(self.string(field(image::TARGET), "the target")?);
        let compile_options = text(self.string(field(image::COMPILE_OPTIONS), "an option string")?);
        let link_options = text(self.string(field(image::LINK_OPTIONS), "an option string")?);
        let (start, length) = self.bounds(field(layout.code), "the code")?;
        Ok(Image {
            stored: self.mapped(field(layout.code), start, length, "the code")?,
            offset: self.memory.offset(start),
            record_offset: self.memory.offset(at),
            entries: self.entries(field(layout.entries))?,
            member: None,
            abi: Abi::Sycl(SyclRecord {
                target_string,
                format,
                compile_options,
                link_options,
                descriptor,
                descriptor_offset,
                container: Releases::with_image_record(version),
                properties: Properties::Embedded(self.property_sets(field(layout.property_sets))?),
            }),
        })
    }

    fn entries(&mut self, field: u64) -> Result<Vec<std::borrow::Cow<'a, str>>> {
        let list = self.list(field, 1, "the entry list")?;
        let layout = match list.bytes.starts_with(&EntryLayout::VERSIONED_PREFIX) {
            true => EntryLayout::VERSIONED,
            false => EntryLayout::CLASSIC,
        };
        self.check_whole(field, &list, layout.bytes, "the entry list")?;
        let mut names = Vec::with_capacity(list.items(layout.bytes).len());
        for (entry, _) in list.items(layout.bytes) {
            names.push(text(self.string(entry + layout.name as u64, "a kernel's name")?));
        }
        Ok(names)
    }

    fn property_sets(&mut self, field: u64) -> Result<Vec<Embedded<'a>>> {
        let sets = self.list(field, property_set::BYTES, "the list of property sets")?;
        let mut items = Vec::with_capacity(2 * sets.items(property_set::BYTES).len());
        for (set, _) in sets.items(property_set::BYTES) {
            items
                .push(Embedded::Set(self.string(set + property_set::NAME as u64, "a set's name")?));
            let field = set + property_set::PROPERTIES as u64;
            let list = self.list(field, property::BYTES, "a property set")?;
            for (address, fields) in list.items(property::BYTES) {
                items.push(self.property(address, fields)?);
            }
        }
        Ok(items)
    }

    fn property(&mut self, at: u64, fields: &[u8]) -> Result<Embedded<'a>> {
        let key = self.string(at + property::NAME as u64, "a property's name")?;
        let (field, size) = (at + property::VALUE as u64, fields.u64_at(property::SIZE));
        match fields.u32_at(property::TYPE) {
            property::TYPE_U32 => Ok(Embedded::Number(key, size as u32)),
            property::TYPE_STRING => Ok(Embedded::Text(key, self.string(field, "a property")?)),
            property::TYPE_BYTE_ARRAY => {
                let stored = self.array(field, self.pointer(field)?, size, "a property")?.bytes;
                match ByteArray::split_stored(stored) {
                    Some(_) => Ok(Embedded::Array(key, stored)),
                    None => Err(self.error(at, "a byte array is shorter than its length says")),
                }
            }
            other => Err(self.error(at, format!("property type {other} is unknown"))),
        }
    }

    fn list(&mut self, field: u64, item_bytes: usize, what: &str) -> Result<Array<'a>> {
        let (start, length) = self.bounds(field, what)?;
        let list = self.array(field, start, length, what)?;
        self.check_whole(field, &list, item_bytes, what)?;
        Ok(list)
    }

    fn check_whole(&self, field: u64, list: &Array, item_bytes: usize, what: &str) -> Result<()> {
        match list.bytes.len() % item_bytes {
            0 => Ok(()),
            _ => Err(self.error(field, format!("{what} ends in the middle of an item"))),
        }
    }

    /// The start and length of the range stored at `field`.
    fn bounds(&self, field: u64, what: &str) -> Result<(u64, u64)> {
        let (start, end) = (self.pointer(field)?, self.pointer(field + POINTER_BYTES as u64)?);
        match end.checked_sub(start) {
            Some(length) => Ok((start, length)),
            None => Err(self.error(field, format!("{what} ends before it starts"))),
        }
    }

    fn array(&mut self, field: u64, address: u64, length: u64, what: &str) -> Result<Array<'a>> {
        let bytes = self.mapped(field, address, length, what)?;
        self.spend(field, bytes.len())?;
        Ok(Array { address, bytes })
    }

    fn mapped(&self, field: u64, address: u64, length: u64, what: &str) -> Result<&'a [u8]> {
        if length == 0 {
            return Ok(&[]);
        }
        let plausible = address != 0 && address.checked_add(length).is_some();
        let length = if plausible { isize::try_from(length).ok() } else { None };
        let bytes = length.and_then(|length| self.memory.bytes(address, length as usize));
        bytes.ok_or_else(|| self.outside(field, what))
    }

    fn string(&mut self, field: u64, what: &str) -> Result<&'a [u8]> {
        let string = match self.pointer(field)? {
            0 => &[],
            address => self.memory.string(address).ok_or_else(|| self.outside(field, what))?,
        };
        self.spend(field, string.len())?;
        Ok(string)
    }

    fn pointer(&self, field: u64) -> Result<u64> {
        self.memory.pointer(field).ok_or_else(|| self.outside(field, "a pointer"))
    }

    pub fn spend(&mut self, at: u64, bytes: usize) -> Result<()> {
        let cause = "the descriptors lead to more names and properties than the limit allows";
        self.bytes_left =
            self.bytes_left.checked_sub(bytes as u64).ok_or_else(|| self.error(at, cause))?;
        Ok(())
    }

    #[cold]
    fn outside(&self, field: u64, what: &str) -> ReadError {
        self.error(field, format!("{what} lies outside the binary"))
    }

    #[cold]
    fn error(&self, address: u64, cause: impl Into<String>) -> ReadError {
        ReadError::at(self.memory.offset(address), cause)
    }
}
