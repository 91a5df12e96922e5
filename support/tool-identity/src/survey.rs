//! What one file holds. A large file is read once; the result is kept under its inode and times.

use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::thread;
use std::time::{Duration, SystemTime};

use fatlink_store::{Area, DEFAULT_SIZE_LIMIT, Key, KeyBuilder, Store};
use memchr::memmem;
use object::read::elf::{Dyn, ElfFile64};
use object::{Endianness, Object, ObjectSection, SectionKind, elf};

/// A file up to this size is cheaper to read than to look up.
const SMALL_BYTES: u64 = 16 << 10;
/// A file above this size is hashed on a second thread while its strings are read.
const LARGE_BYTES: usize = 4 << 20;
const MIN_WORD_BYTES: usize = 4;
/// A file that changed this recently could change again without getting a new time.
const SETTLED_AFTER: Duration = Duration::from_secs(2);

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Survey {
    pub digest: String,
    pub format: Format,
    /// `DT_NEEDED`.
    pub linked: Vec<String>,
    /// The names of libraries among its strings, which it may pass to `dlopen`.
    pub loaded: Vec<String>,
    pub rpath: Vec<String>,
    pub runpath: Vec<String>,
    /// Sorted hashes of the strings that could be a variable's name.
    names: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Format {
    #[default]
    Data,
    Elf,
    /// Written in Rust or Go, whose strings have no end mark.
    ElfWithoutCStrings,
}

impl Survey {
    /// `None` unless `path` is a plain file that can be read.
    pub fn of(path: &Path, cache_folder: Option<&Path>) -> Option<Self> {
        let facts = fs::metadata(path).ok().filter(Metadata::is_file)?;
        if facts.len() <= SMALL_BYTES {
            return Some(Self::of_bytes(&fs::read(path).ok()?));
        }
        let given = cache_folder
            .map(|folder| Store::new(folder.join(Area::Tools.subfolder()), DEFAULT_SIZE_LIMIT));
        let (store, key) =
            (given.or_else(|| Store::from_environment(Area::Tools)), version(&facts));
        if let Some(known) = store.as_ref().and_then(|store| Self::decode(&store.peek(&key)?)) {
            return Some(known);
        }
        let survey = Self::of_bytes(&fatlink_files::read(path).ok()?);
        let changed = SystemTime::UNIX_EPOCH + Duration::from_secs(facts.ctime().max(0) as u64);
        if let Some(store) = store
            && changed.elapsed().is_ok_and(|age| age > SETTLED_AFTER)
        {
            store.put(&key, &survey.encode());
        }
        Some(survey)
    }

    pub fn mentions(&self, name: &[u8]) -> bool {
        self.names.binary_search(&hash(name)).is_ok()
    }

    fn of_bytes(bytes: &[u8]) -> Self {
        let digest = || KeyBuilder::new("file 1").add(bytes).finish().to_string();
        thread::scope(|scope| {
            let is_large = bytes.len() > LARGE_BYTES;
            let hashing = is_large.then(|| thread::Builder::new().spawn_scoped(scope, digest).ok());
            let survey = Self::of_structure(bytes);
            let hashed = hashing.flatten().and_then(|thread| thread.join().ok());
            Self { digest: hashed.unwrap_or_else(digest), ..survey }
        })
    }

    fn of_structure(bytes: &[u8]) -> Self {
        let mut survey = Self::default();
        let Ok(file) = ElfFile64::<Endianness>::parse(bytes) else { return survey };
        survey.read_dynamic_section(&file);

        let comment = file.section_by_name(".comment").and_then(|section| section.data().ok());
        let is_rust = memmem::find(comment.unwrap_or_default(), b"rustc").is_some();
        let is_go = file.section_by_name(".go.buildinfo").is_some();
        survey.format = if is_rust || is_go { Format::ElfWithoutCStrings } else { Format::Elf };

        let holds_strings = |kind| {
            matches!(
                kind,
                SectionKind::ReadOnlyData | SectionKind::ReadOnlyString | SectionKind::Data
            )
        };
        let sections = file.sections().filter(|section| {
            holds_strings(section.kind())
                && !section.name().is_ok_and(|name| name.starts_with(".eh_frame"))
        });
        let mut parts: Vec<_> = sections.filter_map(|section| section.data().ok()).collect();
        if parts.is_empty() {
            parts.push(bytes);
        }
        parts.into_iter().for_each(|part| survey.read_strings(part));
        survey.names.sort_unstable();
        survey.names.dedup();
        survey
    }

    fn read_dynamic_section(&mut self, file: &ElfFile64<Endianness>) -> Option<()> {
        let (endian, sections) = (file.endian(), file.elf_section_table());
        let (entries, index) = sections.dynamic(endian, file.data()).ok()??;
        let strings = sections.strings(endian, file.data(), index).ok()?;
        for entry in entries {
            let list = match entry.d_tag(endian) {
                elf::DT_NEEDED => &mut self.linked,
                elf::DT_RPATH => &mut self.rpath,
                elf::DT_RUNPATH => &mut self.runpath,
                _ => continue,
            };
            let text = String::from_utf8_lossy(entry.string(endian, strings).ok()?);
            list.extend(text.split([':', '\n']).filter(|item| !item.is_empty()).map(str::to_owned));
        }
        Some(())
    }

    /// Takes the last word of each C string, since a linker lets one string end another.
    fn read_strings(&mut self, bytes: &[u8]) {
        let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        // A compiler has 100 MB of such data, so only the end of a word costs a branch.
        let in_word: [usize; 256] = std::array::from_fn(|byte| {
            (in_name(&(byte as u8)) || b".+-".contains(&(byte as u8))).into()
        });
        let mut length = 0;
        for (at, &byte) in bytes.iter().enumerate() {
            if (byte == 0) & (length >= MIN_WORD_BYTES) {
                let word = &bytes[at - length..at];
                let name = word.rsplit(|byte| !in_name(byte)).next().unwrap_or_default();
                if could_be_variable(name) {
                    self.names.push(hash(name));
                }
                if word.starts_with(b"lib") && word.windows(3).any(|part| part == b".so") {
                    self.loaded.push(String::from_utf8_lossy(word).into_owned());
                }
            }
            length = (length + 1) & in_word[usize::from(byte)].wrapping_neg();
        }
    }

    /// One line for each field, with `:` between the items of a list, and then the hashes.
    fn encode(&self) -> Vec<u8> {
        let lists =
            [&self.linked, &self.loaded, &self.rpath, &self.runpath].map(|list| list.join(":"));
        let text = format!("{}\n{}\n{}\n", self.digest, self.format as u8, lists.join("\n"));
        text.bytes().chain(self.names.iter().flat_map(|hash| hash.to_le_bytes())).collect()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let mut lines = bytes.splitn(7, |&byte| byte == b'\n');
        let mut line = || str::from_utf8(lines.next()?).ok();
        let digest = line()?.to_owned();
        let formats = [Format::Data, Format::Elf, Format::ElfWithoutCStrings];
        let format = *formats.get(line()?.parse::<usize>().ok()?)?;
        let mut list = || Some(line()?.split_terminator(':').map(str::to_owned).collect());
        let (linked, loaded, rpath, runpath) = (list()?, list()?, list()?, list()?);
        let names =
            lines.next()?.as_chunks().0.iter().map(|bytes| u32::from_le_bytes(*bytes)).collect();
        Some(Self { digest, format, linked, loaded, rpath, runpath, names })
    }
}

/// Takes `A_NAME` and `AName`. A single word such as `CI`, `USER` or `TOKEN` stands among any large
/// program's strings by chance.
fn could_be_variable(name: &[u8]) -> bool {
    let has = |test: fn(&u8) -> bool| name.iter().any(test);
    let is_camel_case =
        || has(u8::is_ascii_lowercase) && name[1..].iter().any(u8::is_ascii_uppercase);
    name.first().is_some_and(u8::is_ascii_alphabetic)
        && has(u8::is_ascii_uppercase)
        && (name.contains(&b'_') || is_camel_case())
}

/// FNV-1a. A collision only puts one more variable into a key.
fn hash(name: &[u8]) -> u32 {
    name.iter().fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// Any write to the file changes its `ctime`, which no program can set.
fn version(facts: &Metadata) -> Key {
    let times = [facts.mtime(), facts.mtime_nsec(), facts.ctime(), facts.ctime_nsec()];
    let mut key = KeyBuilder::new("survey 2");
    key.add(format!("{} {} {} {times:?}", facts.dev(), facts.ino(), facts.len())).finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_give_variables_and_libraries() {
        let mut survey = Survey { digest: "abc".into(), format: Format::Elf, ..Survey::default() };
        survey.read_strings(b"SEND_WA\0set DumpAll\0NT_GNU_BUILD_ID\0USER\0/lib/libigc.so.2\0");
        survey.names.sort();
        let names = ["SEND_WA", "DumpAll", "BUILD_ID", "USER"];
        assert_eq!(names.map(|name| survey.mentions(name.as_bytes())), [true, true, false, false]);
        assert_eq!(survey.loaded, ["libigc.so.2"]);
        assert_eq!(Survey::decode(&survey.encode()), Some(survey));
    }
}
