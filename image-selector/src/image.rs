//! One image, with what has been learnt about it so far.

use std::cmp::Ordering;
use std::fmt;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{self as format, Content, ReadError, Requirements};
use rustc_hash::FxHashMap;

use crate::Device;
use crate::code::{Code, Label};
use crate::device::Fingerprint;
use crate::library::Library;
use crate::load::LoadedPrograms;

/// The code of some kernels for one target. Cloning is cheap, and an image stays valid after its
/// library is closed.
#[derive(Clone)]
pub struct Image {
    pub(crate) library: Arc<Library>,
    pub(crate) index: u32,
}

pub struct Facts {
    pub label: Label,
    pub requirements: Requirements,
    pub is_placeholder: bool,
    pub loaded: LoadedPrograms,
    /// What drivers said, by device and by whether they were given the portable code.
    refusals: Mutex<FxHashMap<(Fingerprint, bool), Arc<str>>>,
    codes: OnceLock<Identified>,
    target: OnceLock<String>,
}

/// `None` if the code is of no kind that we know.
type Identified = Result<Option<Vec<Code>>, ReadError>;

impl Facts {
    pub fn new(image: &format::Image, table: &DeviceConfig) -> Self {
        Self {
            label: Label::of(image, table),
            requirements: image.requirements(),
            is_placeholder: image.is_placeholder(),
            loaded: LoadedPrograms::default(),
            refusals: Mutex::default(),
            codes: OnceLock::new(),
            target: OnceLock::new(),
        }
    }
}

pub fn identify(image: &format::Image, label: &Label, table: &DeviceConfig) -> Identified {
    image.read_code(|code| {
        Ok(match (Content::identify(code)?, code) {
            (Content::SpirV, &[_, _, _, _, _, minor, major, ..]) => {
                Some(vec![Code::Spirv { version: Some((major, minor)) }])
            }
            (content, _) => Code::all_in(&content, label, table),
        })
    })
}

impl Image {
    pub(crate) fn new(library: &Arc<Library>, index: u32) -> Self {
        Self { library: Arc::clone(library), index }
    }

    /// The canonical `-fsycl-targets` name, as exact as the binary allows. SPIR-V is `spir64`.
    pub fn target(&self) -> &str {
        let Facts { label, target, .. } = self.facts();
        if !label.is_vague() {
            return &label.name;
        }
        target.get_or_init(|| {
            let codes = self.codes().as_ref().ok().and_then(Option::as_deref);
            label.target(codes.unwrap_or_default(), &self.library.table)
        })
    }

    /// The mangled names of its kernels.
    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.stored().kernels().map(|name| &**name)
    }

    /// Whether it only records what its kernels need, because its target cannot run them.
    pub fn is_placeholder(&self) -> bool {
        self.facts().is_placeholder
    }

    /// The file that holds it.
    pub fn library(&self) -> &Path {
        &self.library.path
    }

    pub(crate) fn stored(&self) -> &format::Image<'_> {
        &self.library.stored()[self.index as usize]
    }

    pub(crate) fn facts(&self) -> &Facts {
        self.library.facts(self.index)
    }

    /// The first call decompresses the image.
    pub(crate) fn codes(&self) -> &Identified {
        let facts = self.facts();
        facts.codes.get_or_init(|| identify(self.stored(), &facts.label, &self.library.table))
    }

    /// What the driver said when it refused this code for good.
    #[inline]
    pub(crate) fn refusal(&self, device: &Device, is_portable: bool) -> Option<Arc<str>> {
        if !self.library.has_refusals.load(Relaxed) {
            return None;
        }
        let refusals = self.facts().refusals.lock().unwrap_or_else(PoisonError::into_inner);
        refusals.get(&(*device.fingerprint(), is_portable)).cloned()
    }

    pub(crate) fn refuse(&self, device: &Device, is_portable: bool, message: &str) {
        let mut refusals = self.facts().refusals.lock().unwrap_or_else(PoisonError::into_inner);
        refusals.insert((*device.fingerprint(), is_portable), message.into());
        self.library.has_refusals.store(true, Relaxed);
    }

    /// As exact a name as can be had without decompressing.
    pub(crate) fn known_target(&self) -> &str {
        let is_sealed = self.stored().is_compressed() && self.facts().codes.get().is_none();
        if is_sealed { &self.facts().label.name } else { self.target() }
    }

    /// An order that depends on the images alone, to break ties whatever the link order.
    pub(crate) fn canonical_order(&self, other: &Self) -> Ordering {
        let (own, theirs) = (self.stored(), other.stored());
        if self == other {
            return Ordering::Equal;
        }
        (own.stored.len().cmp(&theirs.stored.len()))
            .then_with(|| self.facts().label.name.cmp(&other.facts().label.name))
            .then_with(|| own.stored.cmp(theirs.stored))
            .then_with(|| own.compile_options.cmp(&theirs.compile_options))
            .then_with(|| own.link_options.cmp(&theirs.link_options))
            .then_with(|| own.properties().to_text().cmp(&theirs.properties().to_text()))
    }
}

impl PartialEq for Image {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.library, &other.library) && self.index == other.index
    }
}

impl Eq for Image {}

impl fmt::Debug for Image {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Image({} #{}, {})", self.library().display(), self.index, self.known_target())
    }
}
