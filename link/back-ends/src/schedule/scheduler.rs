//! Decides what runs next. An action whose inputs are ready is looked up in the local cache, then
//! offered to the remote, and only then waits for a job slot and for memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::sync::mpsc::{self, Sender};
use std::thread::{self, Scope};
use std::time::Duration;

use jobserver::{Acquired, HelperThread};
use rayon::prelude::*;

use super::memory::Memory;
use super::{ActionId, Graph, Input, Share, Slots};
use crate::children::{self, Interrupted};
use crate::{Action, Failure, Finished, Runner};

/// The bitcode that the actions of one run may add up to, which takes `ocloc` about two seconds.
const BATCH_BYTES: usize = 128 << 10;

/// The last entry has the longest work ahead of it.
type Queue = BTreeMap<(u64, Reverse<ActionId>), Action>;

enum Event {
    Token(std::io::Result<Acquired>),
    /// One run, which may have done several actions.
    Ran(Vec<ActionId>, Vec<Result<Finished, Failure>>),
    RemoteAnswered(ActionId, Box<Action>, Option<Result<Finished, Failure>>),
    Panicked(Box<dyn std::any::Any + Send>),
}

pub struct Scheduler<'a, F> {
    graph: &'a mut Graph,
    runner: &'a Runner,
    slots: &'a Slots,
    finished: F,
    /// For each action: how many inputs it lacks, who reads its output, and a guess at the time
    /// from its start to the end of all that waits for it.
    lacking: Vec<usize>,
    readers: Vec<Vec<ActionId>>,
    work_ahead: Vec<u64>,
    ready: Vec<ActionId>,
    for_remote: Queue,
    for_here: Queue,
    in_flight: usize,
    running: usize,
    memory: Memory,
    share: Share<'a>,
    requested_tokens: usize,
    /// Started when a second run could first start.
    jobserver: Option<HelperThread>,
}

impl<'a, F: FnMut(&str)> Scheduler<'a, F> {
    /// For the actions from `first` on.
    pub fn new(
        graph: &'a mut Graph,
        first: usize,
        runner: &'a Runner,
        slots: &'a Slots,
        finished: F,
    ) -> Self {
        let count = graph.nodes.len();
        let (mut lacking, mut readers) = (vec![0; count], vec![Vec::<ActionId>::new(); count]);
        let mut work_ahead = vec![0; count];
        for (index, node) in graph.nodes.iter().enumerate().skip(first).rev() {
            let after = readers[index].iter().map(|reader| work_ahead[reader.0]).max();
            let own = node.command.tool.kind().back_end().cost().time_per_byte * node.bytes as u64;
            work_ahead[index] = own + after.unwrap_or(0);
            for input in &node.inputs {
                if let Input::OutputOf(writer) = input
                    && writer.0 >= first
                {
                    lacking[index] += 1;
                    readers[writer.0].push(ActionId(index));
                }
            }
        }
        Self {
            ready: (first..count).filter(|&index| lacking[index] == 0).map(ActionId).collect(),
            memory: Memory::new(slots.memory),
            graph,
            runner,
            slots,
            finished,
            lacking,
            readers,
            work_ahead,
            for_remote: Queue::new(),
            for_here: Queue::new(),
            in_flight: 0,
            running: 0,
            share: Share::new(slots),
            requested_tokens: 0,
            jobserver: None,
        }
    }

    pub fn run(mut self) -> Result<(), Interrupted> {
        let (sender, events) = mpsc::channel();
        thread::scope(|scope| {
            loop {
                if children::check().is_ok() {
                    self.look_up_ready();
                    self.start_remote(scope, &sender);
                    self.start_here(scope, &sender);
                }
                if self.running + self.in_flight == 0 {
                    return children::check();
                }
                self.balance_tokens(&sender);
                let waits_for_seat = !self.for_here.is_empty() && self.running < self.slots.limit;
                let patience = if waits_for_seat { Share::RETRY } else { Duration::MAX };
                events.recv_timeout(patience).into_iter().for_each(|event| self.handle(event));
                events.try_iter().for_each(|event| self.handle(event));
            }
        })
    }

    /// Hits need no thread and no slot, and may make more actions ready.
    fn look_up_ready(&mut self) {
        while !self.ready.is_empty() {
            let (ready, graph, runner) =
                (std::mem::take(&mut self.ready), &*self.graph, self.runner);
            let look_up =
                |id| (id, graph.action(id).map(|action| (runner.look_up(&action), action)));
            for (id, found) in ready.into_par_iter().map(look_up).collect::<Vec<_>>() {
                let rank = self.rank(id);
                match found {
                    None => self.finish(id, None),
                    Some((Some(hit), _)) => self.finish(id, Some(Ok(hit))),
                    Some((None, action)) if runner.remote_for(&action).is_some() => {
                        self.for_remote.insert(rank, action);
                    }
                    Some((None, action)) => drop(self.for_here.insert(rank, action)),
                }
            }
        }
    }

    fn start_remote<'s>(&mut self, scope: &'s Scope<'s, '_>, sender: &Sender<Event>)
    where
        'a: 's,
    {
        let runner = self.runner;
        while self.in_flight < runner.remote().map_or(0, |remote| remote.in_flight().max(1))
            && let Some(((_, Reverse(id)), action)) = self.for_remote.pop_last()
        {
            self.in_flight += 1;
            spawn(scope, sender, move || {
                let answer = runner.run_remotely(&action);
                Event::RemoteAnswered(id, action.into(), answer)
            });
        }
    }

    /// Smaller work does not overtake work that waits for memory, which would then end last.
    fn start_here<'s>(&mut self, scope: &'s Scope<'s, '_>, sender: &Sender<Event>)
    where
        'a: 's,
    {
        let runner = self.runner;
        while self.next_fits()
            && self.share.try_add_with_held_tokens(self.running)
            && let Some(((_, Reverse(id)), action)) = self.for_here.pop_last()
        {
            self.running += 1;
            self.memory.start(id, &action);
            let (ids, actions) = self.batch(id, action);
            spawn(scope, sender, move || Event::Ran(ids, runner.run_together(&actions)));
        }
    }

    /// `first` and the waiting actions that share its run. Enough is left for the slots that are free.
    fn batch(&mut self, id: ActionId, first: Action) -> (Vec<ActionId>, Vec<Action>) {
        let free_slots = self.slots.limit.saturating_sub(self.running);
        let fair_share = (self.for_here.len() + 1).div_ceil(free_slots + 1);
        let most = fair_share.min(BATCH_BYTES / self.graph.nodes[id.0].bytes.max(1));
        let (mut ids, mut actions) = (vec![id], vec![first]);
        while ids.len() < most
            && let Some(next) = self.for_here.last_entry()
            && actions[0].can_run_with(next.get())
        {
            let ((_, Reverse(id)), action) = next.remove_entry();
            ids.push(id);
            actions.push(action);
        }
        (ids, actions)
    }

    fn next_fits(&mut self) -> bool {
        self.for_here.last_key_value().is_some_and(|(_, next)| self.memory.has_room_for(next))
    }

    /// Gives back the tokens that no run uses, and asks for those that waiting work could use.
    fn balance_tokens(&mut self, sender: &Sender<Event>) {
        self.share.keep_for(self.running);
        let waiting = if self.next_fits() { self.for_here.len() } else { 0 };
        let wanted = waiting.min(self.slots.limit - self.running);
        let (Some(client), 1..) = (&self.slots.jobserver, wanted) else { return };
        if self.jobserver.is_none() {
            let sender = sender.clone();
            let on_token = move |token| drop(sender.send(Event::Token(token)));
            self.jobserver = client.clone().into_helper_thread(on_token).ok();
        }
        while let Some(helper) = &self.jobserver
            && self.requested_tokens < wanted
        {
            helper.request_token();
            self.requested_tokens += 1;
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Token(Ok(token)) => {
                self.requested_tokens -= 1;
                self.share.tokens.push(token);
            }
            // It stays counted as requested, so a broken jobserver is not asked for ever.
            Event::Token(Err(_)) => {}
            Event::Ran(ids, results) => {
                self.running -= 1;
                self.memory
                    .end(ids[0], results[0].as_ref().map_or(0, |first| first.usage.peak_bytes));
                ids.into_iter().zip(results).for_each(|(id, result)| self.finish(id, Some(result)));
            }
            Event::RemoteAnswered(id, action, answer) => {
                self.in_flight -= 1;
                match answer {
                    Some(result) => self.finish(id, Some(result)),
                    None => drop(self.for_here.insert(self.rank(id), *action)),
                }
            }
            Event::Panicked(payload) => panic::resume_unwind(payload),
        }
    }

    fn finish(&mut self, id: ActionId, result: Option<Result<Finished, Failure>>) {
        self.graph.nodes[id.0].result = result;
        (self.finished)(self.graph.label(id));
        for &reader in &self.readers[id.0] {
            self.lacking[reader.0] -= 1;
            self.ready.extend((self.lacking[reader.0] == 0).then_some(reader));
        }
    }

    fn rank(&self, id: ActionId) -> (u64, Reverse<ActionId>) {
        (self.work_ahead[id.0], Reverse(id))
    }
}

/// Sends an event even if `work` panics, or the scheduler would wait for ever.
fn spawn<'s>(
    scope: &'s Scope<'s, '_>,
    sender: &Sender<Event>,
    work: impl FnOnce() -> Event + Send + 's,
) {
    let sender = sender.clone();
    scope.spawn(move || {
        drop(
            sender
                .send(panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(Event::Panicked)),
        );
    });
}
