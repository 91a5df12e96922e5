//! A handle to one image of a library.

use std::cmp::Ordering;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fatlink_image_format as format;

use super::code::Form;
use super::facts::{Facts, Identified, absent_kernels, identify};
use super::kernel_index::GroupId;
use super::library::Library;
use crate::device::Device;

/// The code of some kernels for one target. Cloning is cheap, and an image stays valid after its
/// library is closed.
#[derive(Clone)]
pub struct Image {
    #[doc(hidden)]
    pub library: Arc<Library>,
    #[doc(hidden)]
    pub index: u32,
}

impl Library {
    pub fn images(self: &Arc<Self>) -> impl Iterator<Item = Image> {
        (0..self.stored().len() as u32).map(|index| Image::new(self, index))
    }

    pub fn images_in(self: &Arc<Self>, group: GroupId) -> impl Iterator<Item = Image> + Clone {
        self.kernels.images_in(group).iter().map(|&index| Image::new(self, index))
    }
}

impl Image {
    #[doc(hidden)]
    pub fn new(library: &Arc<Library>, index: u32) -> Self {
        Self { library: Arc::clone(library), index }
    }

    /// The canonical `-fsycl-targets` name, as exact as the binary allows. SPIR-V is `spir64`.
    pub fn target(&self) -> &str {
        let Facts { label, target, .. } = self.facts();
        if !label.is_vague() || self.is_placeholder() {
            return &label.name;
        }
        target.get_or_init(|| {
            let members = self.members().as_ref().ok().and_then(Option::as_ref);
            label.target(members.map_or(&[], |members| &members.codes), &self.library.table)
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

    #[doc(hidden)]
    pub fn stored(&self) -> &format::Image<'_> {
        &self.library.stored()[self.index as usize]
    }

    /// Tells the image from all others, as long as it lives.
    #[doc(hidden)]
    pub fn id(&self) -> (usize, u32) {
        (Arc::as_ptr(&self.library).addr(), self.index)
    }

    #[doc(hidden)]
    pub fn facts(&self) -> &Facts {
        self.library.facts(self.index)
    }

    /// The first call decompresses the image.
    #[doc(hidden)]
    pub fn members(&self) -> &Identified {
        let facts = self.facts();
        let table = &self.library.table;
        facts.members.get_or_init(|| identify(self.stored(), &facts.label, table, false))
    }

    /// Whether the Intel GPU binary at `member` lacks a kernel that the image lists.
    #[doc(hidden)]
    pub fn lacks(&self, member: usize, kernel: &str) -> bool {
        let Ok(Some(members)) = self.members() else { return false };
        let read = || absent_kernels(self.stored(), member);
        members.absent_kernels[member].get_or_init(read).contains(kernel)
    }

    /// What the driver said when it refused this code for good.
    #[doc(hidden)]
    #[inline]
    pub fn refusal(&self, device: &Device, form: Form) -> Option<String> {
        if !self.library.has_refusals.load(Relaxed) {
            return None;
        }
        self.facts().refusals.with(|all| all.get(&(*device.fingerprint(), form)).cloned())
    }

    #[doc(hidden)]
    pub fn refuse(&self, device: &Device, form: Form, message: &str) {
        self.facts().refusals.with(|all| all.insert((*device.fingerprint(), form), message.into()));
        self.library.has_refusals.store(true, Relaxed);
    }

    /// As exact a name as can be had without decompressing.
    #[doc(hidden)]
    pub fn known_target(&self) -> &str {
        let is_unread = self.stored().is_compressed() && self.facts().members.get().is_none();
        if is_unread { &self.facts().label.name } else { self.target() }
    }

    /// An order that depends on the images alone, to break ties whatever the link order.
    #[doc(hidden)]
    pub fn canonical_order(&self, other: &Self) -> Ordering {
        let (own, theirs) = (self.stored(), other.stored());
        if self == other {
            return Ordering::Equal;
        }
        (self.facts().stored_bytes.cmp(&other.facts().stored_bytes))
            .then_with(|| self.facts().label.name.cmp(&other.facts().label.name))
            .then_with(|| own.stored.cmp(theirs.stored))
            .then_with(|| own.sycl().compile_options.cmp(&theirs.sycl().compile_options))
            .then_with(|| own.sycl().link_options.cmp(&theirs.sycl().link_options))
            .then_with(|| self.property_text().cmp(other.property_text()))
    }

    /// Kept, as a library may repeat one exporter many times, and each import compares them all.
    fn property_text(&self) -> &str {
        self.facts().property_text.get_or_init(|| self.stored().properties().to_text())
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
