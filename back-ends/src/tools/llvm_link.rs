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

/// Joins `modules` inputs. With `only_needed`, it takes from each after the first only what those
/// before it need.
pub fn command(tool: Tool, modules: usize, only_needed: bool) -> CommandLine {
    // The triples of the modules may differ in their sub-architecture.
    let mut arguments = Argument::line("--suppress-warnings -o {output}");
    arguments.extend(only_needed.then(|| Argument::text("-only-needed")));
    arguments.extend((0..modules).map(Slot::Input).map(Argument::file));
    CommandLine::new(tool, arguments, Folder::Empty)
}
