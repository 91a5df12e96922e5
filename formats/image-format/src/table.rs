//! File tables: `[Title|Title]`, then one `|`-separated row of paths for each image.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FileTable {
    titles: Vec<String>,
    rows: Vec<Vec<PathBuf>>,
}

#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum TableError {
    #[error("line 1: a file table starts with column titles, such as [Code|Properties|Symbols]")]
    NoHeader,
    #[error("line {line}: {found} cells, where the header has {expected}")]
    RowLength { line: usize, found: usize, expected: usize },
    #[error("the path {0:?} holds | or a line break, which a file table cannot carry")]
    UnwritablePath(PathBuf),
}

impl FileTable {
    pub fn new(titles: &[&str]) -> Self {
        Self { titles: titles.iter().map(|&title| title.to_owned()).collect(), rows: Vec::new() }
    }

    pub fn parse(text: &[u8]) -> Result<Self, TableError> {
        let mut lines =
            text.split(|&byte| byte == b'\n').map(|line| line.strip_suffix(b"\r").unwrap_or(line));
        let header = lines.next().and_then(|line| str::from_utf8(line).ok());
        let titles = header.and_then(|line| line.strip_prefix('[')?.strip_suffix(']'));
        let mut table =
            Self::new(&titles.ok_or(TableError::NoHeader)?.split('|').collect::<Vec<_>>());
        for (line, text) in (2..).zip(lines).filter(|(_, text)| !text.is_empty()) {
            let cells = text.split(|&byte| byte == b'|');
            table.add(cells.map(|cell| OsStr::from_bytes(cell).into()).collect(), line)?;
        }
        Ok(table)
    }

    pub fn push(&mut self, row: Vec<PathBuf>) -> Result<(), TableError> {
        let breaks_format = |byte: &u8| matches!(byte, b'|' | b'\n' | b'\r');
        match row.iter().find(|path| path.as_os_str().as_bytes().iter().any(breaks_format)) {
            Some(path) => Err(TableError::UnwritablePath(path.clone())),
            None => self.add(row, self.rows.len() + 2),
        }
    }

    fn add(&mut self, row: Vec<PathBuf>, line: usize) -> Result<(), TableError> {
        let (found, expected) = (row.len(), self.titles.len());
        if found != expected {
            return Err(TableError::RowLength { line, found, expected });
        }
        self.rows.push(row);
        Ok(())
    }

    pub fn row_count(&self) -> usize {
        self.rows.len()
    }

    pub fn has_column(&self, title: &str) -> bool {
        self.titles.iter().any(|own| own == title)
    }

    /// `None` if the column is missing or the cell is empty.
    pub fn cell(&self, row: usize, title: &str) -> Option<&Path> {
        let column = self.titles.iter().position(|own| own == title)?;
        Some(self.rows.get(row)?[column].as_path()).filter(|path| !path.as_os_str().is_empty())
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut text = format!("[{}]\n", self.titles.join("|")).into_bytes();
        for row in &self.rows {
            let cells: Vec<_> = row.iter().map(|path| path.as_os_str().as_bytes()).collect();
            text.extend(cells.join(&b'|'));
            text.push(b'\n');
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_table_survives_the_round_trip_with_any_path_bytes() {
        let text = b"[Code|Symbols]\na b,\xff.bc|\n";
        let table = FileTable::parse(text).unwrap();
        assert_eq!(table.cell(0, "Code").unwrap().as_os_str().as_bytes(), b"a b,\xff.bc");
        assert_eq!(table.cell(0, "Symbols"), None);
        assert_eq!(table.to_bytes(), text);
    }

    #[test]
    fn rows_that_do_not_fit_are_refused() {
        let error = FileTable::parse(b"[Code]\na|b\n").unwrap_err();
        assert_eq!(error, TableError::RowLength { line: 2, found: 2, expected: 1 });
        assert!(FileTable::new(&["Code"]).push(vec!["a|b".into()]).is_err());
    }
}
