//! Text for people: aligned columns, sizes, and colour on a terminal.

use std::env;
use std::io::{self, IsTerminal};

use crate::console;

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Plain,
    Heading,
    Good,
    Attention,
    Faint,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Align {
    Left,
    Right,
}

pub struct Cell(pub String, pub Tone);

impl<T: ToString> From<T> for Cell {
    fn from(text: T) -> Self {
        Self(text.to_string(), Tone::Plain)
    }
}

/// A report being written. All text is escaped on its way in, since most comes from the input.
pub struct Page {
    text: String,
    coloured: bool,
    mangled: bool,
}

impl Page {
    pub fn new(mangled: bool) -> Self {
        let coloured = io::stdout().is_terminal()
            && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
            && env::var_os("TERM").is_none_or(|terminal| terminal != "dumb");
        Self { text: String::new(), coloured, mangled }
    }

    pub fn name(&self, symbol: &str) -> String {
        if self.mangled { symbol.to_owned() } else { console::readable(symbol) }
    }

    fn put(&mut self, text: &str, tone: Tone) {
        let code = match tone {
            Tone::Heading if self.coloured => "1",
            Tone::Faint if self.coloured => "2",
            Tone::Good if self.coloured => "32",
            Tone::Attention if self.coloured => "33",
            _ => return self.text.push_str(text),
        };
        self.text.extend(["\x1b[", code, "m", text, "\x1b[0m"]);
    }

    pub fn line(&mut self, text: impl AsRef<str>, tone: Tone) {
        self.put(&console::escape(text.as_ref()), tone);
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
            *text = console::escape(text);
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

    pub fn print(self) -> anyhow::Result<()> {
        console::print(self.text)
    }
}

pub fn bytes(count: u64) -> String {
    match count {
        ..1024 => format!("{count} B"),
        _ => indicatif::BinaryBytes(count).to_string(),
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}
