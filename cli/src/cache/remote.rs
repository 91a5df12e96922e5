//! `fatlink cache --test-remote`, and the command that a remote worker runs.

use std::process::ExitCode;

use anyhow::Context;
use fatlink_remote::{Settings, test_connection, worker};
use serde::Serialize;

use crate::{CommandResult, console};

#[derive(Serialize)]
struct CheckJson<'a> {
    name: &'a str,
    fault: Option<&'a str>,
    seconds: f64,
}

pub fn test(as_json: bool) -> CommandResult {
    let settings = Settings::from_environment()?
        .context("neither FATLINK_REMOTE_CACHE nor FATLINK_REMOTE_EXECUTOR is set")?;
    let checks = test_connection(settings);
    if as_json {
        let checks = checks.iter().map(|check| CheckJson {
            name: &check.name,
            fault: check.fault.as_deref(),
            seconds: check.duration.as_secs_f64(),
        });
        console::print_json_list("checks", &Vec::from_iter(checks))?;
    } else {
        console::print(String::from_iter(checks.iter().map(|check| format!("{check}\n"))))?;
    }
    Ok(ExitCode::from(u8::from(checks.iter().any(|check| check.fault.is_some()))))
}

pub fn serve_as_worker() -> CommandResult {
    let Err(refusal) = worker::serve() else { return Ok(ExitCode::SUCCESS) };
    console::error(&refusal);
    Ok(ExitCode::from(refusal.exit_status))
}
