//! `audit` and `diff` describe their reports once, as sections, for a terminal, Markdown and HTML alike.

use fatlink_image_format::words::join;

use crate::page::{Align, Cell, Page, Style, Tone};

/// A table, or with no columns a list in which the cells of a row make one sentence.
#[derive(Default)]
pub struct Section {
    pub title: String,
    pub columns: Vec<(&'static str, Align)>,
    pub rows: Vec<Vec<Cell>>,
    /// Rows that were cut.
    pub more: usize,
}

impl Section {
    /// Keeps the first `limit` rows, and does not make the others.
    pub fn new(
        title: impl Into<String>,
        columns: &[(&'static str, Align)],
        mut rows: impl ExactSizeIterator<Item = Vec<Cell>>,
        limit: usize,
    ) -> Self {
        let kept = rows.by_ref().take(limit).collect();
        Self { title: title.into(), columns: columns.to_vec(), rows: kept, more: rows.len() }
    }

    pub(crate) fn heading(&self) -> String {
        match self.more {
            0 => self.title.clone(),
            more => format!("{} (--all adds {more} more)", self.title),
        }
    }
}

pub fn text(headline: &str, sections: &[Section], style: Style) -> String {
    let mut page = Page::new(style);
    page.line(headline, Tone::Heading);
    for section in sections.iter().filter(|section| !section.rows.is_empty()) {
        page.gap().line(section.heading(), Tone::Heading);
        if section.columns.is_empty() {
            for row in &section.rows {
                page.line(format!("  {}", join(row.iter().map(|cell| &cell.0), " ")), Tone::Plain);
            }
        } else {
            page.table(&section.columns, section.rows.iter().cloned());
        }
    }
    page.finish()
}
