//! GitHub's Markdown, for a pull request or a job summary.

use crate::page::{Align, Cell, Tone};
use crate::section::Section;
use fatlink_image_format::words::{escape, join};

pub fn markdown(headline: &str, sections: &[Section]) -> String {
    let mut lines = vec![format!("### {}", prose(headline))];
    for section in sections.iter().filter(|section| !section.rows.is_empty()) {
        lines.push(format!("\n**{}**\n", prose(&section.heading())));
        if section.columns.is_empty() {
            lines.extend(
                section.rows.iter().map(|row| format!("- {}", join(row.iter().map(cell), " "))),
            );
            continue;
        }
        let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
        let rule =
            |&(_, align): &(_, Align)| if align == Align::Right { "--:" } else { ":--" }.to_owned();
        lines.push(line(section.columns.iter().map(|(title, _)| prose(title)).collect()));
        lines.push(line(section.columns.iter().map(rule).collect()));
        // In a table, a bar ends the cell even inside a code span.
        let in_table = |own: &Cell| {
            if own.1 == Tone::Code { cell(own).replace('|', "\\|") } else { cell(own) }
        };
        lines.extend(section.rows.iter().map(|row| line(row.iter().map(in_table).collect())));
    }
    lines.join("\n") + "\n"
}

fn cell(Cell(text, tone): &Cell) -> String {
    match tone {
        _ if text.is_empty() => String::new(),
        Tone::Code => code(text),
        Tone::Attention => format!("**{}**", prose(text)),
        _ => prose(text),
    }
}

fn code(text: &str) -> String {
    let longest_run =
        text.split(|character| character != '`').map(str::len).max().unwrap_or_default();
    let (fence, space) = ("`".repeat(longest_run + 1), if longest_run > 0 { " " } else { "" });
    format!("{fence}{space}{}{space}{fence}", escape(text))
}

fn prose(text: &str) -> String {
    let mut safe = String::new();
    for character in escape(text).chars() {
        match character {
            '\\' | '`' | '*' | '_' | '[' | ']' | '<' | '>' | '|' | '~' | '&' | '$' | '#' | ':' => {
                safe.extend(['\\', character])
            }
            // GitHub finds mentions after it has read the escapes, so only a joiner stops one.
            '@' => safe.push_str("@&zwj;"),
            _ => safe.push(character),
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_stay_text() {
        let row = vec![Cell("a|`b`\n<i>".into(), Tone::Code), "[x](y) <b>|@z".into()];
        let columns = [("Name", Align::Left), ("Why", Align::Right)];
        let text = markdown("# x", &[Section::new("T", &columns, [row].into_iter(), 9)]);
        let expected = r"| `` a\|`b`\n<i> `` | \[x\](y) \<b\>\|@&zwj;z |";
        assert_eq!(
            text,
            format!("### \\# x\n\n**T**\n\n| Name | Why |\n| :-- | --: |\n{expected}\n")
        );
    }
}
