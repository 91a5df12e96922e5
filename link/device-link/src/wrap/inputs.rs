//! Turns the inputs of a command line into images. Their code is not read here.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use fatlink_image_format::{FileTable, PropertySets, names};
use fatlink_offload_wrapper::{Code, Image};
use rayon::prelude::*;

use super::target::Target;
use crate::flags::wrap::{Description, Group};

const MANIFEST_COLUMN: &str = "Manifest";
/// Of a table, symbol list, property file or manifest: these are held in memory.
const MAX_TEXT_BYTES: u64 = 1 << 30;

/// The files that make one image.
struct Row<'a> {
    code: &'a Path,
    symbols: Option<&'a Path>,
    properties: Option<&'a Path>,
    manifest: Option<&'a Path>,
}

pub fn images<'a>(group: &'a Group, target: &'a Target, batch: bool) -> Result<Vec<Image<'a>>> {
    let Group { description, files } = group;
    let (symbols, properties) = (description.symbols.as_deref(), description.properties.as_deref());
    if !batch {
        let manifest = files.get(1).map(PathBuf::as_path);
        let row = Row { code: &files[0], symbols, properties, manifest };
        return Ok(vec![row.load(description, target)?]);
    }
    let mut images = Vec::new();
    for table in files {
        images.extend(table_images(table, description, target)?);
    }
    Ok(images)
}

fn table_images<'a>(
    path: &Path,
    description: &'a Description,
    target: &'a Target,
) -> Result<Vec<Image<'a>>> {
    let table = FileTable::parse(&read(path)?).with_context(|| path.display().to_string())?;
    if !table.has_column(names::CODE_COLUMN) {
        bail!("{}: line 1: the table has no {} column", path.display(), names::CODE_COLUMN);
    }
    let load = |row| {
        let cell = |title| table.cell(row, title);
        Row {
            code: cell(names::CODE_COLUMN).context("the Code cell is empty")?,
            symbols: cell(names::SYMBOLS_COLUMN),
            properties: cell(names::PROPERTIES_COLUMN),
            manifest: cell(MANIFEST_COLUMN),
        }
        .load(description, target)
    };
    let in_row = |row| load(row).with_context(|| format!("{}: row {}", path.display(), row + 1));
    // Collected twice, so that the failure which is reported is always the first.
    (0..table.row_count()).into_par_iter().map(in_row).collect::<Vec<_>>().into_iter().collect()
}

impl Row<'_> {
    fn load<'a>(&self, description: &'a Description, target: &'a Target) -> Result<Image<'a>> {
        let code = if self.code == "-" {
            Code::Bytes(read(self.code)?.into())
        } else {
            Code::File(self.code.to_owned())
        };
        let mut image = Image {
            format: description.format,
            compile_options: &description.compile_options,
            link_options: &description.link_options,
            manifest: self.manifest.map(read).transpose()?,
            ..Image::new(target.runtime_name(), code)
        };
        if let Some(path) = self.symbols {
            let text = read_text(path)?;
            image.symbols = text.lines().filter(|line| !line.is_empty()).map(Into::into).collect();
        }
        let name = || self.properties.unwrap_or(self.code).display().to_string();
        if let Some(path) = self.properties {
            image.properties = PropertySets::parse(&read_text(path)?).with_context(name)?;
        }
        target.record(&mut image.properties).with_context(name)?;
        Ok(image)
    }
}

/// Thousands of these files are a few lines long, and mapping each costs more than reading it.
fn read(path: &Path) -> Result<Vec<u8>> {
    if path == "-" {
        return Ok(fatlink_files::read(path)?.to_vec());
    }
    let mut bytes = Vec::with_capacity(4096);
    let read = File::open(path).and_then(|file| file.take(MAX_TEXT_BYTES).read_to_end(&mut bytes));
    if read.with_context(|| format!("cannot read {}", path.display()))? as u64 == MAX_TEXT_BYTES {
        bail!("{} reaches the limit of {MAX_TEXT_BYTES} bytes", path.display());
    }
    Ok(bytes)
}

fn read_text(path: &Path) -> Result<String> {
    let not_text = |bytes: &[u8], at: usize| {
        let line = bytes[..at].split(|&byte| byte == b'\n').count();
        anyhow!("{}: line {line}: expected UTF-8 text with no NUL byte", path.display())
    };
    let text = String::from_utf8(read(path)?)
        .map_err(|error| not_text(error.as_bytes(), error.utf8_error().valid_up_to()))?;
    match text.find('\0') {
        Some(at) => Err(not_text(text.as_bytes(), at)),
        None => Ok(text),
    }
}
