//! Reads keys, lists, names, numbers and booleans from YAML nodes, in the forms that people type.

use crate::diagnostic::{Place, Result, unknown};
use crate::yaml::{Node, Value, check_length};

const MAX_LIST_ITEMS: usize = 256;
const MAX_NAME_BYTES: usize = 80;

pub(crate) type Placed<T> = (T, Place);

pub(crate) fn same_key(typed: &str, key: &str) -> bool {
    let fold = |character: char| {
        if matches!(character, '_' | ' ') { '-' } else { character.to_ascii_lowercase() }
    };
    typed.chars().map(fold).eq(key.chars().map(fold))
}

/// A mapping's values under the keys' usual spelling, with those that `<<` merges in.
pub(crate) fn fields<'a>(
    node: &'a Node,
    keys: &[&'static str],
    expected: &str,
) -> Result<Vec<(&'static str, &'a Node)>> {
    let mut found: Vec<(&str, &Node)> = Vec::new();
    // Depth first, and the first value found for a key wins: that is YAML's order for merges.
    let mut pending = vec![node];
    while let Some(mapping) = pending.pop() {
        let mut own: Vec<(&str, Place)> = Vec::new();
        let mut merged = Vec::new();
        for (key, value) in mapping.pairs(expected)? {
            let typed = key.text("a key")?;
            if typed == "<<" {
                merged.extend(items(value));
                continue;
            }
            let known = keys.iter().copied().find(|known| same_key(typed, known));
            let known = known
                .ok_or_else(|| key.place.problem(unknown("key", typed, keys.iter().copied())))?;
            if let Some((_, first)) = own.iter().find(|(seen, _)| *seen == known) {
                let message =
                    format!("`{known}` is given twice; it is also on line {}", first.line);
                return Err(key.place.problem(message));
            }
            own.push((known, key.place));
            if matches!(value.value, Value::Null) {
                return Err(key.place.problem(format!("`{known}` has no value")));
            }
            if found.iter().all(|(seen, _)| *seen != known) {
                found.push((known, value));
            }
        }
        pending.extend(merged.into_iter().rev());
    }
    Ok(found)
}

/// A single value stands for a list of one.
fn items(node: &Node) -> &[Node] {
    match &node.value {
        Value::List(items) => items,
        _ => std::slice::from_ref(node),
    }
}

pub(crate) fn list<T>(node: &Node, read: impl Fn(&Node) -> Result<T>) -> Result<Vec<T>> {
    limited_list(node, MAX_LIST_ITEMS, read)
}

pub(crate) fn limited_list<T>(
    node: &Node,
    limit: usize,
    read: impl Fn(&Node) -> Result<T>,
) -> Result<Vec<T>> {
    // `extends: A, B` is how upstream's first proposal wrote a list.
    let split: Vec<Node> = match &node.value {
        Value::Scalar(text) if text.contains(',') => {
            let part = |part: &str| Node { place: node.place, value: Value::Scalar(part.into()) };
            text.split(',').map(part).collect()
        }
        _ => Vec::new(),
    };
    let items = if split.is_empty() { items(node) } else { &split };
    if items.len() > limit {
        return Err(node
            .place
            .problem(format!("the list has more than the limit of {limit} items")));
    }
    items.iter().map(read).collect()
}

pub(crate) fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items.dedup();
    items
}

pub(crate) fn or_unknown<T>(
    node: &Node,
    read: impl FnOnce(&Node) -> Result<T>,
) -> Result<Option<T>> {
    match &node.value {
        Value::Scalar(text) if text.eq_ignore_ascii_case("unknown") => Ok(None),
        _ => read(node).map(Some),
    }
}

pub(crate) fn parsed<T>(
    node: &Node,
    expected: &str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T> {
    parse(node.text(expected)?).ok_or_else(|| node.is_not(expected))
}

pub(crate) fn name(node: &Node) -> Result<Placed<String>> {
    let valid = |text: &str| {
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte);
        (1..=MAX_NAME_BYTES).contains(&text.len()) && text.bytes().all(allowed)
    };
    let expected = format!("a name of up to {MAX_NAME_BYTES} letters, digits, `_`, `-` and `.`");
    parsed(node, &expected, |text| valid(text).then(|| (text.to_ascii_lowercase(), node.place)))
}

/// Text, or a list of words. Upstream's table has `""` for what it leaves to be inferred.
pub(crate) fn stated(node: &Node) -> Result<Option<String>> {
    let words = items(node)
        .iter()
        .map(|item| item.exact_text("text").map(str::trim_ascii))
        .collect::<Result<Vec<_>>>()?;
    let text = words.join(" ");
    check_length(&text, node.place)?;
    Ok(Some(text).filter(|text| !text.is_empty()))
}

pub(crate) fn boolean(node: &Node) -> Result<bool> {
    parsed(node, "`true` or `false`", |text| match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    })
}

pub(crate) fn integer(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.strip_suffix(".0").unwrap_or(text).parse().ok(),
    }
}

pub(crate) fn positive<T: TryFrom<u64>>(node: &Node) -> Result<T> {
    let expected = match size_of::<T>() {
        4 => "a whole number from 1 to 4294967295",
        _ => "a whole number above 0",
    };
    parsed(node, expected, |text| integer(text).filter(|&number| number > 0)?.try_into().ok())
}
