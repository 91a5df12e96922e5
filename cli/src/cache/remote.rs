//! `fatlink cache --test-remote`, and the command that a remote worker runs.

use std::process::ExitCode;

use anyhow::Context;
use fatlink_remote::{Check, Settings, test_connection, worker};
use serde_json::json;

use crate::{CommandResult, console};

pub fn test(as_json: bool) -> CommandResult {
    let settings = Settings::from_environment()?
        .context("neither FATLINK_REMOTE_CACHE nor FATLINK_REMOTE_EXECUTOR is set")?;
    let checks = test_connection(settings);
    if as_json {
        let check = |it: &Check| json!({"name": it.name, "fault": it.fault, "seconds": it.duration.as_secs_f64()});
        console::print_json(&json!({"checks": Vec::from_iter(checks.iter().map(check))}))?;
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
