//! The vendors' rules for which code a device loads, and how near a match each is.

use fatlink_device_config::{Architecture, Capability, Family, InstructionSet, IpVersion, Suffix};
use fatlink_image_format::{AmdCode, AmdFeature, CpuIsa};

use crate::device::{CPU_LEVELS, Description, cpu_level};
use crate::library::{Code, IntelBinary, Lookup, is_one_product};
use crate::reason::{Doubt, Misfit, Rebuild};

/// The architecture of Panther Lake, Wildcat Lake, and Nova Lake S and U.
pub(super) const XE3: u32 = 30;
const NOVA_LAKE_RELEASES: [u32; 2] = [4, 5];

/// The processors that run the code of each generic AMD processor.
const AMD_GENERIC: [(&str, &str); 9] = [
    ("gfx9-generic", "900 902 904 906 909 90c"),
    ("gfx9-4-generic", "940 941 942 950"),
    ("gfx10-1-generic", "1010 1011 1012 1013"),
    ("gfx10-3-generic", "1030 1031 1032 1033 1034 1035 1036"),
    ("gfx11-generic", "1100 1101 1102 1103 1150 1151 1152 1153 1154"),
    ("gfx11-7-generic", "1170 1171 1172"),
    ("gfx12-generic", "1200 1201"),
    ("gfx12-5-generic", "1250 1251"),
    ("gfx13-generic", "1310"),
];

/// How an image's code reaches the device, best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Route {
    /// Native code for exactly this device.
    Exact,
    /// Native code for a related device.
    Compatible,
    /// SPIR-V or PTX, which the driver compiles.
    Jit,
}

#[derive(Clone, Debug)]
pub struct Fit {
    pub route: Route,
    /// Within a route, less is nearer.
    pub distance: u32,
    /// What is not known, and could make the driver refuse the code.
    pub doubt: Option<Doubt>,
    /// Why native code takes the route of JIT, if it does.
    pub rebuild: Option<Rebuild>,
}

type Result = std::result::Result<Fit, Misfit>;

fn fits(route: Route, distance: u32) -> Result {
    Ok(Fit { route, distance, doubt: None, rebuild: None })
}

fn might_fit(route: Route, distance: u32, doubt: Doubt) -> Result {
    Ok(Fit { route, distance, doubt: Some(doubt), rebuild: None })
}

pub fn fit(code: &Code, device: &Description) -> Result {
    match (code, &device.entry.architecture) {
        (Code::Spirv { version }, _) if device.takes_spirv => spirv(*version, device),
        (Code::IntelGpu(binary), Architecture::IntelGpu) if finds(binary, device) => {
            intel(device, |own| own == binary.version)
        }
        // A SPIR-V image of its own is nearer, because it was compiled for no particular GPU.
        (Code::IntelEmbeddedSpirv, _) if device.entry.family() == Family::IntelGpu => {
            fits(Route::Jit, 1)
        }
        (Code::IntelProduct(versions), Architecture::IntelGpu) => intel_product(versions, device),
        (&Code::Cubin(code), &Architecture::Nvidia(own)) if code.cubin_runs_on(own) => {
            let is_same = (code.major, code.minor) == (own.major, own.minor);
            fits(if is_same { Route::Exact } else { Route::Compatible }, nvidia_distance(code, own))
        }
        (&Code::Ptx { capability, version }, &Architecture::Nvidia(own))
            if capability.ptx_runs_on(own) =>
        {
            match version.zip(device.newest_ptx).filter(|(needed, newest)| needed > newest) {
                Some(((major, minor), _)) => Err(Misfit::NewerPtx(major, minor)),
                None => fits(Route::Jit, nvidia_distance(capability, own)),
            }
        }
        (Code::Amd(code), Architecture::Amd(processor)) => amd(code, processor, device),
        (&Code::Cpu(needed), &Architecture::Cpu(level)) => cpu(needed, device.cpu, level),
        _ => Err(Misfit::OtherDevice),
    }
}

fn spirv(version: Option<(u8, u8)>, device: &Description) -> Result {
    match version.zip(device.newest_spirv).filter(|(needed, newest)| needed > newest) {
        // Drivers take more versions than they list.
        Some(((major, minor), _)) => might_fit(Route::Jit, 0, Doubt::SpirvVersion(major, minor)),
        None => fits(Route::Jit, 0),
    }
}

/// The driver looks up an archive's members by name, and so misses some that it could run.
fn finds(binary: &IntelBinary, device: &Description) -> bool {
    let mut versions = device.entry.ip_versions.iter();
    let is_nova_lake =
        |own: &IpVersion| own.architecture() == XE3 && NOVA_LAKE_RELEASES.contains(&own.release());
    match binary.lookup {
        Lookup::Alone => true,
        Lookup::ByVersion => versions.any(|own| own.same_product(binary.version)),
        Lookup::ByFamily => !versions.any(is_nova_lake),
    }
}

fn intel(device: &Description, is_built_for: impl Fn(IpVersion) -> bool) -> Result {
    let position = |versions: &[IpVersion]| versions.iter().position(|&own| is_built_for(own));
    match (position(&device.entry.ip_versions), position(&device.entry.compatible_binaries)) {
        (Some(index), _) => fits(Route::Exact, index as u32),
        (_, Some(index)) => fits(Route::Compatible, index as u32),
        _ => Err(Misfit::OtherDevice),
    }
}

fn intel_product(versions: &[IpVersion], device: &Description) -> Result {
    let fit = intel(device, |own| versions.iter().any(|version| version.same_product(own)))?;
    if is_one_product(versions) {
        return fits(fit.route, 0);
    }
    might_fit(Route::Compatible, u32::MAX, Doubt::Generation)
}

/// Of two images for one GPU, that with the larger feature set is the nearer.
fn nvidia_distance(code: Capability, own: Capability) -> u32 {
    let number = |capability: Capability| {
        capability.major.saturating_mul(10).saturating_add(capability.minor)
    };
    let features = match code.suffix {
        Suffix::Exact => 0,
        Suffix::Family => 1,
        Suffix::None => 2,
    };
    number(own).abs_diff(number(code)).saturating_mul(3).saturating_add(features)
}

fn amd(code: &AmdCode, processor: &str, device: &Description) -> Result {
    let covers = |(generic, members): &(&str, &str)| {
        let number = processor.strip_prefix("gfx");
        *generic == code.processor && members.split(' ').any(|member| Some(member) == number)
    };
    let route = match code.processor == processor {
        true => Route::Exact,
        false if AMD_GENERIC.iter().any(covers) => Route::Compatible,
        false => return Err(Misfit::OtherDevice),
    };
    let features = [("sramecc", code.sramecc, device.sramecc), ("xnack", code.xnack, device.xnack)];
    let mut left_open = 0;
    for (name, needed, own) in features {
        let is_on = match needed {
            AmdFeature::Any => {
                left_open += 1;
                continue;
            }
            _ if needed == own => continue,
            AmdFeature::On => true,
            AmdFeature::Off => false,
        };
        return Err(Misfit::AmdSetting { name, is_on });
    }
    fits(route, left_open)
}

fn cpu(needed: Option<CpuIsa>, own: Option<CpuIsa>, level: Option<InstructionSet>) -> Result {
    let Some(needed) = needed else { return fits(Route::Exact, 0) };
    let position = |isa| CPU_LEVELS.iter().position(|&known| known == isa).map(|at| at as u32);
    let (Some(march), Some(height)) = (needed.march(), position(needed)) else {
        return Err(Misfit::UnknownCpu);
    };
    let refuse = |offered| Err(Misfit::InstructionSet { needed: march, offered });
    match (own.zip(own.and_then(position)), level) {
        (Some((_, top)), _) if top == height => fits(Route::Exact, 0),
        // The driver takes code for Ice Lake servers on no later CPU.
        (Some((_, top)), _) if top > height && needed != CpuIsa::IceLakeServer => {
            fits(Route::Compatible, top - height)
        }
        (Some((own, _)), _) => refuse(own.march().unwrap_or_default()),
        (None, Some(level)) if cpu_level(needed) > level => refuse(level.name()),
        (None, Some(level)) if needed <= CpuIsa::Avx512 => match level as u32 - height {
            0 => fits(Route::Exact, 0),
            distance => fits(Route::Compatible, distance),
        },
        // Of the images that might not run, the least demanding is the best bet.
        (None, _) if needed == CpuIsa::Sse42 => fits(Route::Compatible, 0),
        // Every x86-64 processor of the last ten years has this much.
        (None, _) if needed <= CpuIsa::Avx2 => {
            fits(Route::Compatible, CPU_LEVELS.len() as u32 + height)
        }
        (None, _) => might_fit(
            Route::Compatible,
            CPU_LEVELS.len() as u32 + height,
            Doubt::InstructionSet(march),
        ),
    }
}

/// Whether images of `family` are worth a look.
pub fn serves(family: Family, device: &Description) -> bool {
    match family {
        Family::Spirv => device.takes_spirv,
        Family::NativeCpu => false,
        _ => family == device.entry.family(),
    }
}
