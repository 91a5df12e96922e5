//! `fatlink link`: does what the compiler driver would, with the device part done here.
//!
//! The driver is asked for its jobs ([`job`]), for fewer objects than it was given ([`stand_ins`]).
//! [`jobs_to_plan`] or, for the new offload driver, [`linker_wrapper`] turns them into a [`plan`].
//! A flag outside [`known_flags`] leaves the link to the stock tools.
//! The plan's host commands run as they are ([`host`]), and its device links become [`request`]s.

mod host;
mod host_inputs;
mod job;
mod jobs_to_plan;
mod known_flags;
mod linker_wrapper;
mod members;
mod old_output;
mod plan;
mod request;
mod stand_ins;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use fatlink_back_ends::{Kind, stock};
use fatlink_files::ScratchFolder;
use fatlink_image_format::Releases;
use fatlink_offload_wrapper::Placement;

pub use job::{Job, Listing};
pub use linker_wrapper::NAME as LINKER_WRAPPER;
pub use old_output::{OldOutput, remove_output};

use crate::link::Linker;
use crate::{input, release};
use linker_wrapper::DeviceFiles;
use plan::{NotUnderstood, Stage, Stop};
use request::Settings;

pub enum Ending {
    /// The command that ran last ended so.
    Status(ExitStatus),
    /// The caller has to give the command to the stock tools. The reason reads on from "the link".
    HandOver(String),
}

pub enum Prepared {
    Link(Link),
    /// The driver accepts the command, which has no device link.
    Other(Answer),
    /// It is wrong or none of ours, and so is to be run as it is.
    Unchanged,
}

/// What the driver said that it would do.
pub struct Answer {
    /// With its response files read.
    pub command: Job,
    pub text: Vec<u8>,
}

/// A command that has a device link.
pub struct Link {
    stages: Result<Vec<Stage>, NotUnderstood>,
    /// What the user asked for, for messages.
    output: PathBuf,
    scratch: ScratchFolder,
    diagnostics: Vec<u8>,
    /// Each host command is printed before it runs, which CMake reads.
    is_verbose: bool,
    built_for: Releases,
    is_jit_asked_for: bool,
    is_library: bool,
}

fn scratch_folder() -> Result<ScratchFolder> {
    ScratchFolder::new().context("cannot make a temporary folder")
}

/// The limit that a command itself puts on parallel back ends.
pub fn job_limit(command: &Job) -> Option<NonZeroUsize> {
    let flags = ["-fsycl-max-parallel-link-jobs=", "--offload-jobs="];
    let own = flags.iter().find_map(|flag| command.values(flag).last()?.to_str()?.parse().ok());
    own.or(linker_wrapper::job_limit(command))
}

/// Whether `-fsycl-targets` is absent, or names `spir64`.
pub(crate) fn asks_for_jit(command: &Job) -> bool {
    let lists: Vec<_> =
        command.values("-fsycl-targets=").map(|list| list.to_string_lossy()).collect();
    let is_jit = |name: &str| fatlink_device_config::Triple::parse(name).is_spir64();
    lists.is_empty() || lists.iter().flat_map(|list| list.split(',')).any(is_jit)
}

impl Link {
    /// Asks the driver what `command` does. The program must be a [`stock::Program::SyclDriver`].
    pub fn prepare(command: &Job) -> Result<Prepared> {
        // The driver has its own words for a bad response file.
        let Ok(whole) = command.expanded() else { return Ok(Prepared::Unchanged) };
        if known_flags::only_prints(&whole) {
            return Ok(Prepared::Unchanged);
        }
        let scratch = match scratch_folder() {
            Ok(scratch) => scratch,
            Err(_) if whole.only_compiles() => return Ok(Prepared::Unchanged),
            Err(error) => return Err(error),
        };
        let (arguments, stand_ins) = stand_ins::substitute(&whole, scratch.path())?;
        let answer = host::ask(&Job { arguments, ..whole.clone() }, "-###", scratch.path())?;
        let Listing { jobs, diagnostics, prose, has_error } = Listing::parse(&answer.stderr);
        let links = |job: &Job| [crate::split::stock::TOOL, LINKER_WRAPPER].contains(&job.name());
        if has_error || !answer.status.success() {
            return Ok(Prepared::Unchanged);
        }
        let Some(device_link) = jobs.iter().find(|job| links(job)) else {
            return Ok(Prepared::Other(Answer { command: whole, text: answer.stderr }));
        };
        let banner = answer.stderr.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let built_for = match Releases::of_compiler(&String::from_utf8_lossy(banner)) {
            Err(unknown) if unknown.releases().is_outside_table() => Releases::UNKNOWN,
            _ => release::of_tool(&device_link.program),
        };
        let stages = known_flags::check_command(&whole)
            .and_then(|()| jobs_to_plan::plan(&jobs, &stand_ins, scratch.path()));
        let is_verbose = known_flags::is_verbose(&whole);
        let output = jobs.last().and_then(Job::output).unwrap_or("the output".as_ref()).to_owned();
        Ok(Prepared::Link(Self {
            stages,
            output,
            scratch,
            diagnostics: if is_verbose { prose } else { diagnostics },
            is_verbose,
            built_for,
            is_jit_asked_for: asks_for_jit(&whole),
            is_library: whole.has("-shared"),
        }))
    }

    /// For the driver's call of the stock `clang-linker-wrapper`. `None` if it is no SYCL link.
    pub fn of_linker_wrapper(job: Job) -> Result<Option<Self>, crate::Error> {
        let whole = job.expanded()?;
        // A clang that is not DPC++ has a tool of this name too, and may be led to the shims.
        let is_sycl = whole.mentions("sycl".as_ref());
        let (true, Some(output)) = (is_sycl, whole.output().map(Path::to_owned)) else {
            return Ok(None);
        };
        let built_for = release::of_tool(&whole.program);
        let (is_library, is_verbose) = (whole.has("-shared"), known_flags::is_verbose(&whole));
        let (stages, diagnostics) = (Ok(vec![Stage::Run(whole)]), Vec::new());
        Ok(Some(Self {
            stages,
            output,
            scratch: scratch_folder()?,
            diagnostics,
            is_verbose,
            built_for,
            is_jit_asked_for: true,
            is_library,
        }))
    }

    pub fn run(
        self,
        linker: &Linker,
        strict: bool,
        placement: Option<Placement>,
    ) -> Result<Ending> {
        let Self { built_for, is_jit_asked_for, is_library, ref output, .. } = self;
        if built_for.is_outside_table() {
            return Ok(Ending::HandOver("is by a compiler that is newer than this fatlink".into()));
        }
        let host_link = match self.stages.as_deref() {
            Ok([.., Stage::Run(job)]) => Some(job),
            _ => None,
        };
        let settings = Settings {
            strict,
            placement,
            built_for,
            is_jit_asked_for,
            is_library,
            output,
            host_link,
        };
        let ended = self.stages.as_ref().map_err(|cause| cause.clone().into()).and_then(|stages| {
            linker.observer.relay(&self.diagnostics);
            self.run_stages(stages, linker, &settings)
        });
        match ended {
            Ok(status) => Ok(Ending::Status(status)),
            Err(Stop::HandOver(NotUnderstood(reason))) => Ok(Ending::HandOver(reason)),
            Err(Stop::Failed(error)) => Err(error),
        }
    }

    /// Stops at the first command that fails.
    fn run_stages(
        &self,
        stages: &[Stage],
        linker: &Linker,
        settings: &Settings,
    ) -> Result<ExitStatus, Stop> {
        let (scratch, timeline) = (self.scratch.path(), linker.runner.timeline());
        let mut status = ExitStatus::default();
        for (position, stage) in stages.iter().enumerate() {
            match stage {
                Stage::Write(path, bytes) => {
                    std::fs::create_dir_all(path.with_file_name(""))?;
                    fatlink_files::write(path, bytes)?;
                }
                Stage::DeviceLink(objects) => request::link(objects, settings, linker)?,
                Stage::Run(job) if job.name() == LINKER_WRAPPER => {
                    let stages = self.expand_linker_wrapper(job, linker)?;
                    status = self.run_stages(&stages, linker, settings)?;
                }
                Stage::Run(job) if position + 1 == stages.len() && !job.has("-cc1") => {
                    let _phase = timeline.phase("host link");
                    self.check_files_exist(job)?;
                    self.announce(job, linker);
                    status = host::run_keeping_old_output(job, scratch)?;
                }
                Stage::Run(job) => {
                    let _phase = timeline.phase(format!("host: {}", job.name()));
                    self.announce(job, linker);
                    status = host::run(job, scratch)?;
                }
            }
            if !status.success() {
                break;
            }
        }
        Ok(status)
    }

    fn announce(&self, job: &Job, linker: &Linker) {
        if self.is_verbose {
            linker.observer.relay(&job.verbose_line());
        }
    }

    /// The driver writes some files itself, and under `-###` removes them again.
    fn check_files_exist(&self, job: &Job) -> Result<(), NotUnderstood> {
        let is_missing = |path: &&Path| {
            path.starts_with(self.scratch.path()) && job.output() != Some(path) && !path.exists()
        };
        let Some(file) = job.arguments.iter().map(Path::new).find(is_missing) else {
            return Ok(());
        };
        let (tool, file) = (job.name(), file.file_name().unwrap_or_default().display());
        Err(NotUnderstood(format!("gives {tool} a file that only the driver writes ({file})")))
    }

    fn expand_linker_wrapper(&self, job: &Job, linker: &Linker) -> Result<Vec<Stage>, Stop> {
        let _phase = linker.runner.timeline().phase(format!("asking {LINKER_WRAPPER}"));
        let scratch = self.scratch.path();
        let job = Job { program: stock::in_place_of(&job.program)?, ..job.clone() };
        let link = linker_wrapper::host_link(&job).ok_or_else(|| job.not_understood())?;
        known_flags::check_host_link(&link)?;
        let files = DeviceFiles::of(&link)?;
        let mut question = linker_wrapper::with_host_link(&job);
        // The wrapper passes over a thin archive, so it is asked about some of the members.
        let thin = files.paths().filter(|path| input::is_thin_archive(path));
        let stand_ins =
            Vec::from_iter(thin.flat_map(|path| stand_ins::members_of_each_kind(&path)));
        question.arguments.extend(stand_ins.iter().map(OsString::from));
        let answer = host::ask(&question, "--dry-run", scratch)?;
        let dry_run = String::from_utf8_lossy(&answer.stderr);
        if !answer.status.success() {
            let cause = dry_run.lines().find_map(|line| Some(line.split_once("error: ")?.1));
            let cause = cause.unwrap_or("it gives no reason").trim();
            return Err(
                NotUnderstood(format!("gets no plan from {LINKER_WRAPPER} ({cause})")).into()
            );
        }
        linker_wrapper::check_flags(&job, &link, &dry_run)?;
        // Its other tools are back ends, which run as they are.
        let steps = linker_wrapper::jobs_in(&dry_run, scratch);
        for step in steps.filter(|step| step.name() == "llvm-link") {
            known_flags::check_tool(&step)?;
        }
        if let Some(file) = files.paths().next()
            && !dry_run.contains(crate::split::stock::TOOL)
        {
            let file = file.display();
            return Err(NotUnderstood(format!(
                "has {file}, whose device code {LINKER_WRAPPER} passes over"
            ))
            .into());
        }
        let stages = linker_wrapper::plan(&job, &files, &dry_run, stand_ins, scratch, |step| {
            expand_driver(step, scratch)
        });
        let stages = stages.ok_or_else(|| job.not_understood())?;
        if let Some(Stage::DeviceLink(objects)) = stages.first() {
            linker_wrapper::check_back_end_options(&job, &objects[0].targets)?;
        }
        Ok(stages)
    }
}

/// For NVIDIA and AMD the wrapper calls the driver again. Only that one's jobs name the libraries
/// and tools that belong in a key.
fn expand_driver(step: &Job, scratch: &Path) -> Option<Vec<Job>> {
    if Kind::of(&step.program) != Kind::Clang || step.has("-cc1") {
        return Some(vec![step.clone()]);
    }
    let is_input = |word: &&OsString| {
        Path::new(word).starts_with(scratch) && step.output() != Some(word.as_ref())
    };
    step.arguments.iter().filter(is_input).try_for_each(|input| std::fs::write(input, "")).ok()?;
    let listing = Listing::parse(&host::ask(step, "-###", scratch).ok()?.stderr);
    (!listing.has_error).then_some(listing.jobs)
}
