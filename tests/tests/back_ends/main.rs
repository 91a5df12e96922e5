//! The back-ends library, with real tools and with scripts in their place.

mod devices;
mod driver;
mod scheduler;
mod whole;

use std::ffi::OsString;
use std::path::Path;
use std::sync::Once;

use fatlink_back_ends::{Action, Blob, CommandLine, Names, Runner, Tool};
use fatlink_tests::{Run, Scratch};

const KERNEL: &str = "kernel void scale(global float *p) { p[get_global_id(0)] *= p[3]; }";

/// A runner with a cache in `scratch`.
fn runner(scratch: &Scratch) -> Runner {
    static SET: Once = Once::new();
    // What is learned about tools is not to land in the user's cache.
    // SAFETY: this program reads its variables only through `std::env`, which takes a lock.
    SET.call_once(|| unsafe {
        std::env::set_var("FATLINK_CACHE_DIR", env!("CARGO_TARGET_TMPDIR"))
    });
    Runner::with_cache(&scratch.path("cache"), 1 << 30)
}

/// A scratch folder with one kernel in `k.bc` and `k.spv`.
fn with_kernel() -> Scratch {
    let scratch = Scratch::default();
    scratch.write("k.cl", KERNEL);
    let flags = "-cc1 -triple spir64 -finclude-default-header -fdeclare-opencl-builtins -O1";
    scratch.stock("clang").words(flags).words("-emit-llvm-bc k.cl").succeeds();
    scratch.stock("llvm-spirv").words("k.bc -o k.spv").succeeds();
    scratch
}

/// `line` reads `inputs` and writes `k.out`; `+` stands for a space inside a word.
fn command(tool: &Path, line: &str, inputs: &[&str]) -> CommandLine {
    let names = Names { inputs: inputs.iter().map(Into::into).collect(), output: "k.out".into() };
    CommandLine::from_driver(Tool::new(tool), &words(line), &names).unwrap()
}

fn words(line: &str) -> Vec<OsString> {
    line.split_whitespace().map(|word| word.replace('+', " ").into()).collect()
}

fn action(command: &CommandLine, inputs: &[&[u8]]) -> Action {
    let inputs = inputs.iter().map(|bytes| Blob::from(bytes.to_vec())).collect();
    Action { command: command.clone(), inputs, label: "an image".into() }
}
