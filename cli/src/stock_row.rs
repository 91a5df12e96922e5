//! A row of the table that the stock `sycl-post-link` writes in a hand-over.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fatlink_image_format::{FileTable, PropertySets, PropertyValue, names};

use crate::files;

pub struct StockRow {
    pub code: PathBuf,
    pub symbols: Vec<String>,
    pub properties: PropertySets,
}

impl StockRow {
    /// `folder` is where the tool ran. It knows nothing of argument sizes, so they are added here.
    pub fn read(
        table: &FileTable,
        row: usize,
        folder: &Path,
        argument_bytes: &HashMap<&str, u32>,
    ) -> Result<Self> {
        let path = |column| table.cell(row, column).map(|cell| folder.join(cell));
        let text = |column| {
            let contents = path(column).as_deref().map(files::read).transpose()?;
            anyhow::Ok(
                String::from_utf8_lossy(contents.as_deref().unwrap_or_default()).into_owned(),
            )
        };
        let code = path(names::CODE_COLUMN).context("the stock tool wrote a row without code")?;
        let mut properties = PropertySets::parse(&text(names::PROPERTIES_COLUMN)?)
            .context("the stock tool wrote bad properties")?;
        let symbols: Vec<_> = text(names::SYMBOLS_COLUMN)?.lines().map(str::to_owned).collect();
        for (kernel, &bytes) in symbols.iter().filter_map(|it| argument_bytes.get_key_value(&**it))
        {
            properties.insert(names::ARGUMENT_BYTES, *kernel, PropertyValue::U32(bytes));
        }
        Ok(Self { code, symbols, properties })
    }
}
