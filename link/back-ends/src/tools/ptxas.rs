//! `ptxas`, which assembles PTX for one NVIDIA GPU.

use std::fmt::Display;
use std::path::Path;

use fatlink_tool_identity::Installation;

use super::{BackEnd, Cost, FROM_CUDA, whole};
use crate::{Action, Argument};

const LINE_INFO: &str = "-lineinfo";
pub(super) const VARIABLE_PREFIXES: &[&str] = &["PTXAS_", "NVCC_"];

pub(super) struct Ptxas;

impl BackEnd for Ptxas {
    fn name(&self) -> &'static str {
        "ptxas"
    }

    fn source(&self) -> &'static str {
        FROM_CUDA
    }

    fn input_name(&self) -> &'static str {
        "image.ptx"
    }

    fn cost(&self) -> Cost {
        Cost { time_per_byte: 10, base_memory: 64 << 20, memory_per_byte: 100 }
    }

    fn add_steering(&self, installation: &mut Installation, _: &Path) {
        installation.add_prefixes(VARIABLE_PREFIXES);
    }

    /// It refuses to optimize an image with full debug info, which only the PTX reveals.
    fn suited_to_inputs(&self, action: &Action) -> Vec<Argument> {
        let mut arguments = action.command.arguments.clone();
        let is_for_debugger =
            |line: &[u8]| line.starts_with(b".target") && line.ends_with(b"debug");
        if let Some(at) = arguments.iter().position(|argument| argument.is(LINE_INFO))
            && action.inputs.iter().any(|ptx| ptx.split(|&byte| byte == b'\n').any(is_for_debugger))
        {
            arguments
                .splice(at..=at, Argument::line("-g --dont-merge-basicblocks --return-at-end"));
            arguments.retain(|argument| {
                !matches!(argument.as_text(), Some("-O0" | "-O1" | "-O2" | "-O3"))
            });
        }
        arguments
    }

    fn check_output(&self, _: &Action, output: &[u8]) -> Result<(), String> {
        whole::check(output, &[whole::ELF_MAGIC])
    }
}

pub fn arguments(gpu: impl Display, level: u8, has_debug_info: bool) -> Vec<Argument> {
    let lines = if has_debug_info { LINE_INFO } else { "" };
    Argument::line(&format!(
        "-m64 -O{level} {lines} --gpu-name {gpu} --output-file {{output}} {{input}}"
    ))
}
