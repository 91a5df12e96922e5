//! What precompiling did, as values, text and JSON.

use std::fmt::{self, Write};
use std::path::PathBuf;

use fatlink_catalog::Device;
use fatlink_image_format::words::{bytes, count, escape, short_name};
use serde::{Serialize, Serializer};

use super::builds::Builds;

#[derive(Clone, Debug, Default, Serialize)]
pub struct Precompiled {
    /// `None` in a dry run.
    #[serde(serialize_with = "lossy")]
    pub output: Option<PathBuf>,
    pub size_before: u64,
    /// `None` in a dry run.
    pub size_after: Option<u64>,
    /// The distinct back-end runs, whether or not the cache had them.
    pub builds: usize,
    /// The SPIR-V and PTX that those are given.
    pub build_bytes: u64,
    pub devices: Vec<DeviceTally>,
    pub warnings: Vec<String>,
}

/// Counts of kernels. One that several files hold counts in each.
#[derive(Clone, Debug, Default, Serialize)]
pub struct DeviceTally {
    pub device: String,
    pub precompiled: usize,
    /// Of those, the ones whose image has specialization constants.
    pub with_constants: usize,
    pub native_before: usize,
    pub cannot_run: usize,
    pub jit: Vec<StillJit>,
}

#[derive(Clone, Debug, Serialize)]
pub struct StillJit {
    pub reason: Obstacle,
    pub kernels: usize,
    /// The mangled name of one of them.
    pub example: String,
    /// What the back end said of that one.
    pub message: Option<String>,
}

/// Why kernels are left to the driver's compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Obstacle {
    ImageScope,
    VirtualFunctions,
    Sanitizer,
    Imports,
    OtherNativeCode,
    UnnamedGpu,
    UnknownContainer,
    RelocatableCode,
    NoRecord,
    BackEndFailed,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::ImageScope => {
                "the image has a pipe or a device global of image scope, which the runtime allows in one image only"
            }
            Self::VirtualFunctions => "any loaded library may add virtual functions to the image",
            Self::Sanitizer => "the image is built for a sanitizer",
            Self::Imports => "the image needs functions that only the runtime can link to it",
            Self::OtherNativeCode => "the runtime could not tell new native code from that which is there",
            Self::UnnamedGpu => {
                "the file's runtime may not tell this GPU from other vendors', which would fail on its code; see --unrestricted and --dpcpp-release"
            }
            Self::UnknownContainer => "the code is in a container that cannot take more",
            Self::RelocatableCode => "the code was built with -rdc, and needs a device link",
            Self::NoRecord => "only the file's own host code knows where the fatbin is",
            Self::BackEndFailed => "the back end failed",
        })
    }
}

fn lossy<S: Serializer>(path: &Option<PathBuf>, serializer: S) -> Result<S::Ok, S::Error> {
    path.as_ref().map(|path| path.to_string_lossy()).serialize(serializer)
}

impl DeviceTally {
    /// Those that run.
    pub fn kernels(&self) -> usize {
        self.precompiled
            + self.native_before
            + self.jit.iter().map(|own| own.kernels).sum::<usize>()
    }

    pub(super) fn leave(&mut self, left: StillJit) {
        match self.jit.iter_mut().find(|known| known.reason == left.reason) {
            Some(known) => known.kernels += left.kernels,
            None => self.jit.push(left),
        }
    }
}

impl Precompiled {
    pub(super) fn of_devices(devices: &[Device]) -> Self {
        let tally =
            |device: &Device| DeviceTally { device: device.target().into(), ..Default::default() };
        Self { devices: devices.iter().map(tally).collect(), ..Self::default() }
    }

    pub(super) fn new(devices: &[Device], builds: &Builds, warnings: Vec<String>) -> Self {
        let (builds, build_bytes) = builds.amount();
        Self { builds, build_bytes, warnings, ..Self::of_devices(devices) }
    }

    /// Adds the counts and warnings of one file.
    pub(super) fn add(&mut self, file: &Self) {
        for (all, own) in self.devices.iter_mut().zip(&file.devices) {
            all.precompiled += own.precompiled;
            all.with_constants += own.with_constants;
            all.native_before += own.native_before;
            all.cannot_run += own.cannot_run;
            own.jit.iter().for_each(|left| all.leave(left.clone()));
        }
        self.warn(file.warnings.clone());
    }

    pub(super) fn warn(&mut self, mut warnings: Vec<String>) {
        warnings.retain(|warning| !self.warnings.contains(warning));
        self.warnings.extend(warnings);
    }

    /// Without the warnings.
    pub fn to_text(&self) -> String {
        let mut text = String::new();
        for tally in &self.devices {
            let done = if self.output.is_some() { "precompiled" } else { "to precompile" };
            let (device, kernels) = (escape(&tally.device), count(tally.precompiled, "kernel"));
            let _ = write!(text, "{device}: {kernels} {done}");
            let others =
                [(tally.native_before, "native already"), (tally.cannot_run, "that it cannot run")];
            for (kernels, what) in others.into_iter().filter(|(kernels, _)| *kernels > 0) {
                let _ = write!(text, ", {kernels} {what}");
            }
            text.push('\n');
            if tally.with_constants > 0 {
                let kernels = count(tally.with_constants, "kernel");
                let _ = writeln!(
                    text,
                    "  For {kernels} with specialization constants, a launch that takes a kernel_handler is still compiled at run time"
                );
            }
            for StillJit { reason, kernels, example, message } in &tally.jit {
                let (kernels, example) = (count(*kernels, "kernel"), short_name(example));
                let _ = writeln!(
                    text,
                    "  Still compiled at run time: {kernels}, such as {example}, because {reason}"
                );
                for line in message.iter().flat_map(|message| message.lines()) {
                    let _ = writeln!(text, "    {}", escape(line));
                }
            }
        }
        let last = match self.output.as_ref().zip(self.size_after) {
            Some((path, size)) => {
                let path = escape(&path.to_string_lossy());
                format!("{path}: {}, from {}", bytes(size), bytes(self.size_before))
            }
            None => format!(
                "Nothing was written. It would take {}, on {} of code",
                count(self.builds, "back-end run"),
                bytes(self.build_bytes)
            ),
        };
        text + &last + "\n"
    }
}
