//! One call of the post-link tool: its input and its flags.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Image;
use crate::{Dpcpp, Run, Scratch, stored};

/// Stands in for the tool in a `-B` folder, keeps what it is given, and stops the link.
const RECORDER: &str = r#"#!/bin/sh
printf '%s\n' "$@" > "$RECORDING/arguments"
for input; do :; done
cp "$input" "$RECORDING/input.bc"
exit 1
"#;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    Off,
    Auto,
    Source,
    Kernel,
}

impl Split {
    pub const ALL: [Self; 4] = [Self::Off, Self::Auto, Self::Source, Self::Kernel];

    pub fn driver_flag(self) -> &'static str {
        match self {
            Self::Off => "-fsycl-device-code-split=off",
            Self::Auto => "-fsycl-device-code-split=auto",
            Self::Source => "-fsycl-device-code-split=per_source",
            Self::Kernel => "-fsycl-device-code-split=per_kernel",
        }
    }

    fn tool_flag(self) -> Option<&'static str> {
        match self {
            Self::Off => None,
            Self::Auto => Some("-split=auto"),
            Self::Source => Some("-split=source"),
            Self::Kernel => Some("-split=kernel"),
        }
    }
}

#[derive(Clone, Debug)]
pub struct PostLink {
    pub dpcpp: Dpcpp,
    pub input: PathBuf,
    /// All but `-o`.
    pub flags: Vec<String>,
    /// The prefix of `-o`.
    pub target: Option<String>,
}

impl PostLink {
    /// `input`, with what the driver passes for a SPIR-V build.
    pub fn jit(input: impl Into<PathBuf>) -> Self {
        let dpcpp = Dpcpp::default();
        let plain = "-O2 -device-globals -properties -spec-const=native -split=auto -symbols \
                     -emit-only-kernels-as-entry-points -emit-param-info -emit-exported-symbols \
                     -emit-imported-symbols -split-esimd -lower-esimd";
        let libraries = format!("--device-lib-dir={}", dpcpp.root().join("lib").display());
        let flags = plain.split_whitespace().map(str::to_owned).chain([libraries]).collect();
        Self { dpcpp, input: input.into(), flags, target: None }
    }

    /// `input`, with `arguments` as the tool takes them. Of `-o`, only the target counts.
    pub fn with_arguments(dpcpp: Dpcpp, input: PathBuf, mut arguments: Vec<String>) -> Self {
        let output = arguments.iter().position(|argument| argument == "-o");
        let output = output.and_then(|at| arguments.drain(at..at + 2).next_back());
        let target = output.and_then(|output| Some(output.split_once(',')?.0.to_owned()));
        Self { dpcpp, input, flags: arguments, target }
    }

    /// The call that the driver makes to link `objects`, from [`Dpcpp::compile`], for one target.
    pub fn recorded(dpcpp: Dpcpp, objects: &[PathBuf], link_flags: &str) -> Self {
        let mut key = vec![dpcpp.0.as_bytes(), link_flags.as_bytes()];
        key.extend(objects.iter().map(|object| object.as_os_str().as_bytes()));
        let folder = stored("results", Path::new("recorded.d"), &key, |folder| {
            let scratch = Scratch::with(dpcpp);
            scratch.script("recorder/sycl-post-link", RECORDER);
            fs::create_dir(folder).unwrap();
            let mut icpx = scratch.icpx();
            icpx.env("RECORDING", folder).words("-B recorder").words(link_flags).args(objects);
            let ran = icpx.ran();
            assert!(folder.join("input.bc").exists(), "{icpx:?}\n{}", ran.stderr);
        });
        let arguments = fs::read_to_string(folder.join("arguments")).unwrap();
        let mut arguments: Vec<_> = arguments.lines().map(str::to_owned).collect();
        arguments.pop();
        Self::with_arguments(dpcpp, folder.join("input.bc"), arguments)
    }

    pub fn split(&self, split: Split) -> Self {
        let call = self.without("-split=");
        split.tool_flag().iter().fold(call, |call, flag| call.with(flag))
    }

    pub fn with(&self, flag: &str) -> Self {
        let mut call = self.clone();
        call.flags.push(flag.to_owned());
        call
    }

    /// Without the flags that start with `prefix`.
    pub fn without(&self, prefix: &str) -> Self {
        let mut call = self.clone();
        call.flags.retain(|flag| !flag.starts_with(prefix));
        call
    }

    /// With each of `functions` marked as needing fp64. `None` if they all have marks already.
    pub fn marking_fp64(&self, functions: &[String], scratch: &Scratch) -> Option<Self> {
        if functions.is_empty() {
            return None;
        }
        let text = scratch.command("llvm-dis").arg(&self.input).words("-o -").succeeds().stdout;
        let mark = |line: &str| {
            let is_named = functions.iter().any(|name| line.contains(&format!("@{name}(")));
            match line
                .strip_suffix('{')
                .filter(|_| is_named && !line.contains("!sycl_used_aspects"))
            {
                Some(head) => format!("{head}!sycl_used_aspects !{{i32 6}} {{\n"),
                None => format!("{line}\n"),
            }
        };
        let marked: String = text.lines().map(mark).collect();
        (marked != text).then(|| {
            scratch.write("marked.ll", marked);
            scratch.command("llvm-as").arg("marked.ll").succeeds();
            Self { input: scratch.path("marked.bc"), ..self.clone() }
        })
    }

    /// `tool` with the flags and the input, but no `-o`.
    pub fn add_to<'a>(&self, tool: &'a mut Command) -> &'a mut Command {
        tool.args(&self.flags).arg(&self.input)
    }

    /// `fatlink post-link`, all set to write `out.table` in `scratch`.
    pub fn command(&self, scratch: &Scratch) -> Command {
        let prefix = self.target.as_ref().map(|target| format!("{target},")).unwrap_or_default();
        let mut fatlink = scratch.fatlink();
        self.add_to(fatlink.arg("post-link")).arg("-o").arg(prefix + "out.table");
        fatlink
    }

    /// What fatlink makes, in `scratch`.
    pub fn ours(&self, scratch: &Scratch) -> Vec<Image> {
        self.command(scratch).succeeds();
        Image::read_table(&scratch.path("out.table"))
    }

    /// What the stock tool makes. It is told no target, so that it drops no row.
    pub fn stock(&self) -> Vec<Image> {
        let (flags, input) = (self.flags.join("\n"), fs::read(&self.input).unwrap());
        let key = [self.dpcpp.0.as_bytes(), flags.as_bytes(), &input];
        let folder = stored("results", Path::new("stock.d"), &key, |folder| {
            fs::create_dir(folder).unwrap();
            let mut tool = self.dpcpp.command(self.dpcpp.tools().join("sycl-post-link"));
            self.add_to(&mut tool).current_dir(folder).words("-o out.table").succeeds();
        });
        Image::read_table(&folder.join("out.table"))
    }
}
