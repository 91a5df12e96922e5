//! The command line of `clang-offload-wrapper`, in which a flag describes all later inputs.

use std::env;
use std::path::{Path, PathBuf};

use fatlink_image_format::Release;
use fatlink_image_format::layout::{ImageFormat, target_strings};
use fatlink_offload_wrapper::{Compression, Host, Options, Placement};

use super::syntax::{Flag, Syntax, Value};
use crate::UsageError;

/// A variable, because the compiler driver has no way to pass a flag to the wrapper.
const PLACEMENT_VARIABLE: &str = "FATLINK_IMAGE_PLACEMENT";
const PLACEMENTS: [(&str, Option<Placement>); 4] = [
    ("auto", None),
    ("ordinary", Some(Placement::Ordinary)),
    ("large", Some(Placement::Large)),
    ("note", Some(Placement::Note)),
];

#[derive(Default)]
pub struct Flags {
    pub output: Option<PathBuf>,
    pub host: Option<String>,
    pub release: Option<Release>,
    pub batch: bool,
    pub no_registration: bool,
    pub descriptor_name: Option<String>,
    pub compress: bool,
    pub compression_level: Option<i32>,
    pub compression_threshold: Option<u64>,
    pub reads_earlier_modules: bool,
    pub verbose: bool,
    pub device_configs: Vec<PathBuf>,
    pub groups: Vec<Group>,
    next: Description,
    group_is_open: bool,
}

/// Inputs with no describing flag between them: tables, or an image and its manifest.
pub struct Group {
    pub description: Description,
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Default)]
pub struct Description {
    pub kind: Option<Kind>,
    pub target: String,
    pub format: ImageFormat,
    pub compile_options: String,
    pub link_options: String,
    pub symbols: Option<PathBuf>,
    pub properties: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Sycl,
    Other(&'static str),
}

const KINDS: [(&str, Kind); 5] = [
    ("sycl", Kind::Sycl),
    ("openmp", Kind::Other("openmp")),
    ("hip", Kind::Other("hip")),
    ("host", Kind::Other("host")),
    ("unknown", Kind::Other("unknown")),
];

const FORMATS: [(&str, ImageFormat); 4] = [
    ("none", ImageFormat::None),
    ("native", ImageFormat::Native),
    ("spirv", ImageFormat::SpirV),
    ("llvmbc", ImageFormat::LlvmBitcode),
];

pub fn placement() -> Result<Option<Placement>, UsageError> {
    let Some(name) = env::var_os(PLACEMENT_VARIABLE).filter(|name| !name.is_empty()) else {
        return Ok(None);
    };
    let explain =
        |cause| UsageError(format!("bad value {name:?} in {PLACEMENT_VARIABLE}: {cause}"));
    Value(&name).choice(&PLACEMENTS).map_err(explain)
}

impl Flags {
    /// The error says why only the stock tool can do this run.
    pub fn host(&self) -> Result<Host, String> {
        if self.reads_earlier_modules {
            return Err("-sym-prop-bc-files reads the stock tool's own modules".into());
        }
        for description in self.groups.iter().map(|group| &group.description) {
            let target = &description.target;
            if let Some(Kind::Other(kind)) = description.kind {
                return Err(format!("-kind={kind} is not SYCL"));
            } else if target == target_strings::NATIVE_CPU {
                return Err(format!("-target={target} holds host functions, not images"));
            } else if target.contains("fpga") {
                return Err(format!("later steps for -target={target} read the module back"));
            }
        }
        let Some(triple) = &self.host else { return Ok(Host::default()) };
        Host::from_triple(triple).ok_or(format!("-host={triple} is not x86-64 or AArch64 with ELF"))
    }

    pub fn options(&self, host: Host, placement: Option<Placement>, output: &Path) -> Options {
        // The output's disk must have room anyway, and the temporary folder may be in memory.
        let is_stream =
            output == "-" || output.metadata().is_ok_and(|existing| !existing.is_file());
        let folder =
            if is_stream { fatlink_files::temporary_folder() } else { output.with_file_name(".") };
        let defaults = Compression::new(folder);
        let compression = Compression {
            level: self.compression_level.unwrap_or(defaults.level),
            threshold: self.compression_threshold.unwrap_or(defaults.threshold),
            ..defaults
        };
        Options {
            host,
            release: self.release.unwrap_or_default(),
            compression: self.compress.then_some(compression),
            placement,
            register: !self.no_registration,
            descriptor_name: self.descriptor_name.clone(),
        }
    }

    fn describe(&mut self) -> &mut Description {
        self.group_is_open = false;
        &mut self.next
    }

    fn add_input(&mut self, file: PathBuf) {
        match self.groups.last_mut() {
            Some(group) if self.group_is_open => group.files.push(file),
            _ => self.groups.push(Group { description: self.next.clone(), files: vec![file] }),
        }
        self.group_is_open = true;
    }
}

/// An empty value withdraws the file that an earlier flag named.
fn path_or_none(value: Value) -> Result<Option<PathBuf>, String> {
    Ok(value.path().ok())
}

pub const SYNTAX: Syntax<Flags> = Syntax {
    command: "fatlink wrap",
    usage: "-o OUTPUT -kind=sycl -target=TARGET [FLAG...] INPUT... [-target=TARGET INPUT...]",
    about: "Wrap device images for the host; takes the flags of clang-offload-wrapper.\n\
            -kind, -target, -format, -compile-opts, -link-opts, -entries and -properties\n\
            describe all later inputs, until they are given again.",
    input: Flags::add_input,
    flags: &[
        Flag::value("o", "FILE", "An ELF object if FILE ends in .o, else LLVM IR", |f, v| {
            v.path().map(|path| f.output = Some(path))
        }),
        Flag::value("host", "TRIPLE", "The host; by default this machine", |f, v| {
            v.text().map(|text| f.host = (!text.is_empty()).then(|| text.to_owned()))
        }),
        Flag::value(
            "dpcpp-release",
            "RELEASE",
            "The runtime to write for, such as 2026.2",
            |f, v| {
                let release =
                    v.text()?.parse::<Release>().map_err(|error| format!("that is {error}"));
                release.map(|release| f.release = Some(release))
            },
        ),
        Flag::switch("batch", "Inputs are file tables, not images", |f, on| f.batch = on),
        Flag::choice("kind", "KIND", "sycl; others go to the stock tool", |f, v| {
            v.choice(&KINDS).map(|kind| f.describe().kind = Some(kind))
        }),
        Flag::value(
            "target",
            "TARGET",
            "Such as spir64, intel_gpu_pvc or nvidia_gpu_sm_86",
            |f, v| v.text().map(|text| f.describe().target = text.into()),
        ),
        Flag::choice("format", "FORMAT", "none (default), native, spirv or llvmbc", |f, v| {
            v.choice(&FORMATS).map(|format| f.describe().format = format)
        }),
        Flag::value("compile-opts", "TEXT", "For the runtime's compiler", |f, v| {
            v.text().map(|text| f.describe().compile_options = text.into())
        }),
        Flag::value("link-opts", "TEXT", "For the runtime's linker", |f, v| {
            v.text().map(|text| f.describe().link_options = text.into())
        }),
        Flag::value("entries", "FILE", "The image's kernels, one on each line", |f, v| {
            path_or_none(v).map(|path| f.describe().symbols = path)
        }),
        Flag::value("properties", "FILE", "The image's property sets", |f, v| {
            path_or_none(v).map(|path| f.describe().properties = path)
        }),
        Flag::switch("offload-compress", "Compress images with zstd", |f, on| f.compress = on),
        Flag::value("offload-compression-level", "N", "Default 10", |f, v| {
            v.number().map(|level| f.compression_level = Some(level))
        }),
        Flag::value(
            "offload-compression-threshold",
            "BYTES",
            "Skip smaller images; default 512",
            |f, v| v.number().map(|bytes| f.compression_threshold = Some(bytes)),
        ),
        Flag::switch("emit-reg-funcs", "With =0, do not register images at start-up", |f, on| {
            f.no_registration = !on;
        }),
        Flag::value(
            "desc-name",
            "NAME",
            "Export the descriptor as .sycl_offloading.NAME",
            |f, v| v.text().map(|text| f.descriptor_name = Some(text.into())),
        ),
        Flag::value("sym-prop-bc-files", "FILE", "Goes to the stock tool", |f, v| {
            path_or_none(v).map(|path| f.reads_earlier_modules = path.is_some())
        }),
        Flag::value("device-config-file", "FILE", "Add to the table of targets", |f, v| {
            v.path().map(|path| f.device_configs.push(path))
        }),
        Flag::switch("v", "List the images", |f, on| f.verbose = on),
    ],
};
