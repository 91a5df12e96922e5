//! Recognising the compiler driver's use of a back end: one file in, one file out, and only flags
//! that have no other effect. Any other command line is not ours to cache.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::cache::{Argument, Names, Slot};

/// Each with the number of values that follow it.
const OCLOC_FLAGS: [(&str, usize); 19] = [
    ("compile", 0),
    ("-spirv_input", 0),
    ("-output_no_suffix", 0),
    ("-exclude_ir", 0),
    ("-force_stos_opt", 0),
    ("-32", 0),
    ("-64", 0),
    ("-q", 0),
    ("-qq", 0),
    ("-v", 0),
    ("-device", 1),
    ("-options", 1),
    ("-internal_options", 1),
    ("-revision_id", 1),
    ("-config", 1),
    ("--format", 1),
    ("-stateful_address_mode", 1),
    ("-heapless_mode", 1),
    ("-device_options", 2),
];
/// `ocloc` also takes options from the files that have these in place of the input's extension.
const OCLOC_SIDE_FILES: [&str; 3] = ["_options.txt", "_internal_options.txt", "_ocloc_options.txt"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BackEnd {
    LlvmSpirv,
    Ocloc,
    OpenclAot,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Request {
    pub arguments: Vec<Argument>,
    pub names: Names,
}

impl BackEnd {
    pub const ALL: [Self; 3] = [Self::LlvmSpirv, Self::Ocloc, Self::OpenclAot];

    pub fn name(self) -> &'static str {
        match self {
            Self::LlvmSpirv => "llvm-spirv",
            Self::Ocloc => "ocloc",
            Self::OpenclAot => "opencl-aot",
        }
    }

    /// The bytes of an input that is a plain file and leads the tool to no other. Source text may
    /// include files, so it is not one.
    pub fn read_input(self, path: &Path) -> Option<Vec<u8>> {
        let magic = if self == Self::LlvmSpirv { b"BC\xc0\xde" } else { b"\x03\x02\x23\x07" };
        let is_alone = path.is_file() && !(self == Self::Ocloc && has_side_file(path));
        is_alone.then(|| fs::read(path).ok())?.filter(|bytes| bytes.starts_with(magic))
    }

    pub fn recognise(self, words: &[OsString]) -> Option<Request> {
        let mut line = Line::default();
        match self {
            Self::LlvmSpirv => line.read_llvm_style(words, |flag| flag.starts_with("spirv-"))?,
            Self::Ocloc => line.read_ocloc(words)?,
            Self::OpenclAot => line.read_llvm_style(words, |flag| {
                ["device=cpu", "cmd=build", "verbose"].contains(&flag)
                    || ["march=", "bo="].iter().any(|name| flag.starts_with(name))
            })?,
        }
        let (input, output) = (line.input?, line.output?);
        let has = |text| line.arguments.contains(&Argument::text(text));
        let is_plain = match self {
            Self::LlvmSpirv => true,
            Self::Ocloc => has("-spirv_input") && has("-output_no_suffix"),
            Self::OpenclAot => has("--device=cpu") || has("-device=cpu"),
        };
        let names = Names { inputs: vec![input], output };
        is_plain.then_some(Request { arguments: line.arguments, names })
    }
}

#[derive(Default)]
struct Line {
    arguments: Vec<Argument>,
    input: Option<PathBuf>,
    output: Option<PathBuf>,
}

impl Line {
    fn read_llvm_style(&mut self, words: &[OsString], is_known: fn(&str) -> bool) -> Option<()> {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            if word == "-o" {
                self.text(word);
                self.file("", Slot::Output, words.next()?)?;
            } else if let Some(name) = word.as_bytes().strip_prefix(b"-o=") {
                self.file("-o=", Slot::Output, OsStr::from_bytes(name))?;
            } else if word.as_bytes().starts_with(b"-") {
                is_known(word.to_str()?.trim_start_matches('-')).then(|| self.text(word))?;
            } else {
                self.file("", Slot::Input(0), word)?;
            }
        }
        Some(())
    }

    fn read_ocloc(&mut self, words: &[OsString]) -> Option<()> {
        let mut words = words.iter();
        while let Some(word) = words.next() {
            self.text(word);
            match word.to_str()? {
                "-file" => self.file("", Slot::Input(0), words.next()?)?,
                "-output" => self.file("", Slot::Output, words.next()?)?,
                flag => {
                    let (_, values) = OCLOC_FLAGS.iter().find(|(known, _)| *known == flag)?;
                    (0..*values).try_for_each(|_| words.next().map(|value| self.text(value)))?;
                }
            }
        }
        Some(())
    }

    fn text(&mut self, word: &OsStr) {
        self.arguments.push(Argument::text(word));
    }

    fn file(&mut self, prefix: &str, slot: Slot, name: &OsStr) -> Option<()> {
        self.arguments.push(Argument::File(prefix.to_owned(), slot));
        let place = if slot == Slot::Output { &mut self.output } else { &mut self.input };
        let is_file = !name.is_empty() && name != "-" && !name.as_bytes().starts_with(b"@");
        (place.replace(name.into()).is_none() && is_file).then_some(())
    }
}

fn has_side_file(input: &Path) -> bool {
    OCLOC_SIDE_FILES.iter().any(|suffix| {
        let mut name = input.with_extension("").into_os_string();
        name.push(suffix);
        Path::new(&name).exists()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn recognise(back_end: BackEnd, line: &str) -> Option<Request> {
        back_end.recognise(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn file_names_are_kept_out_of_the_arguments() {
        for (back_end, line) in [
            (BackEnd::LlvmSpirv, "-o OUT -spirv-max-version=1.5 IN"),
            (BackEnd::OpenclAot, "-o=OUT --device=cpu IN --bo=-g -march=avx2"),
            (BackEnd::Ocloc, "-output OUT -file IN -output_no_suffix -spirv_input -device dg1"),
        ] {
            let first = recognise(back_end, line).unwrap();
            let second = recognise(back_end, &line.replace("IN", "a").replace("OUT", "b")).unwrap();
            assert_eq!(first.arguments, second.arguments);
            assert_eq!(first.names, Names { inputs: vec!["IN".into()], output: "OUT".into() });
        }
    }

    #[test]
    fn other_uses_are_not_recognised() {
        for (back_end, line) in [
            (BackEnd::LlvmSpirv, "-r a.spv -o a.bc"),
            (BackEnd::LlvmSpirv, "a.bc"),
            (BackEnd::LlvmSpirv, "a.bc -o -"),
            (BackEnd::LlvmSpirv, "@flags -o a.spv"),
            (BackEnd::OpenclAot, "-o=a --device=cpu b c"),
            (BackEnd::OpenclAot, "-o=a --device=gpu b"),
            (BackEnd::Ocloc, "-output a -file b -spirv_input -device dg1"),
            (BackEnd::Ocloc, "-output a -file b -output_no_suffix -spirv_input -gen_file"),
        ] {
            assert_eq!(recognise(back_end, line), None, "{line}");
        }
    }
}
