//! The images in a program, shared library, object or archive, found without loading it.

mod address_space;
mod host_code;
mod launches;
mod modules;
mod pointers;
mod sycl;
mod unlinked;

use std::borrow::Cow;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use object::LittleEndian as LE;
use object::read::elf::{FileHeader, ProgramHeader};

pub use host_code::HostCode;
pub use modules::Modules;
pub use sycl::MAX_EXPANSION;
pub use unlinked::Unlinked;

use crate::elf::{self, Elf};
use crate::error::{ReadError, Result, text};
use crate::{Image, Release, Releases, archive, content, syclbin};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BinaryKind {
    Program,
    SharedLibrary,
    Object,
    Archive,
    Syclbin,
}

#[derive(Clone, Debug)]
pub struct Binary<'a> {
    pub kind: BinaryKind,
    /// In the order of their descriptors in the file.
    pub images: Vec<Image<'a>>,
    /// Device code that has not been through the device link.
    pub unlinked: Vec<Unlinked>,
    /// The shared libraries that the loader must find for it.
    pub needed: Vec<Cow<'a, str>>,
    /// The oldest release that its newest compiler may be, where `.comment` names one of Intel's.
    pub compiler: Option<Release>,
    /// The members of a thin archive, relative to its folder. They have not been read.
    pub external_members: Vec<&'a Path>,
}

impl<'a> Binary<'a> {
    /// Whether the bytes start as a host file does, as opposed to a bare image or anything else.
    pub fn is_host_file(bytes: &[u8]) -> bool {
        [elf::MAGIC, archive::MAGIC, archive::THIN_MAGIC].iter().any(|m| bytes.starts_with(m))
            && !content::is_device_container(bytes)
    }

    /// Whether the bytes start as a SYCLBIN file does, which [`Self::read`] also takes.
    pub fn is_syclbin(bytes: &[u8]) -> bool {
        bytes.starts_with(crate::offload_binary::MAGIC)
    }

    /// Whether it is linked against the stock SYCL runtime.
    pub fn links_sycl_runtime(&self) -> bool {
        self.sycl_runtime().is_some()
    }

    /// The name of that library, such as `libsycl.so.8`.
    pub fn sycl_runtime(&self) -> Option<&str> {
        let mut names = self.needed.iter().map(|name| &**name);
        names.find(|name| name.starts_with("libsycl.") || name.starts_with("libsycl-"))
    }

    pub fn read(bytes: &'a [u8]) -> Result<Self> {
        if bytes.starts_with(elf::MAGIC) {
            Self::read_elf(bytes)
        } else if bytes.starts_with(archive::MAGIC) || bytes.starts_with(archive::THIN_MAGIC) {
            Self::read_archive(bytes)
        } else if Self::is_syclbin(bytes) {
            let (kind, images) = (BinaryKind::Syclbin, syclbin::images(bytes)?);
            let (unlinked, needed, external_members) = Default::default();
            Ok(Self { kind, images, unlinked, needed, compiler: None, external_members })
        } else {
            Err(ReadError::at(0, "neither an ELF file nor an archive"))
        }
    }

    fn read_elf(bytes: &'a [u8]) -> Result<Self> {
        let file = Elf::parse(bytes)?;
        let segments = file.header.program_headers(LE, bytes).unwrap_or_default();
        let interpreted =
            segments.iter().any(|segment| segment.p_type(LE) == object::elf::PT_INTERP);
        let kind = match file.header.e_type(LE) {
            object::elf::ET_REL => BinaryKind::Object,
            object::elf::ET_DYN if !interpreted => BinaryKind::SharedLibrary,
            object::elf::ET_DYN | object::elf::ET_EXEC => BinaryKind::Program,
            _ => return Err(ReadError::at(16, "not a program, shared library or object")),
        };
        let space = address_space::AddressSpace::new(&file)?;
        // One finder for each ABI.
        let images = sycl::images(&file, &space)?;
        let needed = space.needed.iter().map(|name| text(name)).collect();
        let unlinked = unlinked::find(&file, !images.is_empty())?.into_iter().collect();
        Ok(Self {
            kind,
            images,
            unlinked,
            needed,
            compiler: compiler(&file),
            external_members: Vec::new(),
        })
    }

    fn read_archive(bytes: &'a [u8]) -> Result<Self> {
        let (mut images, mut unlinked, mut external_members) = (Vec::new(), Vec::new(), Vec::new());
        let (mut descriptors, mut compiler) = (0, None);
        for member in archive::members(bytes)? {
            let Some(bytes) = member.bytes else {
                external_members.push(Path::new(OsStr::from_bytes(member.name)));
                continue;
            };
            if !bytes.starts_with(elf::MAGIC) || !Self::is_host_file(bytes) {
                continue;
            }
            let name = text(member.name);
            let object = Self::read_elf(bytes).map_err(|ReadError { offset, cause }| {
                ReadError::at(offset, format!("in {name}: {cause}")).within(member.offset)
            })?;
            compiler = compiler.max(object.compiler);
            let descriptors_before = descriptors;
            for image in object.images {
                let mut image = image.within(member.offset, Some(name.clone()));
                if let Some(record) = image.sycl_mut() {
                    record.descriptor += descriptors_before;
                    descriptors = record.descriptor + 1;
                }
                images.push(image);
            }
            let named = |found| Unlinked { member: Some(name.to_string()), ..found };
            unlinked.extend(object.unlinked.into_iter().map(named));
        }
        Ok(Self {
            kind: BinaryKind::Archive,
            images,
            unlinked,
            needed: Vec::new(),
            compiler,
            external_members,
        })
    }
}

fn compiler(file: &Elf) -> Option<Release> {
    let lines = file.data(file.section(".comment")?).ok()?.split(|&byte| byte == 0);
    // Any clang may have compiled host code, so only Intel's own name counts.
    let intel = lines
        .filter_map(|line| str::from_utf8(line).ok())
        .filter(|line| line.contains("oneAPI DPC++"));
    intel.filter_map(|line| Releases::of_compiler(line).ok()?.iter().next()).max()
}
