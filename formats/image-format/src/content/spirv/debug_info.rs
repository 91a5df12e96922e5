//! Takes debug info out of a SPIR-V module.

use rustc_hash::FxHashSet;
use spirv::Op;

use super::{HEADER_BYTES, Instruction, instructions};

/// How the names of the extended instruction sets for debug info start.
const DEBUG_SETS: [&[u8]; 4] =
    [b"DebugInfo", b"OpenCL.DebugInfo", b"SPIRV.debug", b"NonSemantic.Shader.DebugInfo"];
/// The translator keeps the types of kernel arguments in strings that nothing refers to.
const ARGUMENT_STRING: &[u8] = b"kernel_arg_";

impl Instruction<'_> {
    /// 0, which is no id, if it has no such operand.
    fn operand(&self, index: usize) -> u32 {
        self.words().nth(index).unwrap_or(0)
    }

    /// Whether the text that follows its result id starts so.
    fn says(&self, start: &[u8]) -> bool {
        self.operands.get(4..).is_some_and(|text| text.starts_with(start))
    }
}

/// `None` if it has none, or cannot be read. Names stay, because the linker and drivers use them.
pub fn spirv_without_debug_info(module: &[u8]) -> Option<Vec<u8>> {
    let all = instructions(module).ok()?.collect::<Result<Vec<_>, _>>().ok()?;

    let imports = all.iter().filter(|own| own.op() == Some(Op::ExtInstImport));
    let sets = imports.filter(|import| DEBUG_SETS.iter().any(|name| import.says(name)));
    let sets: FxHashSet<_> = sets.map(|import| import.operand(0)).collect();
    let is_extended =
        |own: &Instruction| matches!(own.op(), Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR));
    let (debug, mut kept): (Vec<_>, Vec<_>) = all.into_iter().partition(|own| match own.op() {
        Some(Op::Line | Op::NoLine | Op::ModuleProcessed) => true,
        Some(Op::ExtInstImport) => sets.contains(&own.operand(0)),
        _ => is_extended(own) && sets.contains(&own.operand(2)),
    });
    if debug.is_empty() {
        return None;
    }

    let results: FxHashSet<_> =
        debug.iter().filter(|own| is_extended(own)).map(|own| own.operand(1)).collect();
    let string_users = kept.iter().filter(|own| is_extended(own) || own.op() == Some(Op::Source));
    let in_use: FxHashSet<_> = string_users.flat_map(|instruction| instruction.words()).collect();
    let for_debugging: FxHashSet<_> =
        debug.iter().flat_map(|instruction| instruction.words()).collect();
    kept.retain(|own| match (own.op(), own.operand(0)) {
        (Some(Op::String), id) => {
            in_use.contains(&id) || !for_debugging.contains(&id) || own.says(ARGUMENT_STRING)
        }
        (Some(Op::Name), id) => !results.contains(&id),
        _ => true,
    });
    let mut stripped = module[..HEADER_BYTES as usize].to_vec();
    for instruction in kept {
        stripped.extend(&module[instruction.offset as usize..][..4 + instruction.operands.len()]);
    }
    Some(stripped)
}
