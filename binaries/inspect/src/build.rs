//! The files that ship together, each reduced to what verdicts and comparisons need. The code
//! itself is not kept, so a wheel of any size fits in memory.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{Content, Unlinked, names, spirv_undefined_functions};
use fatlink_image_selector::internal::{Rules, Summary};
use indexmap::IndexSet;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::catalog::{Catalog, Entry};
use crate::compare::Fingerprints;
use crate::input::{DeviceCode, Inputs, Purpose, check_work};
use crate::sizes::{FileSizes, ImageSizes};
use crate::symbols::{self, Unresolved};
use crate::{KernelFilter, TargetFilter};

/// What to learn beyond what verdicts need. Each costs a pass over all code.
#[derive(Clone, Copy, Default)]
pub struct Detail {
    pub fingerprints: bool,
    pub sizes: bool,
    /// With `sizes`: compress each image, to learn what that would save.
    pub compression: bool,
}

pub struct Build {
    pub(crate) paths: Vec<PathBuf>,
    pub(crate) files: Vec<FileFacts>,
    /// One for each file.
    pub(crate) summaries: Vec<Summary>,
    /// Binaries that were passed over because they have no device code.
    pub(crate) host_only: usize,
}

pub(crate) struct FileFacts {
    pub path: PathBuf,
    pub file_bytes: u64,
    pub stored_bytes: u64,
    /// Those of the runtime that the file uses.
    pub rules: Rules,
    pub images: Vec<ImageFacts>,
    pub kernels: IndexSet<String, FxBuildHasher>,
    /// Kernels that the host code launches and no file of the build has, after their archive member.
    pub lost_kernels: Vec<(Option<String>, String)>,
    pub unlinked: Vec<Unlinked>,
    pub sizes: FileSizes,
}

pub(crate) struct ImageFacts {
    pub target_string: String,
    pub targets: Vec<String>,
    /// Indices into [`FileFacts::kernels`].
    pub kernels: Vec<usize>,
    /// Each listed kernel that is absent from the code, with a target that lacks it.
    pub absent: Vec<(usize, String)>,
    pub imports: Vec<String>,
    pub exports: Vec<String>,
    /// What an image with virtual functions offers the others that use them.
    pub virtual_functions: Option<Vec<String>>,
    /// Called by its SPIR-V, not defined there, and no built-in.
    pub undefined: Vec<String>,
    pub unresolved: Option<Unresolved>,
    pub fingerprints: Option<Fingerprints>,
}

impl Build {
    pub fn read(inputs: &Inputs, config: &Arc<DeviceConfig>, detail: Detail) -> Result<Self> {
        let read = |code: &DeviceCode| {
            if inputs.is_single_file() {
                code.require_images()?;
            }
            let summarize = || Summary::of(code.path, &code.images, config);
            let (facts, summary) = rayon::join(|| FileFacts::new(code, config, detail), summarize);
            Ok((facts?, summary))
        };
        let (mut files, summaries): (Vec<_>, Vec<_>) =
            inputs.map(Purpose::Verdicts, read)?.into_iter().unzip();
        if files.iter().all(|file| file.images.is_empty()) {
            let advice = crate::input::never_linked(&files[0].unlinked).map(|it| format!(": {it}"));
            bail!("{}: no device images{}", files[0].path.display(), advice.unwrap_or_default());
        }
        symbols::resolve(&mut files);
        keep_what_is_lost(&mut files);
        let host_only = inputs.count() - files.len();
        Ok(Self { paths: inputs.paths.clone(), files, summaries, host_only })
    }

    /// The name of a file within its wheel or folder.
    pub(crate) fn name_of(&self, file: &FileFacts) -> String {
        let inside = self.paths.iter().find_map(|root| file.path.strip_prefix(root).ok());
        inside.filter(|name| *name != "").unwrap_or(&file.path).display().to_string()
    }

    pub(crate) fn stored_bytes(&self) -> u64 {
        self.files.iter().map(|file| file.stored_bytes).sum()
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

/// The runtime knows a process's kernels by name, so one file may launch those of another.
fn keep_what_is_lost(files: &mut [FileFacts]) {
    let launched: Vec<_> =
        files.iter_mut().map(|file| std::mem::take(&mut file.lost_kernels)).collect();
    let listed: FxHashSet<&String> = files.iter().flat_map(|file| &file.kernels).collect();
    let lost = |kernels: Vec<(_, String)>| {
        Vec::from_iter(kernels.into_iter().filter(|it| !listed.contains(&it.1)))
    };
    let lost: Vec<_> = launched.into_iter().map(lost).collect();
    for (file, lost) in files.iter_mut().zip(lost) {
        file.unlinked.retain(|code| lost.iter().any(|(member, _)| *member == code.member));
        file.lost_kernels = lost;
    }
}

impl FileFacts {
    fn new(code: &DeviceCode, config: &DeviceConfig, detail: Detail) -> Result<Self> {
        let catalog =
            Catalog::new(code, config, &TargetFilter::default(), &KernelFilter::default())?;
        check_work(code.path, catalog.entries.iter().map(|entry| entry.size))?;
        let read = |entry: &Entry| {
            let facts = entry.image.read_code(|code| {
                let sizes =
                    detail.sizes.then(|| ImageSizes::new(entry, code, config, detail.compression));
                Ok((ImageFacts::new(&catalog, entry, code, detail)?, sizes.transpose()?))
            });
            facts.with_context(|| catalog.place(entry.index, entry.image))
        };
        let read: Vec<_> = catalog.entries.par_iter().map(read).collect();
        let (images, sizes): (Vec<_>, Vec<_>) = read.into_iter().collect::<Result<_>>()?;
        let owned =
            |(member, kernel): &(Option<String>, &str)| (member.clone(), kernel.to_string());
        Ok(Self {
            path: code.path.to_owned(),
            file_bytes: code.file_bytes,
            stored_bytes: catalog.totals().stored_size,
            rules: if code.uses_sycl_runtime { Rules::Stock } else { Rules::Fatlink },
            images,
            kernels: catalog.kernels.iter().map(|name| name.to_string()).collect(),
            lost_kernels: code.unlisted_kernels.iter().map(owned).collect(),
            unlinked: code.unlinked.clone(),
            sizes: FileSizes::new(&catalog, sizes.into_iter().flatten().collect()),
        })
    }
}

impl ImageFacts {
    fn new(
        catalog: &Catalog,
        entry: &Entry,
        code: &[u8],
        detail: Detail,
    ) -> Result<Self, fatlink_image_format::ReadError> {
        let properties = entry.image.properties();
        let keys = |set| {
            Vec::from_iter(properties.set(set).into_iter().flat_map(|set| set.keys().cloned()))
        };
        let imports = keys(names::IMPORTED_SYMBOLS);
        let mut undefined = match entry.content {
            Content::SpirV => spirv_undefined_functions(code)?,
            _ => Vec::new(),
        };
        let imported: FxHashSet<_> = imports.iter().collect();
        undefined.retain(|name| !imported.contains(name) && !symbols::is_built_in(name));
        let mut absent: Vec<_> = entry
            .absent
            .iter()
            .filter_map(|&(target, kernel)| {
                Some((catalog.kernels.get_index_of(kernel)?, entry.targets[target].clone()))
            })
            .collect();
        absent.sort();
        let is_compared = detail.fingerprints
            && !entry.placeholder
            && !properties.flag(names::MISC_PROPERTIES, names::SPEC_CONSTANTS_REPLACED);
        Ok(Self {
            target_string: entry.image.target_string.to_string(),
            targets: entry.targets.clone(),
            kernels: entry.kernels.clone(),
            absent,
            imports,
            exports: keys(names::EXPORTED_SYMBOLS),
            virtual_functions: properties
                .set(names::VIRTUAL_FUNCTIONS)
                .map(|_| entry.functions().map(str::to_owned).collect()),
            undefined,
            unresolved: None,
            fingerprints: is_compared
                .then(|| Fingerprints::new(entry, code, &properties))
                .transpose()?,
        })
    }
}
