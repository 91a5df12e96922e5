//! Standing in for `llvm-spirv`, `ocloc` or `opencl-aot`: the same files, messages and status as
//! the stock tool gives, from the cache where possible.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::ExitCode;
use std::{fs, thread};

use anyhow::{Context, bail};
use fatlink_back_ends::{
    Action, Argument, Blob, Cause, CommandLine, Failure, Folder, Kind, Messages, Names, Request,
    Runner, Tool, later_inputs, ocloc, spare_processors,
};
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{SpirvKernel, empty_spirv_module};

use super::narrow::{Narrowed, narrow};
use crate::config::ConfigFiles;
use crate::{Outcome, cache, console, files, stock};

type Ended = Result<fatlink_back_ends::Outcome, Failure>;

pub fn stand_in(kind: Kind, words: &[OsString], config: &ConfigFiles) -> Outcome {
    let tool = Tool::new(stock::find(kind.name())?);
    let pass_on = || {
        let error = stock::command(tool.path()).args(words).exec();
        Err(error).with_context(|| format!("cannot start {}", tool.path().display()))
    };
    let is_special = |path: &Path| fs::symlink_metadata(path).is_ok_and(|facts| !facts.is_file());
    let request = kind.recognise(words).filter(|request| !is_special(&request.names.output));
    let readable = |it: Request| Some((it.read_input(&it.names.inputs[0])?, it));
    let Some((input, request)) = request.and_then(readable) else { return pass_on() };

    let devices = (kind == Kind::Ocloc).then(|| config.load()).transpose()?;
    let (runner, asked) = (cache::runner()?, request.arguments.clone());
    let shim = Shim { runner, tool: tool.clone(), asked, devices };
    let names = &request.names;
    match shim.serve(input.clone(), || shim.later(&request)) {
        // The stock tool would have put the user's names there.
        Ok(made) if made.output.embeds(&shim.action(shim.asked.clone(), input).names()) => {
            pass_on()
        }
        Ok(made) => {
            files::write(&names.output, &made.output.file)?;
            replay(&made.output.messages, names)?;
            Ok(ExitCode::SUCCESS)
        }
        Err(failure) => {
            let status = match failure.cause {
                Cause::Exit(status) => status,
                Cause::NoOutput => <_>::default(),
                _ => bail!(failure),
            };
            replay(&failure.messages, names)?;
            let Some(signal) = status.signal() else {
                return Ok(ExitCode::from(status.code().unwrap_or(1) as u8));
            };
            console::error(format_args!("{} ended with {status}", kind.name()));
            Ok(ExitCode::from(128 + signal as u8))
        }
    }
}

fn replay(messages: &Messages, names: &Names) -> anyhow::Result<()> {
    let [stdout, stderr] = messages.naming(names);
    console::print(stdout)?;
    let _ = io::stderr().write_all(&stderr);
    Ok(())
}

struct Shim {
    runner: Runner,
    tool: Tool,
    /// The driver's arguments, which are the same for each of its images.
    asked: Vec<Argument>,
    /// Only `ocloc` has a list of devices to narrow.
    devices: Option<DeviceConfig>,
}

/// Where an image is compiled before the driver asks for it.
#[derive(Clone, Copy)]
enum Early {
    Anywhere,
    OnlyRemotely,
}

impl Shim {
    fn action(&self, arguments: Vec<Argument>, input: Blob) -> Action {
        let command = CommandLine::new(self.tool.clone(), arguments, Folder::Current);
        let command = command.settled(&self.runner);
        Action { command, inputs: vec![input], label: "an image".into() }
    }

    fn later(&self, request: &Request) -> Vec<(Blob, Early)> {
        let (here, there) =
            (spare_processors(), self.runner.remote().map_or(0, |it| it.in_flight()));
        let place = |index| if index < here { Early::Anywhere } else { Early::OnlyRemotely };
        let paths = later_inputs(&request.names.inputs[0]).into_iter().take(here.max(there));
        let inputs = paths.filter_map(|path| request.read_input(&path));
        inputs.enumerate().map(|(index, input)| (input, place(index))).collect()
    }

    /// Only fills the cache. If it fails, the image's own shim will run into that and report it.
    fn run_early(&self, input: Blob, place: Early) -> Option<Ended> {
        let narrowed = self.narrowed(&input).and_then(|(_, narrowed)| narrowed.arguments);
        let action = self.action(narrowed.unwrap_or_else(|| self.asked.clone()), input);
        match place {
            _ if self.runner.is_stored(&action) => None,
            Early::Anywhere => Some(self.runner.run(&action)),
            Early::OnlyRemotely => self.runner.run_remotely(&action),
        }
    }

    fn run(&self, action: &Action, later: impl FnOnce() -> Vec<(Blob, Early)>) -> Ended {
        let is_miss = self.runner.store().is_some()
            && self.runner.key(action).is_some()
            && !self.runner.is_stored(action);
        thread::scope(|scope| {
            for (input, place) in if is_miss { later() } else { Vec::new() } {
                scope.spawn(move || self.run_early(input, place));
            }
            self.runner.run(action)
        })
    }

    fn narrowed(&self, input: &[u8]) -> Option<(Vec<SpirvKernel>, Narrowed)> {
        let (devices, kernels) = (self.devices.as_ref()?, super::narrow::kernels(input)?);
        let narrowed = narrow(&self.asked, &kernels, devices, |family| self.members(family))?;
        Some((kernels, narrowed))
    }

    fn serve(&self, input: Blob, later: impl FnOnce() -> Vec<(Blob, Early)>) -> Ended {
        let as_asked = |input| self.action(self.asked.clone(), input);
        let Some((kernels, narrowed)) = self.narrowed(&input) else {
            return self.run(&as_asked(input), later);
        };
        if let Some(arguments) = &narrowed.arguments {
            console::note(left_out(&kernels, &narrowed));
            return self.run(&self.action(arguments.clone(), input), later);
        }
        // Post-link may have kept this image on the word of a configuration that we were not
        // given. So `ocloc` has the last word before all of the code is dropped.
        match self.run(&as_asked(input), later) {
            Err(Failure { cause: Cause::Exit(_), .. }) => {}
            ended => return ended,
        }
        console::note(format_args!(
            "{}; no listed device is left, so the image is empty",
            left_out(&kernels, &narrowed)
        ));
        self.runner.run(&as_asked(empty_spirv_module().into()))
    }

    fn members(&self, family: &str) -> Vec<String> {
        let is_name = !family.contains(':') && !family.starts_with(|it: char| it.is_ascii_digit());
        let versions = is_name.then(|| ocloc::ip_versions(&self.runner, &self.tool, family));
        versions.iter().flatten().map(ToString::to_string).collect()
    }
}

fn left_out(kernels: &[SpirvKernel], narrowed: &Narrowed) -> String {
    let names: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    let unmet: Vec<_> = narrowed.unmet.iter().map(ToString::to_string).collect();
    format!(
        "{} left out for {}: the image needs {}",
        crate::cache::name_kernels(&names),
        narrowed.left_out.join(", "),
        unmet.join(" and "),
    )
}

#[cfg(test)]
mod tests {
    use fatlink_back_ends::Slot;
    use fatlink_store::Store;

    use super::*;

    #[test]
    fn an_image_that_is_compiled_early_gets_its_own_device_list() {
        let folder = tempfile::tempdir().unwrap();
        let mut asked = ["-c", r#"echo "$3" > "$1""#].map(Argument::text).to_vec();
        asked.extend([Slot::Input(0), Slot::Output].map(Argument::file));
        asked.extend(["-device", "pvc,dg1"].map(Argument::text));
        let store = Store::new(folder.path().join("cache"), 1 << 20);
        let shim = Shim {
            runner: Runner::default().with_store(store.clone()),
            tool: Tool::new("/bin/sh"),
            asked,
            devices: Some(DeviceConfig::builtin()),
        };
        for (sub_group_size, devices) in [(8, "dg1\n"), (16, "pvc,dg1\n")] {
            // OpEntryPoint, and its OpExecutionMode SubgroupSize.
            let words: [u32; 8] = [0x4_000f, 6, 1, b'k'.into(), 0x4_0010, 1, 35, sub_group_size];
            let mut input = empty_spirv_module();
            input.extend(words.into_iter().flat_map(u32::to_le_bytes));
            let input = Blob::from(input);

            shim.run_early(input.clone(), Early::Anywhere).unwrap().unwrap();
            assert!(shim.run_early(input.clone(), Early::Anywhere).is_none());
            assert_eq!(&*shim.serve(input, Vec::new).unwrap().output.file, devices.as_bytes());
        }
        let statistics = store.statistics().unwrap();
        assert_eq!((statistics.misses, statistics.hits), (2, 2));
    }
}
