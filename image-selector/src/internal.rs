//! For fatlink's own binary and C libraries. Not part of the public interface: anything here may
//! change in any release.

use std::ffi::c_void;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use fatlink_device_config::{self as config, DeviceConfig};
use fatlink_image_format as format;

use crate::code::{Code, Label};
use crate::explain::Question;
pub use crate::interpose::{Filtered, filter_descriptor};
use crate::library::Library;
pub use crate::runtime_link::{Registration, next_definition};
use crate::source::Source;
use crate::{Choice, Constants, Device, Fallback, Result, Selector, image, probe};

fn named<T>(image: &format::Image, table: &DeviceConfig, name: impl Fn(&Label, &[Code]) -> T) -> T {
    let label = Label::of(image, table);
    let codes = label.is_vague().then(|| image::identify(image, &label, table).ok()?);
    name(&label, &codes.flatten().unwrap_or_default())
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

/// A selector over several files, which heeds no environment variable. Narrow it to one of them
/// with [`Selector::library`].
pub fn selector<'a, B: AsRef<[u8]> + Send + Sync + 'static>(
    files: impl IntoIterator<Item = (&'a Path, B)>,
    table: &Arc<DeviceConfig>,
) -> Result<Selector> {
    let libraries =
        files.into_iter().map(|(path, bytes)| Library::read(path, Box::new(bytes), table));
    Ok(Selector::new(Source::of(libraries.collect::<Result<_>>()?), Fallback::Allow))
}

/// As [`Device::named`], from the caller's table.
pub fn device(name: &str, table: &DeviceConfig) -> Result<Device> {
    Device::from_table(name, table)
}

/// As [`Device::probe`], from the caller's table.
pub fn probe(table: &DeviceConfig) -> Result<Vec<Device>> {
    probe::all(table)
}

pub fn table_entry(device: &Device) -> &config::Device {
    &device.description().entry
}

/// As [`Selector::select`], with the reason for the choice.
pub fn explain(
    selector: &Selector,
    kernel: &str,
    device: &Device,
    constants: Option<&Constants>,
) -> Result<(Choice, String)> {
    let question = Question::new(Some(kernel), device, constants);
    selector.with_plan(question, |plan, setting| {
        let (_, choice) = selector.choose(plan, setting, question)?;
        Ok((choice.clone(), question.reason(plan, choice)))
    })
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
