//! Reads the copy as any other file is read, and holds it against the input.

use std::io::{self, Read};

use fatlink_image_format::archive::members;
use fatlink_image_format::elf::{ElfLayout, PlacedSection};
use fatlink_image_format::{
    Binary, BinaryKind, Image, IntelGpuMember, SpecConstants, intel_gpu_members, spirv_fingerprints,
};
use object::elf;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::code::intel_gpu::{Role, sections};
use crate::code::{Action, Blob, Keep, Stored, containers};
use crate::error::{FileError, Result, damaged};
use crate::host::is_object;
use crate::host::linked::editor::{is_for_loader, tag_of};
use crate::source::{CHUNK_BYTES, Source};

/// A file, and what it holds.
#[derive(Clone, Copy)]
pub struct HostFile<'a> {
    pub source: &'a Source,
    pub binary: &'a Binary<'a>,
}

pub fn ensure(holds: bool, difference: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(FileError::Mismatch(difference())) }
}

pub fn images(
    input: HostFile,
    copy: HostFile,
    actions: &[Action],
    stored: &[Stored],
    blobs: &[Blob],
) -> Result<()> {
    let kept: Vec<_> =
        (0..stored.len()).filter(|&position| stored[position] != Stored::Dropped).collect();
    let found = copy.binary.images.len();
    ensure(found == kept.len(), || format!("it has {found} images, not {}", kept.len()))?;

    let mut compared = FxHashSet::default();
    let mut pairs = Vec::new();
    for (&number, new) in kept.iter().zip(&copy.binary.images) {
        let old = &input.binary.images[number];
        SpecConstants::from_properties(&old.properties())
            .map_err(|error| damaged(old.record_offset, error))?;
        ensure(same_record(old, new), || {
            format!("image {number} has other kernels or properties")
        })?;
        match (stored[number], &actions[number]) {
            (Stored::Code { blob, .. }, Action::Keep(keep)) => {
                let trimmed = blobs[blob.0].is_trimmed.then_some(keep);
                if trimmed.is_some()
                    || compared.insert(
                        [old, new]
                            .map(|image| (image.offset, image.stored.len(), image.sycl().format)),
                    )
                {
                    pairs.push((number, old, new, trimmed));
                }
            }
            _ => ensure(new.stored.is_empty(), || format!("image {number} should have no code"))?,
        }
    }
    pairs.into_par_iter().try_for_each(|(number, old, new, trimmed)| {
        let is_right = match trimmed {
            Some(keep) => holds_what_was_kept(&old.code()?, new, keep),
            None if old.sycl().format == new.sycl().format => {
                input.source.matches(old.stored, copy.source, new.stored)
            }
            None => new.is_compressed() && decompresses_to(new, input.source, old.stored).is_ok(),
        };
        input.source.release(old.stored);
        copy.source.release(new.stored);
        ensure(is_right, || format!("image {number} has other code"))
    })
}

/// Whether the runtime is told the same of both, their code aside.
pub fn same_record(old: &Image, new: &Image) -> bool {
    let [ours, theirs] = [old.sycl(), new.sycl()];
    (&ours.target_string, &ours.compile_options, &ours.link_options)
        == (&theirs.target_string, &theirs.compile_options, &theirs.link_options)
        && (&old.entries, &old.member) == (&new.entries, &new.member)
        && old.properties() == new.properties()
}

fn decompresses_to(image: &Image, source: &Source, expected: &[u8]) -> io::Result<()> {
    let holds = |condition: bool| {
        if condition { Ok(()) } else { Err(io::Error::from(io::ErrorKind::InvalidData)) }
    };
    holds(image.size() == Ok(expected.len() as u64))?;
    let mut content = zstd::Decoder::with_buffer(image.stored)?;
    let mut buffer = vec![0; expected.len().min(CHUNK_BYTES)];
    source.stream(expected, |chunk| {
        content.read_exact(&mut buffer[..chunk.len()])?;
        holds(buffer[..chunk.len()] == *chunk)
    })?;
    holds(content.read(&mut [0])? == 0)
}

fn same_kernels(old: &[u8], new: &[u8]) -> bool {
    old == new
        || spirv_fingerprints(old).is_ok_and(|kernels| spirv_fingerprints(new) == Ok(kernels))
}

/// The copy may hold more, where another image has the same code.
fn holds_what_was_kept(old: &[u8], new: &Image, keep: &Keep) -> bool {
    let Ok(new) = new.code() else { return false };
    let (Ok(before), Ok(after)) = (intel_gpu_members(old), intel_gpu_members(&new)) else {
        return false;
    };
    let is_wanted =
        |number: &usize| keep.binaries.as_ref().is_none_or(|wanted| wanted.contains(number));
    if let (Ok(before), Ok(after)) = (containers::members(old), containers::members(&new))
        && !before.is_empty()
    {
        return (0..before.len()).filter(is_wanted).all(|at| after.contains(&before[at]));
    }
    if before.is_empty() {
        return same_kernels(old, &new);
    }
    let (binaries, shared): (Vec<_>, Vec<_>) =
        before.iter().partition(|member| member.arch.is_some() || member.name.is_empty());
    let binaries =
        (0..).zip(binaries).filter(|(number, _)| is_wanted(number)).map(|numbered| numbered.1);
    let mut wanted = binaries.chain(if keep.drops_spirv { Vec::new() } else { shared });
    wanted.all(|old| after.iter().any(|new| same_member(old, new, keep)))
}

fn same_member(old: &IntelGpuMember, new: &IntelGpuMember, keep: &Keep) -> bool {
    let same_sections = || {
        let (old, new) = (sections(old.bytes)?, sections(new.bytes)?);
        let mut pairs = old.iter().zip(&new);
        let is_same = pairs.all(|(old, new)| match old.role {
            Role::Spirv => keep.drops_spirv || same_kernels(old.data, new.data),
            Role::DebugInfo if keep.drops_debug_info => true,
            Role::DebugInfo | Role::Native => {
                (old.header.sh_type, old.data) == (new.header.sh_type, new.data)
            }
        });
        Some(is_same && old.len() == new.len())
    };
    (old.name, &old.arch) == (new.name, &new.arch)
        && (old.bytes == new.bytes || same_sections() == Some(true))
}

/// Host code is the same, and the loader finds each section of host code or data at its old address.
pub fn host(input: HostFile, copy: HostFile) -> Result<()> {
    ensure(input.binary.kind == copy.binary.kind, || "it is another kind of file".into())?;
    let sources = [input.source, copy.source];
    if input.binary.kind != BinaryKind::Archive {
        return same_elf(sources, [input.source, copy.source], &input.binary.images);
    }
    let (before, after) = (members(input.source)?, members(copy.source)?);
    ensure(before.len() == after.len(), || "it has other members".into())?;
    before.iter().zip(&after).try_for_each(|(member, copied)| {
        let [old, new] = [member.bytes, copied.bytes].map(Option::unwrap_or_default);
        if is_object(old) {
            return same_elf(sources, [old, new], &[]);
        }
        ensure(input.source.matches(old, copy.source, new), || {
            format!("{} differs", String::from_utf8_lossy(member.name))
        })
    })
}

fn same_elf([input, copy]: [&Source; 2], [old, new]: [&[u8]; 2], images: &[Image]) -> Result<()> {
    let (old, new) = (ElfLayout::parse(old)?, ElfLayout::parse(new)?);
    let with_code = images.iter().filter(|image| !image.stored.is_empty());
    let device_code = with_code.filter_map(|image| old.section_at(image.offset)).collect();
    same_host([input, copy], [&old, &new], &device_code)
}

/// `device_code` has the indices of the input's sections that were refilled.
pub fn same_host(
    [input, copy]: [&Source; 2],
    [old, new]: [&ElfLayout; 2],
    device_code: &FxHashSet<usize>,
) -> Result<()> {
    // The sections of an object keep their numbers. Those of a linked file are known by address.
    let loaded = new.sections.iter().filter(|section| new.is_loaded_in_place(section));
    let by_address: FxHashMap<_, _> = loaded.map(|section| (section.address, section)).collect();
    for (index, before) in old.sections.iter().enumerate() {
        let has_same_code = |after: &PlacedSection| {
            !before.has(elf::SHF_EXECINSTR) || input.matches(before.data, copy, after.data)
        };
        let is_kept = if old.segments.is_empty() {
            new.sections.get(index).is_some_and(has_same_code)
        } else if device_code.contains(&index) || !old.is_loaded_in_place(before) {
            true
        } else if is_for_loader(old, before) {
            by_address.values().any(|after| {
                (after.name, tag_of(new, after)) == (before.name, tag_of(old, before))
                    && (after.data == before.data || is_rewritten(before.kind))
            })
        } else {
            by_address.get(&before.address).is_some_and(|after| {
                (after.name, after.data.len()) == (before.name, before.data.len())
                    && has_same_code(after)
            })
        };
        ensure(is_kept, || format!("section {} has changed", before.name()))?;
    }
    Ok(())
}

fn is_rewritten(kind: elf::SectionType) -> bool {
    [elf::SHT_DYNAMIC, elf::SHT_DYNSYM, elf::SHT_RELA].contains(&kind)
}
