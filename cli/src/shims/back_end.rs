//! Standing in for `llvm-spirv`, `ocloc` or `opencl-aot`: the same files, messages and status as
//! the stock tool gives, from the cache where possible.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{ExitCode, Output};
use std::{fs, thread};

use anyhow::{Context, Result};
use fatlink_device_config::IpVersion;
use fatlink_store::{Area, Key, KeyBuilder, Store};

use super::look_ahead::next_inputs;
use super::narrow::{Narrowed, narrow};
use super::request::{BackEnd, Request};
use super::spirv_needs::{self, Kernel};
use crate::cache::{Argument, Job, Names, Product, Tool};
use crate::config::ConfigFiles;
use crate::{Outcome, console, files, stock};

pub fn stand_in(back_end: BackEnd, words: &[OsString], config: &ConfigFiles) -> Outcome {
    let path = stock::find(back_end.name())?;
    let store = Store::from_environment(Area::BackEnds);
    let request =
        back_end.recognise(words).filter(|_| store.is_some() || back_end == BackEnd::Ocloc);
    let readable = |request: Request| Some((plain_input(back_end, &request.names)?, request));
    let Some((input, Request { arguments, names })) = request.and_then(readable) else {
        let error = stock::command(&path).args(words).exec();
        return Err(error).with_context(|| format!("cannot start {}", path.display()));
    };

    let runner = Runner { tool: Tool::new(path), store };
    let ended = match back_end {
        BackEnd::Ocloc => runner.run_narrowed(&arguments, &input, &names, config)?,
        _ => runner.run(&arguments, &input, &names)?,
    };
    console::print(&ended.stdout)?;
    let _ = std::io::Write::write_all(&mut std::io::stderr(), &ended.stderr);
    let Some(signal) = ended.status.signal() else {
        return Ok(ExitCode::from(ended.status.code().unwrap_or(1) as u8));
    };
    console::error(format_args!("{} ended with {}", back_end.name(), ended.status));
    Ok(ExitCode::from(128 + signal as u8))
}

/// The input's bytes, unless a device or a pipe is involved.
fn plain_input(back_end: BackEnd, names: &Names) -> Option<Vec<u8>> {
    let is_special = |path: &Path| fs::symlink_metadata(path).is_ok_and(|facts| !facts.is_file());
    let input = &names.inputs[0];
    let bytes = (input.is_file() && !is_special(&names.output)).then(|| fs::read(input).ok())??;
    bytes.starts_with(back_end.input_magic()).then_some(bytes)
}

struct Runner {
    tool: Tool,
    store: Option<Store>,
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
                scope.spawn(move || self.run_early(arguments, next));
            }
            self.compile(&job, cache, names)
        })
    }

    /// Only fills the cache. If it fails, the image's own shim will run into that and report it.
    fn run_early(&self, arguments: &[Argument], path: PathBuf) -> Option<Output> {
        let input = fs::read(&path).ok()?;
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

    fn run_narrowed(
        &self,
        arguments: &[Argument],
        input: &[u8],
        names: &Names,
        config: &ConfigFiles,
    ) -> Result<Output> {
        let kernels = spirv_needs::kernels(input).unwrap_or_default();
        let Some(narrowed) = narrow(arguments, &kernels, &config.load()?, |it| self.members(it))
        else {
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
        let empty = spirv_needs::empty_module();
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

fn left_out(kernels: &[Kernel], narrowed: &Narrowed) -> String {
    let names: Vec<_> = kernels.iter().map(|kernel| kernel.name.as_str()).collect();
    let unmet: Vec<_> = narrowed.unmet.iter().map(ToString::to_string).collect();
    format!(
        "{} left out for {}: the image needs {}",
        crate::cache::name_kernels(&names),
        narrowed.left_out.join(", "),
        unmet.join(" and "),
    )
}
