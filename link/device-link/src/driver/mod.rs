//! `fatlink link`: does what the compiler driver would, with the device part done here.
//!
//! The driver is asked for its jobs ([`job`]), for fewer objects than it was given ([`stand_ins`]).
//! [`jobs_to_plan`] or, for the new offload driver, [`linker_wrapper`] turns them into a [`plan`].
//! Its host commands run as they are ([`host`]), and its device links become [`request`]s.

mod host;
mod job;
mod jobs_to_plan;
mod linker_wrapper;
mod plan;
mod request;
mod stand_ins;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use anyhow::{Context, Result};
use fatlink_back_ends::{Kind, stock};
use fatlink_files::ScratchFolder;
use fatlink_image_format::Releases;
use fatlink_offload_wrapper::Placement;

pub use job::{Job, Listing};
pub use linker_wrapper::NAME as LINKER_WRAPPER;

use crate::flags::post_link;
use crate::flags::syntax::{self, Request};
use crate::link::Linker;
use crate::release;
use linker_wrapper::DeviceFiles;
use plan::{NotUnderstood, Stage, Stop};
use request::Settings;

/// A compiler whose name has one of these may be told of SYCL by a file of its own.
const SYCL_COMPILERS: [&str; 4] = ["icpx", "icx", "dpcpp", "clang"];
/// With these the driver does not link, or the user wants to see the stock tools' files.
const ONLY_PRINTS: [&str; 3] = ["-###", "--help", "--version"];
const KEEPS_FILES: [&str; 2] = ["-save-temps", "--save-temps"];

pub enum Ending {
    /// The command that ran last ended so.
    Status(ExitStatus),
    /// The caller has to give the command to the stock tools. The reason reads on from "the link".
    HandOver(String),
}

/// A command that has a device link.
pub struct Link {
    stages: Result<Vec<Stage>, NotUnderstood>,
    /// What the user asked for, for messages.
    output: PathBuf,
    scratch: ScratchFolder,
    diagnostics: Vec<u8>,
    built_for: Releases,
    is_jit_asked_for: bool,
    is_library: bool,
}

fn scratch_folder() -> Result<ScratchFolder> {
    ScratchFolder::new().context("cannot make a temporary folder")
}

fn post_link_flags(job: &Job) -> Result<post_link::Flags, NotUnderstood> {
    match post_link::SYNTAX.parse(&job.arguments) {
        Ok(Request::Run(flags)) => flags.settle().map_err(|_| job.not_understood()),
        _ => Err(job.not_understood()),
    }
}

/// Whether `-fsycl-targets` is absent, or names `spir64`.
pub(crate) fn asks_for_jit(command: &Job) -> bool {
    let lists: Vec<_> = command.values("-fsycl-targets=").map(|it| it.to_string_lossy()).collect();
    let is_jit = |name: &str| fatlink_device_config::Triple::parse(name).is_spir64();
    lists.is_empty() || lists.iter().flat_map(|list| list.split(',')).any(is_jit)
}

impl Link {
    /// Asks the driver what `command` does. `None` if it has no device link or is wrong, and so is
    /// to be run as it is.
    pub fn prepare(command: &Job) -> Result<Option<Self>> {
        // The driver has its own words for a bad response file.
        let Ok(arguments) = syntax::expand_response_files(&command.arguments) else {
            return Ok(None);
        };
        let whole = Job { program: command.program.clone(), arguments };
        // Any other program might do its work when it is asked.
        let may_be_sycl = whole.values("-fsycl").next().is_some()
            || SYCL_COMPILERS.iter().any(|name| command.name().contains(name));
        if !may_be_sycl || ONLY_PRINTS.iter().any(|flag| whole.has(flag)) {
            return Ok(None);
        }

        let scratch = scratch_folder()?;
        let (arguments, stand_ins) = stand_ins::shorten(&whole.arguments);
        let answer = host::ask(&Job { arguments, ..whole.clone() }, "-###", scratch.path())?;
        let Listing { jobs, diagnostics, has_error } = Listing::parse(&answer.stderr);
        let links = |job: &Job| [crate::split::stock::TOOL, LINKER_WRAPPER].contains(&job.name());
        let device_link = jobs.iter().find(|job| links(job));
        let Some(device_link) = device_link.filter(|_| answer.status.success() && !has_error)
        else {
            return Ok(None);
        };
        let banner = answer.stderr.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let built_for = match Releases::of_compiler(&String::from_utf8_lossy(banner)) {
            Err(unknown) if unknown.releases().is_outside_table() => Releases::UNKNOWN,
            _ => release::of_tool(&device_link.program),
        };
        let stages = match KEEPS_FILES.into_iter().find(|flag| whole.values(flag).next().is_some())
        {
            Some(flag) => {
                Err(NotUnderstood(format!("has {flag}, which asks for the stock tools' files")))
            }
            None => jobs_to_plan::plan(&jobs, &stand_ins, scratch.path()),
        };
        let output = jobs.last().and_then(Job::output).unwrap_or("the output".as_ref()).to_owned();
        Ok(Some(Self {
            stages,
            output,
            scratch,
            diagnostics,
            built_for,
            is_jit_asked_for: asks_for_jit(&whole),
            is_library: whole.has("-shared"),
        }))
    }

    /// For the driver's call of the stock `clang-linker-wrapper`. `None` if it is no link.
    pub fn of_linker_wrapper(job: Job) -> Result<Option<Self>, crate::Error> {
        let whole = Job { arguments: syntax::expand_response_files(&job.arguments)?, ..job };
        let Some(output) = whole.output().map(Path::to_owned) else { return Ok(None) };
        let built_for = release::of_tool(&whole.program);
        let is_library = whole.has("-shared");
        let (stages, diagnostics) = (Ok(vec![Stage::Run(whole)]), Vec::new());
        Ok(Some(Self {
            stages,
            output,
            scratch: scratch_folder()?,
            diagnostics,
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
        let settings =
            Settings { strict, placement, built_for, is_jit_asked_for, is_library, output };
        let ended = self.stages.as_ref().map_err(|it| it.clone().into()).and_then(|stages| {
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
                    status = host::run_keeping_old_output(job, scratch)?;
                }
                Stage::Run(job) => {
                    let _phase = timeline.phase(format!("host: {}", job.name()));
                    status = host::run(job, scratch)?;
                }
            }
            if !status.success() {
                break;
            }
        }
        Ok(status)
    }

    fn expand_linker_wrapper(&self, job: &Job, linker: &Linker) -> Result<Vec<Stage>, Stop> {
        let _phase = linker.runner.timeline().phase(format!("asking {LINKER_WRAPPER}"));
        let scratch = self.scratch.path();
        let job = Job { program: stock::in_place_of(&job.program)?, ..job.clone() };
        let link = linker_wrapper::host_link(&job).ok_or_else(|| job.not_understood())?;
        let files = DeviceFiles::of(&link)?;
        let answer = host::ask(&job, "--dry-run", scratch)?;
        let dry_run = String::from_utf8_lossy(&answer.stderr);
        let stages = linker_wrapper::plan(&job, &files, &dry_run, scratch, |step| {
            expand_driver(step, scratch)
        });
        Ok(stages.filter(|_| answer.status.success()).ok_or_else(|| job.not_understood())?)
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
