//! The registers and the memory of each kernel of a cubin or an AMD code object.
//!
//! Neither tells spills from arrays that the compiler keeps in a thread's own memory, so both count.

use object::LittleEndian as LE;
use object::elf::{SHT_NOTE, SHT_SYMTAB};
use object::read::SymbolIndex;
use object::read::elf::SectionHeader;
use rmpv::ValueRef;
use rustc_hash::FxHashMap;

use super::Resources;
use super::nvidia::attributes;
use crate::elf::Elf;
use crate::error::{Fields, Result};

/// By the kernel's name.
pub(super) type ByKernel<'a> = FxHashMap<&'a [u8], Resources>;

const FRAME_SIZE: u8 = 0x11;
/// With the frames of all that the kernel calls. All ones if the compiler could not tell.
const STACK_SIZE: u8 = 0x12;
const REGISTER_COUNT: u8 = 0x2f;
const AMD_METADATA_NOTE: u32 = 32;
/// AMD's metadata nests five deep.
const MAX_DEPTH: usize = 32;

pub(super) fn of_cubin<'a>(file: &Elf<'a>) -> Result<ByKernel<'a>> {
    let Some(info) = file.section(".nv.info") else { return Ok(ByKernel::default()) };
    let mut by_symbol: FxHashMap<u32, Resources> = FxHashMap::default();
    for (attribute, value) in attributes(file.data(info)?).filter(|(_, value)| value.len() == 8) {
        let (symbol, number) = (value.u32_at(0), value.u32_at(4));
        match attribute {
            REGISTER_COUNT => by_symbol.entry(symbol).or_default().registers = number,
            FRAME_SIZE | STACK_SIZE if number != u32::MAX => {
                let own = by_symbol.entry(symbol).or_default();
                own.spilled_bytes = own.spilled_bytes.max(number);
            }
            _ => {}
        }
    }
    // A kernel's shared memory is a section that names the section of its code.
    let shared =
        file.sections.iter().filter(|section| file.name(section).starts_with(b".nv.shared."));
    let shared = FxHashMap::from_iter(
        shared.map(|section| (section.sh_info(LE), section.sh_size(LE) as u32)),
    );
    let symbols = file.symbols(SHT_SYMTAB)?;
    let named = |(index, resources): (u32, Resources)| {
        let index = SymbolIndex(index as usize);
        let symbol = symbols.symbol(index).ok()?;
        let code = symbols.symbol_section(LE, symbol, index).ok()??;
        let local_bytes = Some(shared.get(&(code.0 as u32)).copied().unwrap_or(0));
        Some((symbols.symbol_name(LE, symbol).ok()?, Resources { local_bytes, ..resources }))
    };
    Ok(by_symbol.into_iter().filter_map(named).collect())
}

/// From a note in MessagePack, which code objects have from version 3 on.
pub(super) fn of_amd_object<'a>(file: &Elf<'a>) -> ByKernel<'a> {
    let sections = file.sections.iter().filter(|section| section.sh_type(LE) == SHT_NOTE).take(1);
    let notes = sections
        .filter_map(|section| section.notes(LE, file.bytes).ok()?)
        .flatten()
        .map_while(|note| note.ok());
    let mut all = ByKernel::default();
    for note in
        notes.filter(|note| note.name() == b"AMDGPU" && note.n_type(LE).0 == AMD_METADATA_NOTE)
    {
        let metadata = rmpv::decode::read_value_ref_with_max_depth(&mut note.desc(), MAX_DEPTH);
        let Some(ValueRef::Array(kernels)) =
            metadata.as_ref().ok().and_then(|root| field(root, "amdhsa.kernels"))
        else {
            continue;
        };
        all.extend(kernels.iter().filter_map(|kernel| {
            let number = |key| u32::try_from(field(kernel, key)?.as_u64()?).ok();
            let &ValueRef::String(name) = field(kernel, ".name")? else { return None };
            let resources = Resources {
                registers: number(".vgpr_count")?,
                spilled_bytes: number(".private_segment_fixed_size")?,
                local_bytes: number(".group_segment_fixed_size"),
            };
            Some((name.into_str()?.as_bytes(), resources))
        }));
    }
    all
}

fn field<'v, 'a>(map: &'v ValueRef<'a>, key: &str) -> Option<&'v ValueRef<'a>> {
    let ValueRef::Map(pairs) = map else { return None };
    let is_named =
        |name: &ValueRef| matches!(name, ValueRef::String(name) if name.as_str() == Some(key));
    pairs.iter().find(|(name, _)| is_named(name)).map(|(_, value)| value)
}
