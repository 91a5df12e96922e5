//! One row of the tool's file table.

use std::fs;
use std::path::{Path, PathBuf};

use fatlink_image_format::{FileTable, PropertySets, names};

#[derive(Clone, Debug)]
pub struct Image {
    pub code: PathBuf,
    pub properties: PropertySets,
    /// Sorted.
    pub symbols: Vec<String>,
}

impl Image {
    /// Relative paths are taken from the table's folder.
    pub fn read_table(path: &Path) -> Vec<Self> {
        let table = FileTable::parse(&fs::read(path).unwrap()).unwrap();
        let image = |row| {
            let file = |column| Some(path.parent()?.join(table.cell(row, column)?));
            let text = |column| file(column).map(|file| fs::read_to_string(file).unwrap());
            let properties = text(names::PROPERTIES_COLUMN).unwrap_or_default();
            let symbols = text(names::SYMBOLS_COLUMN).unwrap_or_default();
            let mut symbols: Vec<_> = symbols.lines().map(str::to_owned).collect();
            symbols.sort();
            let properties = PropertySets::parse(&properties).unwrap();
            Self { code: file(names::CODE_COLUMN).unwrap(), properties, symbols }
        };
        (0..table.row_count()).map(image).collect()
    }

    pub fn bytes(&self) -> Vec<u8> {
        fs::read(&self.code).unwrap()
    }

    pub fn is_placeholder(&self) -> bool {
        self.properties.flag(names::IMAGE_FACTS, names::PLACEHOLDER)
    }

    /// Whether the name of one of its entry points contains `part`.
    pub fn holds(&self, part: &str) -> bool {
        self.symbols.iter().any(|symbol| symbol.contains(part))
    }
}
