//! What an exported function of a SPIR-V module needs from outside its own code.

use rustc_hash::{FxHashMap, FxHashSet};
use spirv::{Decoration, LinkageType, Op, StorageClass};

use super::fingerprint::Module;
use super::instructions;
use crate::error::Result;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct ExportUses {
    /// Writable variables in global memory, which device globals are too. A name may be empty.
    pub variables: Vec<String>,
    pub imports: Vec<String>,
}

/// `None` if the module does not export `function`.
pub fn spirv_export_uses(code: &[u8], function: &str) -> Result<Option<ExportUses>> {
    let all = instructions(code)?.collect::<Result<Vec<_>>>()?;
    let (mut names, mut root) = (FxHashMap::default(), None);
    let [mut imported, mut constant, mut global] = [(); 3].map(|()| FxHashSet::default());
    for instruction in &all {
        match (instruction.op(), instruction.word(1).ok()) {
            (Some(Op::Name), _) => _ = names.insert(instruction.word(0)?, instruction.string(1)?),
            (Some(Op::Decorate), Some(kind)) if kind == Decoration::LinkageAttributes as u32 => {
                let (id, name) = (instruction.word(0)?, instruction.string(2)?);
                if instruction.words().next_back() == Some(LinkageType::Import as u32) {
                    imported.insert(id);
                } else if name == function {
                    root = Some(id);
                }
                names.insert(id, name);
            }
            (Some(Op::Decorate), Some(kind)) if kind == Decoration::Constant as u32 => {
                constant.insert(instruction.word(0)?);
            }
            (Some(Op::Variable | Op::UntypedVariableKHR), Some(id))
                if instruction.word(2)? == StorageClass::CrossWorkgroup as u32 =>
            {
                global.insert(id);
            }
            _ => {}
        }
    }
    let Some(root) = root else { return Ok(None) };
    let mut module = Module::default();
    module.add_all(&all)?;
    let mut uses = ExportUses::default();
    for id in module.reach(root) {
        let name = || names.get(&id).map(|name| name.to_string()).unwrap_or_default();
        if imported.contains(&id) {
            uses.imports.push(name());
        } else if global.contains(&id) && !constant.contains(&id) {
            uses.variables.push(name());
        }
    }
    Ok(Some(uses))
}
