//! Why an action gave no output.

use std::fmt;
use std::ops::Deref;
use std::process::ExitStatus;

use crate::{Action, Kind, Messages, Names, RemoteError};

#[derive(Clone, Debug, thiserror::Error)]
pub struct Failure {
    pub cause: FailureKind,
    pub messages: Messages,
    context: Box<Context>,
}

#[derive(Clone, Debug)]
struct Context {
    tool: String,
    kind: Kind,
    names: Names,
    /// A shell command that repeats the run.
    repeat: Option<String>,
}

#[derive(Clone, Debug)]
pub enum FailureKind {
    /// The tool or its files could not be set up.
    NotStarted(String),
    Exit(ExitStatus),
    /// The tool reported success and made no file.
    NoOutput,
    /// The tool reported success, and this is wrong with its file.
    PartialOutput(String),
    Remote(RemoteError),
}

impl Failure {
    pub(super) fn new(action: &Action, cause: FailureKind) -> Self {
        let tool = &action.command.tool;
        let context =
            Context { tool: tool.name(), kind: tool.kind(), names: action.names(), repeat: None };
        Self { cause, messages: Messages::default(), context: Box::new(context) }
    }

    pub(super) fn after_run(mut self, messages: Messages, repeat: Option<String>) -> Self {
        self.context.repeat = repeat;
        Self { messages, ..self }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Context { tool, kind, names, repeat } = self.context.deref();
        match &self.cause {
            FailureKind::NotStarted(reason) => write!(out, "cannot run {tool}: {reason}"),
            FailureKind::Exit(status) => write!(out, "{tool} failed ({status})"),
            FailureKind::NoOutput => write!(out, "{tool} wrote nothing"),
            FailureKind::PartialOutput(flaw) => {
                write!(out, "{tool} wrote only part of its output ({flaw}); is the disk full?")
            }
            FailureKind::Remote(error) => write!(out, "{error}"),
        }?;
        let messages = self.messages.indented(names, |_| true);
        write!(out, "{messages}")?;
        kind.back_end()
            .advice(&messages)
            .iter()
            .try_for_each(|advice| write!(out, "\n  {advice}"))?;
        repeat.iter().try_for_each(|command| write!(out, "\n  To repeat: {command}"))
    }
}
