//! What will become of a file's or a process's kernels on a device, for a program to tell its user.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use fatlink_catalog::{
    Catalog, Counts, Error, ErrorKind, Library, Purpose, Result, printable, shared_table,
};
use fatlink_device_config::Family;
use fatlink_report::coverage::sentence;

use super::source::LibrarySet;
use crate::device::Device;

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
    counts: Counts,
    for_others: usize,
    jit_bytes: u64,
    is_partial: bool,
}

impl Coverage {
    /// Of a binary, a folder or a wheel, which is never loaded or run. With no `device`, it is for
    /// this machine's first GPU, or else for its first device.
    pub fn of_file(path: impl AsRef<Path>, device: Option<&Device>) -> Result<Self> {
        let path = path.as_ref();
        let libraries = Library::all_at(path, shared_table()?)?;
        if libraries.iter().all(|library| library.stored().is_empty())
            && libraries.iter().any(|library| !library.host.unlinked.is_empty())
        {
            let message = format!("{} holds device code that was never linked", path.display());
            return Err(Error::new(ErrorKind::BadInput, message));
        }
        Ok(Self::of(libraries, &given_or_default(device)?))
    }

    /// Of this program and the libraries that it has loaded. `device` is as in [`Self::of_file`].
    pub fn of_process(device: Option<&Device>) -> Result<Self> {
        let device = given_or_default(device)?;
        Ok(LibrarySet::process(Purpose::Running, shared_table()?).with(|snapshot| {
            let coverage = Self::of(snapshot.libraries.clone(), &device);
            Self { is_partial: coverage.is_partial || !snapshot.notes.is_empty(), ..coverage }
        }))
    }

    fn of(libraries: Vec<Arc<Library>>, device: &Device) -> Self {
        let catalog = Catalog::new(libraries);
        let verdicts = catalog.outcomes(device.facts(), None);
        Self {
            device: printable(device.name()),
            counts: verdicts.counts(),
            for_others: verdicts.for_others(),
            jit_bytes: verdicts.jit_bytes(),
            is_partial: catalog.libraries().iter().any(|library| !library.host.unread.is_empty()),
        }
    }

    /// The name of the device.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// The sum of the four counts.
    pub fn kernels(&self) -> usize {
        self.counts.total()
    }

    /// The kernels that have machine code for the device.
    pub fn native(&self) -> usize {
        self.counts.native
    }

    /// The kernels that the driver compiles when they are first used.
    pub fn jit(&self) -> usize {
        self.counts.jit
    }

    /// The kernels that need something that the device lacks.
    pub fn unsupported(&self) -> usize {
        self.counts.unsupported
    }

    /// The kernels that have no code that the device could load.
    pub fn no_image(&self) -> usize {
        self.counts.no_image
    }

    /// The SPIR-V or PTX that the driver compiles if every kernel is used.
    pub fn jit_bytes(&self) -> u64 {
        self.jit_bytes
    }
}

/// `device`, or else this machine's first GPU, or else its first device.
fn given_or_default(device: Option<&Device>) -> Result<Device> {
    if let Some(device) = device {
        return Ok(device.clone());
    }
    let mut devices = Device::probe()?;
    let is_gpu = |device: &Device| {
        matches!(device.description().entry.family(), Family::IntelGpu | Family::Nvidia)
    };
    Ok(devices.swap_remove(devices.iter().position(is_gpu).unwrap_or(0)))
}

impl fmt::Display for Coverage {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&sentence(
            &self.device,
            self.counts,
            self.for_others,
            self.jit_bytes,
            self.is_partial,
        ))
    }
}
