//! One device image, borrowed from the file or the process that holds it.

use std::borrow::Cow;

use crate::error::Result;
use crate::layout::ImageFormat;
use crate::module::ModuleMember;
use crate::sycl_record::{Properties, SyclRecord};
use crate::{
    Content, PropertySets, PropertyValue, Releases, Requirements, SpecConstantError, SpecConstants,
};
use crate::{compression, names};

/// Device code that a host file hands to a runtime as one piece.
#[derive(Clone, Debug)]
pub struct Image<'a> {
    /// The code as stored, which may be compressed. Identical images may share these bytes.
    pub stored: &'a [u8],
    /// Where `stored` starts in the file; in a running process, its address.
    pub offset: u64,
    /// The same for the runtime's record of it.
    pub record_offset: u64,
    /// SYCL's kernels, and any functions that the image exports.
    pub entries: Vec<Cow<'a, str>>,
    /// The archive member that holds it.
    pub member: Option<Cow<'a, str>>,
    pub abi: Abi<'a>,
}

/// The runtime that an image is registered with, and what its record tells that runtime.
#[derive(Clone, Debug)]
pub enum Abi<'a> {
    Sycl(SyclRecord<'a>),
    /// CUDA or HIP.
    Module(ModuleMember<'a>),
}

impl<'a> Image<'a> {
    /// An image that is a file of its own, with what a file table says of it.
    pub fn bare(stored: &'a [u8], properties: PropertySets) -> Self {
        let compressed = stored.starts_with(compression::MAGIC);
        let format = if compressed { ImageFormat::Compressed } else { ImageFormat::None };
        let properties = Properties::Parsed(properties);
        let abi = Abi::Sycl(SyclRecord { format, properties, ..SyclRecord::BLANK });
        Self { stored, offset: 0, record_offset: 0, entries: Vec::new(), member: None, abi }
    }

    /// Blank for an image of another ABI, which therefore has no target string and no properties.
    pub fn sycl(&self) -> &SyclRecord<'a> {
        match &self.abi {
            Abi::Sycl(record) => record,
            Abi::Module(_) => {
                static BLANK: SyclRecord = SyclRecord::BLANK;
                &BLANK
            }
        }
    }

    pub fn sycl_mut(&mut self) -> Option<&mut SyclRecord<'a>> {
        match &mut self.abi {
            Abi::Sycl(record) => Some(record),
            Abi::Module(_) => None,
        }
    }

    pub fn module_member(&self) -> Option<&ModuleMember<'a>> {
        match &self.abi {
            Abi::Sycl(_) => None,
            Abi::Module(member) => Some(member),
        }
    }

    pub fn is_sycl(&self) -> bool {
        matches!(self.abi, Abi::Sycl(_))
    }

    /// The same image, found in a part that starts at `start` of a larger file.
    pub(crate) fn within(mut self, start: u64, member: Option<Cow<'a, str>>) -> Self {
        self.offset = self.offset.wrapping_add(start);
        self.record_offset = self.record_offset.wrapping_add(start);
        if let Some(record) = self.sycl_mut() {
            record.descriptor_offset = record.descriptor_offset.wrapping_add(start);
        }
        Self { member, ..self }
    }

    /// A copy of all that is known of it but its code.
    pub fn without_code(&self) -> Image<'static> {
        let owned = |text: &Cow<str>| Cow::Owned(text.to_string());
        let abi = match &self.abi {
            Abi::Sycl(record) => Abi::Sycl(SyclRecord {
                target_string: owned(&record.target_string),
                format: ImageFormat::None,
                compile_options: owned(&record.compile_options),
                link_options: owned(&record.link_options),
                descriptor: record.descriptor,
                descriptor_offset: record.descriptor_offset,
                container: record.container,
                properties: Properties::Parsed(self.properties()),
            }),
            Abi::Module(member) => Abi::Module(member.without_code()),
        };
        Image {
            stored: &[],
            offset: self.offset,
            record_offset: self.record_offset,
            entries: self.entries.iter().map(owned).collect(),
            member: self.member.as_ref().map(owned),
            abi,
        }
    }

    /// A SYCL image that is a fatbin or a bundle may have compressed members anyway.
    pub fn is_compressed(&self) -> bool {
        self.sycl().format == ImageFormat::Compressed
            || self.module_member().is_some_and(ModuleMember::is_compressed)
    }

    /// The length of [`Self::code`], without decompressing.
    pub fn size(&self) -> Result<u64> {
        if let Some(member) = self.module_member() {
            return Ok(member.size);
        }
        if !self.is_compressed() {
            return Ok(self.stored.len() as u64);
        }
        compression::content_size(self.stored).map_err(|error| error.within(self.offset))
    }

    /// The code, decompressed anew on each call if it is stored compressed.
    pub fn code(&self) -> Result<Cow<'a, [u8]>> {
        if let Some(code) = self.module_member().and_then(ModuleMember::decompress) {
            return code;
        }
        if !self.is_compressed() {
            return Ok(self.stored.into());
        }
        compression::decompress(self.stored).map(Cow::Owned).map_err(|e| e.within(self.offset))
    }

    /// Runs a reader on the code, and places its error in the file.
    pub fn read_code<T>(&self, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
        read(&self.code()?).map_err(|error| error.inside(self.offset, self.is_compressed()))
    }

    pub fn content(&self) -> Result<Content> {
        match self.module_member() {
            Some(member) => Ok(member.content()),
            None => self.read_code(Content::identify),
        }
    }

    /// A copy of all property sets. [`Self::property`] is much cheaper for a few keys.
    pub fn properties(&self) -> PropertySets {
        self.sycl().properties.all()
    }

    pub fn property(&self, set: &str, key: &str) -> Option<PropertyValue> {
        self.sycl().properties.get(set, key)
    }

    /// The keys and values of one set, at no cost for the others.
    pub fn property_set(&self, set: &str) -> Vec<(Cow<'_, str>, PropertyValue)> {
        self.sycl().properties.set(set)
    }

    pub fn spec_constants(&self) -> std::result::Result<SpecConstants, SpecConstantError> {
        // Most images have none, and so need no copy of their properties.
        if self.property_set(names::SPEC_CONSTANTS).is_empty() {
            return Ok(SpecConstants::default());
        }
        SpecConstants::from_properties(&self.properties())
    }

    /// The releases of DPC++ that it may be written for.
    pub fn releases(&self) -> Releases {
        self.sycl().container & Releases::with_properties(|set, key| self.property(set, key))
    }

    /// Whether its file needs a SYCL runtime that reads another version of its record.
    pub fn has_foreign_record(&self) -> bool {
        let releases = self.sycl().container;
        releases.iter().next().is_none() && !releases.is_outside_table()
    }

    /// Whether its code has the default values of the specialization constants built in.
    pub fn has_default_constants(&self) -> bool {
        let flag = self.property(names::MISC_PROPERTIES, names::SPEC_CONSTANTS_REPLACED);
        flag.and_then(|flag| flag.as_u32()).is_some_and(|flag| flag != 0)
    }

    /// The option for the registers that its kernels wish for; empty for the usual number.
    pub fn register_option(&self) -> Option<&'static str> {
        let number = |key| self.property(names::MISC_PROPERTIES, key)?.as_u32();
        match (number("sycl-grf-size"), number("sycl-register-alloc-mode")) {
            (Some(256), _) | (_, Some(2)) => Some(names::LARGE_REGISTERS),
            (Some(512), _) => Some("-ze-opt-register-file-size=512"),
            (Some(0), _) | (_, Some(0)) => Some(names::AUTOMATIC_REGISTERS),
            (Some(_), _) => Some(""),
            _ => None,
        }
    }

    pub fn requirements(&self) -> Requirements {
        Requirements::from_sets(|name| self.property_set(name), self.releases())
    }

    /// Whether it lists kernels without holding their code: marked so by fatlink, or empty.
    pub fn is_placeholder(&self) -> bool {
        let mark = self.property(names::IMAGE_FACTS, names::PLACEHOLDER);
        self.is_sycl() && self.stored.is_empty()
            || mark.and_then(|mark| mark.as_u32()).is_some_and(|mark| mark != 0)
    }

    /// The entries that are neither exported nor virtual functions.
    pub fn kernels(&self) -> impl Iterator<Item = &Cow<'a, str>> {
        let exported = self.sycl().properties.keys(names::EXPORTED_SYMBOLS);
        // An unsplit image lists virtual functions beside its kernels, so their names must tell.
        let has_virtual =
            self.property(names::VIRTUAL_FUNCTIONS, "virtual-functions-set").is_some();
        let is_method = |name: &str| {
            name.starts_with("_Z") && !name.starts_with("_ZTS") && !name.contains("__sycl_kernel_")
        };
        let is_function =
            move |name: &str| exported.contains(name.as_bytes()) || has_virtual && is_method(name);
        let of_module: &[Cow<'a, str>] =
            self.module_member().and_then(|member| member.kernels.as_deref()).unwrap_or_default();
        self.entries.iter().filter(move |name| !is_function(name)).chain(of_module)
    }
}
