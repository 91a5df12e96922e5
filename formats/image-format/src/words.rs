//! Numbers and names as people read them.

/// Whether printing it could steer a terminal, break a line or reorder the text around it.
pub fn is_control(character: char) -> bool {
    character.is_control()
        || matches!(character, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Makes control characters from an input file harmless.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        if is_control(character) {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// A kernel or function name as its author wrote it, safe to print.
pub fn readable(symbol: &str) -> String {
    escape(&crate::demangle(symbol))
}

/// As [`readable`], in at most about 150 characters. A name that was cut ends in its [`tag`].
pub fn short_name(symbol: &str) -> String {
    const HEAD: usize = 100;
    const TAIL: usize = 36;
    let name = readable(symbol);
    let length = name.chars().count();
    if length <= HEAD + TAIL + 14 {
        return name;
    }
    let head: String = name.chars().take(HEAD).collect();
    let tail: String = name.chars().skip(length - TAIL).collect();
    format!("{head}...{tail} {}", tag(symbol))
}

/// Such as `#5f0c93a1d2`: tells apart names that differ only where they were cut.
pub fn tag(symbol: &str) -> String {
    // FNV-1a, because users keep tags in scripts and so they must never change.
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    let hash = symbol.bytes().fold(0xcbf2_9ce4_8422_2325, step);
    format!("#{:010x}", (hash ^ hash >> 40) & 0xff_ffff_ffff)
}

/// `count(1, "kernel")` is "1 kernel"; `count(2, "kernel")` is "2 kernels".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Such as `1.50 KiB`.
pub fn bytes(count: u64) -> String {
    match count.max(1).ilog2() / 10 {
        0 => format!("{count} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power as usize - 1];
            format!("{:.2} {unit}", count as f64 / (1_u64 << (10 * power)) as f64)
        }
    }
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn join<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// How many characters were added, left out, mistyped or swapped to make one text of the other.
pub fn slips(one: &str, other: &str) -> usize {
    strsim::osa_distance(one, other)
}

/// The candidate that `typed` most likely meant: `pvc` finds `intel_gpu_pvc`, as `intel_gpu_pcv` does.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    const COMPARED_CHARACTERS: usize = 80;
    let typed: String = typed.to_ascii_lowercase().chars().take(COMPARED_CHARACTERS).collect();
    let distance = |candidate: &&str| {
        let candidate = &candidate.to_ascii_lowercase();
        let whole = slips(&typed, candidate);
        let tails = candidate.match_indices(['_', '-']).map(|(at, _)| &candidate[at + 1..]);
        let tail = tails.map(|tail| slips(&typed, tail)).min();
        // A tail counts only when it is close: short words are a few edits from anything.
        let tail = tail.filter(|&edits| edits * 3 <= typed.len());
        let shared = typed.bytes().zip(candidate.bytes()).take_while(|(a, b)| a == b).count();
        // Of two that are as near, swapped letters are the likelier slip.
        let foreign = candidate.chars().any(|letter| !typed.contains(letter));
        (tail.map_or(whole, |tail| tail.min(whole)), foreign, std::cmp::Reverse(shared))
    };
    candidates.into_iter().min_by_key(distance)
}

/// As [`nearest`], if at most half of what was typed has to change.
pub fn likely<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let is_close = |candidate: &&str| {
        candidate.len().abs_diff(typed.len()) * 2 <= typed.len()
            && slips(&typed.to_lowercase(), &candidate.to_lowercase()) * 2 <= typed.len()
    };
    nearest(typed, candidates.into_iter().filter(is_close))
}
