//! The compiler driver's use of a back end: one file in, one file out, and only flags that have no
//! other effect. A shim leaves any other command line to the stock tool.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{Argument, Blob, Names, Slot};

#[derive(Debug)]
pub struct Request {
    pub arguments: Vec<Argument>,
    pub names: Names,
    input: InputFormat,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct InputFormat {
    pub magic: &'static [u8],
    /// The tool also reads the files that have these in place of the input's extension.
    pub side_files: &'static [&'static str],
}

impl Request {
    /// The bytes of this or a later input, if it is a plain file that leads the tool to no other.
    /// Source text may include files, so it is not one.
    pub fn read_input(&self, path: &Path) -> Option<Blob> {
        let has_side_file = self.input.side_files.iter().any(|suffix| {
            let mut name = path.with_extension("").into_os_string();
            name.push(suffix);
            Path::new(&name).exists()
        });
        let bytes = (path.is_file() && !has_side_file).then(|| fs::read(path).ok())??;
        bytes.starts_with(self.input.magic).then(|| bytes.into())
    }
}

#[derive(Default)]
pub(super) struct RequestBuilder {
    arguments: Vec<Argument>,
    input: Option<PathBuf>,
    output: Option<PathBuf>,
}

impl RequestBuilder {
    /// Reads LLVM's style of command line. `is_known` is given each flag without its dashes.
    pub fn llvm_style(words: &[OsString], is_known: fn(&str) -> bool) -> Option<Self> {
        let (mut line, mut words) = (Self::default(), words.iter());
        while let Some(word) = words.next() {
            if word == "-o" {
                line.text(word);
                line.file("", Slot::Output, words.next()?)?;
            } else if let Some(name) = word.as_bytes().strip_prefix(b"-o=") {
                line.file("-o=", Slot::Output, OsStr::from_bytes(name))?;
            } else if word.as_bytes().starts_with(b"-") {
                is_known(word.to_str()?.trim_start_matches('-')).then(|| line.text(word))?;
            } else {
                line.file("", Slot::Input(0), word)?;
            }
        }
        Some(line)
    }

    pub fn text(&mut self, word: &OsStr) {
        self.arguments.push(Argument::text(word));
    }

    pub fn file(&mut self, prefix: &str, slot: Slot, name: &OsStr) -> Option<()> {
        self.arguments.push(Argument::File(prefix.to_owned(), slot));
        let place = if slot == Slot::Output { &mut self.output } else { &mut self.input };
        let is_file = !name.is_empty() && name != "-" && !name.as_bytes().starts_with(b"@");
        if place.replace(name.into()).is_none() && is_file { Some(()) } else { None }
    }

    pub fn has(&self, word: &str) -> bool {
        self.arguments.iter().any(|argument| argument.is(word))
    }

    pub fn finish(self, input: InputFormat) -> Option<Request> {
        let names = Names { inputs: vec![self.input?], output: self.output? };
        Some(Request { arguments: self.arguments, names, input })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Kind;

    fn recognise(kind: Kind, line: &str) -> Option<Request> {
        kind.recognise(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn file_names_are_kept_out_of_the_arguments() {
        for (kind, line) in [
            (Kind::LlvmSpirv, "-o OUT -spirv-max-version=1.5 IN"),
            (Kind::OpenclAot, "-o=OUT --device=cpu IN --bo=-g -march=avx2"),
            (Kind::Ocloc, "-output OUT -file IN -output_no_suffix -spirv_input -device dg1"),
        ] {
            let first = recognise(kind, line).unwrap();
            let second = recognise(kind, &line.replace("IN", "a").replace("OUT", "b")).unwrap();
            assert_eq!(first.arguments, second.arguments);
            assert_eq!(first.names, Names { inputs: vec!["IN".into()], output: "OUT".into() });
        }
    }

    #[test]
    fn other_uses_are_not_recognised() {
        for (kind, line) in [
            (Kind::LlvmSpirv, "-r a.spv -o a.bc"),
            (Kind::LlvmSpirv, "a.bc"),
            (Kind::LlvmSpirv, "a.bc -o -"),
            (Kind::LlvmSpirv, "@flags -o a.spv"),
            (Kind::OpenclAot, "-o=a --device=cpu b c"),
            (Kind::OpenclAot, "-o=a --device=gpu b"),
            (Kind::Ocloc, "-output a -file b -spirv_input -device dg1"),
            (Kind::Ocloc, "-output a -file b -output_no_suffix -spirv_input -gen_file"),
        ] {
            assert!(recognise(kind, line).is_none(), "{line}");
        }
    }
}
