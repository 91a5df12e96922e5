//! Runs a compile, and gives the user what the driver would have.
//!
//! Every job writes into the scratch folder and prints into memory. Only when the outcome is known
//! are the object and the dependency file put in place, so until then the driver can take over.

mod device_passes;
mod processes;

use std::io::{self, PipeWriter, Write};
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::{fs, mem, thread};

use anyhow::{Result, bail};
use fatlink_back_ends::{Runner, Slots};
use fatlink_device_link::driver::Job;

use crate::Compile;
use crate::integration::{Integration, LastCompile};
use crate::plan::{DEPENDENCIES, EMBED, set_attached, value};
use device_passes::DevicePasses;
pub use processes::Task;
use processes::{Ended, Processes};

/// What a pass over SYCL's headers is expected to take, until one of this source was measured.
const USUAL_PEAK_BYTES: u64 = 1 << 30;
/// How a pass ends when the source has an error. The driver has words of its own for other ends.
const SOURCE_ERROR: i32 = 1;

/// How a compile ended, and what its jobs printed, in the driver's order.
#[derive(Debug, Default)]
pub struct Compiled {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// A sentence for each pass that could not be spared.
    pub misses: Vec<String>,
}

/// The host pass that started with the last compile's header and footer.
enum EarlyHost {
    Wanted(Integration),
    Started {
        integration: Integration,
        /// Through this the pass gets the device code, which it reads when it has parsed the source.
        package: Option<PipeWriter>,
        ended: Option<Ended>,
    },
    None,
}

struct Run<'a> {
    compile: &'a Compile,
    processes: Processes<'a>,
    devices: DevicePasses<'a>,
    early: EarlyHost,
    /// `None` if a device pass found an error in the source.
    integration: Option<Integration>,
    compiled: Compiled,
    /// The dependency file of the last job so far that has one: where it is, and where it belongs.
    dependencies: Option<(PathBuf, PathBuf)>,
}

impl Compile {
    /// After an error the user has got nothing, and the command is best left to the driver.
    pub fn run(mut self, runner: &Runner, slots: &Slots) -> Result<Compiled> {
        // With no record of earlier compiles, only the driver's random prefix is surely distinct.
        let Some(store) = runner.store() else {
            return Run::start(&self, runner, slots, None)?.finish(|_, _| ());
        };
        let last = LastCompile::load(store, &self.key);
        let mut generation = last.as_ref().map_or(0, |last| last.generation);
        let prefix = self.set_prefix(generation);
        let mut run = Run::start(&self, runner, slots, last.as_ref())?;
        if let Some((last, new)) = last.as_ref().zip(run.integration.as_ref())
            && !new.has_kernels_of(&last.integration)
        {
            generation += 1;
            if new.mentions(&prefix) {
                drop(run);
                self.set_prefix(generation);
                run = Run::start(&self, runner, slots, None)?;
                let miss = "the device passes ran again with new ids for static variables, as a kernel is gone";
                run.compiled.misses.push(miss.into());
            }
        }
        run.finish(|integration, peak_bytes| {
            LastCompile { integration, peak_bytes, generation }.save(store, &self.key);
        })
    }
}

impl<'a> Run<'a> {
    /// Returns when the device passes have ended.
    fn start(
        compile: &'a Compile,
        runner: &'a Runner,
        slots: &'a Slots,
        last: Option<&LastCompile>,
    ) -> Result<Self> {
        let peak_bytes = last.map_or(USUAL_PEAK_BYTES, |last| last.peak_bytes);
        let early = match last {
            Some(last) if slots.has_idle_processor() => {
                EarlyHost::Wanted(last.integration.as_seen_by(&compile.host))
            }
            _ => EarlyHost::None,
        };
        let mut run = Self {
            compile,
            processes: Processes::new(compile.scratch.path(), runner.timeline(), slots, peak_bytes),
            devices: DevicePasses::new(compile),
            early,
            integration: None,
            compiled: Compiled { stderr: compile.diagnostics.clone(), ..Compiled::default() },
            dependencies: None,
        };
        if let Some(first) = &compile.first
            && !run.run_alone(Task::First, first)?
        {
            return Ok(run);
        }
        let (passes, misses) = run.device_passes()?;
        run.compiled.misses.extend(misses);
        for (job, ended) in compile.devices.iter().zip(passes) {
            if !run.accept(job, ended)? {
                return Ok(run);
            }
        }
        run.integration = Some(run.devices.integration()?);
        Ok(run)
    }

    /// If there is an object, `remember` gets what the next compile can use.
    fn finish(mut self, remember: impl FnOnce(Integration, u64)) -> Result<Compiled> {
        let compile = self.compile;
        if let Some(integration) = self.integration.take()
            && self.host_side(&integration)?
        {
            fatlink_files::write(&compile.destination, &fatlink_files::read(&compile.object)?)?;
            remember(integration, self.processes.largest_peak());
        }
        match &self.dependencies {
            Some((made, wanted)) if made.exists() => fs::write(wanted, fs::read(made)?)?,
            // A pass that lacks a header removes the file.
            Some((_, wanted)) if wanted.is_file() => fs::remove_file(wanted)?,
            _ => {}
        }
        Ok(self.compiled)
    }

    /// False if the source has an error.
    fn host_side(&mut self, integration: &Integration) -> Result<bool> {
        let compile = self.compile;
        self.run_helper(&compile.packager)?;
        let succeeded = match self.finish_early_host(integration)? {
            Some(ended) => self.accept(&compile.host, ended)?,
            None => {
                integration.write(&compile.header, &compile.footer)?;
                self.run_helper(&compile.appender)?;
                self.run_alone(Task::Host, &compile.host)?
            }
        };
        if succeeded {
            self.run_helper(&compile.bundler)?;
        } else if compile.bundler.is_none() && compile.destination.is_file() {
            // The driver removes the output of the job that failed.
            fs::remove_file(&compile.destination)?;
        }
        Ok(succeeded)
    }

    /// Those up to the first that failed, and why they were not shared.
    fn device_passes(&mut self) -> Result<(Vec<Ended>, Vec<String>)> {
        loop {
            if let Some(outcome) = self.devices.outcome()? {
                return Ok(outcome);
            }
            while let Some((task, job)) = self.devices.next()
                && self.processes.try_claim()
            {
                self.processes.start(task, &job, Stdio::null())?;
                self.devices.started(task);
                self.start_early_host()?;
            }
            match self.processes.wait(self.devices.next().is_some())? {
                Some((Task::EarlyHost, ended)) => self.early_host_ended(ended),
                Some((task, ended)) => self.devices.ended(task, ended),
                None => {}
            }
        }
    }

    /// It starts beside the first device pass or not at all, since the machine was idle only then.
    fn start_early_host(&mut self) -> Result<()> {
        let compile = self.compile;
        let EarlyHost::Wanted(integration) = &mut self.early else { return Ok(()) };
        let integration = mem::take(integration);
        self.early = EarlyHost::None;
        if !self.processes.try_claim() {
            return Ok(());
        }
        integration.write(&compile.header, &compile.footer)?;
        self.run_helper(&compile.appender)?;
        let (mut job, mut input, mut package) = (compile.host.clone(), Stdio::null(), None);
        if compile.packager.is_some() {
            let (reader, writer) = io::pipe()?;
            set_attached(&mut job, EMBED, "/dev/stdin");
            (input, package) = (reader.into(), Some(writer));
        }
        self.processes.start(Task::EarlyHost, &job, input)?;
        self.early = EarlyHost::Started { integration, package, ended: None };
        Ok(())
    }

    fn early_host_ended(&mut self, result: Ended) {
        if let EarlyHost::Started { ended, .. } = &mut self.early {
            *ended = Some(result);
        }
    }

    /// `None` if there is no early host pass to keep, and then every pass has been stopped.
    fn finish_early_host(&mut self, real: &Integration) -> Result<Option<Ended>> {
        let EarlyHost::Started { integration, package, ended } =
            mem::replace(&mut self.early, EarlyHost::None)
        else {
            self.processes.stop_all();
            return Ok(None);
        };
        let mut reason = "the integration header or footer changed";
        if integration == real.as_seen_by(&self.compile.host) {
            if let Some((mut pipe, packager)) = package.zip(self.compile.packager.as_ref()) {
                let bytes = fs::read(packager.output().unwrap_or("".as_ref()))?;
                // If the pass does not read it all, it has failed, and says so itself.
                thread::spawn(move || pipe.write_all(&bytes));
            }
            let ended = match ended {
                Some(ended) => ended,
                None => self.processes.wait_for(Task::EarlyHost)?,
            };
            if ended.output.status.success() {
                return Ok(Some(ended));
            }
            reason = "it failed";
        }
        self.processes.stop_all();
        self.compiled.misses.push(format!("the early host pass was thrown away, as {reason}"));
        Ok(None)
    }

    fn run_alone(&mut self, task: Task, job: &Job) -> Result<bool> {
        self.processes.try_claim();
        self.processes.start(task, job, Stdio::null())?;
        let ended = self.processes.wait_for(task)?;
        self.accept(job, ended)
    }

    /// These take milliseconds, and print nothing unless something is wrong.
    fn run_helper(&mut self, job: &Option<Job>) -> Result<()> {
        let Some(job) = job else { return Ok(()) };
        let output = self.processes.run_at_once(job)?;
        if !output.status.success() || !output.stdout.is_empty() || !output.stderr.is_empty() {
            bail!("{} failed or printed a message", job.name());
        }
        Ok(())
    }

    /// Makes a pass a part of the result. False if it found an error in the source.
    fn accept(&mut self, job: &Job, Ended { output, dependencies }: Ended) -> Result<bool> {
        if !output.status.success() && output.status.code() != Some(SOURCE_ERROR) {
            bail!("{} ended with {}", job.name(), output.status);
        }
        if let Some(wanted) = value(job, DEPENDENCIES) {
            self.dependencies = Some((dependencies, wanted.into()));
        }
        self.compiled.stdout.extend(output.stdout);
        self.compiled.stderr.extend(output.stderr);
        self.compiled.status = output.status;
        Ok(output.status.success())
    }
}
