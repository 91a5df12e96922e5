//! Whether a device gets an image's code.

use fatlink_device_config::{Architecture, Device, DeviceConfig, Family, Unmet};
use fatlink_image_format::{AspectId, PropertySets, PropertyValue, Requirements, names};
use fatlink_post_link::ArgumentLimits;

use super::Allowances;

#[derive(Clone, Copy)]
pub struct Judge<'c> {
    config: &'c DeviceConfig,
    pub device: &'c Device,
    is_stated: bool,
    allowances: Allowances,
}

/// What a device lacks for one image.
#[derive(Clone, Debug, Default)]
pub struct Ruling {
    /// If there is any, the device goes without the code.
    pub unmet: Vec<Unmet>,
    /// What it lacks too, unless the user's emulation or higher limit holds when the program runs.
    pub waived: Vec<Unmet>,
    /// What it lacks for only some kernels of the image.
    pub at_launch: Vec<Unmet>,
}

impl Ruling {
    pub fn keeps_code(&self) -> bool {
        self.unmet.is_empty()
    }
}

impl<'c> Judge<'c> {
    /// For a target that the user or the driver asked for.
    pub fn stated(config: &'c DeviceConfig, device: &'c Device) -> Self {
        Self { is_stated: true, ..Self::implied(config, device) }
    }

    /// For a target that follows from the module or from a back end's options. The stock runtime
    /// is told nothing of it.
    pub fn implied(config: &'c DeviceConfig, device: &'c Device) -> Self {
        Self { config, device, is_stated: false, allowances: Allowances::default() }
    }

    pub fn unstated(self) -> Self {
        Self { is_stated: false, ..self }
    }

    pub fn allowing(self, allowances: Allowances) -> Self {
        if self.device.family() == Family::IntelGpu { Self { allowances, ..self } } else { self }
    }

    pub fn rule(self, needs: &Requirements) -> Ruling {
        let is_waived = |unmet: &Unmet| match *unmet {
            Unmet::Aspect(AspectId::FP64) => self.allowances.emulates_fp64,
            Unmet::ArgumentBytes { required, .. } => {
                Some(required) <= self.allowances.argument_bytes
            }
            _ => false,
        };
        let verdict = self.config.evaluate_image(self.device, needs);
        let (waived, mut unmet): (_, Vec<_>) = verdict.unmet().iter().cloned().partition(is_waived);
        for unmet in &mut unmet {
            if let Unmet::ArgumentBytes { limit, .. } = unmet {
                *limit = self.raised(*limit);
            }
        }
        Ruling { unmet, waived, at_launch: self.device.unmet_at_launch(needs) }
    }

    /// Adds the target's name to an image's properties, and marks a placeholder.
    pub fn label(self, properties: &mut PropertySets, is_placeholder: bool) {
        let name = PropertyValue::bytes(self.device.name.as_str());
        // The bfloat16 libraries have no requirements, and serve every target.
        if self.is_stated && properties.set(names::DEVICE_REQUIREMENTS).is_some() {
            self.config.restrict_to(self.device, properties);
        }
        properties.insert(names::IMAGE_FACTS, names::TARGET, name);
        if is_placeholder {
            properties.insert(names::IMAGE_FACTS, names::PLACEHOLDER, PropertyValue::U32(1));
        }
    }

    fn raised(self, limit: u32) -> u32 {
        limit.max(self.allowances.argument_bytes.unwrap_or(0))
    }
}

/// The limits that a split has to keep apart, for images that each of `judges` will rule on.
/// `None` is a device of which nothing is known.
pub fn argument_limits<'c>(judges: impl IntoIterator<Item = Option<Judge<'c>>>) -> ArgumentLimits {
    let judges = Vec::from_iter(judges);
    let certain = |judge: &Judge| Some(judge.raised(judge.device.max_argument_bytes?));
    let usual = |judge: &Judge| match judge.device.architecture {
        // The GPU is named only later, on the back end's command line.
        Architecture::Generic(Family::IntelGpu) => {
            judge.config.smallest_argument_limit(Family::IntelGpu)
        }
        _ => judge.device.max_argument_bytes,
    };
    // A kernel that is kept on the user's word stays apart too, in case it does not run after all.
    let both = |judge: &Judge| usual(judge).map(|limit| [limit, judge.raised(limit)]);
    let mut each: Vec<_> = judges.iter().flatten().filter_map(both).flatten().collect();
    each.sort_unstable();
    each.dedup();
    let all: Option<Vec<_>> = judges.iter().map(|judge| certain(judge.as_ref()?)).collect();
    ArgumentLimits { each, all: all.into_iter().flatten().max() }
}

/// What all of `judges` refuse, of the aspects that code may need by its types. None where a fallback
/// could run such code after all, since it could not call the functions of a native image.
pub fn absent_aspects(judges: &[Option<Judge>], has_fallback: bool) -> Vec<AspectId> {
    let is_absent = |&aspect: &AspectId| {
        let needs = Requirements { aspects: vec![aspect], ..Requirements::default() };
        judges.iter().all(|judge| judge.is_some_and(|judge| !judge.rule(&needs).keeps_code()))
    };
    let aspects = [AspectId::FP16, AspectId::FP64, AspectId::ATOMIC64];
    if has_fallback { Vec::new() } else { aspects.into_iter().filter(is_absent).collect() }
}
