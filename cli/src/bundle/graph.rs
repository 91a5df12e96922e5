//! The runs that a bundle needs, each once however many targets need it, and their scheduling.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::sync::{OnceLock, mpsc};
use std::thread;

use anyhow::{Context, Result};

use super::children;
use super::slots::Slots;
use super::workshop::{Failure, Made, Step, Workshop};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RunId(usize);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Source<'a> {
    Bytes(&'a [u8]),
    OutputOf(RunId),
}

struct Run<'a> {
    step: &'a Step,
    inputs: Vec<Source<'a>>,
    /// The size of the image that it works on, as a guess at how long it takes.
    weight: usize,
    /// Stays empty if a run before it failed.
    result: OnceLock<Result<Made, Failure>>,
}

#[derive(Default)]
pub struct Graph<'a> {
    runs: Vec<Run<'a>>,
    known: HashMap<(&'a Step, Vec<Source<'a>>), RunId>,
}

enum Event {
    Token(std::io::Result<jobserver::Acquired>),
    Finished(RunId),
}

impl<'a> Graph<'a> {
    pub fn add(&mut self, step: &'a Step, inputs: Vec<Source<'a>>) -> RunId {
        let weigh = |source: &Source| match source {
            Source::Bytes(bytes) => bytes.len(),
            Source::OutputOf(run) => self.runs[run.0].weight,
        };
        let weight = inputs.iter().map(weigh).max().unwrap_or(0);
        *self.known.entry((step, inputs.clone())).or_insert_with(|| {
            self.runs.push(Run { step, inputs, weight, result: OnceLock::new() });
            RunId(self.runs.len() - 1)
        })
    }

    pub fn run_count(&self) -> usize {
        self.runs.len()
    }

    pub fn result(&self, run: RunId) -> Option<&Result<Made, Failure>> {
        self.runs[run.0].result.get()
    }

    /// `None` if the run that makes them did not succeed.
    pub fn bytes(&self, source: Source<'a>) -> Option<&[u8]> {
        match source {
            Source::Bytes(bytes) => Some(bytes),
            Source::OutputOf(run) => Some(&self.result(run)?.as_ref().ok()?.product.output),
        }
    }

    /// Does every run that a failure does not prevent, the largest first.
    pub fn execute(&self, workshop: &Workshop, slots: &Slots, finished: impl Fn()) -> Result<()> {
        let mut waiting_for = vec![0; self.runs.len()];
        let mut readers = vec![Vec::new(); self.runs.len()];
        for (index, run) in self.runs.iter().enumerate() {
            for source in &run.inputs {
                if let Source::OutputOf(writer) = source {
                    waiting_for[index] += 1;
                    readers[writer.0].push(index);
                }
            }
        }
        let ranked = |index: usize| (self.runs[index].weight, Reverse(RunId(index)));
        let mut ready: BinaryHeap<_> =
            (0..self.runs.len()).filter(|&index| waiting_for[index] == 0).map(ranked).collect();

        let (sender, events) = mpsc::channel();
        let token_sender = sender.clone();
        let on_token = move |token| drop(token_sender.send(Event::Token(token)));
        let helper = slots.jobserver.clone().map(|client| client.into_helper_thread(on_token));
        let helper = helper.transpose().context("cannot use make's jobserver")?;

        thread::scope(|scope| {
            let (mut running, mut requested, mut tokens) = (0, 0, Vec::new());
            loop {
                let allowed = if helper.is_some() { tokens.len() + 1 } else { usize::MAX };
                while running < allowed.min(slots.limit) && children::check().is_ok() {
                    let Some((_, Reverse(run))) = ready.pop() else { break };
                    let done = SendOnDrop(sender.clone(), run);
                    scope.spawn(move || self.perform(done.run(), workshop));
                    running += 1;
                }
                if running == 0 {
                    return Ok(children::check()?);
                }
                tokens.truncate(running - 1);
                if let Some(helper) = &helper {
                    while running + requested < slots.limit.min(running + ready.len()) {
                        helper.request_token();
                        requested += 1;
                    }
                }
                match events.recv()? {
                    Event::Token(Ok(token)) => {
                        requested -= 1;
                        tokens.push(token);
                    }
                    // It stays counted as requested, so a broken jobserver is not asked for ever.
                    Event::Token(Err(_)) => {}
                    Event::Finished(run) => {
                        running -= 1;
                        finished();
                        for &reader in &readers[run.0] {
                            waiting_for[reader] -= 1;
                            ready.extend((waiting_for[reader] == 0).then(|| ranked(reader)));
                        }
                    }
                }
            }
        })
    }

    fn perform(&self, run: RunId, workshop: &Workshop) {
        let run = &self.runs[run.0];
        let inputs: Option<Vec<_>> = run.inputs.iter().map(|&source| self.bytes(source)).collect();
        if let Some(inputs) = inputs {
            run.result.get_or_init(|| workshop.run(run.step, &inputs));
        }
    }
}

/// Reports the end of a run even if its thread panics, where the scheduler would wait for ever.
struct SendOnDrop(mpsc::Sender<Event>, RunId);

impl SendOnDrop {
    fn run(&self) -> RunId {
        self.1
    }
}

impl Drop for SendOnDrop {
    fn drop(&mut self) {
        let _ = self.0.send(Event::Finished(self.1));
    }
}
