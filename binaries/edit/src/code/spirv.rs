//! Takes debug info out of a SPIR-V module.

use rustc_hash::FxHashSet;
use spirv::Op;

const HEADER_WORDS: usize = 5;
/// How the names of the extended instruction sets for debug info start.
const DEBUG_SETS: [&[u8]; 4] =
    [b"DebugInfo", b"OpenCL.DebugInfo", b"SPIRV.debug", b"NonSemantic.Shader.DebugInfo"];
/// The translator keeps the types of kernel arguments in strings that nothing refers to.
const ARGUMENT_STRING: &[u8] = b"kernel_arg_";

struct Instruction<'a> {
    op: Option<Op>,
    words: &'a [[u8; 4]],
}

impl Instruction<'_> {
    /// 0, which is no id, if it has no such operand.
    fn operand(&self, index: usize) -> u32 {
        self.words.get(index + 1).copied().map_or(0, u32::from_le_bytes)
    }

    fn operands(&self) -> impl Iterator<Item = u32> {
        self.words[1..].iter().copied().map(u32::from_le_bytes)
    }

    /// Whether the text that follows its result id starts so.
    fn says(&self, start: &[u8]) -> bool {
        self.words.get(2..).is_some_and(|text| text.as_flattened().starts_with(start))
    }
}

/// `None` if it has none, or cannot be read. Names stay, because the linker and drivers use them.
pub fn without_debug_info(module: &[u8]) -> Option<Vec<u8>> {
    let (words, []) = module.as_chunks::<4>() else { return None };
    let (header, mut rest) = words.split_at_checked(HEADER_WORDS)?;
    let mut all = Vec::new();
    while let Some(&first) = rest.first() {
        let first = u32::from_le_bytes(first);
        let words = rest.split_off(..(first >> 16) as usize).filter(|words| !words.is_empty())?;
        all.push(Instruction { op: Op::from_u32(first & 0xffff), words });
    }

    let imports = all.iter().filter(|it| it.op == Some(Op::ExtInstImport));
    let sets = imports.filter(|import| DEBUG_SETS.iter().any(|name| import.says(name)));
    let sets: FxHashSet<_> = sets.map(|import| import.operand(0)).collect();
    let is_extended =
        |it: &Instruction| matches!(it.op, Some(Op::ExtInst | Op::ExtInstWithForwardRefsKHR));
    let (debug, mut kept): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| match it.op {
        Some(Op::Line | Op::NoLine | Op::ModuleProcessed) => true,
        Some(Op::ExtInstImport) => sets.contains(&it.operand(0)),
        _ => is_extended(it) && sets.contains(&it.operand(2)),
    });
    if debug.is_empty() {
        return None;
    }

    let results: FxHashSet<_> =
        debug.iter().filter(|it| is_extended(it)).map(|it| it.operand(1)).collect();
    let string_users = kept.iter().filter(|it| is_extended(it) || it.op == Some(Op::Source));
    let in_use: FxHashSet<_> = string_users.flat_map(Instruction::operands).collect();
    let for_debugging: FxHashSet<_> = debug.iter().flat_map(Instruction::operands).collect();
    kept.retain(|it| match (it.op, it.operand(0)) {
        (Some(Op::String), id) => {
            in_use.contains(&id) || !for_debugging.contains(&id) || it.says(ARGUMENT_STRING)
        }
        (Some(Op::Name), id) => !results.contains(&id),
        _ => true,
    });
    let words = std::iter::once(header).chain(kept.iter().map(|it| it.words));
    Some(words.flat_map(<[_]>::as_flattened).copied().collect())
}
