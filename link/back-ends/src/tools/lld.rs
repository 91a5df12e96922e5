//! `lld`, which compiles and links bitcode into a code object for one AMD GPU.

use super::{BackEnd, Cost, whole};
use crate::{Action, Argument, CommandLine, Kind};

pub(super) struct Lld;

impl BackEnd for Lld {
    fn name(&self) -> &'static str {
        "lld"
    }

    fn input_name(&self) -> &'static str {
        "image.o"
    }

    fn cost(&self) -> Cost {
        Cost { time_per_byte: 20, base_memory: 128 << 20, memory_per_byte: 150 }
    }

    fn uncacheable_flags(&self) -> &'static [&'static str] {
        &[
            "-l",
            "--library=",
            "-save-temps",
            "--save-temps",
            "-plugin-opt=save-temps",
            "-Map",
            "--Map",
        ]
    }

    fn check_output(&self, _: &Action, output: &[u8]) -> Result<(), String> {
        whole::check(output, &[whole::ELF_MAGIC])
    }
}

pub fn arguments(processor: &str, level: u8) -> Vec<Argument> {
    Argument::line(&format!(
        "-flavor gnu -m elf64_amdgpu --no-undefined -shared -plugin-opt=-amdgpu-internalize-symbols \
         -plugin-opt=mcpu={processor} -plugin-opt=O{level} -o {{output}} {{input}}"
    ))
}

/// Has `lld` leave out the local symbols, with which AMD's compiler counts each function's registers.
/// They take as much as shards cost in copied code. An option of the user's comes later, and wins.
pub fn discard_local_symbols(command: &mut CommandLine) {
    if command.tool.kind() == Kind::Lld
        && let Some(at) = command.arguments.iter().position(|word| word.is("elf64_amdgpu"))
    {
        command.arguments.insert(at + 1, Argument::text("--discard-all"));
    }
}
