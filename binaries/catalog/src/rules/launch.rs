//! Whether the kernels of an image that loads can each be launched.

use fatlink_device_config::{Support, Unmet};
use fatlink_image_format::Requirements;
use rustc_hash::FxHashMap;

use super::assess::Loadable;
use crate::device::Description;
use crate::library::Form;

#[derive(Debug, Default)]
pub struct Launches {
    /// What stops the driver from building the image at all.
    unmet_by_all: Option<Vec<Unmet>>,
    unmet_by_kernel: FxHashMap<String, Vec<Unmet>>,
    /// Whether the device is known to meet the needs of every other kernel.
    pub is_certain: bool,
}

impl Launches {
    /// `None` where the image's own requirements are all that is known, or all that there is.
    pub fn of(loadable: &Loadable, device: &Description) -> Option<Self> {
        let own_needs = loadable.image.members().as_ref().ok()?.as_ref()?.own_needs.as_ref()?;
        if own_needs.is_empty() {
            return None;
        }
        let shared = Requirements {
            other_work_group_sizes: Vec::new(),
            ..loadable.image.facts().requirements.clone()
        };
        let is_certain = device.entry.evaluate(&shared) == Support::Yes;
        let mut launches = Self { is_certain, ..Self::default() };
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
                    launches.unmet_by_all = Some(unmet);
                }
                Support::No(unmet) => _ = launches.unmet_by_kernel.insert(kernel.clone(), unmet),
            }
        }
        Some(launches)
    }

    /// What stops `kernel`, or with `None` every kernel of the image.
    pub fn unmet(&self, kernel: Option<&str>) -> Option<&Vec<Unmet>> {
        let own = kernel.and_then(|kernel| self.unmet_by_kernel.get(kernel));
        own.or(self.unmet_by_all.as_ref())
    }

    pub fn stops_any(&self) -> bool {
        self.unmet_by_all.is_some() || !self.unmet_by_kernel.is_empty()
    }
}
