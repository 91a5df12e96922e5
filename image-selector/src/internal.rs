//! For fatlink's own binary and C libraries. Not part of the public interface: anything here may
//! change in any release.

use std::ffi::c_void;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use fatlink_device_config::{self as config, DeviceConfig};
use fatlink_image_format as format;

use crate::catalog::{Code, Constants, Image, Label, Library, identify};
use crate::choose::{self, Choice};
pub use crate::choose::{Outcome, Rules, Usability, UsedCode, Verdict, Verdicts};
use crate::device::Device;
pub use crate::device::shared_table;
use crate::drivers;
use crate::error::{Error, Result};
pub use crate::interpose::{Filtered, filter_descriptor};
pub use crate::process::{Registration, next_definition};
pub use crate::selector::given_or_default;
use crate::selector::{Coverage, Selector};

/// What [`verdicts`] needs of one file's images.
pub struct Summary(Arc<Library>);

impl Summary {
    /// Reads each image's code now, and keeps none of it.
    pub fn of(name: &Path, images: &[format::Image], table: &Arc<DeviceConfig>) -> Self {
        Self(Library::summarize(name, images, table))
    }

    /// Keeps a program, library, object or archive, and reads only the code that decides a verdict.
    pub fn of_host_file(
        name: &Path,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
        table: &Arc<DeviceConfig>,
    ) -> Result<Self> {
        Library::read(name, Box::new(bytes), table).map(Self)
    }

    pub fn usability(&self, image: usize, device: &Device) -> Usability {
        choose::usability(&Image::new(&self.0, image as u32), device.description())
    }

    pub fn kernels(&self) -> impl Iterator<Item = &str> {
        self.0.kernels.iter().map(|(name, _)| name)
    }
}

/// The verdict on each kernel of `files[file]`. Imports come from all the files.
pub fn verdicts<'a>(
    files: &'a [Summary],
    file: usize,
    device: &Device,
    rules: Rules,
) -> Verdicts<'a> {
    let libraries: Vec<_> = files.iter().map(|file| Arc::clone(&file.0)).collect();
    choose::verdicts(&libraries, &files[file].0, device, rules)
}

/// `counts` are in the order of [`Outcome`].
pub fn coverage(device: &Device, counts: [usize; 4], jit_bytes: u64) -> Coverage {
    Coverage::from_counts(device, counts, jit_bytes)
}

fn named<T>(image: &format::Image, table: &DeviceConfig, name: impl Fn(&Label, &[Code]) -> T) -> T {
    let label = Label::of(image, table);
    let codes = label.is_vague().then(|| identify(image, &label, table, false).ok()?).flatten();
    name(&label, codes.as_ref().map_or(&[], |members| &members.codes))
}

/// The canonical target name, from the properties or else from the content. An image for several
/// GPUs gets its family's name. Empty if nothing tells.
pub fn target_name(image: &format::Image, table: &DeviceConfig) -> String {
    named(image, table, |label, codes| label.target(codes, table))
}

/// As [`target_name`], with each GPU of an image that has several.
pub fn target_names(image: &format::Image, table: &DeviceConfig) -> Vec<String> {
    named(image, table, |label, codes| label.targets(codes, table))
}

/// As [`Device::named`], from the caller's table.
pub fn device(name: &str, table: &DeviceConfig) -> Result<Device> {
    Device::from_table(name, table)
}

pub fn unknown_target(error: config::UnknownTarget) -> Error {
    Error::invalid(error)
}

/// As [`Device::probe`], from the caller's table.
pub fn probe(table: &DeviceConfig) -> Result<Vec<Device>> {
    drivers::probe(table)
}

pub fn table_entry(device: &Device) -> &config::Device {
    &device.description().entry
}

/// As [`Selector::select_all`], with each answer in its place.
pub fn select_each(
    selector: &Selector,
    kernels: &[&str],
    devices: &[Device],
    constants: Option<&Constants>,
) -> Vec<Result<Choice>> {
    selector.select_each(kernels, devices, constants)
}

pub fn choice_into_raw(choice: Choice) -> NonNull<c_void> {
    NonNull::new(Arc::into_raw(choice.0).cast_mut().cast()).expect("an allocation is never at 0")
}

/// # Safety
/// `raw` came from [`choice_into_raw`], and the caller owns that count.
pub unsafe fn choice_from_raw(raw: NonNull<c_void>) -> Choice {
    // SAFETY: passed on to the caller.
    Choice(unsafe { Arc::from_raw(raw.as_ptr().cast_const().cast()) })
}
