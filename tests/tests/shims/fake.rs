//! A stand-in for a back end, which counts its runs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use fatlink_tests::{Run, Scratch};

pub const SPIRV: &[u8] = b"\x03\x02\x23\x07 kernels";
/// Copies its input to its output, and warns.
pub const COPIES: &str = r#"cp "$3" "${1#-o=}"; echo "built ${1#-o=}"; echo "warning: $3" >&2"#;

pub struct Fake {
    pub scratch: Scratch,
    pub shims: PathBuf,
}

impl Fake {
    /// `body` is the shell script of `opencl-aot -o=OUTPUT --device=cpu INPUT`.
    pub fn new(body: &str) -> Self {
        let scratch = Scratch::default();
        scratch.fatlink().words("shims --dir shims").succeeds();
        scratch.write("first.spv", SPIRV);
        scratch.write("second.spv", SPIRV);
        let fake = Self { shims: scratch.path("shims"), scratch };
        fake.install("opencl-aot", body);
        fake
    }

    pub fn install(&self, tool: &str, body: &str) {
        // A child writes the script: one that this process had open might still be busy.
        let log = format!("echo \"$@\" >> '{}'", self.scratch.path("runs").display());
        self.scratch.write("script", format!("#!/bin/sh\n{log}\n{body}\n"));
        self.scratch.command("install").words("-D script").arg(format!("stock/{tool}")).succeeds();
    }

    pub fn shim(&self, tool: &str) -> Command {
        let mut command = self.scratch.command(self.shims.join(tool));
        command.env("FATLINK_STOCK_DIR", self.scratch.path("stock"));
        command
    }

    /// Compiles `NAME.spv` to `NAME.out`.
    pub fn compile(&self, name: &str) -> Command {
        let mut command = self.shim("opencl-aot");
        command.words(&format!("-o={name}.out --device=cpu {name}.spv"));
        command
    }

    pub fn runs(&self) -> usize {
        fs::read_to_string(self.scratch.path("runs")).unwrap_or_default().lines().count()
    }
}
