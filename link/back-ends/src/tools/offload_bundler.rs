//! `clang-offload-bundler`, which packs a code object into the file that AMD's runtime loads.

use super::{BackEnd, whole};
use crate::{Action, Argument};

pub(super) struct OffloadBundler;

impl BackEnd for OffloadBundler {
    fn name(&self) -> &'static str {
        "clang-offload-bundler"
    }

    fn input_name(&self) -> &'static str {
        "image.hsaco"
    }

    fn check_output(&self, _: &Action, output: &[u8]) -> Result<(), String> {
        whole::check(output, &[whole::BUNDLE_MAGIC, whole::BITCODE_MAGIC])
    }
}

pub fn arguments(processor: &str) -> Vec<Argument> {
    Argument::line(&format!(
        "-type=o -bundle-align=4096 \
         -targets=host-x86_64-unknown-linux-gnu,hipv4-amdgcn-amd-amdhsa--{processor} \
         -input=/dev/null -input={{input}} -output={{output}}"
    ))
}
