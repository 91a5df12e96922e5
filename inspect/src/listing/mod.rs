//! `fatlink inspect`: a file's targets, images and kernels, as text or JSON.

pub(crate) mod decode;
mod json;
mod text;

pub use json::{Report, report};

use crate::page::Page;
use crate::{Catalog, Style};

/// What to show after the summary.
#[derive(Default, PartialEq)]
pub struct Views {
    pub kernels: bool,
    pub requirements: bool,
    pub images: bool,
    pub properties: bool,
    pub spec_constants: bool,
    pub largest: Option<usize>,
}

pub fn text(catalog: &Catalog, wanted: &Views, style: Style) -> anyhow::Result<String> {
    let mut page = Page::new(style);
    text::summary(&mut page, catalog, wanted.kernels);
    if wanted.kernels {
        text::kernels(page.gap(), catalog);
    }
    if wanted.requirements {
        text::requirements(page.gap(), catalog);
    }
    if wanted.images {
        text::images(page.gap(), catalog)?;
    }
    if wanted.properties {
        text::properties(page.gap(), catalog);
    }
    if wanted.spec_constants {
        text::spec_constants(page.gap(), catalog, style.mangled)?;
    }
    if let Some(limit) = wanted.largest {
        text::largest(page.gap(), catalog, limit)?;
    }
    Ok(page.finish())
}
