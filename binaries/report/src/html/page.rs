//! The frame of a page, and its tables and lists.

use fatlink_image_format::words::escape;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::page::{Align, Cell, Tone};
use crate::section::Section;

pub fn page(command: &str, subject: &str, summary: &str, body: &[Markup]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            meta charset="utf-8";
            meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
            meta name="viewport" content="width=device-width, initial-scale=1";
            title { (command) ": " (escape(subject)) }
            style { (PreEscaped(include_str!("page.css"))) }
            main {
                h1 { (escape(subject)) }
                p.faint { (escape(summary)) }
                @for part in body { (part) "\n" }
            }
        }
    };
    page.into_string() + "\n"
}

/// Nothing if it has no rows.
pub fn section(section: &Section) -> Markup {
    let class = |column: usize| (section.columns[column].1 == Align::Right).then_some("number");
    html! {
        @if !section.rows.is_empty() {
            section {
                h2 { (escape(&section.heading())) }
                @if section.columns.is_empty() {
                    ul { @for row in &section.rows { li { @for part in row { (cell(part)) " " } } } }
                } @else {
                    .scroll { table {
                        tr { @for (index, (title, _)) in section.columns.iter().enumerate() { th class=[class(index)] { (title) } } }
                        @for row in &section.rows {
                            tr { @for (index, own) in row.iter().enumerate() { td class=[class(index)] { (cell(own)) } } }
                        }
                    } }
                }
            }
        }
    }
}

pub fn side_by_side(sections: &[Section]) -> Markup {
    html! { .columns { @for own in sections { (section(own)) } } }
}

fn cell(Cell(text, tone): &Cell) -> Markup {
    let text = escape(text);
    match tone {
        Tone::Code => html! { code { (text) } },
        Tone::Attention => html! { strong { (text) } },
        Tone::Faint => html! { span.faint { (text) } },
        Tone::Plain | Tone::Heading | Tone::Good => html! { (text) },
    }
}

/// Without its folders, and safe to show.
pub(super) fn base_name(path: &str) -> String {
    escape(path.rsplit('/').next().unwrap_or_default())
}
