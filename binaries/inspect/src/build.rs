//! The files that ship together, each reduced to what verdicts and comparisons need. The code
//! itself is not kept, so a wheel of any size fits in memory.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use fatlink_catalog::{Catalog, DeviceCode, Inputs, Library, Purpose, check_work};
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{Content, SpirvModule, names};
use indexmap::{IndexMap, IndexSet};
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::compare::{Definition, Fingerprints, is_for_any_intel_gpu};
use crate::filter::{KernelFilter, TargetFilter};
use crate::image_table::{Entry, ImageTable};
use crate::sizes::{FileSizes, ImageSizes};

/// What to learn beyond what verdicts need. Each costs a pass over all code.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub fingerprints: bool,
    /// Fingerprints of the images that share a kernel and a target with another of their file.
    pub rivals: bool,
    pub sizes: bool,
    /// With `sizes`: compress each image, to learn what that would save.
    pub compression: bool,
}

pub struct Build {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) files: Vec<FileFacts>,
    /// Its libraries are in the order of the files.
    pub(crate) catalog: Catalog,
    /// Binaries that were passed over because they have no device code.
    pub(crate) host_only: usize,
}

pub(crate) struct FileFacts {
    pub path: PathBuf,
    pub file_bytes: u64,
    pub stored_bytes: u64,
    pub images: Vec<ImageFacts>,
    pub kernels: IndexSet<String, FxBuildHasher>,
    pub sizes: FileSizes,
}

pub(crate) struct ImageFacts {
    pub target_string: String,
    pub targets: Vec<String>,
    /// Indices into [`FileFacts::kernels`].
    pub kernels: Vec<usize>,
    /// Each listed kernel that is absent from the code, with a target that lacks it.
    pub absent: Vec<(usize, String)>,
    pub fingerprints: Option<Fingerprints>,
}

impl Build {
    pub fn read(inputs: &Inputs, config: &Arc<DeviceConfig>, detail: Detail) -> Result<Self> {
        let read = |code: &DeviceCode| {
            if inputs.is_single_file() {
                code.require_images()?;
            }
            let summarize = || Library::summarize(code, config);
            let (facts, library) = rayon::join(|| FileFacts::new(code, config, detail), summarize);
            Ok((facts?, library))
        };
        let (files, libraries): (Vec<_>, Vec<_>) =
            inputs.map(Purpose::Verdicts, read)?.into_iter().unzip();
        if files.iter().all(|file| file.images.is_empty()) {
            let advice = libraries[0].host.why_no_images().map(|advice| format!(": {advice}"));
            bail!("{}: no device images{}", files[0].path.display(), advice.unwrap_or_default());
        }
        let host_only = inputs.count() - files.len();
        Ok(Self { paths: inputs.paths.clone(), files, catalog: Catalog::new(libraries), host_only })
    }

    /// The name of a file within its wheel or folder.
    pub(crate) fn name_of(&self, file: &FileFacts) -> String {
        let inside = self.paths.iter().find_map(|root| file.path.strip_prefix(root).ok());
        inside.filter(|name| *name != "").unwrap_or(&file.path).display().to_string()
    }

    pub(crate) fn stored_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.stored_bytes).sum()
    }

    /// Those that the files hold or have lost, once for each file.
    pub(crate) fn kernels(&self) -> impl Iterator<Item = &str> {
        (0..self.files.len()).flat_map(|file| self.catalog.kernels(file))
    }

    /// The images that have code for each kernel, in the order of the files.
    pub(crate) fn definitions(&self) -> IndexMap<&str, Vec<Definition<'_>>, FxBuildHasher> {
        let mut all: IndexMap<_, Vec<_>, _> = IndexMap::default();
        for (file, facts) in self.files.iter().enumerate() {
            for image in &facts.images {
                let definition =
                    image.fingerprints.as_ref().map(|prints| Definition { file, prints });
                for &kernel in &image.kernels {
                    all.entry(facts.kernels[kernel].as_str()).or_default().extend(definition);
                }
            }
        }
        all
    }

    /// Every target that has a kernel, in the order first met.
    pub(crate) fn targets(&self) -> IndexSet<&str> {
        let images = self
            .files
            .iter()
            .flat_map(|file| &file.images)
            .filter(|image| !image.kernels.is_empty());
        images.flat_map(|image| &image.targets).map(String::as_str).collect()
    }
}

/// For each image, whether another has one of its kernels for the same devices.
fn rivals(table: &ImageTable) -> Vec<bool> {
    let (mut has_rival, mut holders) = (vec![false; table.entries.len()], FxHashMap::default());
    for entry in table.entries.iter().filter(|entry| entry.image.is_sycl() && !entry.placeholder) {
        let devices = if is_for_any_intel_gpu(entry) { "" } else { entry.label() };
        for &kernel in &entry.kernels {
            if let Some(other) = holders.insert((kernel, devices), entry.index) {
                (has_rival[other], has_rival[entry.index]) = (true, true);
            }
        }
    }
    has_rival
}

impl FileFacts {
    fn new(code: &DeviceCode, config: &DeviceConfig, detail: Detail) -> Result<Self> {
        let table =
            ImageTable::new(code, config, &TargetFilter::default(), &KernelFilter::default())?;
        check_work(code.path, table.entries.iter().map(|entry| entry.size))?;
        let decompression = &code.host.decompression;
        let has_rival =
            if detail.rivals { rivals(&table) } else { vec![false; table.entries.len()] };
        let read = |entry: &Entry| {
            // The kernels of CUDA and HIP never clash, so only `diff` compares them.
            if !entry.image.is_sycl() && !detail.sizes {
                return Ok((ImageFacts::without_code(entry), None));
            }
            let detail =
                Detail { fingerprints: detail.fingerprints || has_rival[entry.index], ..detail };
            let is_compressible =
                detail.compression && entry.image.is_sycl() && decompression.takes(entry.image);
            let facts = entry.image.read_code(|code| {
                let sizes =
                    detail.sizes.then(|| ImageSizes::new(entry, code, config, is_compressible));
                Ok((ImageFacts::new(&table, entry, code, detail)?, sizes.transpose()?))
            });
            facts.with_context(|| table.place(entry.index, entry.image))
        };
        let read: Vec<_> = table.entries.par_iter().map(read).collect();
        let (images, sizes): (Vec<_>, Vec<_>) = read.into_iter().collect::<Result<_>>()?;
        Ok(Self {
            path: code.path.to_owned(),
            file_bytes: code.file_bytes,
            stored_bytes: table.totals().stored_size,
            images,
            kernels: table.kernels.iter().map(|name| name.to_string()).collect(),
            sizes: FileSizes::new(&table, sizes.into_iter().flatten().collect()),
        })
    }
}

impl ImageFacts {
    fn without_code(entry: &Entry) -> Self {
        Self {
            target_string: entry.image.sycl().target_string.to_string(),
            targets: entry.targets.clone(),
            kernels: entry.kernels.clone(),
            absent: Vec::new(),
            fingerprints: None,
        }
    }

    fn new(
        table: &ImageTable,
        entry: &Entry,
        code: &[u8],
        detail: Detail,
    ) -> Result<Self, fatlink_image_format::ReadError> {
        let properties = entry.image.properties();
        if entry.content == Content::SpirV {
            SpirvModule::check(code)?;
        }
        let mut absent: Vec<_> = entry
            .absent
            .iter()
            .filter_map(|&(target, kernel)| {
                Some((table.kernels.get_index_of(kernel)?, entry.targets[target].clone()))
            })
            .collect();
        absent.sort();
        let is_compared = detail.fingerprints
            && !entry.placeholder
            && !properties.flag(names::MISC_PROPERTIES, names::SPEC_CONSTANTS_REPLACED);
        Ok(Self {
            absent,
            fingerprints: is_compared
                .then(|| Fingerprints::new(entry, code, &properties))
                .transpose()?,
            ..Self::without_code(entry)
        })
    }
}
