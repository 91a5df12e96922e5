//! Whether the kernels of an image that loads can each be launched.

use fatlink_device_config::{Support, Unmet};
use fatlink_image_format::Requirements;

use super::assess::Loadable;
use crate::device::Description;
use crate::library::Form;

#[derive(Default)]
pub struct Launches<'a> {
    /// What stops the driver from building the image at all.
    pub unmet_by_all: Vec<Unmet>,
    pub unmet_by_kernel: Vec<(&'a str, Vec<Unmet>)>,
    /// Whether the device is known to meet the needs of every other kernel.
    pub is_certain: bool,
}

/// `None` where the image's own requirements are all that is known, or all that there is.
pub fn launches<'a>(loadable: &'a Loadable, device: &Description) -> Option<Launches<'a>> {
    let own_needs = loadable.image.members().as_ref().ok()?.as_ref()?.own_needs.as_ref()?;
    if own_needs.is_empty() {
        return None;
    }
    let shared = Requirements {
        other_work_group_sizes: Vec::new(),
        ..loadable.image.facts().requirements.clone()
    };
    let mut launches = Launches {
        is_certain: device.entry.evaluate(&shared) == Support::Yes,
        ..Launches::default()
    };
    for (kernel, needs) in own_needs {
        // Machine code has been built with its sub-group size.
        let sub_group_size =
            if loadable.code.form() == Form::Native { None } else { needs.sub_group_size };
        match device.entry.evaluate(&Requirements { sub_group_size, ..needs.clone() }) {
            Support::Yes => {}
            Support::Unknown => launches.is_certain = false,
            Support::No(unmet)
                if unmet.iter().any(|need| matches!(need, Unmet::SubGroupSize { .. })) =>
            {
                launches.unmet_by_all = unmet;
            }
            Support::No(unmet) => launches.unmet_by_kernel.push((kernel, unmet)),
        }
    }
    Some(launches)
}
