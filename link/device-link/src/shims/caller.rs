//! What the command line of the calling compiler tells that the driver does not pass on.

use std::ffi::OsString;
use std::path::Path;
use std::sync::OnceLock;

use fatlink_back_ends::stock;
use fatlink_device_config::{Device, DeviceConfig, Family, Triple};
use fatlink_post_link::ModuleSummary;

use crate::driver::{Job, asks_for_jit};
use crate::flags::syntax;
use crate::input;
use crate::left_out::{Allowances, LinkFindings};
use crate::resolve::is_kernel;

/// Empty if no compiler started this process. It is read when it is first asked.
#[derive(Default)]
pub struct Caller(OnceLock<Job>);

impl Caller {
    fn command(&self) -> &Job {
        self.0.get_or_init(|| {
            let words = stock::calling_arguments().unwrap_or_default();
            Job {
                program: "".into(),
                arguments: syntax::expand_response_files(&words).unwrap_or(words),
            }
        })
    }

    /// By the options that `ocloc` will get for `device`.
    pub fn allowances(&self, config: &DeviceConfig, device: &Device) -> Allowances {
        if device.family() != Family::IntelGpu {
            return Allowances::default();
        }
        let is_for_another = |flag: &OsString| {
            let target = flag.to_str().and_then(|flag| flag.strip_prefix("-Xsycl-target-backend="));
            let other = target.and_then(|target| config.find(target));
            other.is_some_and(|other| {
                other.name != device.name && other.name != device.runtime_target()
            })
        };
        let pairs = self.command().arguments.windows(2).filter(|pair| !is_for_another(&pair[0]));
        Allowances::new(pairs.filter_map(|pair| pair[1].to_str()))
    }

    pub fn is_compiler(&self) -> bool {
        !self.command().arguments.is_empty()
    }

    /// The names in `-fsycl-targets`.
    pub fn targets(&self) -> impl Iterator<Item = &str> {
        let lists = self.command().values("-fsycl-targets=").filter_map(|list| list.to_str());
        lists.flat_map(|list| list.split(','))
    }

    /// Whether `spir64` is among them.
    pub fn has_fallback(&self) -> bool {
        self.targets().any(|name| Triple::parse(name).is_spir64())
    }

    pub fn makes_library(&self) -> bool {
        self.command().has("-shared")
    }

    pub fn is_strict(&self) -> bool {
        let passes_strict = |pair: &[OsString]| {
            let mut words = pair[1].to_str().unwrap_or_default().split(' ');
            pair[0].as_encoded_bytes().starts_with(b"-Xdevice-post-link")
                && words.any(|word| word.trim_start_matches('-') == "strict")
        };
        self.command().arguments.windows(2).any(passes_strict)
    }

    /// For a target that got no kernel at all: reports those that the link's objects have.
    pub fn report_absent(&self, target: &str, is_jit: bool, report: &mut LinkFindings) {
        let command = self.command();
        // The driver then splits each object by itself.
        if command.has("-fno-sycl-rdc")
            || command.has("-fno-gpu-rdc")
            || is_jit && !asks_for_jit(command)
        {
            return;
        }
        let files =
            command.arguments.iter().map(Path::new).filter(|&path| Some(path) != command.output());
        let files = files.filter(|path| {
            path.extension().is_some_and(|extension| extension == "o") && path.is_file()
        });
        for object in files.flat_map(input::read).flatten() {
            let summaries: Vec<_> =
                object.parts.iter().flat_map(|part| ModuleSummary::of(&part.code)).collect();
            let kernels = summaries
                .iter()
                .flat_map(|summary| &summary.defines)
                .filter(|symbol| is_kernel(symbol));
            report.add_absent(target, &object.name, kernels.map(|kernel| kernel.name.as_str()));
        }
    }
}
