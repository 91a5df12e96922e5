//! `fatbinary`, which packs PTX and machine code into the file that NVIDIA's driver loads.

use std::fmt::Display;
use std::path::Path;

use fatlink_tool_identity::Installation;

use super::{BackEnd, FROM_CUDA, ptxas, whole};
use crate::{Action, Argument};

pub(super) struct Fatbinary;

impl BackEnd for Fatbinary {
    fn name(&self) -> &'static str {
        "fatbinary"
    }

    fn source(&self) -> &'static str {
        FROM_CUDA
    }

    fn input_name(&self) -> &'static str {
        "image.cubin"
    }

    fn add_steering(&self, installation: &mut Installation, _: &Path) {
        installation.add_prefixes(ptxas::VARIABLE_PREFIXES);
    }

    /// DPC++'s driver passes that option.
    fn is_chatter(&self, line: &str) -> bool {
        line.contains("option 'image' has been deprecated")
    }

    fn check_output(&self, _: &Action, output: &[u8]) -> Result<(), String> {
        whole::check(output, &[whole::FATBIN_MAGIC])
    }
}

/// The inputs are the PTX and its machine code.
pub fn arguments(gpu: impl Display) -> Vec<Argument> {
    let number = gpu.to_string().replace("sm_", "");
    Argument::line(&format!(
        "-64 --create {{output}} --image3=kind=ptx,sm={number},file={{input}} \
         --image3=kind=elf,sm={number},file={{second}}"
    ))
}
