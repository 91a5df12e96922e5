//! Running a back end on a worker.
//!
//! The worker starts fatlink, not the tool. That fatlink works out the action's key from the
//! worker's own files, and runs the tool only if it gets the client's key. `dispatch` is the
//! client's side of this, and `serve` the worker's.

mod dispatch;
mod serve;

use fatlink_back_ends::ActionOutput;
use fatlink_store::Key;
use serde::{Deserialize, Serialize};

pub(crate) use dispatch::{Dispatcher, WorkerReply};
pub use serve::{Refusal, serve};

use crate::protocol::{Blob, Fault, Result};

/// The subcommand that a worker runs.
pub const COMMAND: &str = "remote-action";
const REQUEST_FILE: &str = "request.json";
const TOOL_FAILED: u8 = 70;
const NOT_REUSABLE: u8 = 71;

#[derive(Serialize, Deserialize)]
struct Request {
    /// Where the worker has the tool.
    tool: String,
    /// The key of the tool alone, which tells why the action's key differs.
    tool_key: String,
    /// The names of the variables that the client sent.
    variables: Vec<String>,
    /// `None` only compares the tool.
    work: Option<Work>,
}

#[derive(Serialize, Deserialize)]
struct Work {
    key: String,
    arguments: Vec<Word>,
    input_name: String,
    inputs: usize,
    follows_relative_paths: bool,
}

#[derive(Serialize, Deserialize)]
enum Word {
    Text(String),
    Input(String, usize),
    Output(String),
}

fn input_file(index: usize) -> String {
    format!("input-{index}")
}

/// A result starts with its key, so that a server cannot mistake one action's for another's.
pub(crate) fn encode(key: &Key, output: &ActionOutput) -> Vec<u8> {
    [key.to_string().into_bytes(), output.to_payload()].concat()
}

pub(crate) fn decode(key: &Key, result: &Blob) -> Result<ActionOutput> {
    let payload = result.bytes.strip_prefix(key.to_string().as_bytes());
    payload
        .and_then(|payload| ActionOutput::from_payload(payload.to_vec()))
        .ok_or_else(|| Fault::Refused("sent something other than the action's result".to_owned()))
}
