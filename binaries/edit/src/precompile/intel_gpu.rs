//! Archives of Intel GPU code: a member for each GPU, and the SPIR-V for all others.

use fatlink_device_config::{Device, IpVersion};
use fatlink_image_format::{
    Image, IntelGpuMember, intel_gpu_members, write_archive, write_intel_gpu_spirv,
};

use crate::error::Result;

const SHARED_SPIRV: &str = "generic_ir";

/// SPIR-V, with the options that the driver compiles it with.
pub struct Portable {
    pub spirv: Vec<u8>,
    pub options: String,
}

/// What the driver compiles for a GPU that `code` has nothing for.
fn embedded(members: &[IntelGpuMember]) -> Option<Portable> {
    let holders = members.iter().filter(|member| member.spirv.is_some());
    let holder = holders.min_by_key(|member| member.arch.is_some())?;
    let options = String::from_utf8_lossy(holder.build_options().unwrap_or_default());
    Some(Portable { spirv: holder.spirv?.into(), options: options.trim_end_matches('\0').into() })
}

/// What `device` compiles from native code for other GPUs. `None` if that cannot be an archive.
pub fn portable(image: &Image, device: &Device) -> Result<Option<Portable>> {
    let found = image.read_code(|code| {
        let members = intel_gpu_members(code)?;
        let has_name = |member| member_name(member).is_some();
        Ok(if members.iter().all(has_name) { embedded(&members) } else { None })
    })?;
    let Some(Portable { spirv, mut options }) = found else { return Ok(None) };
    // Of the runtime's own options, only those for registers reach such a build.
    let from_runtime = device.jit_options(image);
    for word in from_runtime
        .split(' ')
        .filter(|word| word.contains("GRF") || word.contains("register-file"))
    {
        if !options.contains(word) {
            options = format!("{options} {word}");
        }
    }
    Ok(Some(Portable { spirv, options }))
}

/// The name under which the driver looks for it in an archive.
fn member_name(member: &IntelGpuMember) -> Option<String> {
    if !member.name.is_empty() {
        return String::from_utf8(member.name.into()).ok();
    }
    match member.arch.as_ref()?.ip_versions()[..] {
        [version] => Some(format!("64.{}", IpVersion(version))),
        _ => None,
    }
}

/// Why `ocloc`'s output does not stand for `image`, if so. It passes over kernels that it cannot build.
pub fn flaw(binary: &[u8], image: &Image) -> Option<String> {
    let members = intel_gpu_members(binary).unwrap_or_default();
    let Some(member) =
        members.first().filter(|member| member.name.is_empty() && member_name(member).is_some())
    else {
        return Some("ocloc's output does not say which GPU it is for".into());
    };
    let built = member.kernel_names().unwrap_or_default();
    let built = rustc_hash::FxHashSet::from_iter(&built);
    let missing = image.kernels().find(|kernel| !built.contains(kernel))?;
    Some(format!("ocloc left out the kernel {missing}"))
}

/// The members of `old`, which may be empty, and then the `binaries`, which have no [`flaw`].
pub fn archive(old: &[u8], binaries: &[&[u8]], portable: Option<Portable>) -> Result<Vec<u8>> {
    let old = intel_gpu_members(old)?;
    let mut members = indexmap::IndexMap::new();
    let new: Vec<_> = binaries
        .iter()
        .map(|binary| intel_gpu_members(binary))
        .collect::<std::result::Result<_, _>>()?;
    for member in old.iter().chain(new.iter().flatten()) {
        members.extend(member_name(member).map(|name| (name, member.bytes)));
    }
    let shared = match members.shift_remove(SHARED_SPIRV) {
        Some(shared) => Some(shared.to_vec()),
        None => portable
            .or_else(|| embedded(&old))
            .map(|own| write_intel_gpu_spirv(&own.spirv, &own.options)),
    };
    let native = members.iter().map(|(name, bytes)| (name.as_bytes(), *bytes));
    let shared = shared.as_deref().map(|bytes| (SHARED_SPIRV.as_bytes(), bytes));
    Ok(write_archive(&Vec::from_iter(native.chain(shared))))
}
