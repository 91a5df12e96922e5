//! SPIR-V: the one walk over a module's instructions, and what a module declares at its start.

mod calls;
mod debug_info;
mod decorations;
mod fingerprint;
mod link;
mod modes;
mod needs;
mod state;

use std::borrow::Cow;

use spirv::{Capability, Op};

pub(super) use calls::CallGraph;
pub use debug_info::spirv_without_debug_info;
pub use decorations::{spirv_constant_ids, spirv_undefined_symbols};
pub use fingerprint::{spirv_fingerprints, spirv_fingerprints_with};
pub use link::spirv_link;
pub(super) use modes::execution_modes;
pub use needs::{SpirvKernel, spirv_kernels};
pub use state::{ExportUses, spirv_export_uses};

use crate::error::{Fields, ReadError, Result, part, text};

pub(super) const MAGIC: &[u8] = &spirv::MAGIC_NUMBER.to_le_bytes();
const HEADER_BYTES: u64 = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SpirvModule {
    /// Major and minor.
    pub version: (u8, u8),
    /// By name, or by number if the specification has not registered it.
    pub capabilities: Vec<String>,
    pub extensions: Vec<String>,
    pub entry_points: Vec<String>,
}

/// A module with no code, which `ocloc` builds for any device: the header, the capabilities
/// Addresses, Linkage and Kernel, and the Physical64 OpenCL memory model.
pub fn empty_spirv_module() -> Vec<u8> {
    let words: [u32; 14] =
        [0x0723_0203, 0x1_0000, 0, 1, 0, 0x2_0011, 4, 0x2_0011, 5, 0x2_0011, 6, 0x3_000e, 2, 2];
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// Major and minor; `None` if the code is not SPIR-V.
pub fn spirv_version(code: &[u8]) -> Option<(u8, u8)> {
    let &[_, minor, major, _] = code.strip_prefix(MAGIC)?.first_chunk()?;
    Some((major, minor))
}

struct Instruction<'a> {
    opcode: u16,
    offset: u64,
    operands: &'a [u8],
}

impl<'a> Instruction<'a> {
    /// `None` if the specification has not registered it.
    fn op(&self) -> Option<Op> {
        Op::from_u32(self.opcode.into())
    }

    /// Much cheaper than [`Self::op`].
    fn is(&self, op: Op) -> bool {
        u32::from(self.opcode) == op as u32
    }

    fn damaged(&self) -> ReadError {
        ReadError::at(self.offset, "a SPIR-V instruction has a damaged operand")
    }

    fn words(&self) -> impl DoubleEndedIterator<Item = u32> + use<'a> {
        self.operands.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word))
    }

    fn word(&self, index: usize) -> Result<u32> {
        self.words().nth(index).ok_or_else(|| self.damaged())
    }

    /// The string that starts at operand `index`.
    fn string(&self, index: usize) -> Result<Cow<'a, str>> {
        let rest = self.operands.get(4 * index..).unwrap_or_default();
        let end = memchr::memchr(0, rest).ok_or_else(|| self.damaged())?;
        Ok(text(&rest[..end]))
    }
}

/// Whether an extended instruction set holds debug info.
fn is_debug_set(name: &str) -> bool {
    name.to_lowercase().contains("debug")
}

/// Steps from one instruction to the next by their lengths, since DPC++ uses unregistered opcodes.
fn instructions(code: &[u8]) -> Result<impl Iterator<Item = Result<Instruction<'_>>>> {
    let mut rest = &code[part(code, 0, HEADER_BYTES, "the SPIR-V header")?.len()..];
    Ok(std::iter::from_fn(move || {
        let here = std::mem::take(&mut rest);
        let offset = (code.len() - here.len()) as u64;
        let length = here.get(..4).map_or(4, |first| 4 * usize::from(first.u16_at(2)));
        match here.split_at_checked(length) {
            Some(([low, high, _, _, operands @ ..], after)) => {
                rest = after;
                Some(Ok(Instruction {
                    opcode: u16::from_le_bytes([*low, *high]),
                    offset,
                    operands,
                }))
            }
            _ if here.is_empty() => None,
            _ => Some(Err(cut_short(code, offset, length))),
        }
    }))
}

#[cold]
fn cut_short(code: &[u8], offset: u64, length: usize) -> ReadError {
    let past_the_end = part(code, offset, length as u64, "a SPIR-V instruction").err();
    past_the_end.unwrap_or_else(|| ReadError::at(offset, "no SPIR-V instruction"))
}

impl SpirvModule {
    /// Fails if some instruction runs past the end.
    pub fn check(code: &[u8]) -> Result<()> {
        instructions(code)?.try_for_each(|instruction| instruction.map(drop))
    }

    /// Reads up to the last entry point, and no function.
    pub fn parse(code: &[u8]) -> Result<Self> {
        let mut module =
            Self { version: spirv_version(code).unwrap_or_default(), ..Self::default() };
        for instruction in instructions(code)? {
            let instruction = instruction?;
            match instruction.op() {
                Some(Op::Capability) => {
                    let number = instruction.word(0)?;
                    let name = Capability::from_u32(number).map(|known| format!("{known:?}"));
                    module.capabilities.push(name.unwrap_or_else(|| number.to_string()));
                }
                Some(Op::Extension) => module.extensions.push(instruction.string(0)?.into()),
                Some(Op::EntryPoint) => module.entry_points.push(instruction.string(2)?.into()),
                Some(Op::ExtInstImport | Op::MemoryModel | Op::Nop) | None => {}
                Some(_) => break,
            }
        }
        Ok(module)
    }
}
