//! Everything that reaches the terminal goes through here.

use std::fmt::Display;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use anyhow::Context;
use fatlink_device_link::{Level, Observer};
pub use fatlink_image_format::words::{count, escape, readable};
use indicatif::{ProgressBar, ProgressStyle};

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

/// An object with one key, so that others can join it later.
pub fn print_json_list(key: &str, items: &[impl serde::Serialize]) -> anyhow::Result<()> {
    print_json(&std::collections::BTreeMap::from([(key, items)]))
}

/// Ends as `tool` did, in a shell's terms.
pub fn exit_as(tool: &str, status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    error(format_args!("{tool} ended with {status}"));
    ExitCode::from(128 + signal as u8)
}

/// Shows what a link says, on standard error.
pub struct Terminal {
    bar: ProgressBar,
    shows_cached_warnings: bool,
}

impl Terminal {
    pub fn quiet() -> Self {
        Self { bar: ProgressBar::hidden(), shows_cached_warnings: false }
    }

    /// The bar shows only on a terminal.
    pub fn with_progress() -> Self {
        let style = ProgressStyle::with_template("Back ends {wide_bar} {pos}/{len} {elapsed}");
        let bar = ProgressBar::new(0).with_style(style.expect("the template is valid"));
        Self { bar, ..Self::quiet() }
    }

    pub fn with_cached_warnings(self, shows_cached_warnings: bool) -> Self {
        Self { shows_cached_warnings, ..self }
    }
}

impl Observer for Terminal {
    fn say(&self, level: Level, message: &str) {
        match level {
            Level::Note => note(message),
            Level::Warning => warning(message),
            Level::Error => error(message),
        }
    }

    fn relay(&self, text: &[u8]) {
        let _ = io::stderr().write_all(text);
    }

    fn wants_cached_warnings(&self) -> bool {
        self.shows_cached_warnings
    }

    fn progress(&self, done: usize, total: usize) {
        if done == 0 {
            self.bar.reset();
            self.bar.set_length(total as u64);
        }
        self.bar.set_position(done as u64);
        if done == total {
            self.bar.finish_and_clear();
        }
    }
}
