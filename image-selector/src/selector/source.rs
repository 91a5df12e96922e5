//! The set of libraries that a selector sees, and the plans that were made for it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use fatlink_device_config::DeviceConfig;

use crate::device::Device;
use crate::process::{self, Generation, MappedFile, Mappings, Module};
use fatlink_catalog::fork::{Lazy, Locked};
use fatlink_catalog::library::{GroupId, Image, Library};
use fatlink_catalog::rules::{Memo, Plan, Plans, Setting, targets_of};
use fatlink_catalog::{Error, Purpose, Result};

pub enum LibrarySet {
    Fixed(Snapshot),
    Process(Purpose, Arc<DeviceConfig>, Locked<Arc<Snapshot>>),
}

/// Plans belong here and not to a library, because imports reach across libraries.
#[derive(Default)]
pub struct Snapshot {
    /// Only those that have images.
    pub libraries: Vec<Arc<Library>>,
    /// Why some images may be missing.
    pub notes: Vec<String>,
    generation: Generation,
    modules: Vec<Scanned>,
    memo: Arc<Memo>,
    targets: Lazy<Vec<String>>,
}

#[derive(Clone)]
struct Scanned {
    module: Module,
    file: MappedFile,
    stamp: Option<Stamp>,
    /// `None` if it has no images.
    library: Result<Option<Arc<Library>>>,
}

/// Tells when a file was written anew in place between `dlclose` and `dlopen`.
type Stamp = (u64, i64, i64);

fn stamp(facts: &Metadata) -> Stamp {
    (facts.len(), facts.mtime(), facts.mtime_nsec())
}

impl LibrarySet {
    pub fn of(libraries: Vec<Arc<Library>>) -> Self {
        let unlinked = libraries.iter().filter(|library| !library.host.unlinked.is_empty());
        let note = |library: &Arc<Library>| {
            format!("{} holds device code that was never linked", library.path.display())
        };
        Self::Fixed(Snapshot {
            notes: unlinked.map(note).collect(),
            libraries,
            ..Snapshot::default()
        })
    }

    pub fn process(purpose: Purpose, table: &Arc<DeviceConfig>) -> Self {
        Self::Process(purpose, Arc::clone(table), Locked::default())
    }

    /// No lock is held while `work` runs.
    #[inline]
    pub fn with<T>(&self, work: impl FnOnce(&Snapshot) -> T) -> T {
        let current;
        work(match self {
            Self::Fixed(snapshot) => snapshot,
            Self::Process(purpose, table, latest) => {
                current = Self::refresh(latest, *purpose, table);
                &current
            }
        })
    }

    fn refresh(
        latest: &Locked<Arc<Snapshot>>,
        purpose: Purpose,
        table: &Arc<DeviceConfig>,
    ) -> Arc<Snapshot> {
        loop {
            let (known, generation) =
                (latest.with(|snapshot| Arc::clone(snapshot)), process::generation());
            if known.generation == generation {
                return known;
            }
            // Files are read with no lock held. Of threads that race, the first to finish wins, so
            // that a file stays one library.
            let fresh = Arc::new(known.rescan(generation, purpose, table));
            let replace = |latest: &mut Arc<Snapshot>| {
                Arc::ptr_eq(latest, &known).then(|| *latest = Arc::clone(&fresh))
            };
            if latest.with(replace).is_some() {
                return fresh;
            }
        }
    }
}

impl Snapshot {
    fn rescan(&self, generation: Generation, purpose: Purpose, table: &Arc<DeviceConfig>) -> Self {
        let modules = process::modules();
        let mappings = match Mappings::read() {
            Ok(mappings) => mappings,
            Err(error) => {
                let notes = vec![format!("cannot list the loaded libraries: {error}")];
                return Self { notes, ..Self::default() };
            }
        };
        let scan = |module: &Module| {
            let file = mappings.file_of(module)?.clone();
            let stamp = file.path.metadata().ok().as_ref().map(stamp);
            let is_same = |known: &&Scanned| {
                (&known.module.addresses, known.file.inode) == (&module.addresses, file.inode)
                    && (file.is_deleted || known.stamp == stamp)
            };
            let read = || {
                let library = Library::map(&file.path, file.open(module), purpose, table);
                let library = library.map(|library| {
                    let is_host_only =
                        library.stored().is_empty() && library.host.unlisted.is_empty();
                    if is_host_only { None } else { Some(library) }
                });
                Scanned { module: module.clone(), file: file.clone(), stamp, library }
            };
            Some(self.modules.iter().find(is_same).cloned().unwrap_or_else(read))
        };
        let modules: Vec<_> = modules.iter().filter_map(scan).collect();
        let results = || modules.iter().map(|module| module.library.as_ref());
        let libraries: Vec<_> = results().flatten().flatten().cloned().collect();
        let notes = results().filter_map(|result| result.err()).map(Error::to_string).collect();
        // Most of what a process opens, such as a driver, has no images and changes no plan.
        let is_same = libraries.iter().map(Arc::as_ptr).eq(self.libraries.iter().map(Arc::as_ptr));
        let memo = if is_same { Arc::clone(&self.memo) } else { Arc::default() };
        Self { libraries, notes, generation, modules, memo, targets: Lazy::new() }
    }

    pub fn library_at(&self, address: usize) -> Option<&Arc<Library>> {
        let scanned =
            self.modules.iter().find(|scanned| scanned.module.addresses.contains(&address))?;
        scanned.library.as_ref().ok()?.as_ref()
    }

    /// The name under which a library was opened, which may be a link to its file.
    pub fn loader_name(&self, library: &Arc<Library>) -> Option<&Path> {
        let holds = |scanned: &&Scanned| matches!(&scanned.library, Ok(Some(own)) if Arc::ptr_eq(own, library));
        Some(&self.modules.iter().find(holds)?.module.name)
    }

    #[inline]
    pub fn position(&self, library: &Arc<Library>) -> Option<usize> {
        self.libraries.iter().position(|own| Arc::ptr_eq(own, library))
    }

    pub fn setting<'a>(&'a self, device: &'a Device) -> Setting<'a> {
        self.memo.setting(&self.libraries, device.facts())
    }

    #[inline]
    pub fn plans(&self, library: usize, device: &Device) -> &Plans {
        self.memo.plans(&self.libraries, library, device.facts())
    }

    #[inline]
    pub fn plan(&self, library: usize, group: GroupId, device: &Device) -> &Plan {
        self.plans(library, device).of_group(&self.libraries[library], group, device.facts())
    }

    /// `None` if the image is from elsewhere.
    pub fn plan_of_image(&self, image: &Image, device: &Device) -> Option<&Plan> {
        let library = self.position(&image.library)?;
        Some(self.plans(library, device).of_image(image, device.facts()))
    }

    /// Of all images, for a message.
    pub fn targets(&self) -> &[String] {
        let images = || self.libraries.iter().flat_map(Library::images).collect::<Vec<_>>();
        self.targets.get_or_init(|| targets_of(&images()))
    }
}
