//! Walks the metadata that an output uses.

use rustc_hash::FxHashSet;

use super::{Numbering, Unit};
use crate::codes::metadata;
use crate::ir::metadata::Role;
use crate::operand::{Form, Operand};
use crate::write::checkout::{COMMAND_LINE_FIELD, has_prefix_map};
use crate::write::debug_lists::LIST_FIELDS;
use crate::{DebugInfo, MetadataId};

impl Numbering<'_> {
    #[inline(always)]
    pub(super) fn add_metadata(&mut self, id: u32, form: Form) {
        if !self.metadata.has(id) {
            self.add_new_metadata(id, form);
        }
    }

    /// Uniqued nodes come after their operands, as far as cycles allow.
    fn add_new_metadata(&mut self, id: u32, form: Form) {
        let module = self.module;
        self.enter_node(id, form);
        while let Some((id, next)) = self.node_stack.last_mut() {
            let operands = module.operands(module.metadata[*id as usize].record);
            let is_missing =
                |part: &Operand| part.metadata().is_some_and(|part| !self.metadata.has(part.0));
            if let Some(skipped) = operands[*next as usize..].iter().position(is_missing) {
                let part = operands[*next as usize + skipped];
                *next += skipped as u32 + 1;
                self.enter_node(part.index(), part.form());
            } else {
                self.nodes[Role::Uniqued as usize].push(*id);
                self.node_stack.pop();
            }
        }
    }

    fn enter_node(&mut self, id: u32, form: Form) {
        let node = self.module.metadata[id as usize];
        match node.role {
            Role::FunctionLocal => return,
            Role::Uniqued => self.node_stack.push((id, 0)),
            Role::Constant => {
                let value = self.module.operands(node.record)[1];
                // Where null is allowed, it is what LLVM leaves of a deleted symbol.
                if form == Form::PlusOne && self.weak(value) != value {
                    return;
                }
                self.add_weakly(node.record);
            }
            Role::String | Role::Distinct => {}
        }
        self.metadata.add(id);
        if node.role != Role::Uniqued {
            self.nodes[node.role as usize].push(id);
        }
    }

    pub(super) fn visit_distinct_nodes(&mut self) {
        let module = self.module;
        while let Some(&id) = self.nodes[Role::Distinct as usize].get(self.distinct_visited) {
            self.distinct_visited += 1;
            let record = module.metadata[id as usize].record;
            if record.code != metadata::COMPILE_UNIT || self.debug_info == DebugInfo::Whole {
                self.add_all(record.operands);
                continue;
            }
            self.unit_positions.insert(MetadataId(id), self.units.len());
            self.units.push(Unit { node: MetadataId(id), lists: Default::default() });
            let dropped = has_prefix_map(module, MetadataId(id)).then_some(COMMAND_LINE_FIELD);
            for (field, &operand) in module.operands(record).iter().enumerate() {
                if !LIST_FIELDS.contains(&field) && Some(field) != dropped {
                    self.add(operand);
                }
            }
        }
    }

    pub(super) fn fill_unit_lists(&mut self) {
        let index = &self.slicer.debug_lists;
        let mut entered = FxHashSet::default();
        let mut next = 0;
        // An entry can bring more nodes, which are looked up in their turn.
        while let Some(&node) = self.metadata.order.get(next) {
            next += 1;
            for listed in index.about(MetadataId(node)) {
                if listed.needs_unit {
                    self.add_metadata(listed.unit.0, Form::Plain);
                    self.visit_distinct_nodes();
                }
                let Some(&unit) = self.unit_positions.get(&listed.unit) else { continue };
                if entered.insert((unit, listed.list, listed.entry)) {
                    self.units[unit].lists[listed.list].push(listed.entry);
                    self.add_metadata(listed.entry.0, Form::Plain);
                    self.visit_distinct_nodes();
                }
            }
        }
    }
}
