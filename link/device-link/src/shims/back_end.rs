//! Standing in for `llvm-spirv`, `ocloc` or `opencl-aot`: the same file, messages and status as
//! the stock tool gives, from the cache where possible.

use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::thread;

use anyhow::{Result, bail};
use fatlink_back_ends::{
    Action, Argument, Blob, CommandLine, Failure, FailureKind, Finished, Folder, LinkMarks,
    Request, Runner, Tool, later_inputs, spare_processors,
};
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{AspectId, empty_spirv_module, spirv_kernels};
use fatlink_store::{Counter, KeyBuilder};

use super::Caller;
use crate::left_out::{Allowances, LinkFindings, Narrowed, narrow};
use crate::messages::Observer;

type Ended = Result<Finished, Failure>;

pub enum Served {
    /// The output file is written if the status is success and the tool made one.
    Ended { status: ExitStatus, stdout: Vec<u8>, stderr: Vec<u8> },
    /// The stock tool would put the user's file names into the output, so it has to run itself.
    NeedsStockTool,
}

/// `devices` is for `ocloc`, whose list of devices is narrowed.
pub fn serve(
    tool: Tool,
    request: &Request,
    input: Blob,
    runner: &Runner,
    devices: Option<&DeviceConfig>,
    observer: &dyn Observer,
) -> Result<Served> {
    let asked = CommandLine::new(tool, request.arguments.clone(), Folder::Current);
    let shim = Shim { runner, asked, devices };
    let conclude = |narrowed: &Narrowed, kernels: &[String]| {
        let mut report = LinkFindings::default();
        narrowed.add_to(&mut report, kernels);
        report.conclude(Caller::default().is_strict(), observer)
    };
    let (status, messages) = match shim.serve(input.clone(), || shim.later(request), conclude)? {
        Ok(done) if done.output.embeds(&shim.action(shim.asked.clone(), input).names()) => {
            return Ok(Served::NeedsStockTool);
        }
        Ok(done) => {
            fatlink_files::write(&request.names.output, &done.output.file)?;
            (ExitStatus::default(), done.output.messages)
        }
        Err(failure) => match failure.cause {
            FailureKind::Exit(status) => (status, failure.messages),
            FailureKind::NoOutput => (ExitStatus::from_raw(0), failure.messages),
            _ => bail!(failure),
        },
    };
    let [stdout, stderr] = messages.naming(&request.names);
    Ok(Served::Ended { status, stdout, stderr })
}

struct Shim<'a> {
    runner: &'a Runner,
    /// The driver's command, which is the same for each of its images.
    asked: CommandLine,
    devices: Option<&'a DeviceConfig>,
}

/// Where an image is compiled before the driver asks for it.
#[derive(Clone, Copy)]
enum Early {
    Anywhere,
    OnlyRemotely,
}

impl Shim<'_> {
    fn action(&self, command: CommandLine, input: Blob) -> Action {
        Action {
            command: command.settled(self.runner),
            inputs: vec![input],
            label: "an image".into(),
        }
    }

    fn later(&self, request: &Request) -> Vec<(Blob, Early)> {
        let paths = later_inputs(&request.names.inputs[0]);
        let (here, there) = (spare_processors(), self.remote_share(&paths));
        let place = |index| if index < here { Early::Anywhere } else { Early::OnlyRemotely };
        let paths = paths.into_iter().take(here.max(there));
        let inputs = paths.filter_map(|path| request.read_input(&path));
        inputs.enumerate().map(|(index, input)| (input, place(index))).collect()
    }

    /// How many of the `later` inputs to offer to the remote. The list is offered in groups that are
    /// counted from its end, each only once, or every miss would ask again for all that follow it.
    fn remote_share(&self, later: &[PathBuf]) -> usize {
        let (Some(remote), Some(last)) = (self.runner.remote(), later.last()) else { return 0 };
        let (group, share) = (later.len() / remote.in_flight(), later.len() % remote.in_flight());
        let mut name = KeyBuilder::new("offered");
        name.add(self.asked.tool.name())
            .add(last.as_os_str().as_encoded_bytes())
            .add(group.to_string());
        if LinkMarks::of_calling_driver().set(&name.finish().to_string()) { share } else { 0 }
    }

    /// Only fills the cache. If it fails, the image's own shim will run into that and report it.
    fn run_early(&self, input: Blob, place: Early) -> Option<Ended> {
        let narrowed = self.narrowed(&input).and_then(|(narrowed, _)| narrowed.command);
        let action = self.action(narrowed.unwrap_or_else(|| self.asked.clone()), input);
        match place {
            _ if self.runner.is_stored(&action) => None,
            Early::Anywhere => Some(self.runner.run(&action)),
            Early::OnlyRemotely => {
                let ended = self.runner.run_remotely(&action)?;
                self.runner.store()?.count(Counter::Miss);
                Some(ended)
            }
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

    /// With the names of the kernels. A shim has only the SPIR-V to tell it what they need.
    fn narrowed(&self, input: &[u8]) -> Option<(Narrowed, Vec<String>)> {
        let (devices, mut kernels) = (self.devices?, spirv_kernels(input).ok()?);
        let options = self.asked.arguments.iter().filter_map(Argument::as_text);
        if Allowances::new(options).emulates_fp64_conversions {
            for kernel in kernels.iter_mut().filter(|kernel| !kernel.computes_with_fp64) {
                kernel.needs.aspects.retain(|&aspect| aspect != AspectId::FP64);
            }
        }
        let needs: Vec<_> = kernels.iter().map(|kernel| &kernel.needs).collect();
        let narrowed = narrow(&self.asked, &needs, devices, self.runner)?;
        Some((narrowed, kernels.into_iter().map(|kernel| kernel.name).collect()))
    }

    /// `conclude` hears of what is left out, and may forbid it.
    fn serve(
        &self,
        input: Blob,
        later: impl FnOnce() -> Vec<(Blob, Early)>,
        conclude: impl Fn(&Narrowed, &[String]) -> Result<()>,
    ) -> Result<Ended> {
        let as_asked = |input| self.action(self.asked.clone(), input);
        let Some((narrowed, kernels)) = self.narrowed(&input) else {
            return Ok(self.run(&as_asked(input), later));
        };
        if let Some(command) = &narrowed.command {
            conclude(&narrowed, &kernels)?;
            return Ok(self.run(&self.action(command.clone(), input), later));
        }
        // Post-link may have kept this image on the word of a configuration that we were not
        // given. So `ocloc` has the last word before all of the code is dropped.
        match self.run(&as_asked(input), later) {
            Err(Failure { cause: FailureKind::Exit(_), .. }) => {}
            ended => return Ok(ended),
        }
        conclude(&narrowed, &kernels)?;
        Ok(self.runner.run(&as_asked(empty_spirv_module().into())))
    }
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
            runner: &Runner::default().with_store(store.clone()),
            asked: CommandLine::new(Tool::new("/bin/sh"), asked, Folder::Current),
            devices: Some(&DeviceConfig::builtin()),
        };
        for (sub_group_size, devices) in [(8, "dg1\n"), (16, "pvc,dg1\n")] {
            // OpEntryPoint, and its OpExecutionMode SubgroupSize.
            let words: [u32; 8] = [0x4_000f, 6, 1, b'k'.into(), 0x4_0010, 1, 35, sub_group_size];
            let mut input = empty_spirv_module();
            input.extend(words.into_iter().flat_map(u32::to_le_bytes));
            let input = Blob::from(input);

            shim.run_early(input.clone(), Early::Anywhere).unwrap().unwrap();
            assert!(shim.run_early(input.clone(), Early::Anywhere).is_none());
            let served = shim.serve(input, Vec::new, |_, _| Ok(())).unwrap().unwrap();
            assert_eq!(&*served.output.file, devices.as_bytes());
        }
        let statistics = store.statistics().unwrap();
        assert_eq!((statistics.misses, statistics.hits), (2, 2));
    }
}
