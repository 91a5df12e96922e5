//! The one wording of each reason. None names its kernel, so that many kernels can share a line.

use std::collections::BTreeSet;

use fatlink_catalog::library::Code;
use fatlink_catalog::{
    Cause, Damage, Device, Doubt, Hindrance, Misfit, Objection, Reason, Rebuild, Refusal,
    Unresolved, printable,
};
use fatlink_device_config::{Unmet, aspect_label};
use fatlink_image_format::demangle;
use fatlink_image_format::words::{join, short_name};

use crate::ptx::driver_for_ptx;

/// For a kernel that runs, the code that it gets. For any other, a predicate: "has no image...".
pub fn full(reason: &Reason, device: &Device) -> String {
    let mut text = cause(&reason.cause, Some(device));
    if matches!(
        reason.cause,
        Cause::NoImage
            | Cause::NothingInFile
            | Cause::ForOthers
            | Cause::Spirv(_)
            | Cause::Ptx(_)
            | Cause::EmbeddedSpirv(_)
    ) {
        let targets = if reason.targets_present.is_empty() {
            "none".to_owned()
        } else {
            reason.targets_present.join(", ")
        };
        text += &format!("; targets present: {targets}");
    }
    if !matches!(reason.cause, Cause::Unmet(_)) {
        let clauses = reason
            .objections
            .iter()
            .map(|(target, why)| format!("; the {target} image {}", objection(why)));
        text.extend(BTreeSet::from_iter(clauses));
    }
    text.extend(reason.doubt.iter().map(|why| format!("; but {}", doubt(why))));
    text.extend(reason.hindrance.iter().map(|why| format!("; {}", hindrance(why))));
    printable(&text)
}

/// As [`full`] with no details. With no `device`, it holds for all that share the cause.
pub fn cause(cause: &Cause, device: Option<&Device>) -> String {
    let place = || device.map_or_else(|| "the device".to_owned(), device_name);
    let jit = |source: String| format!("JIT from {source}, as no native code fits");
    match cause {
        Cause::Exact(target) => format!("native code for {target}"),
        Cause::Compatible(target) => format!("native code for {target}, which the device also runs"),
        Cause::Spirv(target) => jit(format!("SPIR-V for {target}")),
        Cause::Ptx(target) => jit(format!("PTX for {target}")),
        Cause::EmbeddedSpirv(target) => jit(format!("the SPIR-V inside the {target} image")),
        Cause::Rebuilt(target, why) => {
            format!("JIT from the SPIR-V beside the code for {target}, as {}", rebuild(*why))
        }
        Cause::ModulePtx(target, version) => format!("JIT from PTX for {target}; {}", driver_for_ptx(*version)),
        Cause::Relinked(None) => "native code, which the driver links anew".to_owned(),
        Cause::Relinked(Some(version)) => format!("JIT from the inputs of its device link; {}", driver_for_ptx(*version)),
        Cause::NothingInFile => format!("is in a file that has nothing for {}", place()),
        Cause::ForOthers => format!("is built only for other GPUs than {}, unlike other kernels of its file", place()),
        Cause::Unmet(unmet) => {
            let name = device.map(|device| format!(" ({})", device.name())).unwrap_or_default();
            format!("uses {}, which this device does not support{name}", requirements(unmet))
        }
        Cause::NoImage => format!("has no image for {}", place()),
        Cause::RefusedByDriver => format!("cannot be loaded on {}", place()),
        Cause::LeftOut => left_out(device.map_or("the device", Device::name)),
        Cause::Unresolved(symbol) => unresolved(symbol),
        Cause::NotListed => "is launched by the host code, but no image holds it: its device code was not \
            linked, the host linker left out an archive member with its images, or no target can run it"
            .to_owned(),
    }
}

/// A clause that stands by itself.
pub fn rebuild(why: Rebuild) -> &'static str {
    match why {
        Rebuild::Bindless => "Intel's OpenCL driver rebuilds bindless code",
        Rebuild::CachePolicy => {
            "the driver rebuilds code that has the cache policy of an older ocloc"
        }
    }
}

/// A predicate whose subject is an image.
pub const OTHER_RUNTIME: &str = "was wrapped for another release of DPC++ than the libsycl that its file \
    needs, which crashes over it; wrap or bundle it with --dpcpp-release";

/// The kind of cause that keeps a kernel from being native or puts it in doubt, with no figure,
/// symbol or target, so that reports can group by it. `None` for certain native code.
pub fn topic(reason: &Reason) -> Option<String> {
    let text = match &reason.cause {
        Cause::Exact(_) | Cause::Compatible(_) => match reason.doubt.as_ref()? {
            Doubt::Unresolved(_) => {
                "each calls a function that only the driver can define".to_owned()
            }
            other => doubt(other),
        },
        Cause::Relinked(None) => return None,
        Cause::Spirv(_) => "no native code fits, so the driver compiles SPIR-V".to_owned(),
        Cause::Ptx(_) => "no native code fits, so the driver compiles PTX".to_owned(),
        Cause::EmbeddedSpirv(_) => {
            "the driver compiles the SPIR-V inside code for another GPU".to_owned()
        }
        // The first is the one that the runtime throws over.
        Cause::Unmet(unmet) => format!(
            "each needs {}, which the device does not support",
            kind_of_need(unmet.first()?)
        ),
        Cause::ModulePtx(_, version) => {
            format!("the driver compiles PTX, and {}", driver_for_ptx(*version))
        }
        Cause::Rebuilt(_, why) => rebuild(*why).to_owned(),
        Cause::Unresolved(_) => "each needs a function or variable that nothing defines".to_owned(),
        Cause::NoImage if reason.missing_import().is_some() => {
            "each imports a function that no usable image exports".to_owned()
        }
        other if other.outcome().runs() => cause(other, None),
        other => format!("each {}", cause(other, None)),
    };
    let held_back = match reason.hindrance {
        None => "",
        Some(Hindrance::LinkOrder) => "; the SYCL runtime may pass over an image that fits better",
        Some(Hindrance::CompileTarget(_)) => "; the SYCL runtime refuses code for a related GPU",
        Some(Hindrance::NoSecondChoice(_)) => "; the SYCL runtime does not go on to another image",
    };
    Some(text + held_back)
}

fn kind_of_need(unmet: &Unmet) -> String {
    match unmet {
        Unmet::Aspect(_) => return requirement(unmet),
        Unmet::Matrix(_) | Unmet::MatrixMultiplyAdd(_) => "a joint_matrix shape",
        Unmet::WorkGroupSize { .. } | Unmet::WorkItemSize { .. } => "a large work-group",
        Unmet::SubGroupSize { .. } => "a sub-group size",
        Unmet::FixedTargets(_) => "a fixed target",
        Unmet::ArgumentBytes { .. } => "large arguments",
    }
    .to_owned()
}

/// With its target, unless the name tells that.
pub fn device_name(device: &Device) -> String {
    let (name, target) = (device.name(), device.target());
    if name.starts_with(target) { name.to_owned() } else { format!("{name} ({target})") }
}

/// A predicate whose subject is a kernel.
pub fn left_out(target: &str) -> String {
    format!("is listed for {target}, but the GPU compiler left it out of the machine code")
}

/// A predicate whose subject is a kernel.
pub fn unresolved(symbol: &Unresolved) -> String {
    match symbol {
        Unresolved::Import(name) => {
            format!("needs {}, which none of the given files exports", short_name(name))
        }
        Unresolved::Undefined(name) => format!(
            "is in an image that calls {}, which no device code defines; define it as SYCL_EXTERNAL and link its object",
            short_name(name)
        ),
        Unresolved::MaybeBuiltIn(name) => {
            format!(
                "is in an image that calls {}, which only the driver can define",
                short_name(name)
            )
        }
    }
}

pub fn requirement(unmet: &Unmet) -> String {
    match unmet {
        Unmet::Aspect(aspect) => format!("aspect::{}", aspect_label(*aspect)),
        other => other.to_string(),
    }
}

fn requirements(unmet: &[Unmet]) -> String {
    join(unmet.iter().map(requirement), " and ")
}

/// A clause that stands by itself.
pub fn doubt(doubt: &Doubt) -> String {
    match doubt {
        Doubt::Requirements => "the device is not known to meet every requirement".to_owned(),
        Doubt::UnknownFormat => "the code is in no format that fatlink knows".to_owned(),
        Doubt::SpirvVersion(major, minor) => {
            format!("the driver does not list SPIR-V {major}.{minor}")
        }
        Doubt::Generation => {
            "the binary does not say which GPU of its generation it was built for".to_owned()
        }
        Doubt::Bindless => {
            format!(
                "it loads only through Level Zero: {}, and it has no SPIR-V",
                rebuild(Rebuild::Bindless)
            )
        }
        Doubt::DiskCache => {
            "the SYCL runtime crashes over its bfloat16 library under SYCL_CACHE_PERSISTENT=1; \
            linking DPC++'s libsycl-fallback-bfloat16.o, or native code, avoids that"
                .to_owned()
        }
        Doubt::InstructionSet(march) => format!("the device is not known to run -march={march}"),
        Doubt::Unresolved(symbol) => format!("it {}", unresolved(symbol)),
    }
}

/// A clause that stands by itself.
fn hindrance(hindrance: &Hindrance) -> String {
    match hindrance {
        Hindrance::LinkOrder => {
            "another image fits better, but the SYCL runtime takes any of them".to_owned()
        }
        Hindrance::CompileTarget(target) => {
            format!("the SYCL runtime uses the {target} image on that device only")
        }
        Hindrance::NoSecondChoice(target) => {
            format!("the SYCL runtime does not go on to the {target} image")
        }
    }
}

/// A predicate whose subject is an image.
fn objection(objection: &Objection) -> String {
    match objection {
        Objection::Driver(message) => format!("was refused by the driver: {message}"),
        Objection::OtherConstants => {
            "was built for other values of the specialization constants".to_owned()
        }
        Objection::Refused(Refusal::Misfit(why)) => misfit(why),
        Objection::Refused(Refusal::Unmet(unmet)) => format!("needs {}", requirements(unmet)),
        Objection::Refused(Refusal::NoCode) => "is a placeholder".to_owned(),
        Objection::Refused(Refusal::Unreadable(damage)) => match damage {
            Damage::UnknownFormat => "is in no format that fatlink knows".to_owned(),
            Damage::Code(error) => format!("is damaged at {error}"),
            Damage::Constants(error) => format!("has a damaged {error}"),
        },
        Objection::Refused(Refusal::MissingImport(symbol)) => {
            format!("imports {}, which no usable image exports", demangle(symbol))
        }
    }
}

fn misfit(misfit: &Misfit) -> String {
    match misfit {
        Misfit::OtherDevice => "is for another device".to_owned(),
        Misfit::HoldsOnly(codes) => {
            format!(
                "holds only {}",
                join(codes.iter().map(|(held, target)| code(held, target)), " and ")
            )
        }
        Misfit::NothingLoadable => "holds no code that a driver loads".to_owned(),
        Misfit::NeedsSpirv(why) => format!("has no SPIR-V, and {}", rebuild(*why)),
        Misfit::BuildOption(option) => {
            format!("is built with {option}, which the device's compiler refuses")
        }
        Misfit::OtherRuntime => OTHER_RUNTIME.to_owned(),
        Misfit::NewerPtx(major, minor) => {
            format!("holds PTX {major}.{minor}, which needs a newer driver")
        }
        Misfit::AmdSetting { name, is_on } => {
            format!("needs a device named with :{name}{}", if *is_on { '+' } else { '-' })
        }
        Misfit::UnknownCpu => "is for a CPU that this release does not know".to_owned(),
        Misfit::InstructionSet { needed, offered } => {
            format!("needs -march={needed}, and the device has {offered}")
        }
    }
}

fn code(code: &Code, target: &str) -> String {
    match code {
        Code::IntelGpu(binary) => format!("code for IP version {}", binary.version),
        Code::Cubin(capability) => format!("a cubin for {capability}"),
        Code::Ptx { capability, .. } => format!("PTX for {capability}"),
        _ => format!("code for {target}"),
    }
}
