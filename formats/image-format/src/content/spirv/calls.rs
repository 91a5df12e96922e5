//! The functions of a SPIR-V module: which it defines, imports and exports, and who calls whom.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, Op};

use super::{instructions, is_debug_set};
use crate::KernelCode;
use crate::error::{Fields, ReadError, Result};

/// Calls followed in one module. Kernels share functions, so the work can be quadratic.
const MAX_CALLS_FOLLOWED: usize = 1 << 26;
/// A few imported instruction sets and strings.
const MAX_IDS_WITHOUT_TYPES: u32 = 8;

#[derive(Default)]
struct Function {
    bytes: u64,
    callees: Vec<u32>,
}

/// Functions and variables are known by their result ids.
#[derive(Default)]
pub(in crate::content) struct CallGraph<'a> {
    pub debug_bytes: u64,
    debug_sets: FxHashSet<u32>,
    entry_points: Vec<(u32, Cow<'a, str>)>,
    functions: FxHashMap<u32, Function>,
    variables: FxHashSet<u32>,
    linked: Vec<u32>,
    has_memory_model: bool,
    /// Its header counts more ids than can be defined before the first type, and no type follows.
    lacks_types: bool,
    ends_in_function: bool,
}

impl<'a> CallGraph<'a> {
    pub fn read(code: &'a [u8]) -> Result<Self> {
        let (mut graph, mut current) = (Self::default(), None);
        let all = instructions(code)?;
        graph.lacks_types = code.u32_at(12) > MAX_IDS_WITHOUT_TYPES;
        for instruction in all {
            let it = instruction?;
            match (it.op(), &mut current) {
                (Some(Op::TypeVoid | Op::TypeBool | Op::TypeInt | Op::TypeFloat), _) => {
                    graph.lacks_types = false
                }
                (Some(Op::ExtInstImport), _) if is_debug_set(&it.string(1)?) => {
                    graph.debug_sets.extend([it.word(0)?])
                }
                (Some(Op::ExtInst), _) if !graph.debug_sets.contains(&it.word(2)?) => {}
                (Some(Op::ExtInst | Op::Line | Op::NoLine | Op::String), _) => {
                    graph.debug_bytes += 4 + it.operands.len() as u64
                }
                (Some(Op::MemoryModel), _) => graph.has_memory_model = true,
                (Some(Op::EntryPoint), _) => graph.entry_points.push((it.word(1)?, it.string(2)?)),
                (Some(Op::Decorate), _) if it.word(1)? == Decoration::LinkageAttributes as u32 => {
                    graph.linked.push(it.word(0)?);
                }
                (Some(Op::Variable | Op::UntypedVariableKHR), None) => {
                    graph.variables.insert(it.word(1)?);
                }
                (Some(Op::Function), _) => current = Some((it.word(1)?, it.offset, Vec::new())),
                (Some(Op::FunctionCall), Some((_, _, callees))) => callees.push(it.word(2)?),
                (Some(Op::FunctionEnd), _) => {
                    if let Some((id, start, callees)) = current.take() {
                        let bytes = it.offset + 4 - start;
                        graph.functions.insert(id, Function { bytes, callees });
                    }
                }
                _ => {}
            }
        }
        graph.ends_in_function = current.is_some();
        Ok(graph)
    }

    /// A module states no length, so one that ends between two instructions is told by what it
    /// announces and never defines.
    pub fn is_whole(&self) -> bool {
        let called = self.functions.values().flat_map(|function| &function.callees);
        let mut announced =
            self.entry_points.iter().map(|entry| &entry.0).chain(&self.linked).chain(called);
        self.has_memory_model
            && !self.lacks_types
            && !self.ends_in_function
            && announced.all(|id| self.functions.contains_key(id) || self.variables.contains(id))
    }

    /// Each kernel, with the bytes of all that it calls.
    pub fn kernels(&self) -> Result<Vec<KernelCode>> {
        let mut calls_left = MAX_CALLS_FOLLOWED;
        let measure = |(root, name): &(u32, Cow<'a, str>)| {
            let (mut seen, mut pending, mut bytes) =
                (FxHashSet::from_iter([*root]), vec![*root], 0);
            while let Some(id) = pending.pop() {
                let Some(function) = self.functions.get(&id) else { continue };
                calls_left = calls_left.checked_sub(function.callees.len()).ok_or_else(|| {
                    let cause = format!("the kernels make more than {MAX_CALLS_FOLLOWED} calls");
                    ReadError::at(0, cause)
                })?;
                bytes += function.bytes;
                pending.extend(function.callees.iter().filter(|&&callee| seen.insert(callee)));
            }
            Ok(KernelCode { name: name.to_string(), bytes, digest: None, resources: None })
        };
        self.entry_points.iter().map(measure).collect()
    }
}
