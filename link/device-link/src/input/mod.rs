//! The device code in the files of a link: objects of either offload driver, archives of them,
//! and bare modules.

mod containers;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use bytes::Bytes;
use fatlink_back_ends::Blob;
use fatlink_image_format::layout::sections;
use fatlink_image_format::offload_bundle::{self, Bundle};
use fatlink_image_format::symbol_list;
use object::{Object as _, ObjectSection, archive};

const ELF_MAGIC: &[u8] = b"\x7fELF";
const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";
const EMBEDDED_OBJECT: &[u8] = b"llvm.embedded.object";
const SYCL_PREFIX: &str = "sycl-";
const HOST_PREFIX: &str = "host-";

/// A file of a link, or a member of an archive.
#[derive(Default)]
pub struct Object {
    /// For messages.
    pub name: String,
    pub member: Option<Member>,
    pub parts: Vec<Part>,
    /// The host code of a file that is a bundle and not itself an object, as under `-flto`.
    pub host: Option<Bytes>,
    /// It also holds code for OpenMP, CUDA or HIP.
    pub has_other_offloading: bool,
    /// It is host bitcode from the new driver under `-flto`, with device code that is not read.
    pub has_embedded_code: bool,
    symbol_list: Bytes,
}

/// Where a member of an archive is.
pub struct Member {
    pub name: PathBuf,
    /// The file that holds it, if the archive is thin.
    pub file: Option<PathBuf>,
}

/// What one source file was compiled to for one target.
#[derive(Clone, Default)]
pub struct Part {
    /// A triple and perhaps a processor, as in `spir64_gen-unknown-unknown-pvc`. Empty for a file
    /// that is a bare module.
    pub target: String,
    pub code: Bytes,
    /// What the new offload driver recorded for the compiler and the linker at run time.
    pub compile_options: String,
    pub link_options: String,
}

/// A module of LLVM bitcode that takes part in a link.
#[derive(Clone)]
pub struct DeviceModule {
    /// For messages.
    pub name: String,
    pub bitcode: Blob,
    pub role: Role,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Object,
    /// An archive's member that the program may launch kernels from.
    LinkedMember,
    /// An archive's member that only supplies what other modules refer to.
    OptionalMember,
}

impl Part {
    pub fn is_bitcode(&self) -> bool {
        self.code.starts_with(BITCODE_MAGIC)
    }

    /// Under `-fno-sycl-rdc` the part is a host object with finished images.
    pub fn is_finished(&self) -> bool {
        is_finished_target(&self.target)
    }
}

pub(crate) fn is_finished_target(target: &str) -> bool {
    target.split('-').any(|word| word.ends_with("_image"))
}

pub(crate) fn is_shared_library(path: &Path) -> bool {
    let is_shared = |file: object::File| file.kind() == object::ObjectKind::Dynamic;
    fatlink_files::read(path).is_ok_and(|bytes| object::File::parse(&*bytes).is_ok_and(is_shared))
}

pub(crate) fn is_thin_archive(path: &Path) -> bool {
    fatlink_files::read(path).is_ok_and(|bytes| bytes.starts_with(&archive::THIN_MAGIC))
}

/// The file that a linker takes for `-lNAME`. With `is_static` it passes over shared libraries.
pub fn find_library(
    folders: &[impl AsRef<Path>],
    name: &OsStr,
    is_static: bool,
) -> Option<PathBuf> {
    let with = |ending: &str| OsString::from_iter(["lib".as_ref(), name, ending.as_ref()]);
    let files = match name.as_bytes().strip_prefix(b":") {
        Some(exact) => vec![OsStr::from_bytes(exact).to_owned()],
        None if is_static => vec![with(".a")],
        None => vec![with(".so"), with(".a")],
    };
    let mut paths =
        folders.iter().flat_map(|folder| files.iter().map(|file| folder.as_ref().join(file)));
    paths.find(|path| path.is_file())
}

/// The objects in the file at `path`: itself, or the members of an archive.
pub fn read(path: &Path) -> Result<Vec<Object>> {
    let bytes = Bytes::from_owner(fatlink_files::read(path)?);
    let name = path.display().to_string();
    if [archive::MAGIC, archive::THIN_MAGIC].iter().any(|magic| bytes.starts_with(magic)) {
        return members(path, &bytes).context(name);
    }
    Ok(vec![Object::parse(name.clone(), bytes).context(name)?])
}

fn members(path: &Path, bytes: &Bytes) -> Result<Vec<Object>> {
    let mut objects = Vec::new();
    for member in fatlink_image_format::archive::members(bytes)? {
        let own_name = Path::new(OsStr::from_bytes(member.name));
        let file = member.bytes.is_none().then(|| path.with_file_name(own_name));
        let contents = match &file {
            Some(file) => Bytes::from_owner(fatlink_files::read(file)?),
            None => bytes.slice_ref(member.bytes.unwrap_or_default()),
        };
        let object = Object::parse(format!("{}({})", path.display(), own_name.display()), contents);
        let mut object = object.with_context(|| format!("member {}", own_name.display()))?;
        // A bare module in an archive is host code for link-time optimization, or no code at all.
        object.parts.retain(|part| !part.target.is_empty());
        objects.push(Object { member: Some(Member { name: own_name.into(), file }), ..object });
    }
    Ok(objects)
}

impl Object {
    pub fn parse(name: String, bytes: Bytes) -> Result<Self> {
        let mut object = Self { name, ..Self::default() };
        if bytes.starts_with(ELF_MAGIC) {
            object.add_sections(&bytes)?;
        } else if bytes.starts_with(offload_bundle::MAGIC) {
            for offload_bundle::Entry { id, range } in Bundle::parse(&bytes)?.entries {
                let code = bytes.slice(range);
                object.host = object.host.or(id.starts_with(HOST_PREFIX).then(|| code.clone()));
                object.add_bundled(&id, code);
            }
        } else {
            object.has_embedded_code = bytes.starts_with(BITCODE_MAGIC)
                && memchr::memmem::find(&bytes, EMBEDDED_OBJECT).is_some();
            object.parts.push(Part { code: bytes, ..Part::default() });
        }
        Ok(object)
    }

    fn add_sections(&mut self, bytes: &Bytes) -> Result<()> {
        for section in object::File::parse(&**bytes)?.sections() {
            let data = || section.data().map(|data| bytes.slice_ref(data));
            match section.name()? {
                symbol_list::SECTION => self.symbol_list = data()?,
                sections::UNLINKED_OFFLOADING => {
                    for part in containers::offload_binaries(&data()?)? {
                        self.has_other_offloading |= part.is_none();
                        self.parts.extend(part);
                    }
                }
                name => {
                    if name.as_bytes().starts_with(offload_bundle::MAGIC) {
                        self.add_bundled(&name[offload_bundle::MAGIC.len()..], data()?);
                    }
                }
            }
        }
        Ok(())
    }

    fn add_bundled(&mut self, id: &str, code: Bytes) {
        let Some(target) = id.strip_prefix(SYCL_PREFIX) else {
            self.has_other_offloading |= !id.starts_with(HOST_PREFIX);
            return;
        };
        let part = |code| Part { target: target.to_owned(), code, ..Part::default() };
        self.parts.extend(containers::concatenated_modules(code).into_iter().map(part));
    }

    /// Its device symbols, each after its target. A linked program lists those of every object that
    /// went into it.
    pub fn listed_symbols(&self) -> impl Iterator<Item = &[u8]> {
        symbol_list::lines(&self.symbol_list).map(|line| line.name)
    }

    pub fn module(&self, part: &Part, role: Role) -> DeviceModule {
        DeviceModule { name: self.name.clone(), bitcode: Blob::new(part.code.clone()), role }
    }

    /// Its role where no host link says which members the program uses: no kernel is passed over.
    pub fn default_role(&self) -> Role {
        if self.member.is_some() { Role::LinkedMember } else { Role::Object }
    }
}
