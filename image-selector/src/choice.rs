//! The answer to a query.

use fatlink_catalog::library::Image;
use fatlink_catalog::rules::{self, Route};
use fatlink_report::reason;

/// An image that a device can run, and how. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct Choice(pub(crate) rules::Choice);

impl Choice {
    /// The image.
    pub fn image(&self) -> &Image {
        self.0.image()
    }

    /// Whether its code is native, and how near.
    #[inline]
    pub fn route(&self) -> Route {
        self.0.route()
    }

    /// The target of the chosen code: that of the image, or one of its several.
    pub fn target(&self) -> &str {
        self.0.target()
    }

    /// What is not known about the device or the code, and could still stop the kernel.
    pub fn doubt(&self) -> Option<&str> {
        let doubt = self.0.doubt()?;
        Some(self.0.0.doubt_in_words.get_or_init(|| reason::doubt(doubt)))
    }
}
