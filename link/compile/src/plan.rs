//! Tells the driver's jobs apart, and gives their files places and names of our own.

use std::ffi::{OsStr, OsString};
use std::io::{self, IsTerminal};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use fatlink_device_link::driver::{Answer, Job, Listing};
use fatlink_files::ScratchFolder;
use fatlink_store::{Key, KeyBuilder};
use memchr::memmem;

use crate::flags;
use crate::run::Task;

pub const HEADER: &str = "-fsycl-int-header=";
pub const FOOTER: &str = "-fsycl-int-footer=";
pub const DEPENDENCIES: &str = "-dependency-file";
/// The driver's command line, for the debug info.
pub const COMMAND_LINE: &str = "-dwarf-debug-flags";
/// With the new offload driver, the host pass puts this file of device code into the object.
pub const EMBED: &str = "-fembed-offload-object=";
const PREFIX: &str = "-fsycl-unique-prefix=";
const BUNDLE_OUTPUT: &str = "-output=";
const QUESTION: &[u8] = b" -###";
/// The releases in which it was tried what else a triple or a target's macro changes.
const TRIED_RELEASES: [&str; 4] = ["2024.2.", "2025.1.", "2025.2.", "2025.3."];

/// The jobs that make one object, in the driver's order.
pub struct Compile {
    /// DPC++ 2024 preprocesses the source for the host first.
    pub(crate) first: Option<Job>,
    pub(crate) devices: Vec<Job>,
    pub(crate) packager: Option<Job>,
    /// DPC++ 2024 makes a copy of the source that includes the footer.
    pub(crate) appender: Option<Job>,
    pub(crate) host: Job,
    pub(crate) bundler: Option<Job>,
    /// Where the host pass reads them.
    pub(crate) header: PathBuf,
    pub(crate) footer: PathBuf,
    /// Where the last job writes the object, and where the user wants it.
    pub(crate) object: PathBuf,
    pub(crate) destination: PathBuf,
    /// Of the command and its folder.
    pub(crate) key: Key,
    pub(crate) is_release_tried: bool,
    /// The driver's own.
    pub(crate) diagnostics: Vec<u8>,
    pub(crate) scratch: ScratchFolder,
}

/// Why a command is left to the driver. It reads on from "it".
#[derive(Debug, thiserror::Error)]
pub enum NotPlanned {
    #[error("is no compile of one SYCL source file to an object file")]
    OtherJobs,
    #[error("has {0}, which reads or writes files that fatlink does not follow")]
    SideEffect(String),
    #[error("has no temporary folder ({0})")]
    NoFolder(#[from] io::Error),
}

impl Compile {
    pub fn plan(Answer { command, text }: &Answer) -> Result<Self, NotPlanned> {
        let Listing { jobs, diagnostics, .. } = Listing::parse(text);
        let mut compile = Self::of_jobs(command, &String::from_utf8_lossy(text), &jobs)?;
        compile.diagnostics = diagnostics;
        // Several passes read it at once.
        let source = compile.devices[0].arguments.last();
        if !source.is_some_and(|source| Path::new(source).is_file() && !is_stream(source)) {
            return Err(NotPlanned::OtherJobs);
        }
        let flag = [command].into_iter().chain(&jobs).find_map(flags::with_side_effect);
        let variable = env::vars_os().find(|(name, _)| name.as_bytes().starts_with(b"CC_PRINT_"));
        if let Some(cause) = flag.map(OsString::from).or(variable.map(|(name, _)| name)) {
            return Err(NotPlanned::SideEffect(cause.to_string_lossy().into_owned()));
        }
        compile.move_files().ok_or(NotPlanned::OtherJobs)?;
        compile.adjust_passes(command);
        // The driver makes its temporary files before any job runs.
        [&compile.header, &compile.footer].into_iter().try_for_each(|file| fs::write(file, ""))?;
        Ok(compile)
    }

    fn of_jobs(command: &Job, answer: &str, jobs: &[Job]) -> Result<Self, NotPlanned> {
        let mut jobs = jobs.iter().peekable();
        let mut next = |is_it: fn(&Job) -> bool| jobs.next_if(|job| is_it(job)).cloned();
        let first = next(|job| job.has("-fsycl-is-host") && job.has("-Eonly"));
        let is_device = |job: &Job| job.has("-fsycl-is-device") && job.has("-emit-llvm-bc");
        let devices = Vec::from_iter(std::iter::from_fn(|| next(is_device)));
        let packager = next(|job| job.name() == "clang-offload-packager");
        let appender = next(|job| job.name() == "append-file");
        let host = next(|job| {
            job.has("-fsycl-is-host") && (job.has("-emit-obj") || job.has("-emit-llvm-bc"))
        });
        let bundler = next(|job| job.name() == "clang-offload-bundler");

        let attached = |job: Option<&Job>, flag| Some(PathBuf::from(job?.values(flag).next()?));
        let destination = match &bundler {
            Some(_) => attached(bundler.as_ref(), BUNDLE_OUTPUT),
            None => host.as_ref().and_then(Job::output).map(Path::to_owned),
        };
        let (header, footer) =
            (attached(devices.first(), HEADER), attached(devices.first(), FOOTER));
        let (Some(host), Some(header), Some(footer), Some(destination), None) =
            (host, header, footer, destination, jobs.next())
        else {
            return Err(NotPlanned::OtherJobs);
        };
        if packager.is_some() == bundler.is_some() || is_stream(destination.as_ref()) {
            return Err(NotPlanned::OtherJobs);
        }

        let mut key = KeyBuilder::new("compile 1");
        key.add(env::current_dir()?.as_os_str().as_bytes())
            .add(command.program.as_os_str().as_bytes());
        for word in &command.arguments {
            key.add(word.as_bytes());
        }
        let version = answer.split_once("oneAPI DPC++/C++ Compiler ").unwrap_or_default().1;
        let scratch = ScratchFolder::new()?;
        Ok(Self {
            first,
            devices,
            packager,
            appender,
            host,
            bundler,
            header,
            footer,
            object: scratch.path().join("object.o"),
            destination,
            key: key.finish(),
            is_release_tried: TRIED_RELEASES.iter().any(|release| version.starts_with(release)),
            diagnostics: Vec::new(),
            scratch,
        })
    }

    /// `None` if a job has a temporary file that is not known here.
    fn move_files(&mut self) -> Option<()> {
        let drivers_folder = self.header.parent()?.join("");
        // DPC++ 2024 compiles the source here, where no name may hide one of the user's headers.
        let mut files = vec![(self.header.clone(), PathBuf::from("fatlink-header.h"))];
        files.push((self.footer.clone(), "fatlink-footer.h".into()));
        for (index, device) in self.devices.iter().enumerate() {
            files.push((device.output()?.into(), Task::Device(index).file("".as_ref(), "bc")));
        }
        if let Some(packager) = &self.packager {
            files.push((packager.output()?.into(), "fatlink-package".into()));
        }
        if let Some(appender) = &self.appender {
            files.push((appender.values("--output=").next()?.into(), "fatlink-source.cpp".into()));
        }
        match &mut self.bundler {
            Some(bundler) => {
                files.push((self.host.output()?.into(), "host.o".into()));
                set_attached(bundler, BUNDLE_OUTPUT, &self.object);
            }
            None => set_value(&mut self.host, "-o", &self.object),
        }

        let folder = self.scratch.path().to_owned();
        // The packager's arguments are lists.
        if folder.as_os_str().as_bytes().contains(&b',') {
            return None;
        }
        (self.header, self.footer) = (folder.join(&files[0].1), folder.join(&files[1].1));
        for job in self.jobs_mut() {
            for word in &mut job.arguments {
                for (old, name) in &files {
                    replace(
                        word,
                        old.as_os_str().as_bytes(),
                        folder.join(name).as_os_str().as_bytes(),
                    );
                }
            }
            if let Some(at) = position_of_value(job, COMMAND_LINE) {
                replace(&mut job.arguments[at], QUESTION, b"");
            }
            let asks = job.mentions("-###".as_ref());
            if asks
                || job.mentions(&drivers_folder)
                || value(job, DEPENDENCIES).is_some_and(is_stream)
            {
                return None;
            }
        }
        Some(())
    }

    fn adjust_passes(&mut self, command: &Job) {
        if driver_would_color(command) {
            for pass in self.jobs_mut().filter(|job| job.has("-cc1")) {
                pass.arguments.push("-fcolor-diagnostics".into());
            }
        }
        if self.host.values("-debug-info-kind=").next().is_some() {
            let words = [
                "-fdebug-prefix-map=".as_ref(),
                self.scratch.path().as_os_str(),
                "=<sycl>".as_ref(),
            ];
            self.host.arguments.push(OsString::from_iter(words));
        }
    }

    /// Replaces the driver's random prefix for the ids of `static` variables, and returns the new one.
    pub(crate) fn set_prefix(&mut self, generation: u64) -> String {
        let key = KeyBuilder::new("prefix 1").add(format!("{} {generation}", self.key)).finish();
        let prefix = format!("uid{}", &key.to_string()[..16]);
        // The driver's comes first, so one that the user passes on still wins.
        self.jobs_mut().for_each(|job| set_attached(job, PREFIX, &prefix));
        prefix
    }

    fn jobs_mut(&mut self) -> impl Iterator<Item = &mut Job> {
        let helpers = [&mut self.first, &mut self.packager, &mut self.appender, &mut self.bundler];
        helpers.into_iter().flatten().chain(&mut self.devices).chain([&mut self.host])
    }
}

/// Such a name means another file to each process.
fn is_stream(name: &OsStr) -> bool {
    let starts = ["/dev/std", "/dev/fd/", "/proc/self/"];
    name == "-" || starts.iter().any(|start| name.as_bytes().starts_with(start.as_bytes()))
}

/// The driver saw a pipe when it was asked, and so left out what it does on a terminal.
fn driver_would_color(command: &Job) -> bool {
    let declines =
        ["-fno-color-diagnostics", "-fno-diagnostics-color", "-fdiagnostics-color=never"];
    io::stderr().is_terminal()
        && env::var_os("TERM").is_some_and(|terminal| terminal != "dumb")
        && env::var_os("NO_COLOR").is_none_or(|setting| setting.is_empty())
        && !declines.iter().any(|flag| command.has(flag))
}

/// Of the word after the last `flag`.
pub fn position_of_value(job: &Job, flag: &str) -> Option<usize> {
    job.arguments.windows(2).rposition(|pair| pair[0] == flag).map(|at| at + 1)
}

pub fn value<'a>(job: &'a Job, flag: &str) -> Option<&'a OsStr> {
    Some(&job.arguments[position_of_value(job, flag)?])
}

/// Does nothing if `job` lacks the flag.
pub fn set_value(job: &mut Job, flag: &str, value: impl AsRef<OsStr>) {
    if let Some(at) = position_of_value(job, flag) {
        job.arguments[at] = value.as_ref().into();
    }
}

/// Replaces what follows `flag` in the first word that starts with it, if there is one.
pub fn set_attached(job: &mut Job, flag: &str, value: impl AsRef<OsStr>) {
    let mut words = job.arguments.iter_mut();
    if let Some(word) = words.find(|word| word.as_bytes().starts_with(flag.as_bytes())) {
        *word = OsString::from_iter([flag.as_ref(), value.as_ref()]);
    }
}

fn replace(word: &mut OsString, old: &[u8], new: &[u8]) {
    let bytes = word.as_bytes();
    if let Some(at) = memmem::rfind(bytes, old) {
        *word = OsString::from_vec([&bytes[..at], new, &bytes[at + old.len()..]].concat());
    }
}
