//! What the kernels of a SPIR-V module ask of a device. When in doubt they ask less, because a
//! requirement takes code away from a device.

use std::collections::{BTreeSet, HashMap, HashSet};

use spirv::{Capability, Decoration, FunctionParameterAttribute, Op};

use super::instructions;
use super::modes::execution_modes;
use crate::error::Result;
use crate::{AspectId, Requirements, StatedSizes};

const ARITHMETIC: [Op; 9] = [
    Op::FAdd,
    Op::FSub,
    Op::FMul,
    Op::FDiv,
    Op::FRem,
    Op::FMod,
    Op::Dot,
    Op::VectorTimesScalar,
    Op::ExtInst,
];
const POINTER: Layout = Layout { bytes: 8, alignment: 8 };

#[derive(Default)]
pub struct SpirvKernel {
    pub name: String,
    /// Its aspects are those of the whole module.
    pub needs: Requirements,
    /// The module does more with fp64 than move, convert and compare it.
    pub computes_with_fp64: bool,
}

#[derive(Clone, Copy, Default)]
struct Layout {
    bytes: u64,
    alignment: u64,
}

/// SPIR-V defines before it uses, so one pass is enough. The keys are result ids.
#[derive(Default)]
struct Survey {
    kernels: HashMap<u32, SpirvKernel>,
    order: Vec<u32>,
    aspects: BTreeSet<AspectId>,
    computes_with_fp64: bool,
    /// A capability is also declared for a variable that no code touches, so for these types it
    /// takes an instruction that yields one.
    optional_types: HashMap<u32, AspectId>,
    layouts: HashMap<u32, Layout>,
    pointees: HashMap<u32, u32>,
    integers: HashMap<u32, u32>,
    by_value: HashSet<u32>,
    packed: HashSet<u32>,
    function: Option<u32>,
}

pub fn spirv_kernels(module: &[u8]) -> Result<Vec<SpirvKernel>> {
    let (mut survey, mut operands) = (Survey::default(), Vec::new());
    for instruction in instructions(module)? {
        let instruction = instruction?;
        if instruction.op() == Some(Op::EntryPoint) {
            let (id, name) = (instruction.word(1)?, instruction.string(2)?.into());
            survey.kernels.insert(id, SpirvKernel { name, ..SpirvKernel::default() });
            survey.order.push(id);
        }
        operands.clear();
        operands.extend(instruction.words());
        survey.visit(instruction.op(), &operands);
    }
    let aspects = Vec::from_iter(survey.aspects);
    let kernels = survey
        .order
        .iter()
        .filter_map(|id| survey.kernels.remove(id))
        .zip(execution_modes(module)?);
    let finish = |(SpirvKernel { name, needs, .. }, sizes): (_, StatedSizes)| SpirvKernel {
        name,
        needs: Requirements {
            aspects: aspects.clone(),
            work_group_size: sizes.work_group,
            sub_group_size: sizes.sub_group,
            ..needs
        },
        computes_with_fp64: survey.computes_with_fp64,
    };
    Ok(kernels.map(finish).collect())
}

impl Survey {
    fn visit(&mut self, op: Option<Op>, operands: &[u32]) {
        if self.function.is_some() {
            let aspect = operands.first().and_then(|id| self.optional_types.get(id));
            self.aspects.extend(aspect);
            self.computes_with_fp64 |=
                aspect == Some(&AspectId::FP64) && op.is_some_and(|op| ARITHMETIC.contains(&op));
        }
        match (op, operands) {
            (Some(Op::Capability), &[it]) if it == Capability::Int64Atomics as u32 => {
                self.aspects.insert(AspectId::ATOMIC64);
            }
            (Some(Op::Decorate), &[id, it]) if it == Decoration::CPacked as u32 => {
                self.packed.insert(id);
            }
            (Some(Op::Decorate), &[id, it, attribute])
                if it == Decoration::FuncParamAttr as u32
                    && attribute == FunctionParameterAttribute::ByVal as u32 =>
            {
                self.by_value.insert(id);
            }
            (Some(Op::Constant), &[_, id, value] | &[_, id, value, 0]) => {
                self.integers.insert(id, value);
            }
            (Some(Op::Function), &[_, id, ..]) => self.function = Some(id),
            (Some(Op::FunctionEnd), _) => self.function = None,
            (Some(Op::FunctionParameter), &[of_type, id]) => self.parameter(of_type, id),
            (Some(op), [id, operands @ ..]) => {
                if let Some(layout) = self.define_type(op, *id, operands) {
                    self.layouts.insert(*id, layout);
                }
            }
            _ => {}
        }
    }

    fn parameter(&mut self, of_type: u32, id: u32) {
        let passed = if self.by_value.contains(&id) { self.pointees.get(&of_type) } else { None };
        let bytes = self.layout(*passed.unwrap_or(&of_type)).bytes.try_into().unwrap_or(u32::MAX);
        if let Some(kernel) = self.function.and_then(|id| self.kernels.get_mut(&id)) {
            let total = kernel.needs.argument_bytes.get_or_insert(0);
            *total = total.saturating_add(bytes);
        }
    }

    fn layout(&self, of_type: u32) -> Layout {
        self.layouts.get(&of_type).copied().unwrap_or_default()
    }

    fn define_type(&mut self, op: Op, id: u32, operands: &[u32]) -> Option<Layout> {
        let scalar = |bytes| Layout { bytes, alignment: bytes };
        let aspect = match (op, operands) {
            (Op::TypeFloat, [64]) => Some(AspectId::FP64),
            (Op::TypeFloat, [16]) => Some(AspectId::FP16),
            (Op::TypeVector, [item, _]) => self.optional_types.get(item).copied(),
            _ => None,
        };
        self.optional_types.extend(aspect.map(|aspect| (id, aspect)));
        Some(match (op, operands) {
            (Op::TypeBool, _) => scalar(1),
            (Op::TypeInt | Op::TypeFloat, &[bits, ..]) => scalar(u64::from(bits / 8)),
            (Op::TypeVector, &[item, count]) => {
                scalar(self.layout(item).bytes.saturating_mul(u64::from(count).next_power_of_two()))
            }
            (Op::TypePointer, &[_, pointee]) => {
                self.pointees.insert(id, pointee);
                POINTER
            }
            (Op::TypeArray, &[item, length]) => {
                let (item, length) = (self.layout(item), *self.integers.get(&length)?);
                Layout { bytes: item.bytes.saturating_mul(length.into()), ..item }
            }
            (Op::TypeStruct, members) => {
                let mut whole = Layout { bytes: 0, alignment: 1 };
                for member in members.iter().map(|&member| self.layout(member)) {
                    let alignment =
                        if self.packed.contains(&id) { 1 } else { member.alignment.max(1) };
                    let offset = whole.bytes.checked_next_multiple_of(alignment)?;
                    whole.bytes = offset.saturating_add(member.bytes);
                    whole.alignment = whole.alignment.max(alignment);
                }
                Layout { bytes: whole.bytes.checked_next_multiple_of(whole.alignment)?, ..whole }
            }
            _ => return None,
        })
    }
}
