//! A kernel that has been looked up, for those who ask about it often.

use std::fmt;
use std::sync::Arc;

use super::Selector;
use crate::choice::Choice;
use crate::device::Device;
use crate::messages;
use fatlink_catalog::Result;
use fatlink_catalog::library::{Constants, GroupId, Library};
use fatlink_catalog::rules::Question;

/// One library's kernel, with the settings that its selector had. Asking it spares the look-up of
/// the name, so the cost does not grow with the number of kernels. Cloning is cheap.
#[derive(Clone)]
pub struct Kernel {
    selector: Selector,
    library: Arc<Library>,
    group: GroupId,
    name: Arc<str>,
}

impl Selector {
    /// Looks a kernel up once, as `sycl::get_kernel_id` does.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        self.0.source.with(|snapshot| {
            let (library, group) = self.locate(snapshot, name, None)?;
            let library = Arc::clone(&snapshot.libraries[library]);
            Ok(Kernel { selector: self.clone(), library, group, name: name.into() })
        })
    }
}

impl Kernel {
    /// As [`Selector::is_compatible`]. Once the kernel's library is closed, the answer is no.
    #[inline]
    pub fn is_compatible(&self, device: &Device, constants: Option<&Constants>) -> bool {
        self.selector.0.source.with(|snapshot| {
            let runs = |library| {
                self.selector.runs(snapshot, (library, self.group), &self.name, device, constants)
            };
            snapshot.position(&self.library).is_some_and(runs)
        })
    }

    /// As [`Selector::select`].
    #[inline]
    pub fn select(&self, device: &Device, constants: Option<&Constants>) -> Result<Choice> {
        self.selector.0.source.with(|snapshot| {
            let closed = || {
                let question = Question::new(Some(&self.name), device.facts(), constants);
                messages::no_image(question, Vec::new(), "; its library was closed")
            };
            let library = snapshot.position(&self.library).ok_or_else(closed)?;
            self.selector.select_at(snapshot, (library, self.group), &self.name, device, constants)
        })
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "Kernel({} in {})", self.name, self.library.path.display())
    }
}
