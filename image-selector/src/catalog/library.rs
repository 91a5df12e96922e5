//! One file's images, indexed by kernel.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fatlink_device_config::DeviceConfig;
use fatlink_files::Contents;
use fatlink_image_format::{self as format, Binary};
use rustc_hash::FxHashMap;

use super::declared_constants::{self, Constant};
use super::facts::{Facts, Linkage, Members, identify};
use super::kernel_index::KernelIndex;
use crate::error::{Error, ErrorKind, Result};
use crate::fork::{Lazy, defaults};

/// The most that is read from a pipe, which cannot be mapped.
const MAX_PIPED_BYTES: u64 = 1 << 30;

type Bytes = Box<dyn AsRef<[u8]> + Send + Sync>;

self_cell::self_cell! {
    struct HostFile {
        owner: Bytes,
        #[covariant]
        dependent: Binary,
    }
}

enum Images {
    InFile(HostFile),
    /// Copies without the code, which can be judged and not loaded.
    Summaries(Vec<format::Image<'static>>),
}

pub struct Library {
    pub path: PathBuf,
    pub table: Arc<DeviceConfig>,
    images: Images,
    pub kernels: KernelIndex,
    /// Whether a driver has refused any of its images, which is rare.
    pub has_refusals: AtomicBool,
    facts: Box<[Lazy<Facts>]>,
    constants: Lazy<BTreeMap<String, Constant>>,
    providers: Lazy<Providers>,
}

/// Which images of a library offer what, by index.
#[derive(Default)]
pub struct Providers {
    pub of_symbol: FxHashMap<String, Vec<u32>>,
    pub of_virtual_set: FxHashMap<String, Vec<u32>>,
}

impl Library {
    /// `file` is the attempt to open `path`.
    pub fn map(
        path: &Path,
        file: io::Result<File>,
        table: &Arc<DeviceConfig>,
    ) -> Result<Arc<Self>> {
        let bytes = file.and_then(|file| Contents::of_at_most(&file, MAX_PIPED_BYTES));
        Self::read(path, Box::new(bytes.map_err(|error| Error::unreadable(path, error))?), table)
    }

    pub fn read(path: &Path, bytes: Bytes, table: &Arc<DeviceConfig>) -> Result<Arc<Self>> {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::BadInput, format!("{}: {cause}", path.display()))
        };
        let file = HostFile::try_new(bytes, |bytes| Binary::read((**bytes).as_ref()));
        let file = file.map_err(|error| bad(&error))?;
        if !file.borrow_dependent().external_members.is_empty() {
            return Err(bad(&"a thin archive holds no code; open its members"));
        }
        Ok(Self::new(path, Images::InFile(file), table))
    }

    /// Learns all that choosing needs from the code now, and keeps none of it.
    pub fn summarize(
        path: &Path,
        images: &[format::Image],
        table: &Arc<DeviceConfig>,
    ) -> Arc<Self> {
        let without_code = |image: &format::Image| {
            let mut copy = format::Image::bare(&[], image.properties());
            copy.target_string = image.target_string.to_string().into();
            copy.entries = image.kernels().map(|name| name.to_string().into()).collect();
            copy
        };
        let copies = Images::Summaries(images.iter().map(without_code).collect());
        let library = Self::new(path, copies, table);
        for (image, facts) in images.iter().zip(&library.facts) {
            let facts = facts.get_or_init(|| Facts::new(image, table));
            facts.members.get_or_init(|| identify(image, &facts.label, table, true));
        }
        library
    }

    fn new(path: &Path, images: Images, table: &Arc<DeviceConfig>) -> Arc<Self> {
        Arc::new(Self {
            path: path.to_owned(),
            table: Arc::clone(table),
            kernels: KernelIndex::new(images.all()),
            has_refusals: AtomicBool::new(false),
            facts: defaults(images.all().len()),
            constants: Lazy::new(),
            providers: Lazy::new(),
            images,
        })
    }

    pub fn stored(&self) -> &[format::Image<'_>] {
        self.images.all()
    }

    /// `None` for a summary.
    pub fn binary(&self) -> Option<&Binary<'_>> {
        match &self.images {
            Images::InFile(file) => Some(file.borrow_dependent()),
            Images::Summaries(_) => None,
        }
    }

    pub fn facts(&self, index: u32) -> &Facts {
        let read = || Facts::new(&self.stored()[index as usize], &self.table);
        self.facts[index as usize].get_or_init(read)
    }

    /// From now on, a compressed image that is labelled SPIR-V counts as such without being
    /// decompressed. That is for counting, not for loading, as damage goes unseen.
    pub fn trust_spirv_labels(&self) {
        for (index, image) in (0..).zip(self.stored()).filter(|it| it.1.is_compressed()) {
            let facts = self.facts(index);
            if let Some(members) = Members::stated_spirv(image, &facts.label) {
                facts.members.get_or_init(|| Ok(Some(members)));
            }
        }
    }

    /// By symbolic id.
    pub fn constants(&self) -> &BTreeMap<String, Constant> {
        self.constants.get_or_init(|| declared_constants::collect(self.stored()))
    }

    pub fn providers(&self) -> &Providers {
        self.providers.get_or_init(|| {
            let mut providers = Providers::default();
            for index in 0..self.facts.len() as u32 {
                let Linkage { exports, virtual_sets, .. } = &self.facts(index).linkage;
                for symbol in exports {
                    providers.of_symbol.entry(symbol.clone()).or_default().push(index);
                }
                for set in virtual_sets {
                    providers.of_virtual_set.entry(set.clone()).or_default().push(index);
                }
            }
            providers
        })
    }
}

impl Images {
    fn all(&self) -> &[format::Image<'_>] {
        match self {
            Self::InFile(file) => &file.borrow_dependent().images,
            Self::Summaries(images) => images,
        }
    }
}
