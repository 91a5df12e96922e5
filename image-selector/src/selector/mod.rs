//! The entry point: a source of images, and the settings.

mod coverage;
mod kernel;
mod queries;
mod source;

use std::ffi::c_void;
use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::{Arc, Weak};

use fatlink_store::{Area, DEFAULT_SIZE_LIMIT, Store};

use crate::device::shared_table;
use crate::fallback::{Fallback, Reporter};
pub use coverage::Coverage;
use fatlink_catalog::library::{Constants, GroupId, Image, Library};
use fatlink_catalog::{Error, ErrorKind, Input, Purpose, Result};
pub use kernel::Kernel;
use source::{LibrarySet, Snapshot};

/// A source of images, with the settings for choosing among them.
///
/// Kernels go by their mangled names, such as `_ZTS5Saxpy`. Where a query takes constants, `None`
/// stands for the defaults. Cloning is cheap, and clones share what they have worked out.
#[derive(Clone)]
pub struct Selector(Arc<Inner>);

#[derive(Clone)]
struct Inner {
    source: Arc<LibrarySet>,
    /// The one library whose kernels are seen.
    scope: Option<Weak<Library>>,
    fallback: Fallback,
    reporter: Option<Reporter>,
    cache: Option<Store>,
}

impl Selector {
    /// The images of a program, library, object or archive. The file is never loaded or run.
    /// It is mapped, so it must not be written in place while they are in use.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::of(Library::map(path, File::open(path), Purpose::Loading, shared_table()?)?)
    }

    /// The images of such a file in memory. `name` stands for its path.
    pub fn from_bytes(
        name: impl AsRef<Path>,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self> {
        Self::of(Library::read(
            Input::host_file(name.as_ref(), bytes),
            Purpose::Loading,
            shared_table()?,
        )?)
    }

    /// The images of this program and its libraries, following `dlopen` and `dlclose`. Their files
    /// are mapped as by [`Self::open`].
    pub fn process() -> Result<Self> {
        Ok(Self::new(
            LibrarySet::process(Purpose::Loading, shared_table()?),
            Fallback::from_environment()?,
        ))
    }

    fn of(library: Arc<Library>) -> Result<Self> {
        Ok(Self::new(LibrarySet::of(vec![library]), Fallback::from_environment()?))
    }

    fn new(source: LibrarySet, fallback: Fallback) -> Self {
        let cache = Store::from_environment(Area::Jit);
        Self(Arc::new(Inner {
            source: Arc::new(source),
            scope: None,
            fallback,
            reporter: None,
            cache,
        }))
    }

    /// Overrides the variable `FATLINK_FALLBACK`.
    pub fn set_fallback(&mut self, fallback: Fallback) {
        Arc::make_mut(&mut self.0).fallback = fallback;
    }

    /// Sends each line of tracing or warning to `reporter` in place of standard error.
    pub fn set_reporter(&mut self, reporter: impl Fn(&str) + Send + Sync + 'static) {
        Arc::make_mut(&mut self.0).reporter = Some(Arc::new(reporter));
    }

    /// Overrides the variable `FATLINK_CACHE_DIR`. `None` turns the JIT cache off.
    pub fn set_cache_folder(&mut self, folder: Option<&Path>) {
        let limit = fatlink_store::size_limit().unwrap_or(DEFAULT_SIZE_LIMIT);
        let store = |folder: &Path| Store::new(folder.join(Area::Jit.subfolder()), limit);
        Arc::make_mut(&mut self.0).cache = folder.map(store);
    }

    /// A selector for the kernels of one library, given by path or by file name. Imports still
    /// come from all libraries. Once that library is closed, it sees no kernel.
    pub fn library(&self, name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref();
        let is_bare = name.file_name() == Some(name.as_os_str());
        let resolved = if is_bare { None } else { name.canonicalize().ok() };
        self.0.source.with(|snapshot| {
            let is_named = |library: &&Arc<Library>| {
                let is_alias = |alias: &Path| alias == name || is_bare && alias.ends_with(name);
                is_alias(&library.path)
                    || resolved.as_ref() == Some(&library.path)
                    || snapshot.loader_name(library).is_some_and(is_alias)
            };
            let name = name.display();
            match snapshot.libraries.iter().filter(is_named).collect::<Vec<_>>()[..] {
                [library] => Ok(self.narrowed(library)),
                [] => Err(Error::invalid(format!("No library named {name} has device images"))),
                _ => Err(Error::new(
                    ErrorKind::Ambiguous,
                    format!("Several libraries are named {name}"),
                )),
            }
        })
    }

    /// As [`Self::library`], for the loaded library that holds a function or variable.
    pub fn library_at(&self, address: *const c_void) -> Result<Self> {
        self.0.source.with(|snapshot| {
            let missing =
                || Error::invalid(format!("No library with device images lies at {address:?}"));
            Ok(self.narrowed(snapshot.library_at(address.addr()).ok_or_else(missing)?))
        })
    }

    fn narrowed(&self, library: &Arc<Library>) -> Self {
        Self(Arc::new(Inner { scope: Some(Arc::downgrade(library)), ..Inner::clone(&self.0) }))
    }

    /// Every image.
    pub fn images(&self) -> Vec<Image> {
        self.0.source.with(|snapshot| {
            self.in_scope(snapshot).flat_map(|numbered| numbered.1.images()).collect()
        })
    }

    /// The images that hold a kernel, from every library that has one of that name.
    pub fn images_of(&self, kernel: &str) -> Vec<Image> {
        self.0.source.with(|snapshot| {
            let holders = self.holders(snapshot, kernel);
            holders.flat_map(|(index, group)| snapshot.libraries[index].images_in(group)).collect()
        })
    }

    /// The name of every kernel, sorted.
    pub fn kernels(&self) -> Vec<String> {
        self.0.source.with(|snapshot| {
            let kernels = self.in_scope(snapshot).flat_map(|(_, library)| library.kernels.iter());
            let mut names: Vec<_> = kernels.map(|(name, _)| name.to_owned()).collect();
            names.sort_unstable();
            names.dedup();
            names
        })
    }

    /// Every specialization constant, at its default.
    pub fn constants(&self) -> Constants {
        self.0
            .source
            .with(|snapshot| Constants::of(self.in_scope(snapshot).map(|numbered| numbered.1)))
    }

    fn in_scope<'s>(
        &self,
        snapshot: &'s Snapshot,
    ) -> impl Iterator<Item = (usize, &'s Arc<Library>)> {
        snapshot.libraries.iter().enumerate().filter(|(_, library)| {
            self.0.scope.as_ref().is_none_or(|scope| scope.as_ptr() == Arc::as_ptr(library))
        })
    }

    fn holders(&self, snapshot: &Snapshot, kernel: &str) -> impl Iterator<Item = (usize, GroupId)> {
        self.in_scope(snapshot)
            .filter_map(|(index, library)| Some((index, library.kernels.group_of(kernel)?)))
    }
}

impl fmt::Debug for Selector {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_struct("Selector").field("fallback", &self.0.fallback).finish_non_exhaustive()
    }
}
