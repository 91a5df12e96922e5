//! One file's images, indexed by kernel.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use fatlink_device_config::DeviceConfig;
use fatlink_files::Contents;
use fatlink_image_format as format;
use rustc_hash::FxHashMap;

use super::declared_constants::{self, Constant};
use super::facts::{Facts, Linkage, identify};
use super::kernel_index::KernelIndex;
use crate::error::{Error, Result};
use crate::fork::{Lazy, defaults};
use crate::input::{DeviceCode, Host, Input, Inputs, Purpose};

/// The most that is read from a pipe, which cannot be mapped.
const MAX_PIPED_BYTES: u64 = 1 << 30;

self_cell::self_cell! {
    struct OpenFile {
        owner: Input,
        #[covariant]
        dependent: DeviceCode,
    }
}

enum Images {
    InFile(OpenFile),
    /// Copies without the code, which can be judged and not loaded.
    Summaries(Vec<format::Image<'static>>),
}

pub struct Library {
    pub path: PathBuf,
    pub host: Host,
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
    /// Maps a program, library, object or archive. `file` is the attempt to open `path`.
    pub fn map(
        path: &Path,
        file: io::Result<File>,
        purpose: Purpose,
        table: &Arc<DeviceConfig>,
    ) -> Result<Arc<Self>> {
        let bytes = file.and_then(|file| Contents::of_at_most(&file, MAX_PIPED_BYTES));
        let bytes = bytes.map_err(|error| Error::unreadable(path, error))?;
        Self::read(Input::host_file(path, bytes), purpose, table)
    }

    /// Each file with device code in a folder or a wheel, or else the one file at `path`.
    pub fn all_at(path: &Path, table: &Arc<DeviceConfig>) -> Result<Vec<Arc<Self>>> {
        if !path.is_dir() && path.extension().is_none_or(|extension| extension != "whl") {
            return Ok(vec![Self::map(path, File::open(path), Purpose::Verdicts, table)?]);
        }
        let inputs = Inputs::find(&[path.to_owned()])?;
        Ok(inputs.map(Purpose::Verdicts, |code| Ok(Self::summarize(code, table)))?)
    }

    /// Keeps the file, and reads only the code that decides a verdict.
    pub fn read(input: Input, purpose: Purpose, table: &Arc<DeviceConfig>) -> Result<Arc<Self>> {
        let file = OpenFile::try_new(input, |input| input.read(purpose))?;
        let code = file.borrow_dependent();
        Ok(Self::new(code.path.to_owned(), code.host.clone(), Images::InFile(file), table))
    }

    /// Learns all that judging needs from the code now, and keeps none of it.
    pub fn summarize(code: &DeviceCode, table: &Arc<DeviceConfig>) -> Arc<Self> {
        let copies =
            Images::Summaries(code.images.iter().map(format::Image::without_code).collect());
        let library = Self::new(code.path.to_owned(), code.host.clone(), copies, table);
        for (image, facts) in code.images.iter().zip(&library.facts) {
            let facts = facts.get_or_init(|| Facts::new(image, table));
            // A module's header has told all that judging needs.
            facts.members.get_or_init(|| {
                if image.is_sycl() { identify(image, &facts.label, table, true) } else { Ok(None) }
            });
        }
        library
    }

    fn new(path: PathBuf, host: Host, images: Images, table: &Arc<DeviceConfig>) -> Arc<Self> {
        Arc::new(Self {
            path,
            host,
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

    pub fn facts(&self, index: u32) -> &Facts {
        let read = || Facts::new(&self.stored()[index as usize], &self.table);
        self.facts[index as usize].get_or_init(read)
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
