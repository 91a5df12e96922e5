//! Images follow what each kernel reaches. `fuzz/src/splitting` checks the same on random programs.

mod back_ends;
mod programs;
mod shards;

use fatlink_tests::{Run, Scratch};

/// The bitcode of `source`, for SPIR.
fn assemble(source: &str) -> Vec<u8> {
    let scratch = Scratch::default();
    let target = r#"target datalayout = "e-i64:64"  target triple = "spir64-unknown-unknown""#;
    scratch.write("in.ll", format!("{target}\n{source}"));
    scratch.command("llvm-as").arg("in.ll").succeeds();
    scratch.read("in.bc")
}
