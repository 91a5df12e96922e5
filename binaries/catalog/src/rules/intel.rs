//! Where Intel's drivers do not take code that is built for their device, and where the SYCL
//! runtime fails over it. The tests hold each rule against the real one.

use fatlink_device_config::Family;
use fatlink_image_format::names;

use super::fit::{Fit, Route, XE3};
use super::runtime::Runtime;
use crate::device::{Description, OpenCl};
use crate::library::{Code, Image, IntelBinary};
use crate::reason::{Doubt, Misfit, Rebuild};

/// How the options start that only a GPU's compiler or an ahead-of-time tool knows.
const NOT_FOR_THE_CPU: [&str; 10] = [
    "-ze-",
    "-cl-intel-",
    "-cl-poison-unsupported-fp64-kernels",
    "-igc_opts",
    "-vc-codegen",
    "-doubleGRF",
    "-device",
    "-options",
    "-internal_options",
    "-march=",
];

/// Why the driver sets aside a binary that it has found, and compiles the SPIR-V beside it.
pub fn rebuild(binary: &IntelBinary, through_opencl: bool) -> Option<Rebuild> {
    if binary.is_bindless && through_opencl {
        return Some(Rebuild::Bindless);
    }
    // With no SPIR-V, OpenCL makes do with the binary.
    let minds_policy = binary.spirv_bytes.is_some() || !through_opencl;
    let is_stale = binary.has_old_cache_policy && binary.version.architecture() == XE3;
    (is_stale && minds_policy).then_some(Rebuild::CachePolicy)
}

pub fn uses_opencl(device: &Description, runtime: Runtime) -> bool {
    match device.opencl {
        OpenCl::No => false,
        OpenCl::ForFatlink => runtime == Runtime::Fatlink,
        OpenCl::ForAll => true,
    }
}

/// What becomes of `code`, which has this `fit` by its target alone.
pub fn settle(
    image: &Image,
    code: &Code,
    fit: Fit,
    device: &Description,
    runtime: Runtime,
) -> Result<Fit, Misfit> {
    let doubting = |doubt| Ok(Fit { doubt: fit.doubt.clone().or(Some(doubt)), ..fit });
    match code {
        Code::IntelGpu(binary) => {
            match (rebuild(binary, uses_opencl(device, runtime)), binary.spirv_bytes) {
                // As near as the SPIR-V inside any other binary.
                (Some(cause), Some(_)) => {
                    Ok(Fit { route: Route::Jit, distance: 1, rebuild: Some(cause), ..fit })
                }
                (Some(cause), None) => Err(Misfit::NeedsSpirv(cause)),
                (None, None) if binary.is_bindless => doubting(Doubt::Bindless),
                (None, _) => Ok(fit),
            }
        }
        Code::Spirv { .. } => {
            if device.entry.family() == Family::Cpu
                && let Some(option) = refused_by_cpu(image, runtime)
            {
                return Err(Misfit::BuildOption(option));
            }
            let imports = &image.facts().linkage.imports;
            let converts = imports.iter().any(|symbol| names::is_bfloat16_conversion(symbol));
            if converts && runtime == Runtime::Sycl { doubting(Doubt::DiskCache) } else { Ok(fit) }
        }
        _ => Ok(fit),
    }
}

fn refused_by_cpu(image: &Image, runtime: Runtime) -> Option<String> {
    let image = image.stored();
    let is_refused = |word: &&str| NOT_FOR_THE_CPU.iter().any(|start| word.starts_with(start));
    let given = image.sycl().compile_options.split_whitespace().find(is_refused);
    // The SYCL runtime asks any device's compiler for the registers that a kernel wishes for.
    let wished =
        image.register_option().filter(|option| !option.is_empty() && runtime == Runtime::Sycl);
    given.or(wished).map(str::to_owned)
}
