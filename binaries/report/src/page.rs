//! Text for people: aligned columns, and colour on a terminal.

use fatlink_image_format::words;

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Attention,
    Faint,
    /// A name or a command.
    Code,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

#[derive(Clone)]
pub struct Cell(pub String, pub Tone);

impl<T: ToString> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(text.to_string(), Tone::Plain)
    }
}

#[derive(Clone, Copy, Default)]
pub struct Style {
    pub coloured: bool,
    /// Show names as the binary spells them.
    pub mangled: bool,
    /// Cut no list and no name.
    pub all: bool,
}

impl Style {
    pub fn name(self, symbol: &str) -> String {
        match self {
            Self { mangled: true, .. } => symbol.to_owned(),
            Self { all: true, .. } => words::readable(symbol),
            _ => words::short_name(symbol),
        }
    }

    /// How many items a list may show.
    pub fn limit(self, usual: usize) -> usize {
        if self.all { usize::MAX } else { usual }
    }
}

/// A report being written. All text is escaped on its way in, since most comes from the input.
pub struct Page {
    text: String,
    style: Style,
}

impl Page {
    pub fn new(style: Style) -> Self {
        Self { text: String::new(), style }
    }

    pub fn name(&self, symbol: &str) -> String {
        self.style.name(symbol)
    }

    fn put(&mut self, text: &str, tone: Tone) {
        let code = match tone {
            Tone::Heading if self.style.coloured => "1",
            Tone::Faint if self.style.coloured => "2",
            Tone::Good if self.style.coloured => "32",
            Tone::Attention if self.style.coloured => "33",
            _ => return self.text.push_str(text),
        };
        self.text.extend(["\x1b[", code, "m", text, "\x1b[0m"]);
    }

    pub fn line(&mut self, text: impl AsRef<str>, tone: Tone) {
        self.put(&words::escape(text.as_ref()), tone);
        self.text.push('\n');
    }

    /// Sets what follows apart from what went before.
    pub fn gap(&mut self) -> &mut Self {
        self.text.push('\n');
        self
    }

    /// The last column is not padded, so names of any length belong there.
    pub fn table(&mut self, columns: &[(&str, Align)], rows: impl IntoIterator<Item = Vec<Cell>>) {
        /// A longer cell pushes its own row out of line, and no other.
        const MAX_WIDTH: usize = 60;
        let titles = columns.iter().map(|(title, _)| Cell(title.to_string(), Tone::Heading));
        let mut rows: Vec<Vec<_>> = [titles.collect()].into_iter().chain(rows).collect();
        let mut widths = vec![0; columns.len()];
        for (index, Cell(text, _)) in rows.iter_mut().flat_map(|row| row.iter_mut().enumerate()) {
            *text = words::escape(text);
            widths[index] = text.chars().count().min(MAX_WIDTH).max(widths[index]);
        }
        for row in rows {
            for (index, Cell(text, tone)) in row.iter().enumerate() {
                let padding = " ".repeat(widths[index].saturating_sub(text.chars().count()));
                let (before, after) = match columns[index].1 {
                    Align::Left => ("", padding.as_str()),
                    Align::Right => (padding.as_str(), ""),
                };
                self.text.push_str(before);
                self.put(text, *tone);
                self.text.extend([after, "  "]);
            }
            self.text.truncate(self.text.trim_end_matches(' ').len());
            self.text.push('\n');
        }
    }

    pub fn finish(self) -> String {
        self.text
    }
}

/// One table by itself, with no colour.
pub fn table(columns: &[(&str, Align)], rows: impl IntoIterator<Item = Vec<Cell>>) -> String {
    let mut page = Page::new(Style::default());
    page.table(columns, rows);
    page.finish()
}
