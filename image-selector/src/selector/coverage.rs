//! What will become of a file's or a process's kernels on a device, for a program to tell its user.

use std::fmt;
use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use fatlink_device_config::Family;
use fatlink_image_format::{Binary, words};
use rustc_hash::{FxHashMap, FxHashSet};

use super::source::Source;
use crate::catalog::Library;
use crate::choose::{Outcome, Rules, outcomes};
use crate::device::{Device, shared_table};
use crate::error::{Error, ErrorKind, Result, printable};

/// From this much code on, the sentence warns of minutes and not seconds.
const MINUTES_OF_COMPILING: u64 = 1 << 20;

/// How many kernels run natively on a device, are compiled at run time, or cannot run. It displays
/// as one sentence for an end user.
///
/// The rules are those of `fatlink check`: the SYCL runtime's for a file that links it, and this
/// library's for any other. A kernel that several libraries have counts once, at its worst.
///
/// ```no_run
/// let coverage = fatlink_image_selector::Coverage::of_process(None)?;
/// if coverage.native() < coverage.kernels() {
///     eprintln!("{coverage}");
/// }
/// # Ok::<(), fatlink_image_selector::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Coverage {
    device: String,
    /// By [`Outcome`].
    counts: [usize; 4],
    jit_bytes: u64,
    is_partial: bool,
}

impl Coverage {
    /// Of a program, library, object or archive, which is never loaded or run. With no `device`, it
    /// is for this machine's first GPU, or else for its first device.
    pub fn of_file(path: impl AsRef<Path>, device: Option<&Device>) -> Result<Self> {
        let path = path.as_ref();
        let library = Library::map(path, File::open(path), shared_table()?)?;
        if library.stored().is_empty() && library.binary().is_some_and(|it| !it.unlinked.is_empty())
        {
            let message = format!("{} holds device code that was never linked", path.display());
            return Err(Error::new(ErrorKind::BadInput, message));
        }
        Ok(Self::of(&[library], &given_or_default(device)?))
    }

    /// Of this program and the libraries that it has loaded. `device` is as in [`Self::of_file`].
    pub fn of_process(device: Option<&Device>) -> Result<Self> {
        let device = given_or_default(device)?;
        Ok(Source::process(shared_table()?).with(|snapshot| Self {
            is_partial: !snapshot.notes.is_empty(),
            ..Self::of(&snapshot.libraries, &device)
        }))
    }

    fn of(libraries: &[Arc<Library>], device: &Device) -> Self {
        libraries.iter().for_each(|library| library.trust_spirv_labels());
        let judge = |library| {
            let is_stock =
                Library::binary(Arc::as_ref(library)).is_some_and(Binary::links_sycl_runtime);
            let rules = if is_stock { Rules::Stock } else { Rules::Fatlink };
            outcomes(libraries, library, device, rules)
        };
        let all: Vec<_> = libraries.iter().map(judge).collect();
        let groups = all.iter().flat_map(|it| &it.groups);
        let each = groups.flat_map(|(names, outcome)| names.iter().map(|&name| (name, *outcome)));
        let (mut counts, mut worst) = ([0; 4], FxHashMap::default());
        for (name, outcome) in each {
            // Names can be long, and within one library each comes once.
            if libraries.len() == 1 {
                counts[outcome as usize] += 1;
            } else {
                worst.entry(name).and_modify(|it| *it = outcome.max(*it)).or_insert(outcome);
            }
        }
        worst.into_values().for_each(|outcome| counts[outcome as usize] += 1);
        let used = FxHashSet::from_iter(all.iter().flat_map(|it| &it.used));
        Self::from_counts(device, counts, used.iter().map(|it| it.jit_bytes).sum())
    }

    /// `counts` are in the order of [`Outcome`].
    pub(crate) fn from_counts(device: &Device, counts: [usize; 4], jit_bytes: u64) -> Self {
        Self { device: printable(device.name()), counts, jit_bytes, is_partial: false }
    }

    /// The name of the device.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// The sum of the four counts.
    pub fn kernels(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The kernels that have machine code for the device.
    pub fn native(&self) -> usize {
        self.counts[Outcome::Native as usize]
    }

    /// The kernels that the driver compiles when they are first used.
    pub fn jit(&self) -> usize {
        self.counts[Outcome::Jit as usize]
    }

    /// The kernels that need something that the device lacks.
    pub fn unsupported(&self) -> usize {
        self.counts[Outcome::Unsupported as usize]
    }

    /// The kernels that have no code that the device could load.
    pub fn no_image(&self) -> usize {
        self.counts[Outcome::NoImage as usize]
    }

    /// The SPIR-V or PTX that the driver compiles if every kernel is used.
    pub fn jit_bytes(&self) -> u64 {
        self.jit_bytes
    }
}

/// `device`, or else this machine's first GPU, or else its first device.
pub fn given_or_default(device: Option<&Device>) -> Result<Device> {
    device.cloned().map_or_else(
        || {
            let mut devices = Device::probe()?;
            let is_gpu = |it: &Device| {
                matches!(it.description().entry.family(), Family::IntelGpu | Family::Nvidia)
            };
            Ok(devices.swap_remove(devices.iter().position(is_gpu).unwrap_or(0)))
        },
        Ok,
    )
}

impl fmt::Display for Coverage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let (device, total) = (&self.device, self.kernels());
        let mut clauses = Vec::new();
        let mut say = |count: usize, one: &str, several: &str, rest: &str| {
            let subject = match (count, clauses.is_empty()) {
                (0, _) => return,
                (1, _) if total == 1 => "the one kernel".to_owned(),
                _ if count == total => format!("all {total} kernels"),
                (_, true) => format!("{count} of {total} kernels"),
                (_, false) => format!("{count} more"),
            };
            clauses.push(format!("{subject} {}{rest}", if count == 1 { one } else { several }));
        };
        let delay = if self.jit_bytes < MINUTES_OF_COMPILING { "seconds" } else { "minutes" };
        let size = words::bytes(self.jit_bytes);
        let compiled = format!(" compiled on first use ({size} of code, which can take {delay})");
        say(self.no_image(), "was", "were", " not built for this device and cannot run");
        say(self.unsupported(), "needs", "need", " features that this device lacks and cannot run");
        say(self.jit(), "will be", "will be", &compiled);
        if self.native() == total {
            say(total, "is", "are", " precompiled and ready to run");
        }
        if total == 0 {
            clauses.push("there is no SYCL kernel to run".to_owned());
        }
        if self.is_partial {
            clauses.push("some libraries could not be read".to_owned());
        }
        write!(out, "On {device}, {}.", clauses.join("; "))
    }
}
