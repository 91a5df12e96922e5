//! Holds an image's requirements against a device. Link time and run time both end up here.

use std::fmt::{self, Display};

use fatlink_image_format::{AspectId, Releases, Requirements};

use crate::matrix::{offers_matrix, offers_multiply_add};
use crate::{Architecture, Device, DeviceConfig, Family, IpVersion, Suffix};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Support {
    Yes,
    /// Nothing is known to be unmet, and something is not known to be met. The code is kept.
    Unknown,
    /// Every requirement that is known to be unmet; never empty.
    No(Vec<Unmet>),
}

impl Support {
    pub fn is_no(&self) -> bool {
        matches!(self, Self::No(_))
    }

    pub fn unmet(&self) -> &[Unmet] {
        match self {
            Self::No(unmet) => unmet,
            Self::Yes | Self::Unknown => &[],
        }
    }
}

/// Shown as a phrase that can follow "needs", such as `aspect fp64`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Unmet {
    Aspect(AspectId),
    /// `type,use,rows,cols`, as in the image's properties.
    Matrix(String),
    /// `A,B,C,D,M,K,N`, as in the image's properties.
    MatrixMultiplyAdd(String),
    /// The work-items in the whole group; `required` saturates.
    WorkGroupSize {
        required: u64,
        limit: u64,
    },
    /// `axis` 0 is x, which is SYCL's last dimension.
    WorkItemSize {
        axis: usize,
        required: u64,
        limit: u64,
    },
    SubGroupSize {
        required: u32,
        offered: Vec<u32>,
    },
    /// The device is none of these.
    FixedTargets(Vec<u32>),
    ArgumentBytes {
        required: u32,
        limit: u32,
    },
}

fn joined(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Unmet {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let plain = |shape: &str| {
            joined(shape.split(',').map(|field| field.trim_start_matches("matrix_type::")))
        };
        match self {
            Self::Aspect(aspect) => write!(out, "aspect {aspect}"),
            Self::Matrix(shape) => write!(out, "joint_matrix<{}>", plain(shape)),
            Self::MatrixMultiplyAdd(shape) => write!(out, "joint_matrix_mad<{}>", plain(shape)),
            Self::WorkGroupSize { required, limit } => {
                write!(out, "work-group size {required} (the limit is {limit})")
            }
            Self::WorkItemSize { axis, required, limit } => {
                let axis = ["x", "y", "z"].get(*axis).unwrap_or(&"?");
                write!(out, "work-group size {required} along {axis} (the limit is {limit})")
            }
            Self::SubGroupSize { required, offered } => {
                write!(out, "sub-group size {required} (the device has {})", joined(offered))
            }
            Self::FixedTargets(targets) => {
                let labels = targets.iter().map(|&number| match FixedTarget::from(number) {
                    FixedTarget::IntelGpu(version) => version.to_string(),
                    _ => Releases::ALL.aspect(number).to_string(),
                });
                write!(out, "one of the fixed targets {}", joined(labels))
            }
            Self::ArgumentBytes { required, limit } => {
                write!(out, "{required} bytes of kernel arguments (the limit is {limit})")
            }
        }
    }
}

/// What a number in `sycl_fixed_targets` names.
enum FixedTarget {
    /// The compiler writes each target as the aspect of that name, such as `cpu` or `gpu`.
    Aspect(AspectId),
    IntelGpu(IpVersion),
    Other,
}

impl From<u32> for FixedTarget {
    fn from(number: u32) -> Self {
        match (Releases::ALL.aspect(number), IpVersion(number)) {
            (aspect, _) if aspect.name().is_some() => Self::Aspect(aspect),
            (_, version) if version.architecture() > 0 => Self::IntelGpu(version),
            _ => Self::Other,
        }
    }
}

#[derive(Default)]
struct Tally {
    unmet: Vec<Unmet>,
    unknown: bool,
}

impl Tally {
    fn check(&mut self, met: Option<bool>, unmet: impl FnOnce() -> Unmet) {
        match met {
            Some(true) => {}
            Some(false) => self.unmet.push(unmet()),
            None => self.unknown = true,
        }
    }

    fn check_limit<T: Copy + Ord>(
        &mut self,
        required: T,
        limit: Option<T>,
        unmet: impl FnOnce(T, T) -> Unmet,
    ) {
        match limit {
            Some(limit) => self.check(Some(required <= limit), || unmet(required, limit)),
            None => self.unknown = true,
        }
    }
}

/// OpenCL's full profile promises this much, and no device in the table offers less.
const ARGUMENT_BYTES_ON_ANY_DEVICE: u32 = 1024;

impl Device {
    /// Whether this device meets `needs`. Unmet requirements come in the order in which the
    /// stock runtime checks them, so the first is the one that it would throw.
    pub fn evaluate(&self, needs: &Requirements) -> Support {
        let mut tally = Tally::default();
        for &aspect in &needs.aspects {
            tally.check(self.aspects.has(aspect), || Unmet::Aspect(aspect));
        }
        self.check_matrices(needs, &mut tally);
        self.check_work_group(&needs.work_group_size, &mut tally);
        self.check_sub_groups(needs.sub_group_size.as_slice(), needs, &mut tally);
        self.check_other_kernels(needs, &mut tally);
        if !needs.fixed_targets.is_empty() {
            let targets = &needs.fixed_targets;
            tally.check(self.is_one_of(targets), || Unmet::FixedTargets(targets.clone()));
        }
        if let Some(required) = needs.argument_bytes
            && (self.max_argument_bytes.is_some() || required > ARGUMENT_BYTES_ON_ANY_DEVICE)
        {
            tally.check_limit(required, self.max_argument_bytes, |required, limit| {
                Unmet::ArgumentBytes { required, limit }
            });
        }
        match tally {
            Tally { unmet, .. } if !unmet.is_empty() => Support::No(unmet),
            Tally { unknown: true, .. } => Support::Unknown,
            Tally { unknown: false, .. } => Support::Yes,
        }
    }

    fn check_sub_groups(&self, sizes: &[u32], needs: &Requirements, tally: &mut Tally) {
        if needs.esimd {
            return;
        }
        let offered = self.sub_group_sizes.as_ref();
        for &required in sizes {
            tally.check(offered.map(|sizes| sizes.contains(&required)), || Unmet::SubGroupSize {
                required,
                offered: offered.cloned().unwrap_or_default(),
            });
        }
    }

    /// Intel's back ends refuse a whole image over one kernel's sub-group size. Any other size
    /// that is unmet fails only the launches of its own kernel, so it is a no only if it leaves none.
    fn check_other_kernels(&self, needs: &Requirements, tally: &mut Tally) {
        if !self.builds_any_sub_group_size() {
            self.check_sub_groups(&needs.other_sub_group_sizes, needs, tally);
        }
        let is_unmet = |size: &[u64; 3]| {
            let mut own = Tally::default();
            self.check_work_group(size, &mut own);
            !own.unmet.is_empty()
        };
        if needs.other_work_group_sizes.iter().all(is_unmet) {
            needs.other_work_group_sizes.iter().for_each(|size| self.check_work_group(size, tally));
        }
        let at_launch = self.check_launches(needs);
        tally.unknown |= at_launch.unknown || !at_launch.unmet.is_empty();
    }

    fn builds_any_sub_group_size(&self) -> bool {
        matches!(self.family(), Family::Nvidia | Family::Amd)
    }

    fn check_launches(&self, needs: &Requirements) -> Tally {
        let mut tally = Tally::default();
        if self.builds_any_sub_group_size() {
            self.check_sub_groups(&needs.other_sub_group_sizes, needs, &mut tally);
        }
        needs
            .other_work_group_sizes
            .iter()
            .for_each(|size| self.check_work_group(size, &mut tally));
        tally
    }

    /// What fails the launches of some of an image's kernels, though the image itself loads.
    pub fn unmet_at_launch(&self, needs: &Requirements) -> Vec<Unmet> {
        self.check_launches(needs).unmet
    }

    fn check_matrices(&self, needs: &Requirements, tally: &mut Tally) {
        let offered = self.joint_matrix.as_deref();
        for shape in &needs.joint_matrix {
            let met = offered.and_then(|offered| offers_matrix(offered, shape));
            tally.check(met, || Unmet::Matrix(shape.clone()));
        }
        for shape in &needs.joint_matrix_mad {
            let met = offered.and_then(|offered| offers_multiply_add(offered, shape));
            tally.check(met, || Unmet::MatrixMultiplyAdd(shape.clone()));
        }
    }

    fn check_work_group(&self, sizes: &[u64], tally: &mut Tally) {
        if sizes.is_empty() {
            return;
        }
        let total = sizes.iter().copied().fold(1, u64::saturating_mul);
        tally.check_limit(total, self.max_work_group_size, |required, limit| {
            Unmet::WorkGroupSize { required, limit }
        });
        let limits = self.max_work_item_sizes.into_iter().flatten();
        for (axis, (&required, limit)) in sizes.iter().zip(limits).enumerate() {
            // An axis that may hold a whole group adds nothing to the check above.
            if self.max_work_group_size.is_none_or(|whole| limit < whole) {
                let unmet = || Unmet::WorkItemSize { axis, required, limit };
                tally.check(Some(required <= limit), unmet);
            }
        }
    }

    fn is_one_of(&self, fixed_targets: &[u32]) -> Option<bool> {
        let is = |number: u32| match FixedTarget::from(number) {
            FixedTarget::Aspect(aspect) => self.aspects.has(aspect),
            FixedTarget::IntelGpu(version) => match self.family() {
                Family::IntelGpu | Family::Spirv if self.ip_versions.is_empty() => None,
                _ => Some(self.ip_versions.iter().any(|own| own.same_product(version))),
            },
            FixedTarget::Other => None,
        };
        let answers: Vec<_> = fixed_targets.iter().map(|&number| is(number)).collect();
        if answers.contains(&Some(true)) {
            return Some(true);
        }
        (!answers.contains(&None)).then_some(false)
    }
}

impl DeviceConfig {
    /// The verdict at link time, for an image that will be compiled for `target`.
    ///
    /// It is `No` only if every device that could load the image says no, or if the target's own
    /// back end would refuse to build it. The reasons given are those of `target`.
    pub fn evaluate_image(&self, target: &Device, needs: &Requirements) -> Support {
        let verdict = target.evaluate(needs);
        // `ocloc` and `ptxas` fail on arguments over the limit, so there is no image to hide.
        let unbuildable = |unmet: &Unmet| matches!(unmet, Unmet::ArgumentBytes { .. });
        if !verdict.is_no() || verdict.unmet().iter().any(unbuildable) {
            return verdict;
        }
        let all_refuse = self.also_running(target).all(|other| other.evaluate(needs).is_no());
        if all_refuse { verdict } else { Support::Unknown }
    }

    /// The other entries whose devices could load an image that was compiled for `target`.
    ///
    /// An entry for many devices (`spir64`, `spir64_gen`, `spir64_x86_64`, `amd_gpu_gfx11_generic`)
    /// states only what holds for all of them, so it needs no others. In the same way `nvptx64`
    /// speaks for the NVIDIA GPUs that are newer than the table.
    pub fn also_running<'a>(&'a self, target: &'a Device) -> impl Iterator<Item = &'a Device> {
        let runs = |other: &&Device| match (&target.architecture, &other.architecture) {
            (Architecture::Nvidia(code), Architecture::Nvidia(device)) => code.ptx_runs_on(*device),
            (Architecture::Nvidia(code), Architecture::Generic(Family::Nvidia)) => {
                code.suffix != Suffix::Exact
            }
            (Architecture::IntelGpu, Architecture::IntelGpu) => {
                target.ip_versions.iter().any(|&version| other.accepts_binary(version))
            }
            _ => false,
        };
        self.iter().filter(|other| other.name != target.name).filter(runs)
    }
}
