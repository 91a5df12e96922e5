//! The job of `sycl-post-link`: one linked module in, and a table of images for each target out.

mod explain;
mod hand_over;
mod publish;

use anyhow::{Context, Result};
use fatlink_device_config::DeviceConfig;
use fatlink_post_link::{Error, Options, Program, SplitImage};

pub use explain::Wanted;

use crate::flags::post_link::{Flags, Output};
use crate::left_out::{Judge, LinkFindings, absent_aspects, argument_limits};
use crate::messages::{Level, Observer};
use crate::shims::Caller;
use crate::split::{bfloat16_libraries, largest_arguments};
use publish::{ImageFiles, Publisher};

pub struct PostLink<'a> {
    pub flags: &'a Flags,
    pub explain: Wanted,
    pub input: &'a [u8],
    pub config: &'a DeviceConfig,
    pub observer: &'a dyn Observer,
}

/// Why the images were not written.
enum Stop {
    Module(Error),
    Other(anyhow::Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Module(error)
    }
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Other(error)
    }
}

/// Apart from [`PostLink::run`], so that the device table can be read meanwhile.
pub fn parse(flags: &Flags, input: &[u8]) -> Result<Program, Error> {
    if let Some(unknown) = &flags.unknown {
        return Err(Error::HandOver(format!(
            "has arguments that are new to fatlink ({})",
            unknown.complaint.0
        )));
    }
    if flags.openmp {
        return Err(Error::HandOver("is OpenMP offload code".into()));
    }
    if hand_over::is_textual_ir(input) {
        return Err(Error::HandOver("is textual IR".into()));
    }
    Program::parse(input)
}

/// A compiler may know GPUs that the table does not. Typed by hand, such a name stays an error.
pub fn admit_targets(flags: &Flags, config: &mut DeviceConfig, observer: &dyn Observer) {
    let caller = Caller::default();
    for name in flags.outputs().iter().filter_map(|output| output.target.as_deref()) {
        if config.find(name).is_none() && caller.is_compiler() && config.admit_from_compiler(name) {
            let note = format!(
                "{name} is not in the device table, so it is judged by what its whole family has; \
                 FATLINK_DEVICE_CONFIG can describe it"
            );
            observer.say(Level::Note, &note);
        }
    }
}

impl<'a> PostLink<'a> {
    /// Returns what goes to standard output, for an output that is named `-`.
    pub fn run(&self, program: Result<Program, Error>) -> Result<Vec<u8>> {
        match program.map_err(Stop::Module).and_then(|program| self.split(program)) {
            Ok(printed) => Ok(printed),
            Err(Stop::Module(Error::HandOver(reason))) => self.hand_over(&reason),
            Err(Stop::Module(error)) => {
                Err(error).context(self.flags.input().display().to_string())
            }
            Err(Stop::Other(error)) => Err(error),
        }
    }

    /// One for each `-o`. A table without a target of its own gets the one that the module implies.
    fn judges(&self, implied: Option<String>, caller: &Caller) -> Result<Vec<Option<Judge<'a>>>> {
        let config = self.config;
        let implied = implied.and_then(|name| config.find(&name));
        let judge = |output: &Output| {
            let judge = match &output.target {
                Some(name) => Some(Judge::stated(config, config.get(name)?)),
                None => implied.map(|device| Judge::implied(config, device)),
            };
            Ok(judge.map(|judge| judge.allowing(caller.allowances(config, judge.device))))
        };
        self.flags.outputs().iter().map(judge).collect()
    }

    fn split(&self, program: Program) -> Result<Vec<u8>, Stop> {
        let flags = self.flags;
        self.explain.explain(&program, self.observer);
        if flags.ir_only {
            let split = program.split(flags.options.clone())?;
            let codes = split.build(|image| Ok::<_, Error>(image.code.to_vec()))?;
            return Ok(publish::write_module(flags, &codes[0])?);
        }

        let caller = Caller::default();
        let judges = self.judges(program.target(), &caller)?;
        let argument_limits = argument_limits(judges.iter().copied());
        let absent_aspects = absent_aspects(&judges, caller.has_fallback());
        let publisher =
            Publisher::new(flags, judges, flags.properties || program.implies_properties());
        let is_library = flags.options.image_dependencies && caller.makes_library();
        let split = program.split(Options {
            argument_limits,
            absent_aspects,
            is_library,
            ..flags.options.clone()
        })?;
        let mut written =
            split.build(|SplitImage { number, code, symbols, properties, needs, .. }| {
                let (label, properties, needs) = (number.to_string(), &properties, &needs);
                Ok::<_, Stop>(publisher.write(ImageFiles {
                    label,
                    code,
                    symbols: &symbols,
                    properties,
                    needs,
                })?)
            })?;

        let mut report = LinkFindings::default();
        split.undefined().iter().for_each(|undefined| report.add_undefined(undefined));
        split.sharings().iter().for_each(|sharing| report.add_sharing(sharing));
        split.exported_state().iter().for_each(|state| report.add_exported_state(state));
        if let Some(folder) = &flags.device_lib_dir
            && split.imports_bfloat16()
        {
            for library in bfloat16_libraries(folder, &mut report)? {
                written.push(publisher.write_whole(written.len().to_string(), &library)?);
            }
        }
        publisher.report(&written, &caller, &mut report);
        if report.has_oversized() {
            report.largest_arguments = largest_arguments(split.program());
        }
        report.split = flags.options.split;
        report.conclude(flags.strict, self.observer)?;
        let printed = publisher.commit(written, || Ok(split.program().empty_module()))?;
        // The process is about to end, and freeing a large module piece by piece takes time.
        std::mem::forget(split);
        Ok(printed)
    }
}
