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
}

/// Joins `modules` inputs.
pub fn command(tool: Tool, modules: usize, taking: Taking) -> CommandLine {
    // The triples of the modules may differ in their sub-architecture.
    let mut arguments = Argument::line("--suppress-warnings -o {output}");
    if let Taking::OnlyNeeded = taking {
        arguments.push(Argument::text("-only-needed"));
    }
    arguments.extend((0..modules).map(Slot::Input).map(Argument::file));
    CommandLine::new(tool, arguments, Folder::Empty)
}
