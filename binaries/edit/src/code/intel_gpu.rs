//! Takes binaries out of an Intel GPU archive, and SPIR-V or debug info out of a binary.

use std::borrow::Cow;

use fatlink_image_format::elf::SectionWriter;
use fatlink_image_format::{ReadError, archive, intel_gpu_members, write_archive};
use object::LittleEndian as LE;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::{FileHeader, SectionHeader};

use super::Keep;

const SPIRV_SECTION: u32 = 0xff00_0009;
/// The patch token format's debug data, and listings of vISA.
const DEBUG_SECTIONS: [u32; 2] = [0xff00_0008, 0xff00_0013];
const SECTION_ALIGNMENT: u64 = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Whatever a driver needs to run the native code, and all that we do not know.
    Native,
    Spirv,
    DebugInfo,
}

#[derive(Clone, Copy)]
pub struct Section<'a> {
    pub header: &'a SectionHeader64<LE>,
    pub role: Role,
    pub data: &'a [u8],
}

/// `None` if nothing is taken out.
pub fn trim(code: &[u8], keep: &Keep) -> Result<Option<Vec<u8>>, ReadError> {
    if keep.binaries.is_none() && !keep.drops_spirv && !keep.drops_debug_info {
        return Ok(None);
    }
    let members = intel_gpu_members(code)?;
    if !code.starts_with(&object::archive::MAGIC) {
        return Ok(without_sections(code, keep.drops_spirv, keep.drops_debug_info));
    }
    let listed = archive::members(code).unwrap_or_default();
    if listed.iter().filter(|member| !member.name.starts_with(b"pad_")).count() != members.len() {
        return Ok(None);
    }
    let mut numbers = 0..;
    let mut is_wanted = || {
        keep.binaries.as_ref().is_none_or(|wanted| wanted.contains(&numbers.next().unwrap_or(0)))
    };
    let mut kept: Vec<_> =
        members.iter().filter(|member| member.arch.is_none() || is_wanted()).collect();
    // SPIR-V is a copy only beside native code.
    let drops_spirv = keep.drops_spirv && kept.iter().any(|member| member.arch.is_some());
    kept.retain(|member| member.arch.is_some() || !drops_spirv);

    let trimmed = kept.iter().map(|member| {
        let smaller = without_sections(member.bytes, drops_spirv, keep.drops_debug_info);
        (member.name, smaller.map_or(Cow::Borrowed(member.bytes), Cow::Owned))
    });
    let trimmed: Vec<_> = trimmed.collect();
    let is_smaller = kept.len() < members.len()
        || trimmed.iter().any(|member| matches!(member.1, Cow::Owned(_)));
    let members: Vec<_> = trimmed.iter().map(|(name, bytes)| (*name, &**bytes)).collect();
    Ok((is_smaller && !members.is_empty()).then(|| write_archive(&members)))
}

/// `None` unless it is sections and nothing else, as `ocloc` writes it.
pub fn sections(binary: &[u8]) -> Option<Vec<Section<'_>>> {
    let (header, _) = object::from_bytes::<FileHeader64<LE>>(binary).ok()?;
    if header.e_phnum(LE) != 0 {
        return None;
    }
    let table = header.sections(LE, binary).ok()?;
    let is_debug_info = |section: &SectionHeader64<LE>| {
        DEBUG_SECTIONS.contains(&section.sh_type(LE).0)
            || table.section_name(LE, section).is_ok_and(|name| name.starts_with(b".debug_"))
    };
    let mut bytes_left = binary.len();
    let read = |(index, header): (usize, &'_ SectionHeader64<LE>)| {
        let relocates = matches!(header.sh_type(LE), elf::SHT_REL | elf::SHT_RELA);
        let subject = if relocates { table.section(header.info_link(LE)).ok()? } else { header };
        let role = match header.sh_type(LE).0 {
            SPIRV_SECTION => Role::Spirv,
            _ if is_debug_info(subject) => Role::DebugInfo,
            _ => Role::Native,
        };
        let data = if index == 0 { &[] } else { header.data(LE, binary).ok()? };
        bytes_left = bytes_left.checked_sub(data.len())?;
        Some((role, data))
    };
    let all: Vec<_> = table.iter().enumerate().map(read).collect::<Option<_>>()?;
    Some(
        table
            .iter()
            .zip(all)
            .map(|(header, (role, data))| Section { header, role, data })
            .collect(),
    )
}

/// A section that goes becomes inactive, which the driver passes over, so that no index changes.
fn without_sections(binary: &[u8], drops_spirv: bool, drops_debug_info: bool) -> Option<Vec<u8>> {
    let sections = sections(binary)?;
    let mut output = binary[..size_of::<FileHeader64<LE>>()].to_vec();
    let (mut writer, mut is_smaller) = (SectionWriter::new(output.len() as u64), false);
    for Section { header, role, data } in sections {
        let kept = match role {
            Role::Spirv if drops_spirv => None,
            Role::DebugInfo if drops_debug_info => None,
            Role::Spirv if drops_debug_info => Some(
                fatlink_image_format::spirv_without_debug_info(data)
                    .map_or(data.into(), Cow::Owned),
            ),
            _ => Some(Cow::Borrowed(data)),
        };
        let mut header = *header;
        if kept.is_none() {
            header.sh_type.set(LE, elf::SHT_NULL);
        }
        let kept = kept.unwrap_or_default();
        is_smaller |= kept.len() < data.len();
        let padding = writer.place(header, kept.len() as u64, SECTION_ALIGNMENT);
        output.resize(output.len() + padding as usize, 0);
        output.extend_from_slice(&kept);
    }
    let table = writer.finish(object::from_bytes_mut(&mut output).ok()?.0);
    output.extend_from_slice(&table);
    (is_smaller && output.len() < binary.len()).then_some(output)
}
