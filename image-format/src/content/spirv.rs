//! What a SPIR-V module declares at its start.

use rspirv::binary::Decoder;
use rspirv::spirv::{self, Capability, Op};

use crate::error::{Fields, ReadError, Result, part};

pub(super) const MAGIC: &[u8] = &spirv::MAGIC_NUMBER.to_le_bytes();
const HEADER_BYTES: u64 = 20;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SpirvModule {
    /// Major and minor.
    pub version: (u8, u8),
    /// By name, or by number if `rspirv` does not know it.
    pub capabilities: Vec<String>,
    pub extensions: Vec<String>,
    pub entry_points: Vec<String>,
}

pub(super) struct Instruction<'a> {
    /// `None` if `rspirv` does not know it.
    pub op: Option<Op>,
    pub offset: u64,
    pub operands: &'a [u8],
}

impl Instruction<'_> {
    /// Decodes operands from the one at `index` on.
    pub fn decode<T, E: std::fmt::Display>(
        &self,
        index: usize,
        read: impl FnOnce(&mut Decoder) -> std::result::Result<T, E>,
    ) -> Result<T> {
        read(&mut Decoder::new(self.operands.get(4 * index..).unwrap_or_default()))
            .map_err(|_| ReadError::at(self.offset, "a SPIR-V instruction has a damaged operand"))
    }
}

/// Steps from one instruction to the next by their lengths. `rspirv`'s own parser stops at the
/// first opcode or capability that it does not know, and DPC++ uses unregistered ones.
pub(super) fn instructions(code: &[u8]) -> impl Iterator<Item = Result<Instruction<'_>>> {
    let mut next = HEADER_BYTES;
    std::iter::from_fn(move || {
        let offset = std::mem::replace(&mut next, u64::MAX);
        let mut read = || {
            let first = part(code, offset, 4, "a SPIR-V instruction")?;
            let length = 4 * u64::from(first.u16_at(2));
            let operands = part(code, offset, length, "a SPIR-V instruction")?.get(4..);
            let operands =
                operands.ok_or_else(|| ReadError::at(offset, "no SPIR-V instruction"))?;
            next = offset + length;
            Ok(Instruction { op: Op::from_u32(first.u16_at(0).into()), offset, operands })
        };
        (offset < code.len() as u64).then(&mut read)
    })
}

impl SpirvModule {
    /// Reads up to the last entry point, and no function.
    pub fn parse(code: &[u8]) -> Result<Self> {
        let header = part(code, 0, HEADER_BYTES, "the SPIR-V header")?;
        let mut module = Self { version: (header[6], header[5]), ..Self::default() };
        for instruction in instructions(code) {
            let instruction = instruction?;
            let string = |index| instruction.decode(index, |decoder| decoder.string());
            match instruction.op {
                Some(Op::Capability) => {
                    let number = instruction.decode(0, |decoder| decoder.word())?;
                    let name = Capability::from_u32(number).map(|known| format!("{known:?}"));
                    module.capabilities.push(name.unwrap_or_else(|| number.to_string()));
                }
                Some(Op::Extension) => module.extensions.push(string(0)?),
                Some(Op::EntryPoint) => module.entry_points.push(string(2)?),
                Some(Op::ExtInstImport | Op::MemoryModel | Op::Nop) | None => {}
                Some(_) => break,
            }
        }
        Ok(module)
    }
}
