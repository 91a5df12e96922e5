//! A program that fatlink does not know. It may be a script, and may start any other back end.

use std::path::{Path, PathBuf};

use fatlink_tool_identity::{Installation, Libraries, intel};

use super::whole::{
    self, ARCHIVE_MAGIC, BITCODE_MAGIC, BUNDLE_MAGIC, ELF_MAGIC, FATBIN_MAGIC, SPIRV_MAGIC,
};
use super::{BackEnd, Cost, ptxas};
use crate::{Action, Argument};

pub(super) struct UsersOwn;

impl BackEnd for UsersOwn {
    fn name(&self) -> &'static str {
        "a back end of the user's own"
    }

    fn source(&self) -> &'static str {
        "it is not part of DPC++"
    }

    fn input_name(&self) -> &'static str {
        "image.spv"
    }

    fn cost(&self) -> Cost {
        Cost { time_per_byte: 20, base_memory: 64 << 20, memory_per_byte: 200 }
    }

    fn libraries(&self) -> Libraries {
        Libraries::AlsoLoaded
    }

    fn add_steering(&self, installation: &mut Installation, _: &Path) {
        intel::add_gpu_settings(installation);
        installation.add_prefixes(intel::CPU_PREFIXES);
        installation.add_prefixes(ptxas::VARIABLE_PREFIXES);
    }

    /// As in `sh build.sh`.
    fn add_named_files(&self, installation: &mut Installation, files: &[PathBuf]) {
        files.iter().for_each(|file| installation.add_program(file, Libraries::AlsoLoaded));
    }

    fn check_output(&self, _: &Action, output: &[u8]) -> Result<(), String> {
        let formats =
            [ARCHIVE_MAGIC, BITCODE_MAGIC, BUNDLE_MAGIC, ELF_MAGIC, FATBIN_MAGIC, SPIRV_MAGIC];
        whole::check(output, &formats)
    }
}

pub fn arguments() -> Vec<Argument> {
    Argument::line("{input} -o {output}")
}
