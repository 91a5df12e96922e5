//! `fatlink inspect`: each file's targets, images and kernels, as text or JSON.

pub(crate) mod decode;
mod json;
mod text;
mod views;

use anyhow::{Error, Result, anyhow};
use fatlink_device_config::DeviceConfig;

pub use views::Views;

use crate::filter::{KernelFilter, TargetFilter};
use crate::image_table::ImageTable;
use fatlink_catalog::{DeviceCode, Inputs, Purpose, never_linked};
use fatlink_report::{Page, Style};

pub struct Options {
    pub targets: TargetFilter,
    pub kernels: KernelFilter,
    pub views: Views,
    pub style: Style,
    pub json: bool,
}

#[derive(Default)]
pub struct Listing {
    /// Text or JSON.
    pub output: String,
    pub warnings: Vec<String>,
    /// Why nothing was listed. A host file with no images still gets its JSON.
    pub failure: Option<Error>,
}

pub fn list(inputs: &Inputs, options: &Options, config: &DeviceConfig) -> Result<Listing> {
    let mut files = inputs.map(Purpose::Listing, |code| list_file(code, options, config))?;
    if inputs.is_single_file() {
        return Ok(files.remove(0));
    }
    let warnings = files.iter_mut().flat_map(|file| std::mem::take(&mut file.warnings)).collect();
    let (listed, mut failed): (Vec<_>, Vec<_>) =
        files.into_iter().partition(|file| file.failure.is_none());
    if listed.is_empty() {
        let failure = failed.remove(0).failure.map(|first| match failed.len() {
            0 => first,
            more => anyhow!("{first} (and likewise for {more} more)"),
        });
        return Ok(Listing { failure, ..Listing::default() });
    }
    let outputs = Vec::from_iter(listed.iter().map(|file| file.output.as_str()));
    let output = if options.json { json::of_files(&outputs) } else { outputs.join("\n") };
    Ok(Listing { output, warnings, failure: None })
}

fn list_file(code: &DeviceCode, options: &Options, config: &DeviceConfig) -> Result<Listing> {
    let table = ImageTable::new(code, config, &options.targets, &options.kernels)?;
    if let Err(mismatch) = table.require_matches() {
        return Ok(Listing { failure: Some(mismatch), ..Listing::default() });
    }
    let output = match options.json {
        true => {
            serde_json::to_string_pretty(&json::report(code, &table, &options.views, config)?)?
                + "\n"
        }
        false if code.images.is_empty() => String::new(),
        false => text(&table, &options.views, options.style, config)?,
    };
    let unread = code.host.unread.iter().map(ToString::to_string);
    let warnings = never_linked(&code.host.unlinked).into_iter().chain(unread);
    Ok(Listing {
        output,
        warnings: warnings.map(|warning| format!("{}: {warning}", code.path.display())).collect(),
        failure: code.require_images().err(),
    })
}

fn text(table: &ImageTable, wanted: &Views, style: Style, config: &DeviceConfig) -> Result<String> {
    let mut page = Page::new(style);
    text::summary(&mut page, table, wanted.kernels);
    if wanted.kernels {
        text::kernels(page.gap(), table);
    }
    if wanted.requirements {
        text::requirements(page.gap(), table);
    }
    if wanted.images {
        text::images(page.gap(), table, config)?;
    }
    if wanted.properties {
        text::properties(page.gap(), table);
    }
    if wanted.spec_constants {
        text::spec_constants(page.gap(), table, style.mangled)?;
    }
    if let Some(limit) = wanted.largest {
        text::largest(page.gap(), table, limit)?;
    }
    Ok(page.finish())
}
