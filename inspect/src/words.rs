//! Numbers and names as people read them.

/// Makes control characters from an input file harmless.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A kernel or function name as its author wrote it, safe to print.
pub fn readable(symbol: &str) -> String {
    escape(&fatlink_image_format::demangle(symbol))
}

/// `count(1, "kernel")` is "1 kernel"; `count(2, "kernel")` is "2 kernels".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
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
