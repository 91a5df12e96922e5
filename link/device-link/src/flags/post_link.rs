//! The command line of `sycl-post-link`, and our additions to it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fatlink_bitcode::DebugInfo;
use fatlink_post_link::{IdRange, Options, SpecConstantMode, SplitMode};

use super::syntax::{Flag, Syntax, Unknown, Value};
use crate::UsageError;

#[derive(Clone)]
pub struct Output {
    pub target: Option<String>,
    pub path: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
enum SplitFlag {
    None,
    Auto,
    Source,
    Kernel,
}

#[derive(Default)]
pub struct Flags {
    inputs: Vec<PathBuf>,
    outputs: Vec<Output>,
    pub out_dir: Option<PathBuf>,
    split: Option<SplitFlag>,
    split_esimd: bool,
    lower_esimd: bool,
    pub options: Options,
    pub properties: bool,
    pub symbols: bool,
    pub ir_only: bool,
    pub as_text: bool,
    pub device_lib_dir: Option<PathBuf>,
    pub openmp: bool,
    pub device_configs: Vec<PathBuf>,
    pub strict: bool,
    pub explain: Vec<String>,
    /// Why the stock tool must take this run, whatever the module holds.
    pub unknown: Option<Unknown>,
    /// The flags that a hand-over passes on: all but our own and those that say where files go.
    pub for_stock: Vec<OsString>,
}

/// A switch of the stock tool, with the field that it sets, if it means anything to us.
macro_rules! stock_switch {
    ($name:literal, $help:literal $(, $($field:ident).+)?) => {
        Flag::switch($name, $help, |flags: &mut Flags, on| {
            $(flags.$($field).+ = on;)?
            flags.for_stock.push(if on { concat!("-", $name) } else { concat!("-", $name, "=false") }.into());
        })
    };
}

impl Flags {
    fn pass_on(&mut self, name: &str, value: Value) {
        self.for_stock.extend([name.into(), value.0.into()]);
    }
}

pub const SYNTAX: Syntax<Flags> = Syntax {
    command: "fatlink post-link",
    usage: "[FLAG]... IN.bc",
    about: "Splits linked device code into images, and writes a table of them for each target.",
    input: |flags, path| flags.inputs.push(path),
    flags: &[
        Flag::value(
            "o",
            "[TARGET,]FILE",
            "A table to write, filtered for TARGET; may be repeated",
            |flags, value| {
                let bytes = value.0.as_bytes();
                // No target has a slash or a dot in its name, so such a comma is part of a path.
                let comma = bytes
                    .iter()
                    .position(|byte| b",/.".contains(byte))
                    .filter(|&at| bytes[at] == b',');
                let target = comma.map(|at| String::from_utf8_lossy(&bytes[..at]).into_owned());
                let path =
                    Value(OsStr::from_bytes(&bytes[comma.map_or(0, |at| at + 1)..])).path()?;
                flags
                    .outputs
                    .push(Output { target: target.filter(|target| !target.is_empty()), path });
                Ok(())
            },
        ),
        Flag::value(
            "out-dir",
            "DIR",
            "Where the images go; by default beside the first table",
            |flags, value| value.path().map(|folder| flags.out_dir = Some(folder)),
        ),
        Flag::choice(
            "split",
            "MODE",
            "auto or source: by source file and features; kernel: one each; none",
            |flags, value| {
                flags.pass_on("-split", value);
                let modes = [
                    ("none", SplitFlag::None),
                    ("auto", SplitFlag::Auto),
                    ("source", SplitFlag::Source),
                    ("kernel", SplitFlag::Kernel),
                ];
                value.choice(&modes).map(|mode| flags.split = Some(mode))
            },
        ),
        Flag::choice(
            "spec-const",
            "MODE",
            "Lower specialization constants: native or emulation",
            |flags, value| {
                flags.pass_on("-spec-const", value);
                let modes = [
                    ("native", SpecConstantMode::Native),
                    ("emulation", SpecConstantMode::Emulation),
                ];
                value.choice(&modes).map(|mode| flags.options.spec_constants = Some(mode))
            },
        ),
        Flag::choice(
            "id-queries-range",
            "TYPE",
            "What the kernels' ids fit in: int, uint or size_t",
            |flags, value| {
                flags.pass_on("-id-queries-range", value);
                let ranges =
                    [("int", IdRange::Int), ("uint", IdRange::Uint), ("size_t", IdRange::SizeT)];
                value.choice(&ranges).map(|range| flags.options.id_range = range)
            },
        ),
        Flag::value("device-lib-dir", "DIR", "Where the bfloat16 libraries are", |flags, value| {
            flags.pass_on("-device-lib-dir", value);
            value.path().map(|folder| flags.device_lib_dir = Some(folder))
        }),
        stock_switch!("properties", "Write a .prop file for each image", properties),
        stock_switch!("symbols", "Write a .sym file for each image", symbols),
        stock_switch!("ir-output-only", "Write one module, and no table", ir_only),
        stock_switch!(
            "generate-device-image-default-spec-consts",
            "Add images with the constants' defaults built in",
            options.default_value_images
        ),
        stock_switch!(
            "emit-only-kernels-as-entry-points",
            "SYCL_EXTERNAL functions are not entry points",
            options.only_kernels
        ),
        stock_switch!(
            "allow-device-image-dependencies",
            "Calls to SYCL_EXTERNAL functions may cross images",
            options.image_dependencies
        ),
        stock_switch!(
            "device-globals",
            "Describe and check device globals",
            options.emit.device_globals
        ),
        stock_switch!(
            "emit-param-info",
            "State which kernel arguments were removed",
            options.emit.param_info
        ),
        stock_switch!(
            "emit-program-metadata",
            "State work-group sizes and names of device globals",
            options.emit.program_metadata
        ),
        stock_switch!(
            "emit-exported-symbols",
            "List the functions that each image exports",
            options.emit.exported_symbols
        ),
        stock_switch!(
            "emit-imported-symbols",
            "List the functions that each image imports",
            options.emit.imported_symbols
        ),
        stock_switch!(
            "emit-kernel-names",
            "List each image's kernels among its properties",
            options.emit.kernel_names
        ),
        Flag::switch("S", "Write textual IR, through llvm-dis", |flags, on| flags.as_text = on),
        // These matter only for code that is handed over.
        stock_switch!("split-esimd", "", split_esimd),
        stock_switch!("lower-esimd", "", lower_esimd),
        stock_switch!("lower-esimd-force-stateless-mem", ""),
        stock_switch!("O0", ""),
        stock_switch!("O1", ""),
        stock_switch!("O2", ""),
        stock_switch!("O3", ""),
        stock_switch!("Os", ""),
        stock_switch!("Oz", ""),
        stock_switch!("f", ""),
        Flag::optional("ompoffload-link-entries", |flags, Value(table)| {
            flags.openmp = true;
            let equals = if table.is_empty() { "" } else { "=" };
            let parts = ["-ompoffload-link-entries".as_ref(), equals.as_ref(), table];
            flags.for_stock.push(OsString::from_iter(parts));
        }),
        stock_switch!("ompoffload-sort-entries", "", openmp),
        stock_switch!("ompoffload-make-globals-static", "", openmp),
        stock_switch!("ompoffload-explicit-simd", "", openmp),
        Flag::value(
            "device-config-file",
            "FILE",
            "Layer this YAML file over the device table; may be repeated",
            |flags, value| value.path().map(|file| flags.device_configs.push(file)),
        ),
        Flag::switch("strict", "Fail if a target cannot run some kernel", |flags, on| {
            flags.strict = on
        }),
        Flag::value(
            "explain",
            "ASPECT",
            "Show the calls that make each kernel need ASPECT, or all",
            |flags, value| {
                value.text().map(|list| flags.explain.extend(list.split(',').map(str::to_owned)))
            },
        ),
        Flag::switch(
            "keep-all-debug-info",
            "Keep types and imports that an image does not refer to",
            |flags, on| {
                flags.options.debug_info = if on { DebugInfo::Whole } else { DebugInfo::Used };
            },
        ),
    ],
};

impl Flags {
    pub fn with_unknown(mut self, unknown: Unknown) -> Self {
        self.for_stock.extend_from_slice(&unknown.arguments);
        Self { unknown: Some(unknown), ..self }
    }

    /// Checks the flags against each other, and fills in what follows from them.
    pub fn settle(mut self) -> Result<Self, UsageError> {
        if let [_, extra, ..] = &self.inputs[..] {
            return Err(UsageError(format!(
                "one input is expected, but {} is a second",
                extra.display()
            )));
        }
        let (options, emit) = (&self.options, self.options.emit);
        let needs_table = [
            ("-symbols", self.symbols),
            ("-properties", self.properties),
            ("-split-esimd", self.split_esimd),
            ("-generate-device-image-default-spec-consts", options.default_value_images),
            (
                "-split",
                self.split.is_some_and(|mode| !matches!(mode, SplitFlag::Auto | SplitFlag::None)),
            ),
            ("a second -o", self.outputs.len() > 1),
        ];
        if let Some((flag, _)) = needs_table.iter().find(|(_, given)| *given && self.ir_only) {
            return Err(UsageError(format!("{flag} can't be used with -ir-output-only")));
        }
        let emits = emit.param_info
            || emit.program_metadata
            || emit.exported_symbols
            || emit.imported_symbols
            || emit.kernel_names
            || emit.device_globals;
        let lowers = options.spec_constants.is_some()
            || options.default_value_images
            || self.split_esimd
            || self.lower_esimd
            || self.openmp;
        if !(emits
            || lowers
            || self.split.is_some()
            || self.symbols
            || self.properties
            || self.unknown.is_some()
            || !self.explain.is_empty())
        {
            return Err(UsageError("no actions specified; try --help for usage info".into()));
        }
        self.options.split = match self.split {
            _ if self.ir_only => SplitMode::Off,
            None | Some(SplitFlag::None) => SplitMode::Off,
            Some(SplitFlag::Auto | SplitFlag::Source) => SplitMode::Source,
            Some(SplitFlag::Kernel) => SplitMode::Kernel,
        };
        if self.outputs.is_empty() {
            let mut name = self.input().file_stem().unwrap_or_default().to_owned();
            name.push(if self.ir_only {
                format!(".out.{}", self.code_extension())
            } else {
                ".files".into()
            });
            self.outputs.push(Output { target: None, path: name.into() });
        }
        Ok(self)
    }

    /// Whether the mode is `auto`, under which a whole link may cut groups into shards.
    pub fn leaves_grouping_to_the_compiler(&self) -> bool {
        self.split == Some(SplitFlag::Auto)
    }

    pub fn input(&self) -> &Path {
        self.inputs.first().map_or(Path::new("-"), PathBuf::as_path)
    }

    /// Never empty.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    pub fn code_extension(&self) -> &'static str {
        if self.as_text { "ll" } else { "bc" }
    }

    /// What the names of the images' files start with.
    pub fn prefix(&self) -> PathBuf {
        let table = &self.outputs[0].path;
        let folder = self.out_dir.as_deref().or(table.parent()).unwrap_or(Path::new(""));
        folder.join(table.file_stem().unwrap_or_default())
    }
}
