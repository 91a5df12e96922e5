//! The names of `sycl::aspect` values, and what a device is known to have of them.

use std::collections::BTreeSet;

use fatlink_image_format::{AspectId, Release};

/// Every aspect that has a name, in ascending order.
pub fn all_aspects() -> impl Iterator<Item = (AspectId, &'static str)> {
    AspectId::all()
}

pub fn aspect_name(aspect: AspectId) -> Option<&'static str> {
    aspect.name()
}

/// The name, or the number of an aspect that has none.
pub fn aspect_label(aspect: AspectId) -> String {
    aspect.to_string()
}

pub fn aspect_by_name(name: &str) -> Option<AspectId> {
    AspectId::named(name)
}

/// A configuration file's numbers are those of the release that its format began with.
pub(crate) const NUMBERED_AS: Release = Release::find(2025, 3).unwrap();

/// The default knows nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Aspects {
    pub present: BTreeSet<AspectId>,
    pub absent: BTreeSet<AspectId>,
    /// Whatever is not present is absent: the opposite of `may_support_other_aspects`.
    pub complete: bool,
}

impl Aspects {
    /// `None` is unknown.
    pub fn has(&self, aspect: AspectId) -> Option<bool> {
        if self.present.contains(&aspect) {
            return Some(true);
        }
        // A number without a name may stand for any of those that are present.
        let is_excluded = self.complete && aspect.name().is_some();
        (is_excluded || self.absent.contains(&aspect)).then_some(false)
    }

    pub fn set(&mut self, aspect: AspectId, present: bool) {
        let (into, out_of) = match present {
            true => (&mut self.present, &mut self.absent),
            false => (&mut self.absent, &mut self.present),
        };
        into.insert(aspect);
        out_of.remove(&aspect);
    }
}
