//! The passes that are running, within this process's share of the processors and the memory.

use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, thread};

use anyhow::{Context, Result};
use fatlink_back_ends::children::{self, Captured, Handle, Usage};
use fatlink_back_ends::{Phase, Share, Slots, Timeline};
use fatlink_device_link::driver::Job;

use crate::plan::{DEPENDENCIES, set_value};
use crate::sharing::target_name;

/// The numbers count the device jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    First,
    Preprocess(usize),
    Device(usize),
    EarlyHost,
    Host,
}

#[derive(Clone)]
pub struct Ended {
    pub output: Output,
    /// Where it wrote its dependency file, if it has one.
    pub dependencies: PathBuf,
}

type Completion = (Task, io::Result<(Output, Usage)>);

pub struct Processes<'a> {
    folder: &'a Path,
    timeline: &'a Timeline,
    share: Share<'a>,
    /// How many passes the memory has room for.
    fitting: u64,
    running: Vec<(Task, Handle, Phase<'a>)>,
    reports: (Sender<Completion>, Receiver<Completion>),
    largest_peak: u64,
}

impl Task {
    /// Where this task keeps a file of its own.
    pub fn file(self, folder: &Path, extension: &str) -> PathBuf {
        let name = match self {
            Self::First => "first".to_owned(),
            Self::Preprocess(index) => format!("text-{index}"),
            Self::Device(index) => format!("device-{index}"),
            Self::EarlyHost => "early".to_owned(),
            Self::Host => "host".to_owned(),
        };
        folder.join(format!("{name}.{extension}"))
    }

    fn describe(self, job: &Job) -> String {
        match self {
            Self::First | Self::Preprocess(_) => "preprocessing".to_owned(),
            Self::Device(_) => format!("device pass for {}", target_name(job)),
            Self::EarlyHost => "early host pass".to_owned(),
            Self::Host => "host pass".to_owned(),
        }
    }
}

impl<'a> Processes<'a> {
    pub fn new(
        folder: &'a Path,
        timeline: &'a Timeline,
        slots: &'a Slots,
        peak_bytes: u64,
    ) -> Self {
        Self {
            folder,
            timeline,
            share: Share::new(slots),
            fitting: slots.free_memory().map_or(u64::MAX, |free| free / peak_bytes.max(1)),
            running: Vec::new(),
            reports: mpsc::channel(),
            largest_peak: 0,
        }
    }

    pub fn largest_peak(&self) -> u64 {
        self.largest_peak
    }

    /// Whether one more pass may start. The first always may.
    pub fn try_claim(&mut self) -> bool {
        let running = self.running.len();
        (running as u64) < self.fitting.max(1) && self.share.try_add(running)
    }

    pub fn start(&mut self, task: Task, job: &Job, input: Stdio) -> Result<()> {
        let mut job = job.clone();
        set_value(&mut job, DEPENDENCIES, task.file(self.folder, "d"));
        let phase = self.timeline.phase(task.describe(&job));
        let process = start(&job, input)?;
        self.running.push((task, process.handle(), phase));
        let sender = self.reports.0.clone();
        thread::spawn(move || sender.send((task, process.wait())));
        Ok(())
    }

    /// For a job that is too short to need a slot.
    pub fn run_at_once(&self, job: &Job) -> Result<Output> {
        let _phase = self.timeline.phase(job.name());
        let (output, _) = start(job, Stdio::null())?.wait()?;
        children::check()?;
        Ok(output)
    }

    /// The next task to end. If work is waiting, `None` when it is time to ask for a slot again.
    pub fn wait(&mut self, work_is_waiting: bool) -> Result<Option<(Task, Ended)>> {
        self.share.keep_for(self.running.len());
        let patience = if work_is_waiting { Share::RETRY } else { Duration::MAX };
        let Ok((task, result)) = self.reports.1.recv_timeout(patience) else { return Ok(None) };
        self.running.retain(|(running, ..)| *running != task);
        children::check()?;
        let (output, usage) = result?;
        self.largest_peak = self.largest_peak.max(usage.peak_bytes);
        Ok(Some((task, Ended { output, dependencies: task.file(self.folder, "d") })))
    }

    pub fn wait_for(&mut self, wanted: Task) -> Result<Ended> {
        loop {
            if let Some((task, ended)) = self.wait(false)?
                && task == wanted
            {
                return Ok(ended);
            }
        }
    }

    pub fn stop_all(&mut self) {
        self.running.iter().for_each(|(_, handle, _)| handle.kill());
        self.reports.1.iter().take(self.running.len()).for_each(drop);
        self.running.clear();
    }
}

impl Drop for Processes<'_> {
    fn drop(&mut self) {
        self.stop_all();
    }
}

fn start(job: &Job, input: Stdio) -> Result<Captured> {
    let mut command = Command::new(&job.program);
    Captured::start(command.args(&job.arguments).stdin(input))
        .with_context(|| format!("cannot start {}", job.program.display()))
}
