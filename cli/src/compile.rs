//! `fatlink link` before a command that only compiles.

use std::process::ExitCode;

use anyhow::{Context, Result};
use fatlink_back_ends::children;
use fatlink_compile::Compile;
use fatlink_device_link::Observer;
use fatlink_device_link::driver::Answer;

use crate::console;
use crate::link::Session;

/// `None` if the command is left to the driver, which then gives the same result in its own way.
pub fn compile(answer: &Answer, session: &Session) -> Result<Option<ExitCode>> {
    let explain = |reason: &str| {
        if session.args.explain_misses {
            console::note(reason);
        }
    };
    let compile = match Compile::plan(answer) {
        Ok(compile) => compile,
        Err(reason) => {
            explain(&format!("the command runs unchanged, as it {reason}"));
            return Ok(None);
        }
    };
    children::watch_for_signals().context("cannot watch for signals")?;
    let compiled = compile.run(&session.runner, &session.slots);
    children::die_if_interrupted();
    let compiled = match compiled {
        Ok(compiled) => compiled,
        Err(error) => {
            explain(&format!("the compile is left to the driver: {error:#}"));
            return Ok(None);
        }
    };
    console::print(&compiled.stdout)?;
    session.terminal.relay(&compiled.stderr);
    compiled.misses.iter().for_each(|miss| explain(miss));
    session.report()?;
    Ok(Some(console::exit_as(answer.command.name(), compiled.status)))
}
