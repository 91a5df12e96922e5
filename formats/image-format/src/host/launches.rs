//! The kernels that a file's host code can launch. The compiler leaves the name of each in
//! read-only data, where it outlasts stripping; a host linker removes it only with the launch.

use std::ops::Range;

use memchr::memmem;
use object::LittleEndian as LE;
use object::elf;
use object::read::elf::{SectionHeader, Sym};

use crate::elf::Elf;
use crate::error::Result;

/// Starts the name of a kernel, which is the type-name symbol of its name type.
const TYPE_NAME: &str = "_ZTS";
/// Is inside the name of a free-function kernel.
const FREE_FUNCTION: &str = "__sycl_kernel_";
/// Binary data just before a string may happen to look like this many characters of a name.
const MAX_STRAY_CHARACTERS: usize = 3;

/// Sorted. Names inside device `code` do not count.
pub(super) fn find<'a>(
    file: &Elf<'a>,
    code: impl Iterator<Item = Range<u64>>,
) -> Result<Vec<&'a str>> {
    if !calls_sycl_runtime(file)? {
        return Ok(Vec::new());
    }
    let mut code = Vec::from_iter(code);
    code.sort_by_key(|span| (span.start, span.end));
    let is_in_code = |at: u64| {
        code[..code.partition_point(|range| range.start <= at)]
            .last()
            .is_some_and(|range| range.contains(&at))
    };
    let (mut names, mut bytes_left) = (Vec::new(), file.bytes.len());
    for section in file.sections.iter() {
        if ![&b".rodata"[..], b".lrodata"]
            .iter()
            .any(|prefix| file.name(section).starts_with(prefix))
        {
            continue;
        }
        let data = file.data(section)?;
        // Sections may overlap.
        let Some(left) = bytes_left.checked_sub(data.len()) else { break };
        bytes_left = left;
        for mark in [TYPE_NAME, FREE_FUNCTION] {
            let found = names_with(data, mark)
                .filter(|placed| !is_in_code(section.sh_offset(LE) + placed.0 as u64));
            names.extend(found.map(|placed| placed.1));
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}

/// The optimizer copies and compares a short name in vectors, whose constants have no final zero.
/// Such a piece runs on into whatever the linker put next, and is then no mangled name.
pub(super) fn is_piece_of_name(text: &str, sorted: &[&str]) -> bool {
    const VECTOR_BYTES: usize = 16;
    const MAX_UNROLLED_BYTES: usize = 256;
    let next = sorted.partition_point(|&name| name < text);
    let neighbours = &sorted[next.saturating_sub(1)..sorted.len().min(next + 1)];
    let parts_at_vector_end = |name: &&str| {
        let shared = name.bytes().zip(text.bytes()).take_while(|(own, other)| own == other).count();
        // The next byte may match by chance.
        (VECTOR_BYTES..=MAX_UNROLLED_BYTES).contains(&shared) && shared % VECTOR_BYTES <= 1
    };
    text.starts_with(TYPE_NAME) && neighbours.iter().any(parts_at_vector_end) && !is_mangled(text)
}

fn is_mangled(text: &str) -> bool {
    cpp_demangle::Symbol::new(text).is_ok()
}

fn calls_sycl_runtime(file: &Elf) -> Result<bool> {
    for kind in [elf::SHT_DYNSYM, elf::SHT_SYMTAB] {
        let symbols = file.symbols(kind)?;
        let imports = symbols.iter().filter(|symbol| symbol.is_undefined(LE));
        let mut names = imports.filter_map(|symbol| symbols.symbol_name(LE, symbol).ok());
        if names.any(|name| name.starts_with(b"_ZN4sycl3_V1")) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Each C string that is a symbol with `mark` in it, and its offset.
fn names_with<'a>(data: &'a [u8], mark: &'static str) -> impl Iterator<Item = (usize, &'a str)> {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte);
    let (finder, mut next) = (memmem::Finder::new(mark), 0);
    let candidates = std::iter::from_fn(move || {
        let at = next + finder.find(&data[next..])?;
        let before = data[next..at].iter().rev().take_while(in_name).count();
        next = at + data[at..].iter().take_while(in_name).count();
        Some((at - before, at, next))
    });
    candidates.filter_map(move |(start, at, end)| {
        let start = match mark {
            TYPE_NAME if at - start > MAX_STRAY_CHARACTERS => return None,
            TYPE_NAME => at,
            _ => start,
        };
        let is_whole = end > at + mark.len() && data.get(end) == Some(&0);
        if is_whole { Some((start, str::from_utf8(&data[start..end]).ok()?)) } else { None }
    })
}

#[cfg(test)]
mod tests {
    use super::is_piece_of_name;

    #[test]
    fn a_vector_of_a_name_is_no_launch_and_a_similar_name_is_one() {
        let listed = ["_ZTS10StoreSeven", "_ZTSN9algorithm5ScaleIfEE"];
        for piece in
            ["_ZTS10StoreSevenresult", "_ZTSN9algorithm5", "_ZTSN9algorithm5ithm5ScaleIfEEx"]
        {
            assert!(is_piece_of_name(piece, &listed), "{piece}");
        }
        for lost in
            ["_ZTSN9algorithm5ShiftIfEE", "_ZTSN9algorithm5ScaleIdEE", "_ZTS4Lost", "_ZTS9Cut"]
        {
            assert!(!is_piece_of_name(lost, &listed), "{lost}");
        }
    }
}
