//! Runs one step, or takes its result from the cache.
//!
//! Each run has a folder of its own and gives its files the same names, so no temporary name can
//! reach an output.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, PoisonError};
use std::{fmt, fs};

use anyhow::{Context, Result};
use fatlink_store::{Area, Store};
use indexmap::IndexSet;
use tempfile::TempDir;

use super::{children, recipe, translator};
use crate::cache::{Argument, Job, Names, Product, Tool};

const MAX_MESSAGE_LINES: usize = 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Step {
    pub tool: Tool,
    pub arguments: Vec<Argument>,
    pub names: Names,
}

pub struct Made {
    pub product: Product,
    pub from_cache: bool,
}

#[derive(Debug, thiserror::Error)]
pub struct Failure {
    /// Such as "ocloc failed (exit status: 1)".
    what: String,
    /// What the tool printed.
    messages: String,
    /// A shell command that repeats the run.
    repeat: Option<String>,
}

pub struct Workshop {
    store: Option<Store>,
    folder: TempDir,
    /// It holds the inputs of a run that failed.
    keeps_folder: AtomicBool,
    runs: AtomicUsize,
    unknown_extensions: Mutex<BTreeSet<String>>,
}

impl Workshop {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("fatlink-bundle-").tempdir();
        Ok(Self {
            store: Store::from_environment(Area::BackEnds),
            folder: folder.context("cannot make a temporary folder")?,
            keeps_folder: AtomicBool::new(false),
            runs: AtomicUsize::new(0),
            unknown_extensions: Mutex::default(),
        })
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn run(&self, step: &Step, inputs: &[&[u8]]) -> Result<Made, Failure> {
        let unknown = || self.unknown_extensions.lock().unwrap_or_else(PoisonError::into_inner);
        let known = translator::without_extensions(&step.arguments, &unknown());
        let mut arguments = recipe::suited_to(inputs[0], known);
        loop {
            let folder = self.folder().join(self.runs.fetch_add(1, Ordering::Relaxed).to_string());
            let job = Job { tool: &step.tool, arguments: &arguments, inputs };
            let failure = match self.run_in(&folder, &job, &step.names) {
                Ok(made) => return Ok(made),
                Err(failure) => failure,
            };
            unknown().extend(translator::unknown_extension(&failure.messages));
            let fewer = translator::without_extensions(&arguments, &unknown());
            if fewer == arguments {
                self.keeps_folder.fetch_or(failure.repeat.is_some(), Ordering::Relaxed);
                return Err(failure);
            }
            arguments = fewer;
        }
    }

    fn run_in(&self, folder: &Path, job: &Job, names: &Names) -> Result<Made, Failure> {
        let cache = self.store.as_ref().and_then(|store| Some((store, job.key()?)));
        if let Some(product) = cache.and_then(|(store, key)| Product::load(store, &key, names)) {
            return Ok(Made { product, from_cache: true });
        }

        let tool = job.tool.name();
        let start = || {
            fs::create_dir(folder)?;
            for (name, bytes) in names.inputs.iter().zip(job.inputs) {
                fs::write(folder.join(name), bytes)?;
            }
            children::run(job.command(names).current_dir(folder).env("TMPDIR", folder))
        };
        let ended = start().map_err(|error| Failure {
            what: format!(
                "cannot run {} in {}: {error}",
                job.tool.path.display(),
                folder.display()
            ),
            messages: String::new(),
            repeat: None,
        })?;
        let output = fs::read(folder.join(&names.output)).unwrap_or_default();
        if !ended.status.success() || output.is_empty() {
            return Err(Failure {
                what: match ended.status.success() {
                    true => format!("{tool} wrote nothing"),
                    false => format!("{tool} failed ({})", ended.status),
                },
                messages: String::from_utf8_lossy(&[ended.stdout, ended.stderr].concat()).into(),
                repeat: Some(shell_command(folder, job, names)),
            });
        }
        let _ = fs::remove_dir_all(folder);
        let product = Product { output, stdout: ended.stdout, stderr: ended.stderr };
        // The shims share these entries, and their files have other names.
        if let Some((store, key)) = cache.filter(|_| !job.tool.has_shim() || !product.embeds(names))
        {
            product.save(store, &key, names);
        }
        Ok(Made { product, from_cache: false })
    }
}

impl Drop for Workshop {
    fn drop(&mut self) {
        self.folder.disable_cleanup(*self.keeps_folder.get_mut() && children::check().is_ok());
    }
}

impl Made {
    /// The tool's warnings, each on a new line. The rest of what it prints is chatter.
    pub fn warnings(&self) -> String {
        let text =
            [&self.product.stdout, &self.product.stderr].map(|it| String::from_utf8_lossy(it));
        let lines = text.iter().flat_map(|text| text.lines());
        indented(lines.filter(|line| line.to_ascii_lowercase().contains("warning")))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.what, indented(self.messages.lines()))?;
        self.repeat.iter().try_for_each(|command| write!(out, "\n  To repeat: {command}"))
    }
}

/// `ocloc` says everything several times.
fn indented<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let lines: IndexSet<_> = lines.filter(|line| !line.trim().is_empty()).collect();
    let more = (lines.len() > MAX_MESSAGE_LINES).then_some("...");
    let shown = lines.into_iter().take(MAX_MESSAGE_LINES).chain(more);
    shown.flat_map(|line| ["\n  ", line]).collect()
}

impl Step {
    pub fn new(
        tool: Tool,
        arguments: Vec<Argument>,
        inputs: &[impl AsRef<Path>],
        output: &str,
    ) -> Self {
        let names = Names {
            inputs: inputs.iter().map(|name| name.as_ref().into()).collect(),
            output: output.into(),
        };
        Self { tool, arguments, names }
    }
}

fn shell_command(folder: &Path, job: &Job, names: &Names) -> String {
    let quote = |word: &OsStr| {
        let word = word.to_string_lossy();
        shlex::try_quote(&word).map_or_else(|_| word.to_string(), String::from)
    };
    let arguments: Vec<_> = job.spell(names).iter().map(|word| quote(word)).collect();
    let (folder, tool) = (quote(folder.as_os_str()), quote(job.tool.path.as_os_str()));
    format!("cd {folder} && {tool} {}", arguments.join(" "))
}
