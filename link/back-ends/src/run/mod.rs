//! Getting an action's output: from the local cache, from a remote, or by running the tool here.

pub mod children;
mod failure;
mod local;
mod remote;
pub mod starter;
mod together;

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Instant;

use fatlink_store::{Area, Counter, Key, KeyBuilder, Store};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use failure::{Failure, FailureKind};
pub use remote::{Remote, RemoteError};

use crate::cache::{Description, History};
use crate::{
    Action, ActionOutput, Argument, Blob, CommandLine, Folder, Miss, Names, Spool, Timeline, Tool,
    Work,
};
pub(crate) use children::Usage;

type Described = Result<Arc<Description>, String>;

#[derive(Default)]
pub struct Runner {
    store: Option<Store>,
    /// For what is remembered about tools, which is no back end's result.
    notes: Option<Store>,
    remote: Option<Arc<dyn Remote>>,
    keeps_failed_runs: bool,
    described: Mutex<HashMap<CommandLine, Arc<OnceLock<Described>>>>,
    timeline: Timeline,
    spool: Spool,
}

#[derive(Clone, Debug)]
pub struct Finished {
    pub output: ActionOutput,
    pub origin: Origin,
    names: Names,
    /// Of a run here.
    pub(crate) usage: Usage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    LocalHit,
    RemoteHit,
    RemoteRun,
    LocalRun,
}

impl Origin {
    pub fn is_hit(self) -> bool {
        matches!(self, Self::LocalHit | Self::RemoteHit)
    }
}

impl Finished {
    /// The tool's warnings, each indented on a new line. The rest of what it prints is chatter.
    pub fn warnings(&self) -> String {
        let is_warning = |line: &str| {
            line.to_ascii_lowercase().contains("warning")
                && !crate::Kind::ALL.iter().any(|kind| kind.back_end().is_chatter(line))
        };
        self.output.messages.indented(&self.names, is_warning)
    }
}

impl Runner {
    /// With the cache that the environment asks for. The default runner has none.
    pub fn from_environment() -> Self {
        let [store, notes] = [Area::BackEnds, Area::Tools].map(Store::from_environment);
        Self { store, notes, ..Self::default() }
    }

    /// With a cache in `folder`, whatever the environment says.
    pub fn with_cache(folder: &Path, size_limit: u64) -> Self {
        let store = |area: Area| Some(Store::new(folder.join(area.subfolder()), size_limit));
        Self { store: store(Area::BackEnds), notes: store(Area::Tools), ..Self::default() }
    }

    pub fn with_store(self, store: Store) -> Self {
        Self { store: Some(store), ..self }
    }

    pub fn with_remote(self, remote: Arc<dyn Remote>) -> Self {
        Self { remote: Some(remote), ..self }
    }

    /// Leaves the files of a failed run for a day, so that its [`Failure`] can say how to repeat it.
    pub fn keeping_failed_runs(self) -> Self {
        Self { keeps_failed_runs: true, ..self }
    }

    pub fn store(&self) -> Option<&Store> {
        self.store.as_ref()
    }

    pub fn remote(&self) -> Option<&dyn Remote> {
        self.remote.as_deref()
    }

    pub fn timeline(&self) -> &Timeline {
        &self.timeline
    }

    /// Holds the outputs that this runner hands out.
    pub fn spool(&self) -> &Spool {
        &self.spool
    }

    /// Whether outputs are kept anywhere.
    pub fn caches(&self) -> bool {
        self.store.is_some() || self.remote.is_some()
    }

    /// Does one action on this thread. A [`crate::Graph`] does many at once.
    pub fn run(&self, action: &Action) -> Result<Finished, Failure> {
        match self.look_up(action) {
            Some(found) => Ok(found),
            None => self.run_remotely(action).unwrap_or_else(|| self.run_locally(action)),
        }
    }

    /// Runs the tool here with the variables of its key, and neither asks nor fills a cache.
    /// `None` if the output holds a path that is not in the key.
    pub fn run_uncached(&self, action: &Action) -> Result<Option<ActionOutput>, Failure> {
        let description = self.describe(&action.command).ok();
        let run = local::run(action, description.as_deref(), self.keeps_failed_runs)?;
        Ok(run.is_reusable.then_some(run.output))
    }

    /// `None` if the result must not be cached.
    pub fn key(&self, action: &Action) -> Option<Key> {
        Some(self.describe(&action.command).ok()?.key(&action.inputs))
    }

    /// The tool's files and variables, for the key of a value that the caller makes with its help.
    pub fn tool_key(&self, tool: &Tool) -> Option<Key> {
        let command = CommandLine::new(tool.clone(), Vec::new(), Folder::Empty);
        Some(self.describe(&command).ok()?.key(&[]))
    }

    /// The variables in the key of `command`, and those that locate files: all that its tool gets.
    pub fn variables(&self, command: &CommandLine) -> Vec<(OsString, OsString)> {
        let own = self
            .describe(command)
            .map(|description| description.variables.clone())
            .unwrap_or_default();
        [own, fatlink_tool_identity::locating_variables()].concat()
    }

    /// One of [`Self::variables`] that the tool gets only because its name starts like the tool's own.
    pub fn guessed_variable(&self, command: &CommandLine) -> Option<String> {
        self.describe(command).ok()?.guessed_variable.clone()
    }

    /// Whether the local cache has an entry, which may yet prove damaged. Counts as nothing.
    pub fn is_stored(&self, action: &Action) -> bool {
        self.store
            .as_ref()
            .is_some_and(|store| self.key(action).is_some_and(|key| store.contains(&key)))
    }

    /// The value under `key` in the local cache, which `make` gives if it is not there. Counts as
    /// neither a hit nor a miss.
    pub fn remember<E>(
        &self,
        key: &Key,
        make: impl FnOnce() -> Result<Vec<u8>, E>,
    ) -> Result<Vec<u8>, E> {
        if let Some(found) = self.store.as_ref().and_then(|store| store.peek(key)) {
            return Ok(found);
        }
        let made = make()?;
        self.store.as_ref().map(|store| store.put(key, &made));
        Ok(made)
    }

    /// What `find` learns by trying out a tool. The answer is kept under the key of `question`, here
    /// and in the remote cache, and counts as no action. `find` gives `None` for any failure of the
    /// tool, which may pass and so is not kept.
    pub(crate) fn learn<T: Serialize + DeserializeOwned>(
        &self,
        question: &CommandLine,
        find: impl FnOnce() -> Option<T>,
    ) -> Option<T> {
        let Some(description) = self.caches().then(|| self.describe(question).ok()).flatten()
        else {
            return find();
        };
        let key = KeyBuilder::new("answer 2").add(description.key(&[]).to_string()).finish();
        let parse = |text: &[u8]| serde_json::from_slice(text).ok();
        if let Some(answer) = self.notes.as_ref().and_then(|notes| parse(&notes.peek(&key)?)) {
            return Some(answer);
        }
        let remote = if description.is_opaque { None } else { self.remote() };
        let shared = remote.and_then(|remote| parse(&remote.look_up(&key).ok()??.file));
        let is_new = shared.is_none();
        let answer = shared.or_else(find)?;
        let output = ActionOutput {
            file: serde_json::to_vec(&answer).ok()?.into(),
            messages: <_>::default(),
        };
        self.notes.as_ref().map(|notes| notes.put(&key, &output.file));
        if is_new && let Some(remote) = remote {
            remote.store(&key, &output);
        }
        Some(answer)
    }

    /// Runs a tool on a small input, outside the cache and the timeline.
    pub(crate) fn try_out(&self, command: &CommandLine, input: Vec<u8>) -> Result<Blob, Failure> {
        let action =
            Action { command: command.clone(), inputs: vec![input.into()], label: String::new() };
        local::run(&action, self.description_for_run(&action).as_deref(), false)
            .map(|run| run.output.file)
    }

    /// Runs `tool` for what it prints. `None` if it could not start or was killed.
    pub(crate) fn ask(&self, tool: &Tool, words: &[&str]) -> Option<String> {
        let arguments = words.iter().map(Argument::text).collect();
        let command = CommandLine::new(tool.clone(), arguments, Folder::Empty);
        let action = Action { command, inputs: Vec::new(), label: String::new() };
        let messages = match local::run(&action, None, false) {
            Ok(run) => run.output.messages,
            Err(failure) => match failure.cause {
                FailureKind::Exit(status) if status.code().is_some() => failure.messages,
                FailureKind::NoOutput => failure.messages,
                _ => return None,
            },
        };
        Some(String::from_utf8_lossy(&messages.naming(&action.names()).concat()).into_owned())
    }

    pub(crate) fn look_up(&self, action: &Action) -> Option<Finished> {
        let (start, store) = (Instant::now(), self.store.as_ref()?);
        let key = self.key(action)?;
        let output =
            ActionOutput::from_payload(store.get(&key)?).filter(|output| is_whole(action, output));
        if output.is_none() {
            store.remove(&key);
        }
        Some(self.finish(action, start, output?, Origin::LocalHit, Usage::default()))
    }

    /// The remote, if `action` may leave this machine.
    pub(crate) fn remote_for(&self, action: &Action) -> Option<&dyn Remote> {
        let remote = self.remote()?;
        self.describe(&action.command)
            .is_ok_and(|description| !description.is_opaque)
            .then_some(remote)
    }

    /// Asks the remote cache, then the executor. `None` if the action is left to be run here.
    pub fn run_remotely(&self, action: &Action) -> Option<Result<Finished, Failure>> {
        let (start, remote, key) = (Instant::now(), self.remote_for(action)?, self.key(action)?);
        let fetch = || {
            if let Some(found) = remote.look_up(&key)?.filter(|output| is_whole(action, output)) {
                return Ok(Some((found, Origin::RemoteHit)));
            }
            let built =
                remote.execute(self, action, &key)?.filter(|built| is_whole(action, &built.0));
            Ok(built.inspect(|(output, _)| remote.store(&key, output)))
        };
        Some(match fetch().transpose()? {
            Ok((output, origin)) => {
                let counter = if origin.is_hit() { Counter::RemoteHit } else { Counter::RemoteRun };
                self.store.as_ref().inspect(|store| store.count(counter));
                self.save(&key, &output);
                Ok(self.finish(action, start, output, origin, Usage::default()))
            }
            Err(error) => Err(Failure::new(action, FailureKind::Remote(error))),
        })
    }

    pub(crate) fn run_locally(&self, action: &Action) -> Result<Finished, Failure> {
        let start = Instant::now();
        let run =
            local::run(action, self.description_for_run(action).as_deref(), self.keeps_failed_runs);
        let run = run.inspect_err(|_| self.timeline.record(&action.label, start, work(action)))?;
        if run.is_reusable {
            self.publish(action, &run.output);
        }
        Ok(self.finish(action, start, run.output, Origin::LocalRun, run.usage))
    }

    /// `None` if the result will not be cached, so that the tool may have all variables.
    fn description_for_run(&self, action: &Action) -> Option<Arc<Description>> {
        if self.caches() { self.describe(&action.command).ok() } else { None }
    }

    fn publish(&self, action: &Action, output: &ActionOutput) {
        if let Some(description) = self.description_for_run(action) {
            let key = description.key(&action.inputs);
            self.save(&key, output);
            self.remote_for(action).inspect(|remote| remote.store(&key, output));
        }
    }

    fn save(&self, key: &Key, output: &ActionOutput) {
        self.store.as_ref().map(|store| store.put(key, &output.to_payload()));
    }

    fn finish(
        &self,
        action: &Action,
        start: Instant,
        output: ActionOutput,
        origin: Origin,
        usage: Usage,
    ) -> Finished {
        let misses = if origin.is_hit() { Vec::new() } else { self.explain(action) };
        let work = Work { origin: Some(origin), usage, misses, ..work(action) };
        self.timeline.record(&action.label, start, work);
        let output = ActionOutput { file: self.spool.keep(output.file), ..output };
        Finished { output, origin, names: action.names(), usage }
    }

    fn explain(&self, action: &Action) -> Vec<Miss> {
        let Some(notes) = &self.notes else { return vec![Miss::CacheOff] };
        match self.describe(&action.command) {
            Ok(description) => History(notes.clone()).explain(action, &description.parts),
            Err(reason) => vec![Miss::Uncacheable(reason)],
        }
    }

    fn describe(&self, command: &CommandLine) -> Described {
        let mut described = self.described.lock().unwrap_or_else(PoisonError::into_inner);
        let cell = described.entry(command.clone()).or_default().clone();
        drop(described);
        cell.get_or_init(|| Description::of(command).map(Arc::new)).clone()
    }
}

fn work(action: &Action) -> Work {
    Work { tool: action.command.tool.name(), origin: None, usage: Usage::default(), misses: vec![] }
}

fn is_whole(action: &Action, output: &ActionOutput) -> bool {
    action.check_output(&output.file).is_ok()
}
