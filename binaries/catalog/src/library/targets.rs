//! The canonical names of an image's targets, for those who have no library.

use fatlink_device_config::DeviceConfig;
use fatlink_image_format as format;

use super::code::{Code, Label};
use super::facts::identify;

fn named<T>(image: &format::Image, table: &DeviceConfig, name: impl Fn(&Label, &[Code]) -> T) -> T {
    let label = Label::of(image, table);
    // A placeholder's code is for no target.
    let codes = if label.is_vague() && image.is_sycl() && !image.is_placeholder() {
        identify(image, &label, table, false).ok().flatten()
    } else {
        None
    };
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
