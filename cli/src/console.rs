//! Everything that reaches the terminal goes through here.

use std::fmt::Display;
use std::io::{self, Write};

use anyhow::Context;
pub use fatlink_image_format::words::{count, escape, readable};

pub fn note(message: impl Display) {
    diagnose("note", message);
}

pub fn warning(message: impl Display) {
    diagnose("warning", message);
}

pub fn error(message: impl Display) {
    diagnose("error", message);
}

fn diagnose(level: &str, message: impl Display) {
    let lines: Vec<_> = message.to_string().lines().map(escape).collect();
    // One write, so that parallel links do not interleave. A closed stderr has no one to tell.
    let _ = io::stderr().write_all(format!("fatlink: {level}: {}\n", lines.join("\n")).as_bytes());
}

/// Writes to standard output. A reader that has gone away is no error.
pub fn print(text: impl AsRef<[u8]>) -> anyhow::Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_ref()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot write to standard output"),
    }
}

pub fn print_json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    print(serde_json::to_string_pretty(value)? + "\n")
}
