//! What one file holds: its images, and what its host code asks of them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use fatlink_files::Contents;
use fatlink_image_format::module::{Platform, Unread, UnreadKind};
use fatlink_image_format::{
    Binary, BinaryKind, Content, HostCode, Image, Modules, PropertySets, ReadError, Unlinked,
    kernel_code, names,
};
use rustc_hash::FxHashSet;

use super::decompression::Decompression;
use super::environment::Environment;
use super::modules::module_images;

/// How much of a host file is looked at.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Only the images that a runtime would be handed.
    Loading,
    /// Launches are looked for only where they explain a lack of images.
    Listing,
    Verdicts,
    /// Verdicts on a library of this process, of whose CUDA and HIP code only what it registers counts.
    Running,
}

pub struct DeviceCode<'a> {
    pub path: &'a Path,
    /// Such as "shared library".
    pub kind: &'static str,
    pub file_bytes: u64,
    pub images: Vec<Image<'a>>,
    pub host: Host,
}

/// What a file tells besides its images.
#[derive(Clone, Default)]
pub struct Host {
    /// It links `libsycl`, or is an object that launches kernels through it.
    pub uses_sycl_runtime: bool,
    pub environment: Environment,
    pub decompression: Decompression,
    /// The kernels that the host code launches and no image of the file lists.
    pub unlisted: Vec<Launch>,
    pub unlinked: Vec<Unlinked>,
    /// CUDA or HIP code that is in no image.
    pub unread: Vec<Unread>,
    pub is_program: bool,
    /// It is a program or a shared library.
    pub is_linked: bool,
}

#[derive(Clone)]
pub struct Launch {
    pub kernel: String,
    /// The archive member that launches it.
    pub member: Option<String>,
}

impl<'a> DeviceCode<'a> {
    pub(super) fn empty(path: &'a Path, kind: &'static str) -> Self {
        Self { path, kind, file_bytes: 0, images: Vec::new(), host: Host::default() }
    }

    /// `binary` is what [`Binary::read`] made of the bytes. Its images come first, in their order,
    /// and CUDA and HIP are left out.
    pub fn of_binary(path: &'a Path, bytes: &'a [u8], binary: Binary<'a>) -> Result<Self> {
        Self::of_archive(path, bytes, binary, &[], Purpose::Verdicts)
    }

    /// As [`Self::of_binary`], with the `members` of a thin archive.
    pub(super) fn of_archive(
        path: &'a Path,
        bytes: &'a [u8],
        binary: Binary<'a>,
        members: &'a [(PathBuf, Contents)],
        purpose: Purpose,
    ) -> Result<Self> {
        let kind = match binary.kind {
            BinaryKind::Program => "program",
            BinaryKind::SharedLibrary => "shared library",
            BinaryKind::Object => "object",
            BinaryKind::Archive => "archive",
            BinaryKind::Syclbin => "SYCLBIN file",
        };
        let mut code = Self::empty(path, kind);
        code.host.is_program = binary.kind == BinaryKind::Program;
        code.host.is_linked =
            matches!(binary.kind, BinaryKind::Program | BinaryKind::SharedLibrary);
        if purpose == Purpose::Verdicts {
            code.host.decompression = Decompression::of(&binary, None);
        }
        code.host.environment = Environment::of(path, &binary);
        code.add_binary(bytes, binary, None, purpose)?;
        for (path, bytes) in members.iter().filter(|(_, bytes)| Binary::is_host_file(bytes)) {
            let added = Binary::read(bytes)
                .and_then(|member| code.add_binary(bytes, member, Some(path), purpose));
            added.with_context(|| path.display().to_string())?;
        }
        if purpose != Purpose::Loading {
            code.forget_what_is_listed();
        }
        Ok(code)
    }

    /// `file` is the path of a thin archive's member.
    fn add_binary(
        &mut self,
        bytes: &'a [u8],
        binary: Binary<'a>,
        file: Option<&'a Path>,
        purpose: Purpose,
    ) -> Result<(), ReadError> {
        let is_linked = !binary.images.is_empty() && binary.unlinked.is_empty();
        let host = match purpose {
            Purpose::Loading => HostCode::default(),
            Purpose::Listing if is_linked => HostCode::without_launches(bytes)?,
            _ => HostCode::read(bytes, &binary)?,
        };
        let file = file.map(Path::to_string_lossy);
        self.file_bytes += bytes.len() as u64;
        self.host.uses_sycl_runtime |= binary.links_sycl_runtime() || !host.launches.is_empty();
        for mut image in binary.images.into_iter().chain(host.bundled_images) {
            image.member = file.clone().or(image.member);
            self.images.push(image);
        }
        let name = |member| file.as_deref().map(str::to_owned).or(member);
        for code in binary.unlinked {
            self.host.unlinked.push(Unlinked { member: name(code.member), ..code });
        }
        for (member, kernel) in host.launches {
            self.host
                .unlisted
                .push(Launch { kernel: kernel.to_owned(), member: name(member.map(Into::into)) });
        }
        Ok(())
    }

    /// Their images come after all others.
    pub(super) fn add_modules(&mut self, modules: Modules<'a>) -> Result<()> {
        self.images.extend(module_images(self.path, &modules)?);
        self.host.unread.extend(modules.unread);
        Ok(())
    }

    /// A cubin, a code object or the like that a package holds beside its libraries.
    pub(super) fn of_loose_file(path: &'a Path, platform: Platform, bytes: u64) -> Self {
        let (kind, section) = (UnreadKind::Loose, String::new());
        let unread = vec![Unread { platform, kind, section, archive_member: None, bytes }];
        Self {
            file_bytes: bytes,
            host: Host { unread, ..Host::default() },
            ..Self::empty(path, "image")
        }
    }

    fn forget_what_is_listed(&mut self) {
        let Host { unlisted, unlinked, .. } = &mut self.host;
        if !unlisted.is_empty() {
            let listed: FxHashSet<&str> =
                self.images.iter().flat_map(|image| &image.entries).map(|name| &**name).collect();
            unlisted.retain(|launch| !listed.contains(launch.kernel.as_str()));
        }
        if !unlisted.is_empty() {
            let mut listed = Vec::from_iter(
                self.images.iter().flat_map(|image| &image.entries).map(|name| &**name),
            );
            listed.sort_unstable();
            unlisted.retain(|launch| !HostCode::is_piece_of_name(&launch.kernel, &listed));
        }
        // Sets of virtual functions are named as kernels are, in properties among the host's strings.
        if !unlisted.is_empty() {
            let lists = Vec::from_iter(
                self.images.iter().flat_map(|image| image.property_set(names::VIRTUAL_FUNCTIONS)),
            );
            let lists = lists.iter().filter_map(|(_, list)| list.as_str());
            let sets: FxHashSet<_> = lists.flat_map(|list| list.split(',')).collect();
            unlisted.retain(|launch| !sets.contains(launch.kernel.as_str()));
        }
        // An object keeps its unlinked code when it is packed with the images that were made from it.
        if !self.images.is_empty() {
            unlinked.retain(|code| unlisted.iter().any(|launch| launch.member == code.member));
        }
    }

    pub(super) fn of_bare_image(path: &'a Path, bytes: &'a [u8]) -> Result<Self> {
        let mut image = Image::bare(bytes, PropertySets::default());
        match image.content()? {
            Content::Empty => bail!("no device images: the file is empty"),
            Content::Unknown => bail!(
                "no device images: it is not an ELF file, an archive, a device image or a file table"
            ),
            _ => name_kernels(&mut image)?,
        }
        Ok(Self {
            file_bytes: bytes.len() as u64,
            images: vec![image],
            ..Self::empty(path, "image")
        })
    }

    pub(super) fn is_host_only(&self) -> bool {
        self.images.is_empty() && self.host.unlisted.is_empty() && self.host.unread.is_empty()
    }

    /// Fails for a file with no images, and says what became of its device code.
    pub fn require_images(&self) -> Result<()> {
        let path = self.path.display();
        match self.host.why_no_images() {
            _ if !self.images.is_empty() => Ok(()),
            None => bail!("{path}: no device images in this {}", self.kind),
            Some(advice) => bail!("{path}: no device images: {advice}"),
        }
    }
}

impl Host {
    /// What became of the device code of a file that has no images.
    pub fn why_no_images(&self) -> Option<String> {
        never_linked(&self.unlinked).or_else(|| self.unread.first().map(Unread::to_string))
    }
}

/// What to tell the user of device code that is not in any image.
pub fn never_linked(unlinked: &[Unlinked]) -> Option<String> {
    let first = unlinked.first()?;
    let targets = match first.targets.join(", ") {
        none if none.is_empty() => none,
        list => format!(" (compiled for {list})"),
    };
    let place = match (&first.member, unlinked.len() - 1) {
        (None, _) => String::new(),
        (Some(member), 0) => format!(" in {member}"),
        (Some(member), more) => format!(" in {member} and {more} more"),
    };
    let cure = if first.dropped {
        "the host linker dropped it; link with `icpx -fsycl`"
    } else {
        "link it with `icpx -fsycl`"
    };
    Some(format!(
        "the device code{place}{targets} was never linked: {cure} and the same -fsycl-targets, \
             or give another linker the object that `icpx -fsycl -fsycl-link` makes as well"
    ))
}

/// With no list of entries, the code itself is asked.
pub(super) fn name_kernels(image: &mut Image) -> Result<()> {
    let kernels = image.read_code(kernel_code)?;
    let names: indexmap::IndexSet<_> = kernels.into_iter().map(|kernel| kernel.name).collect();
    image.entries = names.into_iter().map(Into::into).collect();
    Ok(())
}
