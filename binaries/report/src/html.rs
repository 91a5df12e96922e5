//! One self-contained page, with no script and nothing to fetch.

use crate::page::{Align, Cell, Tone};
use crate::section::Section;
use fatlink_image_format::words::{self, join};

/// For text and for attribute values in double quotes.
pub fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(&words::escape(text)).into_owned()
}

/// `body` is HTML.
pub fn page(title: &str, body: &str) -> String {
    format!(
        "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>{}</title>\n<style>\n{}</style>\n<main>\n{body}</main>\n</html>\n",
        escape(title),
        include_str!("page.css"),
    )
}

pub fn section(section: &Section) -> String {
    if section.rows.is_empty() {
        return String::new();
    }
    let class = |column: usize| {
        if section.columns[column].1 == Align::Right { " class=\"number\"" } else { "" }
    };
    let body = if section.columns.is_empty() {
        let item = |row: &Vec<Cell>| format!("<li>{}</li>\n", join(row.iter().map(cell), " "));
        format!("<ul>\n{}</ul>", join(section.rows.iter().map(item), ""))
    } else {
        let titles = section
            .columns
            .iter()
            .enumerate()
            .map(|(at, it)| format!("<th{}>{}</th>", class(at), escape(it.0)));
        let row = |row: &Vec<Cell>| {
            let cells = row
                .iter()
                .enumerate()
                .map(|(at, it)| format!("<td{}>{}</td>", class(at), cell(it)));
            format!("<tr>{}</tr>\n", join(cells, ""))
        };
        format!(
            "<div class=\"scroll\"><table>\n<tr>{}</tr>\n{}</table></div>",
            join(titles, ""),
            join(section.rows.iter().map(row), "")
        )
    };
    format!("<section>\n<h2>{}</h2>\n{body}\n</section>\n", escape(&section.heading()))
}

fn cell(Cell(text, tone): &Cell) -> String {
    let text = escape(text);
    match tone {
        Tone::Code => format!("<code>{text}</code>"),
        Tone::Attention => format!("<strong>{text}</strong>"),
        Tone::Faint => format!("<span class=\"faint\">{text}</span>"),
        Tone::Plain | Tone::Heading | Tone::Good => text,
    }
}
