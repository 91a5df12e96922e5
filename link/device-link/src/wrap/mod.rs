//! The job of `clang-offload-wrapper`: images in, and a host object or module out.

mod inputs;
mod placeholders;
mod target;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use fatlink_back_ends::stock;
use fatlink_device_config::DeviceConfig;
use fatlink_files::Staged;
use fatlink_image_format::{Releases, words};
use fatlink_offload_wrapper::{self as wrapper, Code, Image, Options, Wrapped, release_for};

use crate::flags::syntax::Unknown;
use crate::flags::wrap::{Flags, placement};
use crate::{Error, Level, Observer, UsageError, release};
use target::Target;

const STOCK_TOOL: &str = "clang-offload-wrapper";

pub struct Wrap<'a> {
    pub flags: &'a Flags,
    pub unknown: Option<&'a Unknown>,
    /// As they were given, for a hand-over.
    pub arguments: &'a [OsString],
    /// Wanted only if [`needs_table`] says so.
    pub config: Option<&'a DeviceConfig>,
    pub observer: &'a dyn Observer,
}

/// False for what the compiler driver passes, which saves loading the device table.
pub fn needs_table(flags: &Flags) -> bool {
    !flags.device_configs.is_empty()
        || flags.groups.iter().any(|group| target::may_name_device(&group.description.target))
}

impl Wrap<'_> {
    /// `standard_output` takes an output that is named `-`.
    pub fn run(&self, standard_output: impl Write) -> Result<(), Error> {
        let flags = self.flags;
        let resolve = |name| Target::resolve(name, self.config);
        let targets = flags.groups.iter().map(|group| resolve(&group.description.target));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        if let Some(unknown) = self.unknown {
            let handed_over = self.hand_over(&unknown.complaint.0, &targets);
            return handed_over.map_err(|cause| unknown.refused(&cause).into());
        }
        let output = check_usage(flags)?;
        let host = match flags.host() {
            Ok(host) => host,
            Err(reason) => return Ok(self.hand_over(&reason, &targets)?),
        };
        let mut images = Vec::new();
        for (group, target) in flags.groups.iter().zip(&targets) {
            images.extend(inputs::images(group, target, flags.batch)?);
        }
        placeholders::give_way(&mut images);
        let built_for = flags.release.map_or_else(release::of_calling_compiler, Releases::from);
        let Some(release) = release_for(&images, built_for) else {
            return Ok(self.hand_over(release::UNKNOWN, &targets)?);
        };
        if flags.verbose {
            images.iter().for_each(|image| self.observer.say(Level::Note, &describe(image)));
        }
        let options = Options { release, ..flags.options(host, placement()?, output) };
        let wrapped = Wrapped::new(&images, &options)?;
        write(&wrapped, output, standard_output)?;
        if built_for == Releases::ALL
            && images.iter().all(|image| image.properties.releases() == Releases::ALL)
        {
            release::say_guess(self.observer);
        }
        Ok(())
    }

    fn hand_over(&self, reason: &str, targets: &[Target]) -> Result<()> {
        let flags = self.flags;
        let names_device = targets.iter().any(|target| matches!(target, Target::Device(..)));
        let has_own_flags = flags.release.is_some() || !flags.device_configs.is_empty();
        ensure!(
            !(flags.output.as_deref().is_some_and(is_object) || names_device || has_own_flags),
            "{reason}; that needs the stock {STOCK_TOOL}, which writes no .o file and knows no \
             device names or releases"
        );
        let stock::HandOver { mut command, note } = stock::hand_over(STOCK_TOOL, reason)?;
        self.observer.say(Level::Note, &note);
        let status = command.args(self.arguments).status();
        let status = status.with_context(|| format!("cannot start the stock {STOCK_TOOL}"))?;
        ensure!(status.success(), "the stock {STOCK_TOOL} failed ({status})");
        Ok(())
    }
}

fn check_usage(flags: &Flags) -> Result<&Path, UsageError> {
    let fail = |message: &str| UsageError(format!("{message}; see fatlink wrap -help"));
    let output = flags.output.as_deref().ok_or_else(|| fail("no output is named with -o"))?;
    if flags.groups.is_empty() {
        return Err(fail("no input is named"));
    }
    for group in &flags.groups {
        let (description, first) = (&group.description, group.files[0].display());
        let has_side_files = description.symbols.is_some() || description.properties.is_some();
        if description.kind.is_none() {
            return Err(fail(&format!("-kind=sycl must precede {first}")));
        } else if flags.batch && has_side_files {
            return Err(fail("-entries and -properties do not go with -batch; use columns"));
        } else if let Some(third) = group.files.get(2)
            && !flags.batch
            && flags.host().is_ok()
        {
            return Err(fail(&format!(
                "{} follows an image and its manifest; repeat -target before each image, or use \
                 -batch",
                third.display()
            )));
        }
    }
    Ok(output)
}

fn is_object(output: &Path) -> bool {
    output.extension().is_some_and(|extension| extension == "o")
}

fn write(wrapped: &Wrapped, output: &Path, mut standard_output: impl Write) -> Result<()> {
    let write = |file: &mut dyn Write| {
        if is_object(output) { wrapped.write_object(file) } else { wrapped.write_module(file) }
    };
    if output != "-" {
        return Ok(Staged::new(output, |file| Ok(write(file)?))?.commit()?);
    }
    match write(&mut standard_output) {
        Err(wrapper::Error::Write(error)) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        outcome => outcome.context("cannot write to standard output"),
    }
}

fn describe(image: &Image) -> String {
    let source = match &image.code {
        Code::File(path) => path.display().to_string(),
        Code::Bytes(_) => "standard input".into(),
    };
    format!("{source}: target {:?}, {}", image.target, words::count(image.symbols.len(), "symbol"))
}
