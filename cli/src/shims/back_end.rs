//! Standing in for `llvm-spirv`, `ocloc` or `opencl-aot`: the same files, messages and status as
//! the stock tool gives, from the cache where possible.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Output};
use std::{fs, thread};

use anyhow::{Context, Result};
use fatlink_device_config::{DeviceConfig, IpVersion};
use fatlink_image_format::SpirvKernel;
use fatlink_store::{Area, Key, KeyBuilder, Store};

use super::look_ahead::next_inputs;
use super::narrow::{Narrowed, narrow};
use super::request::{BackEnd, Request};
use crate::cache::{Argument, Folder, Job, Names, Product, Tool};
use crate::config::ConfigFiles;
use crate::{Outcome, console, files, stock};

pub fn stand_in(back_end: BackEnd, words: &[OsString], config: &ConfigFiles) -> Outcome {
    let path = stock::find(back_end.name())?;
    let store = Store::from_environment(Area::BackEnds);
    let request =
        back_end.recognise(words).filter(|_| store.is_some() || back_end == BackEnd::Ocloc);
    let is_special = |path: &Path| fs::symlink_metadata(path).is_ok_and(|facts| !facts.is_file());
    let request = request.filter(|request| !is_special(&request.names.output));
    let readable = |it: Request| Some((back_end.read_input(&it.names.inputs[0])?, it));
    let Some((input, Request { arguments, names })) = request.and_then(readable) else {
        let error = stock::command(&path).args(words).exec();
        return Err(error).with_context(|| format!("cannot start {}", path.display()));
    };

    let devices = (back_end == BackEnd::Ocloc).then(|| config.load()).transpose()?;
    let tool = Tool::new(path, Folder::Current);
    let ended =
        Runner { back_end, tool, store, asked: arguments, devices }.serve(&input, &names)?;
    console::print(&ended.stdout)?;
    let _ = std::io::Write::write_all(&mut std::io::stderr(), &ended.stderr);
    let Some(signal) = ended.status.signal() else {
        return Ok(ExitCode::from(ended.status.code().unwrap_or(1) as u8));
    };
    console::error(format_args!("{} ended with {}", back_end.name(), ended.status));
    Ok(ExitCode::from(128 + signal as u8))
}

struct Runner {
    back_end: BackEnd,
    tool: Tool,
    store: Option<Store>,
    /// The driver's arguments, which are the same for each of its images.
    asked: Vec<Argument>,
    /// Only `ocloc` has a list of devices to narrow.
    devices: Option<DeviceConfig>,
}

impl Runner {
    fn run(&self, arguments: &[Argument], input: &[u8], names: &Names) -> Result<Output> {
        let job = Job { tool: &self.tool, arguments, inputs: &[input] };
        let cache = self.store.as_ref().and_then(|store| Some((store, job.key()?)));
        if let Some(found) = cache.and_then(|(store, key)| Product::load(store, &key, names)) {
            files::write(&names.output, &found.output)?;
            return Ok(Output {
                status: <_>::default(),
                stdout: found.stdout,
                stderr: found.stderr,
            });
        }

        let upcoming = if cache.is_some() { next_inputs(&names.inputs[0]) } else { Vec::new() };
        thread::scope(|scope| {
            for next in upcoming {
                scope.spawn(move || self.run_early(next));
            }
            self.compile(&job, cache, names)
        })
    }

    /// Only fills the cache. If it fails, the image's own shim will run into that and report it.
    fn run_early(&self, path: PathBuf) -> Option<Output> {
        let input = self.back_end.read_input(&path)?;
        let narrowed = self.narrowed(&input).and_then(|(_, narrowed)| narrowed.arguments);
        let arguments = narrowed.as_ref().unwrap_or(&self.asked);
        let job = Job { tool: &self.tool, arguments, inputs: &[&input] };
        let (store, key) = (self.store.as_ref()?, job.key()?);
        // Asking for an entry that is there would count as a hit.
        if store.contains(&key) || store.get(&key).is_some() {
            return None;
        }
        let folder = tempfile::Builder::new().prefix("fatlink-").tempdir_in(path.parent()?).ok()?;
        let names = Names { inputs: vec![path], output: folder.path().join("fatlink-early.out") };
        self.compile(&job, Some((store, key)), &names).ok()
    }

    fn compile(&self, job: &Job, cache: Option<(&Store, Key)>, names: &Names) -> Result<Output> {
        let before = version_of(&names.output);
        let ended = job.command(names).output();
        let ended = ended.with_context(|| format!("cannot start {}", self.tool.path.display()))?;
        if let Some((store, key)) = cache
            && ended.status.success()
            && version_of(&names.output) != before
            && fs::read(&names.inputs[0]).is_ok_and(|now| now == job.inputs[0])
            && let Ok(output) = fs::read(&names.output)
        {
            let made =
                Product { output, stdout: ended.stdout.clone(), stderr: ended.stderr.clone() };
            if !made.output.is_empty() && !made.embeds(names) {
                made.save(store, &key, names);
            }
        }
        Ok(ended)
    }

    fn narrowed(&self, input: &[u8]) -> Option<(Vec<SpirvKernel>, Narrowed)> {
        let (devices, kernels) = (self.devices.as_ref()?, super::narrow::kernels(input)?);
        let narrowed = narrow(&self.asked, &kernels, devices, |family| self.members(family))?;
        Some((kernels, narrowed))
    }

    fn serve(&self, input: &[u8], names: &Names) -> Result<Output> {
        let arguments = &self.asked;
        let Some((kernels, narrowed)) = self.narrowed(input) else {
            return self.run(arguments, input, names);
        };
        if let Some(arguments) = &narrowed.arguments {
            console::note(left_out(&kernels, &narrowed));
            return self.run(arguments, input, names);
        }
        // Post-link may have kept this image on the word of a configuration that we were not
        // given. So `ocloc` has the last word before all of the code is dropped.
        let attempt = self.run(arguments, input, names)?;
        if attempt.status.success() {
            return Ok(attempt);
        }
        let empty = fatlink_image_format::empty_spirv_module();
        let mut file = tempfile::Builder::new().prefix("fatlink-").suffix(".spv").tempfile()?;
        std::io::Write::write_all(&mut file, &empty).context("cannot write a temporary file")?;
        console::note(format_args!(
            "{}; no listed device is left, so the image is empty",
            left_out(&kernels, &narrowed)
        ));
        self.run(arguments, &empty, &Names { inputs: vec![file.path().into()], ..names.clone() })
    }

    /// What `ocloc ids` says that a name stands for.
    fn members(&self, family: &str) -> Vec<String> {
        let cache = self.store.as_ref().zip(self.tool.identity).map(|(store, identity)| {
            (store, KeyBuilder::new("ocloc ids 1").add(identity.to_string()).add(family).finish())
        });
        let ask = || {
            let ended = stock::command(&self.tool.path).args(["ids", family]).output().ok()?;
            let answer = ended.status.success().then_some(ended.stdout)?;
            cache.map(|(store, key)| store.put(&key, &answer));
            Some(answer)
        };
        let is_name = !family.contains(':') && !family.starts_with(|it: char| it.is_ascii_digit());
        let answer = is_name.then(|| cache.and_then(|(store, key)| store.get(&key)).or_else(ask));
        let answer = String::from_utf8(answer.flatten().unwrap_or_default()).unwrap_or_default();
        answer.lines().filter_map(IpVersion::parse).map(|version| version.to_string()).collect()
    }
}

/// Changes when the file is written, so that an old output is not taken for the tool's work.
fn version_of(path: &Path) -> Option<(u64, u64, i64, i64)> {
    fs::metadata(path).ok().map(|it| (it.ino(), it.len(), it.ctime(), it.ctime_nsec()))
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
    use super::*;
    use crate::cache::Slot;

    #[test]
    fn an_image_that_is_compiled_early_gets_its_own_device_list() {
        let folder = tempfile::tempdir().unwrap();
        let mut asked = ["-c", r#"echo "$3" > "$1""#].map(Argument::text).to_vec();
        asked.extend([Slot::Input(0), Slot::Output].map(Argument::file));
        asked.extend(["-device", "pvc,dg1"].map(Argument::text));
        let store = Store::new(folder.path().join("cache"), 1 << 20);
        let runner = Runner {
            back_end: BackEnd::Ocloc,
            tool: Tool::new("/bin/sh".into(), Folder::Current),
            store: Some(store.clone()),
            asked,
            devices: Some(DeviceConfig::builtin()),
        };
        for (sub_group_size, devices) in [(8, "dg1\n"), (16, "pvc,dg1\n")] {
            // OpEntryPoint, and its OpExecutionMode SubgroupSize.
            let words: [u32; 8] = [0x4_000f, 6, 1, b'k'.into(), 0x4_0010, 1, 35, sub_group_size];
            let mut input = fatlink_image_format::empty_spirv_module();
            input.extend(words.into_iter().flat_map(u32::to_le_bytes));
            let [path, output] = ["next.spv", "next.out"].map(|name| folder.path().join(name));
            fs::write(&path, &input).unwrap();

            runner.run_early(path.clone()).unwrap();
            assert!(runner.run_early(path.clone()).is_none());
            runner.serve(&input, &Names { inputs: vec![path], output: output.clone() }).unwrap();
            assert_eq!(fs::read_to_string(output).unwrap(), devices);
        }
        let statistics = store.statistics().unwrap();
        assert_eq!((statistics.misses, statistics.hits), (2, 2));
    }
}
