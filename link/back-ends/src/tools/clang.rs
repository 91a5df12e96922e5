//! `clang -cc1`, which optimizes an image's bitcode for an NVIDIA or AMD GPU.

use std::fmt::Display;

use super::{BackEnd, Cost, whole};
use crate::{Action, Argument};

/// Only a compilation of source text uses these, and they hold the link's own files and folders.
const FRONT_END_FLAGS: [&str; 11] = [
    "-D",
    "-I",
    "-U",
    "-include",
    "-isystem",
    "-dumpdir",
    "-dwarf-debug-flags",
    "-internal-externc-isystem",
    "-internal-isystem",
    "-main-file-name",
    "-resource-dir",
];
const FRONT_END_SETTINGS: [&str; 5] =
    ["-D", "-I", "-U", "-fdebug-compilation-dir=", "-fcoverage-compilation-dir="];

pub(super) struct Clang;

impl BackEnd for Clang {
    fn name(&self) -> &'static str {
        "clang"
    }

    fn input_name(&self) -> &'static str {
        "image.bc"
    }

    fn cost(&self) -> Cost {
        Cost { time_per_byte: 10, base_memory: 128 << 20, memory_per_byte: 100 }
    }

    /// Source text may include other files. For IR, `-main-file-name` is dropped.
    fn uncacheable_flags(&self) -> &'static [&'static str] {
        &[
            "-main-file-name",
            "-opt-record-file",
            "-ftime-trace",
            "-stats-file",
            "-split-dwarf-output",
        ]
    }

    fn normalize(&self, arguments: Vec<Argument>) -> Vec<Argument> {
        if !arguments.windows(2).any(|two| two == Argument::line("-x ir")) {
            return arguments;
        }
        let (mut kept, mut arguments) = (Vec::new(), arguments.into_iter());
        while let Some(argument) = arguments.next() {
            match argument.as_text() {
                Some(flag) if FRONT_END_FLAGS.contains(&flag) => drop(arguments.next()),
                Some(flag)
                    if FRONT_END_SETTINGS.iter().any(|setting| flag.starts_with(setting)) => {}
                _ => kept.push(argument),
            }
        }
        kept
    }

    fn check_output(&self, _: &Action, output: &[u8]) -> Result<(), String> {
        match output.starts_with(b"/") {
            true => whole::ptx(output),
            false => whole::check(output, &[whole::BITCODE_MAGIC, whole::ELF_MAGIC]),
        }
    }
}

/// `ptx_version` is LLVM's feature for it, such as `+ptx87`.
pub fn to_ptx(gpu: impl Display, ptx_version: Option<&str>, level: u8) -> Vec<Argument> {
    let version =
        ptx_version.map(|feature| format!("-target-feature {feature}")).unwrap_or_default();
    let target = format!(
        "-triple nvptx64-nvidia-cuda -target-cpu {gpu} {version} -S -fno-dwarf-directory-asm \
         -mllvm -enable-memcpyopt-without-libcalls"
    );
    compile(&target, level)
}

pub fn to_amd_bitcode(processor: &str, level: u8) -> Vec<Argument> {
    compile(&format!("-triple amdgcn-amd-amdhsa -target-cpu {processor} -emit-llvm-bc"), level)
}

fn compile(target: &str, level: u8) -> Vec<Argument> {
    let vectorize = if level >= 2 { "-vectorize-loops -vectorize-slp" } else { "" };
    Argument::line(&format!(
        "-cc1 {target} -O{level} {vectorize} -fsycl-is-device -fgpu-rdc \
         -faltmathlib=LibDeviceIMFAltMathLibrary -o {{output}} -x ir {{input}}"
    ))
}
