//! The plan of `clang-linker-wrapper`, which does the whole link for the new offload driver. It
//! is asked with `--dry-run`, and prints its commands with their words parted by spaces, which is
//! also where it splits the options that it is given.

use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use fatlink_device_config::{Family, Triple};
use indexmap::IndexSet;
use memchr::memmem;

use super::host_inputs::input_files;
use super::job::Job;
use super::plan::{
    DeviceInput, Modules, NotUnderstood, ObjectPlan, Stage, StepPlan, Stop, TargetPlan,
};
use crate::flags::wrap;
use crate::input::{self, Part};

pub const NAME: &str = "clang-linker-wrapper";
/// The flags that are the wrapper's own and that fatlink follows, without their dashes. Those
/// that steer the device link show in the dry run.
const OWN_FLAGS: [&str; 23] = [
    "compress",
    "compression-level",
    "cpu-tool-arg",
    "cuda-path",
    "device-compiler",
    "device-debug",
    "device-linker",
    "gpu-tool-arg",
    "host-triple",
    "linker-path",
    "llvm-spirv-options",
    "opt-level",
    "should-extract",
    "sycl-allow-device-image-dependencies",
    "sycl-backend-compile-options",
    "sycl-device-libraries",
    "sycl-device-library-location",
    "sycl-device-link",
    "sycl-nvptx-device-libraries",
    "sycl-post-link-options",
    "sycl-target-link-options",
    "wrapper-jobs",
    "wrapper-verbose",
];
/// With this the wrapper writes the object of images, and runs no host link.
const DEVICE_LINK_ONLY: &str = "sycl-device-link";
/// In the name of the file that a dry run gives for each image.
const IMAGE_MARK: &str = ".sycl.split.image";

/// The files of the link that hold device code, and each one's parts without their code.
pub struct DeviceFiles(Vec<(PathBuf, Vec<Part>)>);

fn flag_name(word: &OsStr) -> Option<&str> {
    word.to_str()?.strip_prefix('-')?.trim_start_matches('-').split('=').next()
}

fn is_own_flag(word: &OsStr) -> bool {
    flag_name(word).is_some_and(|name| OWN_FLAGS.contains(&name))
}

fn values<'a>(job: &'a Job, name: &'a str) -> impl Iterator<Item = &'a str> {
    let own = job.arguments.iter().filter(move |word| flag_name(word) == Some(name));
    own.filter_map(|word| word.to_str())
        .map(|word| word.split_once('=').map_or("", |halves| halves.1))
}

/// The host link, without the images.
pub fn host_link(job: &Job) -> Option<Job> {
    let arguments = job.arguments.iter().filter(|word| !is_own_flag(word) && *word != "--");
    let program = values(job, "linker-path").last()?.into();
    Some(Job { program, arguments: arguments.cloned().collect() })
}

/// The limit of `--offload-jobs`.
pub fn job_limit(job: &Job) -> Option<NonZeroUsize> {
    values(job, "wrapper-jobs").last()?.parse().ok()
}

/// What to ask the wrapper. Only its host link shows which flags it takes for its own.
pub fn with_host_link(job: &Job) -> Job {
    let arguments = job.arguments.iter().filter(|word| flag_name(word) != Some(DEVICE_LINK_ONLY));
    Job { program: job.program.clone(), arguments: arguments.cloned().collect() }
}

/// Holds our reading of the host link against the dry run's, which is its last command. A word that
/// the wrapper leaves out is a flag of its own that fatlink does not know.
pub fn check_flags(job: &Job, link: &Job, dry_run: &str) -> Result<(), NotUnderstood> {
    let last = dry_run.lines().rev().find(|line| line.starts_with(" \""));
    let passed_on = letters([last.unwrap_or_default().as_ref()]);
    let is_missing = |word: &&OsString| {
        flag_name(word).is_some() && memmem::find(&passed_on, &letters([&***word])).is_none()
    };
    let is_left_to_the_linker = |word: &&OsString| {
        is_own_flag(word) && last.is_some_and(|line| line.split(' ').any(|own| **word == own))
    };
    let missing = if last.is_some() { link.arguments.iter().find(is_missing) } else { None };
    match missing.or(job.arguments.iter().find(is_left_to_the_linker)) {
        Some(flag) => Err(job.unknown_flag(flag)),
        None => Ok(()),
    }
}

/// The wrapper respells the linker's flags, with other dashes and spaces.
fn letters<'a>(words: impl IntoIterator<Item = &'a OsStr>) -> Vec<u8> {
    let bytes = words.into_iter().flat_map(OsStr::as_bytes).copied();
    bytes.filter(|letter| !b" -=".contains(letter)).collect()
}

/// The options that `--FLAG=sycl:TRIPLE=OPTIONS` gives the target `architecture`. Newer drivers pass
/// `-Xsycl-target-backend` and `-Xsycl-target-linker` so.
fn sycl_options<'a>(
    job: &'a Job,
    flag: &'a str,
    architecture: &'a str,
) -> impl Iterator<Item = &'a str> {
    values(job, flag).filter_map(move |value| {
        let value = value.strip_prefix("sycl:")?;
        match value.split_once('=') {
            _ if value.starts_with('-') => Some(value),
            None => Some(value),
            Some(("", options)) => Some(options),
            Some((triple, options)) if Triple::parse(triple).architecture == architecture => {
                Some(options)
            }
            Some(_) => None,
        }
    })
}

/// Such options for code that is compiled ahead of time must be in the back ends' commands.
pub fn check_back_end_options(job: &Job, targets: &[TargetPlan]) -> Result<(), NotUnderstood> {
    for target in targets.iter().filter(|target| target.steps.len() > 1) {
        let words = target.steps.iter().flat_map(|step| &step.job.arguments);
        let commands = letters(words.map(OsString::as_os_str));
        for flag in ["device-compiler", "device-linker"] {
            let lists = sycl_options(job, flag, &target.description.target);
            let is_missing = |word: &&str| {
                let word = word.trim_matches(['"', '\'']);
                memmem::find(&commands, &letters([word.as_ref()])).is_none()
            };
            if let Some(word) = lists.flat_map(str::split_whitespace).find(is_missing) {
                return Err(job.unknown_flag(format!("--{flag}=sycl:...={word}")));
            }
        }
    }
    Ok(())
}

impl DeviceFiles {
    pub fn of(link: &Job) -> Result<Self, Stop> {
        let mut files = Vec::new();
        for path in input_files(link).into_iter().filter(|path| !input::is_shared_library(path)) {
            let objects = input::read(&path)?;
            if let Some(object) = objects.iter().find(|object| object.has_other_offloading) {
                let reason = format!("has {}, with device code that is not SYCL's", object.name);
                return Err(NotUnderstood(reason).into());
            }
            if let Some(object) = objects.iter().find(|object| object.has_embedded_code) {
                let reason =
                    format!("has {}, with device code inside bitcode for -flto", object.name);
                return Err(NotUnderstood(reason).into());
            }
            let parts = objects.into_iter().flat_map(|object| object.parts);
            let parts: Vec<_> = parts.filter(|part| !part.target.is_empty()).collect();
            files.extend((!parts.is_empty()).then_some((path, parts)));
        }
        Ok(Self(files))
    }

    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().map(|(path, _)| path.clone())
    }

    /// The parts for each target that one of the dry run's `files` is named after.
    fn named_by(&self, files: &[OsString]) -> impl Iterator<Item = &Part> {
        let parts = self.0.iter().flat_map(|(_, parts)| parts);
        parts.filter(move |part| files.iter().any(|file| is_named_after(file, &part.target)))
    }
}

/// Such a file is called `STEM-TRIPLE-PROCESSOR-RANDOM.bc`, where no processor is `generic`.
fn is_named_after(file: &OsStr, target: &str) -> bool {
    let file = file.to_string_lossy();
    let start = file.rsplit_once('-').map_or("", |(start, _)| start);
    start.strip_suffix("-generic").unwrap_or(start).ends_with(&format!("-{target}"))
}

/// The commands of a dry run.
pub fn jobs_in<'a>(dry_run: &'a str, scratch: &'a Path) -> impl Iterator<Item = Job> + 'a {
    dry_run.lines().filter_map(|line| parse_line(line, scratch.to_str()?))
}

fn parse_line(line: &str, scratch: &str) -> Option<Job> {
    let (program, rest) = line.strip_prefix(" \"")?.split_once('"')?;
    // The folder's name may hold spaces, and it cannot hold a NUL.
    let rest = rest.replace(scratch, "\0");
    let words = rest.split(' ').filter(|word| !word.is_empty());
    let arguments = words.map(|word| word.replace('\0', scratch).into()).collect();
    Some(Job { program: program.into(), arguments })
}

/// The commands for one target.
#[derive(Default)]
struct Group {
    /// The temporary names of its modules, and of its libraries.
    modules: Vec<OsString>,
    libraries: Vec<OsString>,
    linker: Option<PathBuf>,
    post_link: Option<Job>,
    steps: Vec<Job>,
}

/// `expand` gives the jobs that a call of the compiler driver stands for.
pub fn plan(
    job: &Job,
    files: &DeviceFiles,
    dry_run: &str,
    stand_ins: Vec<PathBuf>,
    scratch: &Path,
    expand: impl Fn(&Job) -> Option<Vec<Job>>,
) -> Option<Vec<Stage>> {
    let mut link = host_link(job)?;
    let (mut group, mut targets) = (Group::default(), Vec::new());
    // What the dry run's host link has, and ours will not.
    let (mut objects, mut last) = (stand_ins, None);
    for step in jobs_in(dry_run, scratch) {
        match step.name() {
            "spirv-to-ir-wrapper" => group.modules.push(step.arguments.first()?.clone()),
            "llvm-link" => {
                let inputs = &step.arguments[..step.output_position()? - 1];
                let inputs = inputs.iter().filter(|word| flag_name(word).is_none());
                let only_needed = step.has("-only-needed") || step.has("--only-needed");
                if only_needed {
                    group.libraries.extend(inputs.skip(1).cloned());
                }
                group.linker = Some(step.program);
            }
            "sycl-post-link" => group.post_link = Some(step),
            _ if step
                .arguments
                .iter()
                .any(|word| word.to_string_lossy().contains(".image.wrapper")) =>
            {
                objects.push(step.output()?.to_owned());
                targets.push(std::mem::take(&mut group).finish(job, files, scratch)?);
            }
            _ if group.post_link.is_some() => group.steps.extend(expand(&step)?),
            _ if last.is_some() => return None,
            _ => last = Some(step),
        }
    }
    // The wrapper's order changes from run to run.
    targets.sort_by(|a, b| a.modules.sources[0].targets.cmp(&b.modules.sources[0].targets));
    let is_taken = |part: &Part| {
        targets.iter().any(|target| target.modules.sources[0].targets.contains(&part.target))
    };
    if !files.0.iter().flat_map(|(_, parts)| parts).all(is_taken) {
        return None;
    }

    targets.extend(unserved(job, &targets));

    let mut wrapper = wrap::Flags::default();
    wrapper.host = values(job, "host-triple").last().map(str::to_owned);
    wrapper.compress = values(job, "compress").next().is_some();
    wrapper.compression_level =
        values(job, "compression-level").last().and_then(|level| level.parse().ok());
    wrapper.host().ok()?;
    if values(job, DEVICE_LINK_ONLY).next().is_some() {
        let output = link.output()?.to_owned();
        return Some(vec![Stage::DeviceLink(vec![ObjectPlan { output, wrapper, targets }])]);
    }

    // No flag that we took for the wrapper's was the linker's.
    let host_letters = |job: &Job| {
        let words = job.arguments.iter().map(OsString::as_os_str);
        letters(words.filter(|word| !objects.iter().any(|object| object == word)))
    };
    if host_letters(&last?) != host_letters(&link) {
        return None;
    }
    let output = scratch.join("images.o");
    link.arguments.insert(link.output_position()? + 1, output.clone().into());
    Some(vec![Stage::DeviceLink(vec![ObjectPlan { output, wrapper, targets }]), Stage::Run(link)])
}

/// Plans with no images, for the link's targets that no input was compiled for. `spir64` is none of
/// them, since it is the default of a link that leaves the targets to its inputs.
fn unserved(job: &Job, planned: &[TargetPlan]) -> Vec<TargetPlan> {
    let triples = values(job, "device-compiler").filter_map(|value| Some(value.split_once('=')?.0));
    let triples = triples.map(|triple| triple.trim_start_matches("sycl:"));
    let plan = |triple: &str| {
        let target = Triple::parse(triple).architecture;
        let is_served = target == Family::Spirv.runtime_target()
            || planned.iter().any(|known| known.description.target == target);
        if is_served || Triple::parse(triple).family().is_none() {
            return None;
        }
        let mut plan = planned.first()?.clone();
        plan.modules.sources.iter_mut().for_each(|source| source.targets = vec![triple.into()]);
        let description = wrap::Description { target: target.into(), ..<_>::default() };
        Some(TargetPlan { steps: Vec::new(), description, ..plan })
    };
    IndexSet::<_>::from_iter(triples).into_iter().filter_map(plan).collect()
}

impl Group {
    fn finish(self, job: &Job, files: &DeviceFiles, scratch: &Path) -> Option<TargetPlan> {
        let first = files.named_by(&self.modules).next()?;
        let architecture = Triple::parse(&first.target).architecture;
        let names: IndexSet<_> =
            files.named_by(&self.modules).map(|part| part.target.clone()).collect();
        let source = |(path, _): &(PathBuf, _)| DeviceInput::new(path, names.iter().cloned());
        let triple = first.target.splitn(4, '-').take(3).collect::<Vec<_>>().join("-");
        let library = |file: &OsString| library(job, file, &triple, scratch);
        let modules = Modules {
            sources: files.0.iter().map(source).collect(),
            libraries: self.libraries.iter().map(library).collect::<Option<_>>()?,
            host_link: None,
            linker: self.linker,
        };

        let mut description = wrap::Description { target: architecture.into(), ..<_>::default() };
        if self.steps.len() == 1 {
            let options = |recorded: fn(&Part) -> &str, [older, newer]: [&str; 2]| {
                // One object's options must not reach another's kernels.
                let agree =
                    files.named_by(&self.modules).all(|part| recorded(part) == recorded(first));
                let own = if agree { recorded(first) } else { "" };
                let given = values(job, older).chain(sycl_options(job, newer, architecture));
                let all = [own].into_iter().chain(given).filter(|words| !words.is_empty());
                Vec::from_iter(all).join(" ")
            };
            description.compile_options = options(
                |part| &part.compile_options,
                ["sycl-backend-compile-options", "device-compiler"],
            );
            description.link_options =
                options(|part| &part.link_options, ["sycl-target-link-options", "device-linker"]);
        }
        let steps = chain(self.steps, scratch)?;
        Some(TargetPlan { modules, post_link: self.post_link?, steps, description })
    }
}

/// The library that the dry run's `file` is, or was taken out of.
fn library(job: &Job, file: &OsStr, triple: &str, scratch: &Path) -> Option<DeviceInput> {
    let Ok(name) = Path::new(file).strip_prefix(scratch) else {
        return Some(DeviceInput::new(file, None));
    };
    let (stem, _) = name.to_str()?.split_once(&format!("-{triple}"))?;
    let folder = Path::new(values(job, "sycl-device-library-location").last()?);
    let mut names = values(job, "sycl-device-libraries").flat_map(|list| list.split(','));
    let name = names.find(|name| Path::new(name).file_stem().is_some_and(|own| own == stem))?;
    Some(DeviceInput::new(folder.join(name), [triple.to_owned()]))
}

/// Each command reads the image or what an earlier one wrote, and names one new temporary file.
fn chain(jobs: Vec<Job>, scratch: &Path) -> Option<Vec<StepPlan>> {
    let mut steps = Vec::<StepPlan>::new();
    for job in jobs {
        let (mut inputs, mut outputs) = (Vec::new(), IndexSet::new());
        // The value of `-dumpdir` only starts the names of files that are not made here.
        for word in job.arguments.iter().filter(|word| !word.as_bytes().ends_with(b"-")) {
            let Some(at) = word.to_str()?.find(scratch.to_str()?) else { continue };
            let file = OsStr::from_bytes(&word.as_bytes()[at..]);
            match steps.iter().position(|step| step.output == file) {
                Some(step) => inputs.push((file.to_owned(), step + 1)),
                None if file.to_str()?.contains(IMAGE_MARK)
                    && steps.is_empty()
                    && job.output().is_none_or(|output| output != file) =>
                {
                    inputs.push((file.to_owned(), 0));
                }
                None => _ = outputs.insert(file.to_owned()),
            }
        }
        if outputs.len() != 1 || inputs.is_empty() {
            return None;
        }
        let output = outputs.pop()?;
        steps.push(StepPlan { job, inputs, output });
    }
    Some(steps)
}
