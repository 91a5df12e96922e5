//! `llvm-link`, which joins modules, and turns textual IR into bitcode.

use super::{BackEnd, whole};
use crate::{Action, Argument, CommandLine, Folder, Slot, Tool};

pub(super) struct LlvmLink;

impl BackEnd for LlvmLink {
    fn name(&self) -> &'static str {
        "llvm-link"
    }

    fn input_name(&self) -> &'static str {
        "input-1"
    }

    fn check_output(&self, _: &Action, output: &[u8]) -> Result<(), String> {
        whole::check(output, &[whole::BITCODE_MAGIC])
    }
}

/// What `llvm-link` takes from its inputs.
#[derive(Clone, Copy)]
pub enum Taking {
    Everything,
    /// From each after the first, only what those before it need.
    OnlyNeeded,
    /// Everything, and of a name that several define, the first definition.
    FirstDefinitions,
}

/// Joins `modules` inputs.
pub fn command(tool: Tool, modules: usize, taking: Taking) -> CommandLine {
    // The triples of the modules may differ in their sub-architecture.
    let mut arguments = Argument::line("--suppress-warnings -o {output}");
    let mut inputs = (0..modules).map(Slot::Input);
    match taking {
        Taking::Everything => {}
        Taking::OnlyNeeded => arguments.push(Argument::text("-only-needed")),
        Taking::FirstDefinitions => {
            let overriding = |input| Argument::File("--override=".into(), input);
            arguments.extend(inputs.next_back().map(Argument::file));
            arguments.extend(inputs.by_ref().rev().map(overriding));
        }
    }
    arguments.extend(inputs.map(Argument::file));
    CommandLine::new(tool, arguments, Folder::Empty)
}
