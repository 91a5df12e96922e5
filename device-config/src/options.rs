//! A back end's options: read from YAML as one line with a shell's quotes, and split into words.

use crate::Device;
use crate::diagnostic::Result;
use crate::value::stated;
use crate::yaml::{Node, Value, check_length};

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("its aot-toolchain-options have an open quote")]
pub struct OpenQuote;

impl Device {
    /// The arguments that `aot_toolchain_options` stands for.
    pub fn toolchain_words(&self) -> std::result::Result<Vec<String>, OpenQuote> {
        shlex::split(self.aot_toolchain_options.as_deref().unwrap_or_default()).ok_or(OpenQuote)
    }
}

/// Text is a command line already; in a list, each item is one argument.
pub(crate) fn read(node: &Node) -> Result<Option<String>> {
    let Value::List(items) = &node.value else { return stated(node) };
    let mut words: Vec<String> = Vec::new();
    for item in items.iter() {
        let text = item.exact_text("text")?;
        let is_spelled = is_command_line(text, words.last().map(String::as_str));
        words.push(if is_spelled { text.to_owned() } else { quoted(text) });
    }
    let line = words.join(" ");
    check_length(&line, node.place)?;
    Ok(Some(line).filter(|line| !line.is_empty() && line != "''"))
}

/// fatlink 0.1 joined the items and split them again, so files for it hold such items as
/// `-device pvc`. `ocloc` takes none of them as one argument, so they keep their meaning.
fn is_command_line(item: &str, previous: Option<&str>) -> bool {
    match previous {
        Some("-options") => {
            item.starts_with(['"', '\''])
                && shlex::split(item).is_some_and(|words| words.len() == 1)
        }
        _ => item.starts_with("-device ") || item.starts_with("-options "),
    }
}

/// Quotes only what splitting would change, so that `-march=avx2` and `{input}` print as typed.
fn quoted(word: &str) -> String {
    match shlex::split(word) {
        Some(words) if words == [word] => word.to_owned(),
        _ => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
