//! Follows the files through the jobs of the default offload driver.
//!
//! A job of the device link is not run: each of its outputs is noted with what it would hold. Any
//! other job is the host's, and may not read such a file, apart from a finished object of images.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::job::{Job, strip_prefix};
use super::plan::{DeviceInput, Modules, NotUnderstood, ObjectPlan, Stage, StepPlan, TargetPlan};
use super::stand_ins::{StandIn, StandIns};
use super::{known_flags, members};
use crate::flags::{post_link, wrap};
use crate::input;

const BUNDLER: &str = "clang-offload-bundler";
/// For `-flink-huge-device-code` the driver writes a linker script, and under `-###` removes it
/// again. The images go behind all else, where they part no code from its data.
const HUGE_CODE_SCRIPT: &str = "SECTIONS {
  OFFLOAD_DEVICE_CODE ALIGN(CONSTANT(MAXPAGESIZE)) + (. & (CONSTANT(MAXPAGESIZE) - 1)) :
    { *(__CLANG_OFFLOAD_BUNDLE__*) }
} INSERT AFTER .bss
";
/// How the names of DPC++'s device libraries start.
const LIBRARY_PREFIXES: [&str; 2] = ["libsycl-", "devicelib"];

/// What a file of the driver's would hold.
enum Value {
    /// The host's part of these objects, for which the objects themselves will do.
    HostObjects(Vec<PathBuf>),
    Modules(Modules),
    /// The images of `targets[target]` after so many of its steps, as a table or a list of files.
    Images {
        target: usize,
        step: usize,
    },
    /// The wrapper's output, before it is compiled.
    Wrapper(Box<wrap::Flags>, Vec<TargetPlan>),
}

struct Reader<'a> {
    /// Where the driver keeps its temporary files.
    scratch: &'a Path,
    stand_ins: &'a StandIns,
    values: HashMap<OsString, Value>,
    /// What each front end compiles, by its output.
    source_files: HashMap<PathBuf, String>,
    targets: Vec<TargetPlan>,
    /// Objects that no host job has needed yet.
    pending: Vec<ObjectPlan>,
    stages: Vec<Stage>,
}

pub fn plan(
    jobs: &[Job],
    stand_ins: &StandIns,
    scratch: &Path,
) -> Result<Vec<Stage>, NotUnderstood> {
    let host_objects = |(path, stand_in): (&PathBuf, &StandIn)| match stand_in {
        StandIn::Objects(objects) => (path.into(), Value::HostObjects(objects.clone())),
        // The archive itself is still in the command.
        StandIn::ThinArchive(_) => (path.into(), Value::HostObjects(Vec::new())),
    };
    let values = stand_ins.iter().map(host_objects).collect();
    let (source_files, targets, pending, stages) = Default::default();
    let mut reader = Reader { scratch, stand_ins, values, source_files, targets, pending, stages };
    jobs.last().map_or(Ok(()), known_flags::check_host_link)?;
    for job in jobs {
        reader.read(job)?;
    }
    reader.link_pending();
    Ok(reader.stages)
}

impl Reader<'_> {
    fn read(&mut self, job: &Job) -> Result<(), NotUnderstood> {
        let is_finished = |list: &OsStr| input::is_finished_target(&list.to_string_lossy());
        let is_hosts = job.name() == BUNDLER
            && (!job.has("-unbundle") || job.values("-targets=").any(is_finished));
        if !is_hosts {
            known_flags::check_tool(job)?;
        }
        if job.arguments.iter().any(|word| self.is_wrapper(word)) {
            known_flags::check_wrapper_compile(job)?;
        }
        // Each gives `None` if the job's files are not those that it expects.
        let followed = match job.name() {
            BUNDLER if !is_hosts => self.unbundle(job),
            "clang-offload-deps" => self.dependencies(job),
            // Its flags are for a part that is not bitcode, which is noticed when it is read.
            "spirv-to-ir-wrapper" => self.convert(job),
            "llvm-link" => self.join(job),
            "sycl-post-link" => self.split(job, &known_flags::post_link_flags(job)?),
            "file-table-tform" => self.transform_table(job),
            "llvm-foreach" => self.for_each(job),
            "clang-offload-wrapper" => self.wrap(known_flags::wrap_flags(job)?),
            _ => self.host(job),
        };
        followed.ok_or_else(|| job.not_understood())
    }

    fn is_wrapper(&self, file: &OsStr) -> bool {
        matches!(self.values.get(file), Some(Value::Wrapper(..)))
    }

    /// A file that the user named is the user's to look at, so it would have to be written.
    fn define(&mut self, file: &OsStr, value: Value) -> Option<()> {
        let is_temporary = Path::new(file).starts_with(self.scratch);
        is_temporary.then(|| _ = self.values.insert(file.to_owned(), value))
    }

    fn modules(&self, file: &OsStr) -> Option<Modules> {
        match self.values.get(strip_prefix(file, "@").unwrap_or(file)) {
            Some(Value::Modules(modules)) => Some(modules.clone()),
            Some(_) => None,
            None if file.as_bytes().starts_with(b"@") => None,
            None => {
                let source_file = self.source_files.get(Path::new(file)).cloned();
                let sources = vec![DeviceInput { source_file, ..DeviceInput::new(file, None) }];
                Some(Modules { sources, ..Modules::default() })
            }
        }
    }

    fn images(&self, file: &OsStr) -> Option<(usize, usize)> {
        match self.values.get(file)? {
            &Value::Images { target, step } => Some((target, step)),
            _ => None,
        }
    }

    fn copy(&mut self, from: &OsStr, to: &OsStr) -> Option<()> {
        self.define(to, Value::Modules(self.modules(from)?))
    }

    fn convert(&mut self, job: &Job) -> Option<()> {
        self.copy(job.arguments.first()?, job.output()?.as_ref())
    }

    fn unbundle(&mut self, job: &Job) -> Option<()> {
        let [file] = job.values("-input=").map(Path::new).collect::<Vec<_>>()[..] else {
            return None;
        };
        let files = match self.stand_ins.get(file) {
            Some(StandIn::Objects(objects)) => objects.clone(),
            Some(StandIn::ThinArchive(archive)) => vec![archive.clone()],
            None if file.starts_with(self.scratch) => return None,
            None => vec![file.to_owned()],
        };
        let ids = job.values("-targets=").next()?.to_str()?.split(',');
        for (id, output) in ids.zip(job.values("-output=")) {
            let value = match id.split_once('-')? {
                ("sycl", target) => {
                    let source = |path: &PathBuf| DeviceInput::new(path, [target.to_owned()]);
                    let sources = files.iter().map(source).collect();
                    Value::Modules(Modules { sources, ..Modules::default() })
                }
                ("host", _) if job.has("-type=o") => match input::read(file).ok()?.pop()?.host {
                    Some(host) => {
                        self.stages.push(Stage::Write(output.into(), host));
                        continue;
                    }
                    None => Value::HostObjects(files.clone()),
                },
                _ => return None,
            };
            self.define(output, value)?;
        }
        Some(())
    }

    fn dependencies(&mut self, job: &Job) -> Option<()> {
        let program = PathBuf::from(job.arguments.last()?);
        let link = self.stages.iter_mut().rev().find_map(|stage| match stage {
            Stage::Run(link) if link.output() == Some(&program) => Some(link),
            _ => None,
        })?;
        link.arguments.push(members::map_flag(&program));
        let host_link = Some(program);
        let outputs = job.values("-outputs=").next()?.as_bytes().split(|&byte| byte == b',');
        outputs.map(OsStr::from_bytes).try_for_each(|output| {
            let modules = Modules { host_link: host_link.clone(), ..Modules::default() };
            self.define(output, Value::Modules(modules))
        })
    }

    fn join(&mut self, job: &Job) -> Option<()> {
        let mut joined = Modules { linker: Some(job.program.clone()), ..Modules::default() };
        let (mut words, mut only_needed, mut is_first) = (job.arguments.iter(), false, true);
        while let Some(word) = words.next() {
            match word.as_bytes() {
                b"-o" => _ = words.next(),
                b"-only-needed" | b"--only-needed" => only_needed = true,
                [b'-', ..] => {}
                file => {
                    let part = self.modules(word)?;
                    // The driver passes the members of an archive as a list.
                    let are_libraries = only_needed && !is_first && !file.starts_with(b"@");
                    for source in part.sources {
                        let name = source.path.file_name()?.to_string_lossy();
                        let is_compilers_own = source.path.starts_with(job.program.parent()?)
                            && LIBRARY_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
                        match are_libraries || is_compilers_own {
                            true => joined.libraries.push(source),
                            false => joined.sources.push(source),
                        }
                    }
                    joined.libraries.extend(part.libraries);
                    joined.host_link = joined.host_link.or(part.host_link);
                    is_first = false;
                }
            }
        }
        self.define(job.output()?.as_ref(), Value::Modules(joined))
    }

    fn split(&mut self, job: &Job, flags: &post_link::Flags) -> Option<()> {
        let [table] = flags.outputs() else { return None };
        self.targets.push(TargetPlan {
            modules: self.modules(flags.input().as_ref())?,
            post_link: job.clone(),
            steps: Vec::new(),
            description: wrap::Description::default(),
        });
        self.define(table.path.as_ref(), Value::Images { target: self.targets.len() - 1, step: 0 })
    }

    fn transform_table(&mut self, job: &Job) -> Option<()> {
        let words: Vec<_> = job.arguments.iter().map(|word| word.as_bytes()).collect();
        let images = |file| self.images(OsStr::from_bytes(file));
        let (target, step) = match words[..] {
            [b"-extract=Code", b"-drop_titles", b"-o", _, table] => images(table)?,
            [b"-replace=Code,Code", b"-o", _, table, list] => {
                images(list).filter(|list| images(table).is_some_and(|table| table.0 == list.0))?
            }
            _ => return None,
        };
        self.define(job.output()?.as_ref(), Value::Images { target, step })
    }

    fn for_each(&mut self, job: &Job) -> Option<()> {
        let divide = job.arguments.iter().position(|word| word == "--")?;
        let own = Job { arguments: job.arguments[..divide].to_vec(), ..job.clone() };
        let job = Job::from_words(job.arguments[divide + 1..].iter().cloned())?;
        let lists: Vec<_> = own.values("--in-file-list=").collect();
        let output_list = own.values("--out-file-list=").next()?;
        if job.name() == "spirv-to-ir-wrapper" {
            return self.copy(lists.first()?, output_list);
        }
        if own.values("--out-dir=").any(|folder| !Path::new(folder).starts_with(self.scratch)) {
            return None;
        }

        let (target, _) = self.images(lists.first()?)?;
        let input = |(list, name): (&&OsStr, &OsStr)| {
            Some((name.to_owned(), self.images(list).filter(|images| images.0 == target)?.1))
        };
        let inputs = lists.iter().zip(own.values("--in-replace=")).map(input);
        let inputs = inputs.collect::<Option<_>>()?;
        let output = own.values("--out-replace=").next()?.to_owned();
        let steps = &mut self.targets[target].steps;
        steps.push(StepPlan { job, inputs, output });
        let step = steps.len();
        self.define(output_list, Value::Images { target, step })
    }

    fn wrap(&mut self, flags: wrap::Flags) -> Option<()> {
        if !flags.batch {
            return None;
        }
        let mut targets = Vec::new();
        for group in &flags.groups {
            for table in &group.files {
                let (target, step) = self.images(table.as_ref())?;
                let mut target = self.targets[target].clone();
                target.steps.truncate(step);
                targets.push(TargetPlan { description: group.description.clone(), ..target });
            }
        }
        let output = flags.output.clone()?;
        self.define(output.as_ref(), Value::Wrapper(flags.into(), targets))
    }

    fn host(&mut self, job: &Job) -> Option<()> {
        if let Some(word) = job.arguments.iter().find(|word| self.is_wrapper(word)) {
            let makes_object =
                ["-c", "-emit-obj", "-filetype=obj"].iter().any(|flag| job.has(flag));
            if !makes_object {
                return None;
            }
            let output = job.output()?.to_owned();
            let Value::Wrapper(wrapper, targets) = self.values.remove(word)? else { return None };
            self.pending.push(ObjectPlan { output, wrapper: *wrapper, targets });
            return Some(());
        }

        if let Some((output, source)) = job.output().zip(job.arguments.last()) {
            self.source_files.insert(output.to_owned(), source.display().to_string());
        }
        let mut arguments = Vec::new();
        for word in &job.arguments {
            let mut pieces = word.as_bytes().split(|byte| b"=,@".contains(byte));
            match self.values.get(word) {
                Some(Value::HostObjects(objects)) => {
                    arguments.extend(objects.iter().map(OsString::from))
                }
                None if !pieces.any(|piece| self.values.contains_key(OsStr::from_bytes(piece))) => {
                    arguments.push(word.clone());
                }
                _ => return None,
            }
        }
        if self.pending.iter().any(|object| job.mentions(&object.output)) {
            self.link_pending();
        }
        for pair in arguments.windows(2) {
            if pair[0] == "-T" && Path::new(&pair[1]).starts_with(self.scratch) {
                self.stages.push(Stage::Write((&pair[1]).into(), HUGE_CODE_SCRIPT.into()));
            }
        }
        self.stages.push(Stage::Run(Job { program: job.program.clone(), arguments }));
        Some(())
    }

    fn link_pending(&mut self) {
        if !self.pending.is_empty() {
            self.stages.push(Stage::DeviceLink(std::mem::take(&mut self.pending)));
        }
    }
}
