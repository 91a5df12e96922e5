//! Fatbins: which PTX the driver would compile, and the cubins that take its place.

use fatlink_catalog::library::Code;
use fatlink_device_config::{Architecture, Capability, Device, Suffix};
use fatlink_image_format::fatbin::{self, Fatbin, Kind, Member, Packing};
use fatlink_image_format::{NvidiaArch, NvidiaSuffix};

use crate::DEFAULT_LEVEL;
use crate::error::Result;

/// With the position of the member.
#[derive(Clone, Copy)]
pub enum Choice {
    Cubin(usize),
    Ptx(usize),
}

fn capability(member: &Member) -> Capability {
    Code::capability(member.arch)
}

/// Any cubin beats PTX. Then the newest wins, and of equal ones the last.
pub fn choice(fatbin: &Fatbin, gpu: Capability) -> Option<Choice> {
    let best = |fits: &dyn Fn(&Member) -> bool| {
        let fitting = fatbin.members.iter().enumerate().filter(|(_, member)| fits(member));
        fitting.max_by_key(|(_, member)| capability(member)).map(|(position, _)| position)
    };
    let cubin = best(&|member| member.kind == Kind::Cubin && capability(member).cubin_runs_on(gpu));
    let ptx = || {
        best(&|member| {
            matches!(member.kind, Kind::Ptx { .. }) && capability(member).ptx_runs_on(gpu)
        })
    };
    cubin.map(Choice::Cubin).or_else(|| ptx().map(Choice::Ptx))
}

/// What to compile, and for which GPU: first for `device`. A later GPU that has PTX of its own would
/// prefer that cubin, so it gets one too. `None` if there is no PTX that we can read.
pub fn cubins<'f, 'a>(
    fatbin: &'f Fatbin<'a>,
    device: &Device,
) -> Option<Vec<(Device, &'f Member<'a>)>> {
    let Architecture::Nvidia(named) = device.architecture else { return None };
    let Choice::Ptx(first) = choice(fatbin, named)? else { return None };
    let built = Capability { suffix: capability(&fatbin.members[first]).suffix, ..named };
    let mut all = vec![(built, first)];
    for gpu in fatbin.members.iter().map(capability).filter(|&gpu| built.cubin_runs_on(gpu)) {
        if let Some(Choice::Ptx(own)) = choice(fatbin, gpu)
            && all.iter().all(|&(_, known)| known != own)
        {
            all.push((capability(&fatbin.members[own]), own));
        }
    }
    let build = |(gpu, position): (Capability, usize)| {
        let member =
            Some(&fatbin.members[position]).filter(|own| own.packing != Some(Packing::Opaque))?;
        let (name, architecture) = (format!("nvidia_gpu_{gpu}"), Architecture::Nvidia(gpu));
        Some((Device { name, architecture, ..device.clone() }, member))
    };
    all.into_iter().map(build).collect()
}

/// The members of `old`, and then the `cubins`.
pub fn fatbin(old: &[u8], cubins: &[(&Architecture, &[u8])], compresses: bool) -> Result<Vec<u8>> {
    let old = Fatbin::parse(old)?;
    // Every driver reads LZ4, and one that can load this fatbin reads what it has already.
    let has_zstd = old.members.iter().any(|member| member.packing == Some(Packing::Zstd));
    let packing = if has_zstd { Packing::Zstd } else { Packing::Lz4 };
    let mut new = Vec::new();
    for &(architecture, cubin) in cubins {
        let &Architecture::Nvidia(Capability { major, minor, suffix }) = architecture else {
            continue;
        };
        let suffix = match suffix {
            Suffix::None => NvidiaSuffix::None,
            Suffix::Family => NvidiaSuffix::Family,
            Suffix::Exact => NvidiaSuffix::Architecture,
        };
        let arch = NvidiaArch { major, minor, suffix };
        let plain = fatbin::cubin_member(cubin, arch)?;
        let alone = fatbin::write([&*plain]);
        let member = Fatbin::parse(&alone)?.members[0];
        new.push(
            compresses.then(|| member.compress(packing, DEFAULT_LEVEL)).flatten().unwrap_or(plain),
        );
    }
    Ok(fatbin::write(
        old.members.iter().map(|member| member.bytes).chain(new.iter().map(Vec::as_slice)),
    ))
}
