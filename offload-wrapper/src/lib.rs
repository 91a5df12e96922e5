//! Wraps SYCL device images for a host program, as an ELF object or as a module for `clang -c`.
//!
//! `store` finds the distinct pieces of code and compresses them, `placement` gives them sections,
//! and `tables` describes what the runtime reads. `elf_object` and `ir_module` both print those.
//! Code stays in its files until it is copied to the output.
//!
//! Internal to fatlink: this interface may change in any release.

mod blob;
mod elf_file;
mod elf_object;
mod host;
mod ir_module;
mod placement;
mod store;
mod tables;

use std::borrow::Cow;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use fatlink_image_format::layout::{ImageFormat, descriptor::MAX_IMAGES};
use fatlink_image_format::{PropertySets, Release, Releases, RetargetError};

pub use host::Host;
pub use placement::Placement;

/// The length field of an ELF note, and LLVM's assembler, count in 32 bits.
pub const MAX_IMAGE_BYTES: u64 = (1 << 32) - (1 << 12);

#[derive(Clone, Debug)]
pub enum Code<'a> {
    File(PathBuf),
    Bytes(Cow<'a, [u8]>),
}

#[derive(Clone, Debug)]
pub struct Image<'a> {
    /// What the runtime is told, such as `spir64_gen`; the exact device belongs in `properties`.
    pub target: &'a str,
    pub code: Code<'a>,
    pub format: ImageFormat,
    pub symbols: Vec<String>,
    pub properties: PropertySets,
    pub compile_options: &'a str,
    pub link_options: &'a str,
    pub manifest: Option<Vec<u8>>,
}

#[derive(Clone, Debug)]
pub struct Compression {
    pub level: i32,
    /// Smaller images, and those with a stated format, stay as they are.
    pub threshold: u64,
    /// Where compressed code waits for its turn, in a file with no name.
    pub scratch_folder: PathBuf,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub host: Host,
    /// Whose runtime will read the images. Their aspects are renumbered for it.
    pub release: Release,
    pub compression: Option<Compression>,
    /// `None` chooses by the amount of code.
    pub placement: Option<Placement>,
    /// Whether a constructor hands the images to the SYCL runtime.
    pub register: bool,
    /// Exports the descriptor as `.sycl_offloading.NAME`.
    pub descriptor_name: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot read {}: {cause}", path.display())]
    Read { path: PathBuf, cause: io::Error },
    #[error("cannot compress images in {}: {cause}", folder.display())]
    Compress { folder: PathBuf, cause: io::Error },
    #[error("image {image} has {bytes} bytes; the limit is {MAX_IMAGE_BYTES}")]
    TooLarge { image: usize, bytes: u64 },
    #[error("the name {0:?} holds a NUL byte, which would end it early")]
    NulInName(String),
    #[error("a named descriptor holds at most {MAX_IMAGES} images, not {0}")]
    TooManyForOneDescriptor(usize),
    #[error("the descriptor name {0:?} is empty or is one of the wrapper's own")]
    ReservedName(String),
    #[error("image {image} cannot be wrapped: {cause}")]
    OtherRelease { image: usize, cause: RetargetError },
    #[error("image {image} has a manifest, for which DPC++ {release} has no place")]
    Manifest { image: usize, release: Release },
    #[error("the runtime of DPC++ {0} cannot load compressed images")]
    CannotDecompress(Release),
    #[error(transparent)]
    Write(#[from] io::Error),
}

/// Images that are read, compressed and laid out, ready to be written.
pub struct Wrapped<'a> {
    host: Host,
    register: bool,
    placement: Placement,
    store: store::Store<'a>,
    code_sections: Vec<placement::CodeSection>,
    tables: tables::Tables,
}

impl<'a> Image<'a> {
    pub fn new(target: &'a str, code: Code<'a>) -> Self {
        Self {
            target,
            code,
            format: ImageFormat::None,
            symbols: Vec::new(),
            properties: PropertySets::default(),
            compile_options: "",
            link_options: "",
            manifest: None,
        }
    }
}

/// The release to wrap `images` for, among those that the host program is `built_for`. Where that
/// leaves a choice, the images decide: a kernel needs a runtime no older than its compiler.
///
/// `None` if the program or an image is of a release that the table lacks.
pub fn release_for(images: &[Image], built_for: Releases) -> Option<Release> {
    let each = || images.iter().map(|image| image.properties.releases());
    let common = each().fold(built_for, |all, own| all & own);
    if common.is_outside_table() {
        return None;
    }
    common.choose().or_else(|| match built_for {
        Releases::ALL => each().filter_map(Releases::choose).max(),
        _ => built_for.choose(),
    })
}

impl Compression {
    /// With the stock tool's level and threshold.
    pub fn new(scratch_folder: PathBuf) -> Self {
        Self { level: 10, threshold: 512, scratch_folder }
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            host: Host::default(),
            release: Release::DEFAULT,
            compression: None,
            placement: None,
            register: true,
            descriptor_name: None,
        }
    }
}

impl<'a> Wrapped<'a> {
    pub fn new(images: &'a [Image<'a>], options: &Options) -> Result<Self, Error> {
        if options.compression.is_some() && !options.release.decompresses {
            return Err(Error::CannotDecompress(options.release));
        }
        let store = store::Store::new(images, options.compression.as_ref())?;
        let tables = tables::Tables::new(images, &store, options)?;
        let placement =
            options.placement.unwrap_or_else(|| Placement::for_size(store.bytes(), &options.host));
        let code_sections = placement.sections(images, &store);
        let (host, register) = (options.host.clone(), options.register);
        Ok(Self { host, register, placement, store, code_sections, tables })
    }

    /// Writes a relocatable ELF object.
    pub fn write_object(&self, output: impl Write) -> Result<(), Error> {
        buffered(output, |output| elf_object::build(self).write(output))
    }

    /// Writes textual LLVM IR. Unless the placement is [`Placement::Ordinary`], the module names
    /// the files of uncompressed images instead of holding their bytes.
    pub fn write_module(&self, output: impl Write) -> Result<(), Error> {
        buffered(output, |output| ir_module::write(self, output))
    }
}

fn buffered<W: Write>(
    output: W,
    write: impl FnOnce(&mut BufWriter<W>) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut output = BufWriter::with_capacity(1 << 18, output);
    write(&mut output)?;
    Ok(output.flush()?)
}
