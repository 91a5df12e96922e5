//! The back-end runs of a whole input. What they read and write waits on disk, since a wheel may
//! have gigabytes of it.

use std::cmp::Reverse;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use fatlink_back_ends::{self as back_ends, Blob, Graph, Recipe};
use fatlink_device_config::Device;
use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::Precompile;
use crate::Step;
use crate::error::{FileError, Result};
use crate::output::Spool;

/// The input of the runs that are in memory together. Their output is several times as large.
const BATCH_BYTES: u64 = 16 << 20;
/// A batch has at least this many runs for each that can be under way, so that few wait at its end.
const BATCH_ROUNDS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct BuildId(usize);

/// Bytes that [`Builds::read`] gives back.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Kept(Range<u64>);

struct Build {
    device: Device,
    label: String,
    /// The native code, or what the back end said.
    result: Option<std::result::Result<Kept, String>>,
}

#[derive(Default)]
struct List {
    inputs: FxHashMap<blake3::Hash, Kept>,
    /// By the device's name, the options and the input.
    builds: IndexMap<(String, String, Kept), Build>,
}

pub struct Builds {
    spool: Spool,
    list: Mutex<List>,
}

impl Kept {
    fn len(&self) -> u64 {
        self.0.end - self.0.start
    }
}

impl Builds {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self { spool: Spool::new(folder)?, list: Mutex::default() })
    }

    /// Equal bytes are kept once.
    pub fn keep(&self, code: &[u8]) -> io::Result<Kept> {
        let hash = blake3::hash(code);
        let mut list = self.list();
        if let Some(known) = list.inputs.get(&hash) {
            return Ok(known.clone());
        }
        let kept = Kept(self.spool.store(code)?);
        list.inputs.insert(hash, kept.clone());
        Ok(kept)
    }

    pub fn read(&self, kept: &Kept) -> io::Result<Vec<u8>> {
        self.spool.read(kept.0.clone())
    }

    pub fn add(&self, device: &Device, options: String, input: Kept, kernels: &str) -> BuildId {
        let mut list = self.list();
        let entry = list.builds.entry((device.name.clone(), options, input));
        let id = BuildId(entry.index());
        let label = format!("{kernels} for {}", device.name);
        entry.or_insert_with(|| Build { device: device.clone(), label, result: None });
        id
    }

    /// How many runs there are, and the bytes of their inputs.
    pub fn amount(&self) -> (usize, u64) {
        let builds = &self.list().builds;
        (builds.len(), builds.keys().map(|(_, _, input)| input.len()).sum())
    }

    pub fn failure(&self, id: BuildId) -> Option<String> {
        self.list().builds[id.0].result.clone()?.err()
    }

    /// The native code, or else why there is none.
    pub fn output(&self, id: BuildId) -> io::Result<std::result::Result<Vec<u8>, String>> {
        let result = self.list().builds[id.0].result.clone().expect("the builds have run");
        result.map_or_else(|message| Ok(Err(message)), |kept| self.read(&kept).map(Ok))
    }

    /// The largest go first, so that the runs of one batch take about equally long.
    pub fn run(&mut self, request: &Precompile) -> Result<()> {
        let Precompile { toolchain, runner, slots, progress, .. } = *request;
        progress(Step::Found(self.amount().1));
        let builds = &mut self.list.get_mut().unwrap_or_else(PoisonError::into_inner).builds;
        let mut waiting = Vec::new();
        for (number, ((_, options, input), build)) in builds.iter().enumerate() {
            let command = Recipe::native(&build.device, options, toolchain).map_err(|error| {
                FileError::BackEnd(format!("cannot compile for {}: {error:#}", build.device.name))
            })?;
            waiting.push((number, command, input.clone()));
        }
        waiting.sort_by_key(|(_, _, input)| Reverse(input.len()));

        let at_once = slots.processors() + runner.remote().map_or(0, |remote| remote.in_flight());
        let mut waiting = waiting.into_iter().peekable();
        while waiting.peek().is_some() {
            let (mut graph, mut actions, mut bytes) = (Graph::default(), Vec::new(), 0);
            while bytes < BATCH_BYTES || actions.len() < at_once * BATCH_ROUNDS {
                let Some((number, command, input)) = waiting.next() else { break };
                bytes += input.len();
                let input = Blob::from(self.spool.read(input.0)?);
                actions
                    .push((number, graph.add(&command, vec![input.into()], &builds[number].label)));
            }
            let mut left = graph.pending() as u64;
            graph.execute(runner, slots, |_| {
                let share = bytes / left;
                (bytes, left) = (bytes - share, left - 1);
                progress(Step::Done(share));
            })?;
            for (number, action) in actions {
                let result = match graph.result(action).expect("it needs no other action") {
                    Ok(outcome) => Ok(Kept(self.spool.store(&outcome.output.file)?)),
                    Err(failure) => match failure.cause {
                        back_ends::FailureKind::Exit(_) | back_ends::FailureKind::NoOutput => {
                            Err(failure.to_string())
                        }
                        // These say nothing about the image, and would be the same for the next.
                        _ => return Err(FileError::BackEnd(failure.to_string())),
                    },
                };
                builds[number].result = Some(result);
            }
        }
        // Such as a back end that is too old for the GPU.
        for device in request.devices.iter().map(|device| &device.description().entry.name) {
            let own = builds.values().filter(|build| build.device.name == *device);
            let failures: Option<Vec<_>> =
                own.map(|build| build.result.as_ref()?.as_ref().err()).collect();
            if let Some(first) = failures.unwrap_or_default().first() {
                return Err(FileError::BackEnd(format!(
                    "nothing could be compiled for {device}: {first}"
                )));
            }
        }
        Ok(())
    }

    fn list(&self) -> MutexGuard<'_, List> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
