//! Actions that may read each other's outputs. Equal actions are one, whoever asks for them.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;

use super::Slots;
use super::scheduler::Scheduler;
use crate::children::Interrupted;
use crate::{Action, Blob, CommandLine, Failure, Finished, Runner};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ActionId(pub(super) usize);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Input {
    Bytes(Blob),
    OutputOf(ActionId),
}

pub(super) struct Node {
    pub command: Arc<CommandLine>,
    pub inputs: Vec<Input>,
    label: String,
    /// The size of the image that it works on, or what that [weighs](Graph::weigh).
    pub bytes: usize,
    /// Stays empty if an action before it failed.
    pub result: Option<Result<Finished, Failure>>,
}

/// It may be filled and executed any number of times.
#[derive(Default)]
pub struct Graph {
    pub(super) nodes: Vec<Node>,
    /// Thousands of actions have one command.
    commands: IndexSet<Arc<CommandLine>>,
    known: HashMap<(usize, Vec<Input>), ActionId>,
    weights: HashMap<Blob, usize>,
    /// The nodes before this one have had their turn.
    executed: usize,
}

impl Graph {
    /// Actions on `input` that are added later are expected to take as long as on so many bytes.
    pub fn weigh(&mut self, input: &Blob, bytes: usize) {
        self.weights.insert(input.clone(), bytes);
    }

    /// An action that is here already keeps its first label.
    pub fn add(
        &mut self,
        command: &CommandLine,
        inputs: Vec<Input>,
        label: impl Into<String>,
    ) -> ActionId {
        let size = |input: &Input| match input {
            Input::Bytes(bytes) => self.weights.get(bytes).copied().unwrap_or(bytes.len()),
            Input::OutputOf(action) => self.nodes[action.0].bytes,
        };
        let bytes = inputs.iter().map(size).max().unwrap_or(0);
        let number = self.commands.get_index_of(command);
        let number = number.unwrap_or_else(|| self.commands.insert_full(command.clone().into()).0);
        *self.known.entry((number, inputs.clone())).or_insert_with(|| {
            let (command, label) = (self.commands[number].clone(), label.into());
            self.nodes.push(Node { command, inputs, label, bytes, result: None });
            ActionId(self.nodes.len() - 1)
        })
    }

    /// How many actions the next [`Self::execute`] has to do.
    pub fn pending(&self) -> usize {
        self.nodes.len() - self.executed
    }

    /// Does each pending action that no failure prevents, and calls `finished` with its label.
    pub fn execute(
        &mut self,
        runner: &Runner,
        slots: &Slots,
        finished: impl FnMut(&str),
    ) -> Result<(), Interrupted> {
        let first = std::mem::replace(&mut self.executed, self.nodes.len());
        Scheduler::new(self, first, runner, slots, finished).run()
    }

    pub fn label(&self, action: ActionId) -> &str {
        &self.nodes[action.0].label
    }

    /// `None` if the action is pending, or one before it failed.
    pub fn result(&self, action: ActionId) -> Option<&Result<Finished, Failure>> {
        self.nodes[action.0].result.as_ref()
    }

    /// `None` unless the action has succeeded.
    pub fn output(&self, action: ActionId) -> Option<&Blob> {
        Some(&self.result(action)?.as_ref().ok()?.output.file)
    }

    pub fn bytes<'a>(&'a self, input: &'a Input) -> Option<&'a Blob> {
        match input {
            Input::Bytes(bytes) => Some(bytes),
            Input::OutputOf(action) => self.output(*action),
        }
    }

    pub fn failures(&self) -> impl Iterator<Item = (ActionId, &Failure)> {
        let actions = (0..self.nodes.len()).map(ActionId);
        actions.filter_map(|action| Some((action, self.result(action)?.as_ref().err()?)))
    }

    /// `None` if an input is missing.
    pub(super) fn action(&self, action: ActionId) -> Option<Action> {
        let Node { command, inputs, label, .. } = &self.nodes[action.0];
        let inputs =
            inputs.iter().map(|input| self.bytes(input).cloned()).collect::<Option<_>>()?;
        Some(Action { command: CommandLine::clone(command), inputs, label: label.clone() })
    }
}

impl From<Blob> for Input {
    fn from(bytes: Blob) -> Self {
        Self::Bytes(bytes)
    }
}

impl From<Vec<u8>> for Input {
    fn from(bytes: Vec<u8>) -> Self {
        Self::Bytes(bytes.into())
    }
}

impl From<ActionId> for Input {
    fn from(action: ActionId) -> Self {
        Self::OutputOf(action)
    }
}
