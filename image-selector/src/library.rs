//! One file's images, indexed by kernel.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{self as format, Binary};

use crate::constants::{self, Constant};
use crate::image::Facts;
use crate::imports::Providers;
use crate::kernel_index::{GroupId, KernelIndex};
use crate::{Error, ErrorKind, Image, Result};

/// The most that is read from a pipe, which cannot be mapped.
const MAX_PIPED_BYTES: u64 = 1 << 30;

pub type Bytes = Box<dyn AsRef<[u8]> + Send + Sync>;

self_cell::self_cell! {
    struct Contents {
        owner: Bytes,
        #[covariant]
        dependent: Binary,
    }
}

pub struct Library {
    pub path: PathBuf,
    pub table: Arc<DeviceConfig>,
    contents: Contents,
    pub kernels: KernelIndex,
    /// Whether a driver has refused any of its images, which is rare.
    pub has_refusals: AtomicBool,
    facts: Box<[OnceLock<Box<Facts>>]>,
    constants: OnceLock<BTreeMap<String, Constant>>,
    providers: OnceLock<Providers>,
}

pub fn map(file: File) -> io::Result<Bytes> {
    if !file.metadata()?.is_file() {
        let mut bytes = Vec::new();
        if file.take(MAX_PIPED_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_PIPED_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        return Ok(Box::new(bytes));
    }
    // SAFETY: the map is read-only; like the loader, we rely on the file not changing under us.
    Ok(Box::new(unsafe { memmap2::Mmap::map(&file) }?))
}

impl Library {
    pub fn read(path: &Path, bytes: Bytes, table: &Arc<DeviceConfig>) -> Result<Arc<Self>> {
        let bad = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorKind::BadInput, format!("{}: {cause}", path.display()))
        };
        let contents = Contents::try_new(bytes, |bytes| Binary::read((**bytes).as_ref()));
        let contents = contents.map_err(|error| bad(&error))?;
        let binary = contents.borrow_dependent();
        if !binary.external_members.is_empty() {
            return Err(bad(&"a thin archive holds no code; open its members"));
        }
        Ok(Arc::new(Self {
            path: path.to_owned(),
            table: Arc::clone(table),
            kernels: KernelIndex::new(&binary.images),
            has_refusals: AtomicBool::new(false),
            facts: binary.images.iter().map(|_| OnceLock::new()).collect(),
            constants: OnceLock::new(),
            providers: OnceLock::new(),
            contents,
        }))
    }

    pub fn stored(&self) -> &[format::Image<'_>] {
        &self.contents.borrow_dependent().images
    }

    pub fn has_unlinked_code(&self) -> bool {
        !self.contents.borrow_dependent().unlinked.is_empty()
    }

    pub fn images(self: &Arc<Self>) -> impl Iterator<Item = Image> {
        (0..self.facts.len() as u32).map(|index| Image::new(self, index))
    }

    pub fn images_in(self: &Arc<Self>, group: GroupId) -> impl Iterator<Item = Image> {
        self.kernels.images_in(group).iter().map(|&index| Image::new(self, index))
    }

    pub fn facts(&self, index: u32) -> &Facts {
        let read = || Box::new(Facts::new(&self.stored()[index as usize], &self.table));
        self.facts[index as usize].get_or_init(read)
    }

    /// By symbolic id.
    pub fn constants(&self) -> &BTreeMap<String, Constant> {
        self.constants.get_or_init(|| constants::collect(self.stored()))
    }

    pub fn providers(&self) -> &Providers {
        self.providers.get_or_init(|| Providers::new(self.stored()))
    }
}
