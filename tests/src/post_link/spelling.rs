//! Rewrites lines of IR so that they can be compared across modules.
//!
//! Types, local variables, attribute groups and metadata are numbered by what else a module
//! holds. Each mention of one gives way to a hash of its definition.

use std::collections::HashMap;

/// How many definitions deep a hash looks. Debug info has cycles, so there must be an end.
const DEPTH: u8 = 5;

pub struct Speller<'a> {
    definitions: HashMap<&'a str, &'a str>,
    spelled: HashMap<(&'a str, u8), String>,
}

impl<'a> Speller<'a> {
    pub fn new(module: &'a str) -> Self {
        let definition = |line: &'a str| {
            let (name, text) = line.trim_start_matches("attributes ").split_once(" = ")?;
            let is_local = text.starts_with("private ") || text.starts_with("internal ");
            let is_numbered = match name.as_bytes() {
                [b'@', ..] => is_local,
                [b'%' | b'#', ..] | [b'!', b'0'..=b'9', ..] => true,
                _ => false,
            };
            // A compile unit lists what the image holds, and may list more.
            let text = if text.starts_with("distinct !DICompileUnit") { "unit" } else { text };
            // LLVM makes such a node distinct when it deletes the variable that it names.
            let text = text
                .strip_prefix("distinct !DITemplateValue")
                .or(text.strip_prefix("!DITemplateValue"))
                .unwrap_or(text);
            // Images leave out the checksums of source files.
            let text = match text.strip_prefix("!DIFile") {
                Some(file) => file.split(", checksumkind: ").next()?.trim_end_matches(')'),
                None => text,
            };
            is_numbered.then_some((name, text))
        };
        Self {
            definitions: module.lines().filter_map(definition).collect(),
            spelled: HashMap::new(),
        }
    }

    pub fn spell(&mut self, line: &'a str) -> String {
        let spelled = self.spell_to(DEPTH, line);
        // Attachments are printed in the order in which the module declares their kinds.
        let spelled = spelled.replace(" !<", "=!<");
        let words = spelled.split(' ').map(|word| word.trim_end_matches(','));
        let (mut attachments, others): (Vec<_>, Vec<_>) =
            words.partition(|word| word.starts_with('!'));
        attachments.sort();
        [others, attachments].concat().join(" ")
    }

    fn spell_to(&mut self, depth: u8, line: &'a str) -> String {
        let mut spelled = String::new();
        let mut rest = line;
        while let Some(at) = rest.find(['%', '@', '#', '!']) {
            let (name, after) = rest[at..].split_at(name_length(&rest[at..]));
            spelled += &rest[..at];
            spelled += &self.spell_name(depth, name);
            rest = after;
        }
        spelled + rest
    }

    fn spell_name(&mut self, depth: u8, name: &'a str) -> String {
        let Some(&definition) = self.definitions.get(name) else {
            return if name.starts_with('@') { without_suffix(name) } else { name }.to_owned();
        };
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '"');
        if depth == 0 {
            return stem.to_owned();
        }
        if !self.spelled.contains_key(&(name, depth)) {
            let text = self.spell_to(depth - 1, definition);
            let hash = || blake3::hash(text.as_bytes()).to_hex()[..8].to_owned();
            let text = if stem == "#" { text } else { format!("{stem}<{}>", hash()) };
            self.spelled.insert((name, depth), text);
        }
        self.spelled[&(name, depth)].clone()
    }
}

/// Of the name that `text` starts with, its sigil included.
fn name_length(text: &str) -> usize {
    let is_end = |c: char| !c.is_ascii_alphanumeric() && !"-$._".contains(c);
    match text[1..].strip_prefix('"') {
        Some(quoted) => quoted.find('"').map_or(1, |end| end + 3),
        None => text[1..].find(is_end).map_or(text.len(), |end| end + 1),
    }
}

/// Without the `.N` by which LLVM tells apart local symbols of one name.
pub fn without_suffix(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((stem, number)) if number.parse::<u32>().is_ok() => without_suffix(stem),
        _ => name,
    }
}
