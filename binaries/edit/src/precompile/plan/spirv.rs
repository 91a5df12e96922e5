//! Plans the [`twin`] of a SPIR-V image.

use std::collections::BTreeMap;

use fatlink_catalog::{Device, Usability};
use fatlink_device_config::{self as config, Architecture, Family};
use fatlink_image_format::{Image, Release};

use super::{Kernels, Planned, Planner, Site, Sycl};
use crate::error::Result;
use crate::precompile::imports::converts_bfloat16;
use crate::precompile::{Obstacle, family, intel_gpu, twin};

/// The native images that share a kernel with the twin, each with the GPUs that it has code for.
/// A kernel bundle on any GPU loads all of them, and the twin.
struct Siblings(BTreeMap<usize, Vec<Device>>);

impl Siblings {
    fn has_code(&self, sibling: usize, gpu: &Device) -> bool {
        self.0[&sibling].iter().any(|own| own.target() == gpu.target())
    }

    /// One that was built from `spirv`, such as an earlier twin.
    fn built_from(
        &self,
        sycl: &Sycl,
        spirv: &[u8],
        device: &config::Device,
    ) -> Result<Option<usize>> {
        for &sibling in self.0.keys().rev() {
            if intel_gpu::portable(&sycl.images[sibling], device)?
                .is_some_and(|own| own.spirv == spirv)
            {
                return Ok(Some(sibling));
            }
        }
        Ok(None)
    }
}

impl Planner<'_> {
    pub(super) fn spirv(&mut self, sycl: &Sycl, number: usize, mut kernels: Kernels) -> Planned {
        let (image, device) = (&sycl.images[number], &self.request.devices[kernels.device]);
        kernels.has_constants = twin::has_constants(image);
        if let Some(obstacle) = twin::obstacle(image) {
            return Ok(Err(obstacle));
        }
        let (name, family) = (self.runtime_name(image, device), family(device));
        let natives = sycl.siblings(image, family.runtime_target());
        // A verdict passes over an earlier twin that has only the default constants.
        for &sibling in natives.iter().filter(|&&own| sycl.images[own].has_default_constants()) {
            let restriction = twin::restriction(&sycl.images[sibling]);
            let is_taken =
                family == Family::Cpu || restriction.is_none() || restriction.as_deref() == name;
            match sycl.coverage.usability(sibling, device) {
                Usability::Usable { native, .. } if is_taken && !native.is_empty() => {
                    self.plan.others.devices[kernels.device].native_before += kernels.count;
                    return Ok(Ok(()));
                }
                Usability::Usable { .. } if restriction.is_none() => {
                    return self.intel_gpu_image(&sycl.images[sibling], sibling, &kernels, true);
                }
                _ => {}
            }
        }
        let mut siblings = Siblings(BTreeMap::new());
        for sibling in natives {
            match twin::gpus_of(&sycl.images[sibling], self.request.config)? {
                Some(gpus) if family == Family::IntelGpu => siblings.0.insert(sibling, gpus),
                _ => return Ok(Err(Obstacle::OtherNativeCode)),
            };
        }
        if let Err(obstacle) = self.twin(sycl, number, &siblings, &kernels)? {
            return Ok(Err(obstacle));
        }
        for &sibling in siblings.0.keys().filter(|&&sibling| !siblings.has_code(sibling, device)) {
            let other = &sycl.images[sibling];
            if !device.description().entry.evaluate(&other.requirements()).is_no() {
                // With one that cannot take more code, the device's bundles fare as they did.
                let _ = self.intel_gpu_image(other, sibling, &kernels, false)?;
            }
        }
        Ok(Ok(()))
    }

    fn twin(
        &mut self,
        sycl: &Sycl,
        number: usize,
        siblings: &Siblings,
        kernels: &Kernels,
    ) -> Planned {
        let (image, device) = (&sycl.images[number], &self.request.devices[kernels.device]);
        let family = family(device);
        let link = |is_native| sycl.exporters.link(image, family, is_native);
        let portable = match link(false)? {
            Ok(linked) => linked,
            Err(obstacle) => return Ok(Err(obstacle)),
        };
        let name = self.runtime_name(image, device);
        let only_for = match self.cause_to_restrict(sycl, siblings, portable.has_bfloat16) {
            _ if family == Family::Cpu => name,
            Some(cause) if name.is_none() => return Ok(Err(cause)),
            Some(_) => name,
            None => None,
        };

        let earlier = siblings.built_from(sycl, &portable.code, &device.description().entry)?;
        let mut others = Vec::from_iter(siblings.0.values().flatten());
        others.retain(|other| {
            other.target() != device.target()
                && !earlier.is_some_and(|earlier| siblings.has_code(earlier, other))
                && matches!(sycl.coverage.usability(number, other), Usability::Usable { .. })
        });
        let mut converting = None;
        if portable.has_bfloat16 && others.iter().copied().chain([device]).any(converts_bfloat16) {
            match link(true)? {
                Ok(linked) => converting = Some(linked),
                Err(obstacle) => return Ok(Err(obstacle)),
            }
        }
        let site = Site::Twin(number, family.runtime_target());
        let options = |entry: &config::Device| {
            format!("{} {}", entry.jit_options(image), image.sycl().link_options).trim().to_owned()
        };
        for (own, serves) in others.iter().map(|&other| (other, false)).chain([(device, true)]) {
            let linked = match &converting {
                Some(converting) if converts_bfloat16(own) => converting,
                _ => &portable,
            };
            let entry = &own.description().entry;
            self.want(site, entry, options(entry), &linked.code, kernels, serves)?;
        }
        let change = self.plan.changes.entry(site).or_default();
        change.earlier = earlier;
        change.only_for.extend(only_for.map(|name| (kernels.device, name)));
        if family == Family::IntelGpu {
            let any_gpu =
                config::Device::new(family.runtime_target(), Architecture::Generic(family));
            change.portable = Some((self.builds.keep(&portable.code)?, options(&any_gpu)));
        }
        Ok(Ok(()))
    }

    /// Why other GPUs must pass the twin over, as the obstacle that this is if they cannot.
    fn cause_to_restrict(
        &self,
        sycl: &Sycl,
        siblings: &Siblings,
        has_bfloat16: bool,
    ) -> Option<Obstacle> {
        if siblings.0.keys().any(|&sibling| twin::restriction(&sycl.images[sibling]).is_some()) {
            Some(Obstacle::OtherNativeCode)
        } else if has_bfloat16 {
            // Each should go on linking the conversions that suit it.
            Some(Obstacle::Imports)
        } else if !self.request.unrestricted && self.binary.links_sycl_runtime() {
            Some(Obstacle::UnnamedGpu)
        } else {
            None
        }
    }

    fn runtime_name(&self, image: &Image, device: &Device) -> Option<&'static str> {
        // A runtime is never older than a compiler that made part of the file. A file that g++ made
        // names none. If it then meets 2025.0, every Intel GPU takes the twin, and still runs it.
        let is_possible = |release: &Release| match self.binary.compiler {
            Some(compiler) => *release >= compiler,
            None => release.minds_compile_target,
        };
        let fitting = image.releases().iter().find(is_possible);
        let oldest = self.request.release.or(fitting).unwrap_or(Release::OLDEST);
        twin::runtime_name(&device.description().entry, oldest)
    }
}
