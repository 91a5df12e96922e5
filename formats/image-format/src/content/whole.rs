//! Whether device code is all there. On a full disk, the back ends write part of it and exit 0.

use object::LittleEndian as LE;
use object::read::elf::FileHeader;

use super::spirv::CallGraph;
use super::{Content, DeviceElf, NvidiaContainer, amd, intel_gpu};
use crate::elf::Elf;
use crate::error::{ReadError, Result};
use crate::fatbin::Fatbin;

/// What the code is, or where it is cut short. Code of no known kind, LLVM bitcode and PTX pass
/// unchecked, and so does an archive that ends exactly between two members.
pub fn check_whole(code: &[u8]) -> Result<Content> {
    let content = Content::identify(code)?;
    let nested = |offset, bytes| whole_elf(bytes).map_err(|error| error.within(offset));
    match &content {
        Content::SpirV if !CallGraph::read(code)?.is_whole() => {
            return Err(ReadError::at(code.len() as u64, "the SPIR-V module is cut short"));
        }
        Content::IntelGpu(_) => {
            let members = intel_gpu::intel_gpu_members(code)?;
            members.iter().try_for_each(|member| nested(member.offset, member.bytes))?;
        }
        Content::Nvidia { container: NvidiaContainer::Fatbin, .. } => {
            Fatbin::parse(code)?
                .loadable()
                .try_for_each(|(_, member)| member.read_code(whole_elf))?;
        }
        Content::Amd { bundled: true, .. } => drop(amd::bundle(code, whole_elf)?),
        _ => whole_elf(code)?,
    }
    Ok(content)
}

fn whole_elf(code: &[u8]) -> Result<()> {
    if DeviceElf::of(code).is_none() {
        return Ok(());
    }
    let file = Elf::parse(code)?;
    file.header.program_headers(LE, code).map_err(|_| {
        ReadError::at(file.header.e_phoff(LE), "the table of segments is damaged or cut short")
    })?;
    file.sections.iter().try_for_each(|section| file.data(section).map(drop))
}
