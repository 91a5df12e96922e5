//! The worker's side: compares keys, runs the tool and writes the result.

use std::ffi::OsString;
use std::path::Path;
use std::{env, fs};

use fatlink_back_ends::{Action, Argument, CommandLine, FailureKind, Folder, Runner, Slot, Tool};

use super::{NOT_REUSABLE, REQUEST_FILE, Request, TOOL_FAILED, Word, Work};
use crate::protocol::OUTPUT;

/// A worker's own values for these say where it has room, and steer no tool.
const OF_THE_WORKER: [&str; 4] = ["HOME", "TMPDIR", "XDG_CACHE_HOME", "FATLINK_CACHE_DIR"];

/// Why a worker gives no result.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub exit_status: u8,
    message: String,
}

fn refusal(message: impl ToString) -> Refusal {
    Refusal { exit_status: 1, message: message.to_string() }
}

/// Does what the request in the working folder asks for. Call it before any thread starts.
pub fn serve() -> Result<(), Refusal> {
    let request = serde_json::from_slice::<Request>(&read(REQUEST_FILE)?);
    let request = request
        .map_err(|error| refusal(format!("{REQUEST_FILE} is not for this fatlink: {error}")))?;
    drop_other_variables(&request.variables);
    if !Path::new(&request.tool).is_file() {
        return Err(refusal(format!("it has no {}; see FATLINK_REMOTE_PATH_MAP", request.tool)));
    }
    let (tool, runner) = (Tool::new(&request.tool), Runner::default());
    let compare_tool = || match runner.tool_key(&tool).map(|key| key.to_string()) {
        Some(key) if key == request.tool_key => Ok(()),
        _ => Err(refusal(format!("its {} or a library of that differs from ours", request.tool))),
    };
    let Some(work) = &request.work else {
        return compare_tool().and_then(|()| write_result(b"same"));
    };

    let action = action(tool.clone(), work)?;
    let Some(key) = runner.key(&action).filter(|key| key.to_string() == work.key) else {
        compare_tool()?;
        return Err(refusal(format!(
            "its processor, or a file that {} is given, differs from ours",
            tool.name()
        )));
    };
    let output = runner.run_uncached(&action).map_err(|failure| match failure.cause {
        FailureKind::Exit(status) if status.code().is_some() => {
            Refusal { exit_status: TOOL_FAILED, ..refusal(failure) }
        }
        _ => refusal(failure),
    })?;
    let output = output.ok_or_else(|| Refusal {
        exit_status: NOT_REUSABLE,
        ..refusal("the output holds a path of the worker")
    })?;
    write_result(&super::encode(&key, &output))
}

/// A worker or its image may set variables of its own, which the client's tool would not see.
fn drop_other_variables(sent: &[String]) {
    let stays = |name: &OsString| {
        sent.iter().any(|known| name == known.as_str())
            || OF_THE_WORKER.iter().any(|known| name == known)
    };
    // The C library cannot remove a name with `=`, and no tool can ask for one.
    let others = env::vars_os().map(|(name, _)| name).filter(|name| !stays(name));
    for name in others.filter(|name| !name.as_encoded_bytes().contains(&b'=')) {
        // SAFETY: the worker's command has started no thread yet.
        unsafe { env::remove_var(name) };
    }
}

fn action(tool: Tool, work: &Work) -> Result<Action, Refusal> {
    let inputs = (0..work.inputs).map(|index| Ok(read(&super::input_file(index))?.into()));
    let argument = |word: &Word| match word {
        Word::Text(text) => Argument::text(text),
        Word::Input(prefix, index) => Argument::File(prefix.clone(), Slot::Input(*index)),
        Word::Output(prefix) => Argument::File(prefix.clone(), Slot::Output),
    };
    let command = CommandLine {
        tool,
        arguments: work.arguments.iter().map(argument).collect(),
        input_name: work.input_name.clone(),
        folder: if work.follows_relative_paths { Folder::Current } else { Folder::Empty },
    };
    Ok(Action { command, inputs: inputs.collect::<Result<_, _>>()?, label: String::new() })
}

fn read(name: &str) -> Result<Vec<u8>, Refusal> {
    fs::read(name).map_err(|error| refusal(format!("cannot read {name}: {error}")))
}

fn write_result(bytes: &[u8]) -> Result<(), Refusal> {
    fs::write(OUTPUT, bytes).map_err(|error| refusal(format!("cannot write {OUTPUT}: {error}")))
}
