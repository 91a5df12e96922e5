//! Which members of archives the host linker took, by its own map of a trial link.
//!
//! The names of device symbols in that program do not tell: a member that was left out may define
//! only what an object defines too. GNU ld, gold, lld and mold all give a line of the map to each
//! input's list of device symbols.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use memchr::memmem;

use super::plan::NotUnderstood;
use crate::input::{self, Member, Object, Role};
use fatlink_image_format::symbol_list::SECTION as SYMBOL_LIST;

/// An input of the host link, as linkers name it. Paths are canonical.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Input {
    /// Some linkers name a thin archive's member so too.
    File(PathBuf),
    Member {
        archive: PathBuf,
        file_name: OsString,
    },
}

pub struct HostLink {
    /// The device symbols of all that the linker took.
    symbols: HashSet<Vec<u8>>,
    /// How often the map names each.
    inputs: HashMap<Input, usize>,
    /// Some list came from an input that is not there, as after link-time optimization.
    has_unknown_input: bool,
}

fn map_of(program: &Path) -> PathBuf {
    program.with_extension("map")
}

/// It overrides a map that the user asks for, which the last link writes anyway.
pub fn map_flag(program: &Path) -> OsString {
    OsString::from_iter(["-Map=".as_ref(), map_of(program).as_os_str()])
}

/// The input that a line of a map gives a list of device symbols for. It follows the numbers.
fn input_text(line: &[u8]) -> Option<&[u8]> {
    let (line, suffix) = (line.trim_ascii(), format!(":({SYMBOL_LIST})"));
    let mut rest =
        line.strip_suffix(suffix.as_bytes()).or(line.strip_prefix(SYMBOL_LIST.as_bytes()))?;
    loop {
        rest = rest.trim_ascii_start();
        let word = rest.split(|&byte| byte == b' ').next().filter(|word| !word.is_empty())?;
        if !word.strip_prefix(b"0x").unwrap_or(word).iter().all(u8::is_ascii_hexdigit) {
            return Some(rest);
        }
        rest = &rest[word.len()..];
    }
}

impl Input {
    fn member(archive: &Path, name: &Path) -> Option<Self> {
        let (archive, file_name) = (fs::canonicalize(archive).ok()?, name.file_name()?.into());
        Some(Self::Member { archive, file_name })
    }

    /// `FILE` or `ARCHIVE(MEMBER)`, where any name may hold brackets.
    fn parse(text: &[u8]) -> Option<Self> {
        let path = |bytes| Path::new(OsStr::from_bytes(bytes));
        fs::canonicalize(path(text)).ok().map(Self::File).or_else(|| {
            let text = text.strip_suffix(b")")?;
            memchr::memchr_iter(b'(', text)
                .find_map(|at| Self::member(path(&text[..at]), path(&text[at + 1..])))
        })
    }
}

impl HostLink {
    pub fn read(program: &Path) -> Result<Self> {
        // A linker that writes no map is noticed when a member's role depends on it.
        let map = fs::read(map_of(program)).unwrap_or_default();
        let has_list = |line: &&[u8]| memmem::find(line, SYMBOL_LIST.as_bytes()).is_some();
        let lines = map.split(|&byte| byte == b'\n').filter(has_list);
        let (mut inputs, mut has_unknown_input) = (HashMap::new(), false);
        for text in lines.filter_map(input_text) {
            match Input::parse(text) {
                Some(input) => *inputs.entry(input).or_default() += 1,
                None => has_unknown_input = true,
            }
        }
        has_unknown_input |= inputs.is_empty();
        let program = input::read(program)?.pop().unwrap_or_default();
        let symbols = program.listed_symbols().map(<[u8]>::to_vec).collect();
        Ok(Self { symbols, inputs, has_unknown_input })
    }

    /// The role of each of the `objects` in the file at `path`.
    pub fn roles(&self, path: &Path, objects: &[Object]) -> Result<Vec<Role>, NotUnderstood> {
        let input_of = |Member { name, file }: &Member| {
            let file = file.as_ref().and_then(|file| fs::canonicalize(file).ok()).map(Input::File);
            file.filter(|file| self.inputs.contains_key(file)).or(Input::member(path, name))
        };
        // A member with no list has no kernel, or is for link-time optimization and has it inside.
        let has_list = |object: &Object| object.listed_symbols().next().is_some();
        // The linker cannot have taken a member whose symbols the program lacks.
        let candidate = |object: &Object| {
            let is_in_program = object.listed_symbols().all(|name| self.symbols.contains(name));
            if is_in_program && has_list(object) { input_of(object.member.as_ref()?) } else { None }
        };
        let candidates = Vec::from_iter(objects.iter().map(candidate));
        let mut namesakes = HashMap::<_, usize>::new();
        candidates.iter().flatten().for_each(|input| *namesakes.entry(input).or_default() += 1);

        let role = |(object, candidate): (&Object, &Option<Input>)| match candidate {
            None if object.member.is_some() && has_list(object) => Ok(Role::OptionalMember),
            None => Ok(object.default_role()),
            Some(input) => match self.inputs.get(input) {
                Some(&times) if times >= namesakes[input] => Ok(Role::LinkedMember),
                None if !self.has_unknown_input => Ok(Role::OptionalMember),
                _ => Err(NotUnderstood(format!(
                    "has {}, and the host linker's map does not say whether it takes that member",
                    object.name
                ))),
            },
        };
        objects.iter().zip(&candidates).map(role).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_linkers_line_gives_its_input() {
        for (line, input) in [
            (" .tgtsym        0x0000000000000030       0x2c my lib.a(k.o)", Some("my lib.a(k.o)")),
            ("        0        0       2c     1         lib.a(k.o):(.tgtsym)", Some("lib.a(k.o)")),
            ("       0x30         44     1         k.o:(.tgtsym)", Some("k.o")),
            (".tgtsym         0x0000000000000000       0x5c", None),
            ("        0        0       2c     1 .tgtsym", None),
        ] {
            assert_eq!(input_text(line.as_bytes()), input.map(str::as_bytes), "{line}");
        }
    }
}
