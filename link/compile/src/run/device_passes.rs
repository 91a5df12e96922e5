//! Settles for each target, in the driver's order, whether an earlier pass serves it.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::{fs, io};

use fatlink_device_link::driver::Job;

use super::processes::{Ended, Task};
use crate::Compile;
use crate::integration::Integration;
use crate::plan::{FOOTER, HEADER, set_attached, set_value};
use crate::sharing::{self, Obstacle, Written};
use crate::text::{self, Fingerprint};

pub struct DevicePasses<'a> {
    compile: &'a Compile,
    passes: Vec<Pass>,
}

struct Pass {
    /// The earlier passes whose flags allow sharing.
    donors: Vec<usize>,
    text: Text,
    state: State,
    /// The last thing found that speaks against sharing.
    obstacle: Option<Obstacle>,
}

enum Text {
    NotWanted,
    Wanted,
    Running,
    Known(Result<Fingerprint, Obstacle>, Ended),
}

enum State {
    Undecided,
    Wanted,
    Running,
    /// With the pass that ran, which is this one or its donor.
    Ended(usize, Ended),
}

impl<'a> DevicePasses<'a> {
    pub fn new(compile: &'a Compile) -> Self {
        let mut passes = Vec::<Pass>::new();
        for taker in 0..compile.devices.len() {
            let (mut donors, mut obstacle) = (Vec::new(), None);
            for (donor, earlier) in passes.iter_mut().enumerate() {
                match sharing::compare_jobs(compile, donor, taker) {
                    Ok(()) => {
                        donors.push(donor);
                        earlier.text = Text::Wanted;
                    }
                    Err(found) => obstacle = Some(found),
                }
            }
            let (text, state) = if donors.is_empty() {
                (Text::NotWanted, State::Wanted)
            } else {
                (Text::Wanted, State::Undecided)
            };
            passes.push(Pass { donors, text, state, obstacle });
        }
        Self { compile, passes }
    }

    /// Whole passes come first: they take longest, and an error in one makes the rest needless.
    pub fn next(&self) -> Option<(Task, Job)> {
        let folder = self.compile.scratch.path();
        let useful = &self.passes[..self.first_failure().unwrap_or(self.passes.len())];
        let whole = useful.iter().position(|pass| matches!(pass.state, State::Wanted));
        let text = || useful.iter().position(|pass| matches!(pass.text, Text::Wanted));
        let index = whole.or_else(text)?;
        let task = if whole.is_some() { Task::Device(index) } else { Task::Preprocess(index) };
        let mut job = self.compile.devices[index].clone();
        set_attached(&mut job, HEADER, task.file(folder, "header"));
        set_attached(&mut job, FOOTER, task.file(folder, "footer"));
        if whole.is_none() {
            job.arguments.retain(|word| !word.as_bytes().starts_with(b"-emit-llvm-"));
            job.arguments.extend(["-E".into(), "-dD".into()]);
            set_value(&mut job, "-o", task.file(folder, "ii"));
        }
        Some((task, job))
    }

    pub fn started(&mut self, task: Task) {
        match task {
            Task::Preprocess(index) => self.passes[index].text = Text::Running,
            Task::Device(index) => self.passes[index].state = State::Running,
            _ => {}
        }
    }

    pub fn ended(&mut self, task: Task, ended: Ended) {
        match task {
            Task::Preprocess(index) => {
                self.passes[index].text = Text::Known(self.fingerprint(index, &ended), ended);
            }
            Task::Device(index) => self.passes[index].state = State::Ended(index, ended),
            _ => {}
        }
    }

    /// Decides what can be decided by now. When no more is needed, gives the passes up to the first
    /// that failed, and a sentence for each that could not be shared.
    pub fn outcome(&mut self) -> io::Result<Option<(Vec<Ended>, Vec<String>)>> {
        let count = self.first_failure().map_or(self.passes.len(), |failed| failed + 1);
        for index in 0..count {
            if matches!(self.passes[index].state, State::Undecided) {
                self.passes[index].state = self.decide(index)?;
            }
        }
        let (mut all, mut misses) = (Vec::new(), Vec::new());
        for (index, pass) in self.passes[..count].iter().enumerate() {
            let State::Ended(source, ended) = &pass.state else { return Ok(None) };
            all.push(ended.clone());
            if let Some(obstacle) = &pass.obstacle
                && *source == index
            {
                let name = sharing::target_name(&self.compile.devices[index]);
                misses.push(format!("{name} has a device pass of its own, as {obstacle}"));
            }
        }
        Ok(Some((all, misses)))
    }

    /// The driver's passes all write to the same two files, so the last one's count.
    pub fn integration(&self) -> io::Result<Integration> {
        let Some(Pass { state: State::Ended(source, _), .. }) = self.passes.last() else {
            return Err(io::Error::other("the last device pass has not ended"));
        };
        Integration::read(&self.file(*source, "header"), &self.file(*source, "footer"))
    }

    fn decide(&mut self, taker: usize) -> io::Result<State> {
        let Text::Known(own, preprocessed) = &self.passes[taker].text else {
            return Ok(State::Undecided);
        };
        let mut obstacle = None;
        for &donor in &self.passes[taker].donors {
            let Text::Known(theirs, _) = &self.passes[donor].text else {
                return Ok(State::Undecided);
            };
            obstacle = match (own, theirs, &self.passes[donor].state) {
                (Err(found), ..) => Some(found.clone()),
                (Ok(own), Ok(theirs), State::Ended(source, ran)) if own == theirs => {
                    // A pass that was shared itself adds nothing to its donor.
                    if *source != donor {
                        continue;
                    }
                    match self.share(donor, taker, ran)? {
                        Ok(()) => {
                            let dependencies = preprocessed.dependencies.clone();
                            return Ok(State::Ended(donor, Ended { dependencies, ..ran.clone() }));
                        }
                        Err(found) => Some(found),
                    }
                }
                (Ok(own), Ok(theirs), _) if own == theirs => return Ok(State::Undecided),
                _ => obstacle.or(Some(Obstacle::OtherText)),
            };
        }
        let pass = &mut self.passes[taker];
        pass.obstacle = obstacle.or(pass.obstacle.take());
        Ok(State::Wanted)
    }

    /// Writes the bitcode of `taker`, if the output of `donor` allows it.
    fn share(&self, donor: usize, taker: usize, ran: &Ended) -> io::Result<Result<(), Obstacle>> {
        let (bitcode, header) =
            (fs::read(self.file(donor, "bc"))?, fs::read(self.file(donor, "header"))?);
        let written = Written { bitcode: &bitcode, header: &header, messages: &ran.output.stderr };
        let jobs = &self.compile.devices;
        Ok(match sharing::derive(&jobs[donor], &jobs[taker], &written) {
            Ok(derived) => Ok(fs::write(self.file(taker, "bc"), derived)?),
            Err(obstacle) => Err(obstacle),
        })
    }

    fn fingerprint(&self, index: usize, ended: &Ended) -> Result<Fingerprint, Obstacle> {
        let path = Task::Preprocess(index).file(self.compile.scratch.path(), "ii");
        let text = fatlink_files::read(&path);
        // It is large, and the folder may be in memory.
        let _ = fs::remove_file(path);
        match text {
            Ok(text) if ended.output.status.success() => {
                let pass = &self.compile.devices[index];
                text::fingerprint(&text, &ended.output.stderr, &pass.program, sharing::triple(pass))
            }
            _ => Err(Obstacle::NotPreprocessed),
        }
    }

    fn first_failure(&self) -> Option<usize> {
        let failed = |pass: &Pass| matches!(&pass.state, State::Ended(_, ended) if !ended.output.status.success());
        self.passes.iter().position(failed)
    }

    fn file(&self, index: usize, extension: &str) -> PathBuf {
        Task::Device(index).file(self.compile.scratch.path(), extension)
    }
}
