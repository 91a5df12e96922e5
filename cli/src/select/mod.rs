//! `fatlink select`: which image each kernel gets on a device, and why.

use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Result, ensure};
use fatlink_image_selector::{Device, ErrorKind, Route, Selector, internal};
use indexmap::IndexMap;
use serde::Serialize;

use crate::config::ConfigFiles;
use crate::console::{self, count};
use crate::files;
use crate::{Outcome, UsageError};

#[derive(clap::Args)]
pub struct SelectArgs {
    /// A program, shared library, object or archive
    file: PathBuf,
    /// Choose for this entry of the device table; may be repeated [default: this machine's devices]
    #[arg(long = "device", value_name = "NAME", value_delimiter = ',')]
    devices: Vec<String>,
    /// Only kernels whose name, mangled or not, holds this text
    #[arg(long, value_name = "TEXT")]
    kernel: Option<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Verdict {
    Native,
    Jit,
    Unsupported,
    NoImage,
}

impl Verdict {
    fn name(self) -> &'static str {
        match self {
            Self::Native => "native",
            Self::Jit => "jit",
            Self::Unsupported => "unsupported",
            Self::NoImage => "no-image",
        }
    }
}

impl Serialize for Verdict {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_str(self.name())
    }
}

#[derive(Serialize)]
struct Answer<'a> {
    name: &'a str,
    device: &'a str,
    outcome: Verdict,
    target: Option<String>,
    reason: String,
    /// False if the answer rests on something that is not known.
    certain: bool,
}

pub fn select(args: SelectArgs, config: &ConfigFiles) -> Outcome {
    let table = Arc::new(config.load()?);
    let named =
        |name: &String| internal::device(name, &table).map_err(|it| UsageError(it.to_string()));
    let named = args.devices.iter().map(named).collect::<Result<Vec<_>, _>>()?;
    let selector = internal::selector([(&*args.file, files::read(&args.file)?)], &table)?;

    let (mut kernels, file) = (selector.kernels(), args.file.display());
    ensure!(
        !kernels.is_empty(),
        "{file} holds no device image with a kernel; `fatlink inspect` says more"
    );
    if let Some(text) = &args.kernel {
        kernels.retain(|name| name.contains(text) || console::readable(name).contains(text));
        ensure!(!kernels.is_empty(), "no kernel of {file} has `{text}` in its name");
    }
    let devices = if named.is_empty() { internal::probe(&table)? } else { named };
    let for_device =
        |device| kernels.iter().map(|kernel| answer(&selector, kernel, device)).collect();
    let answers: Vec<Vec<_>> = devices.iter().map(for_device).collect();

    if args.json {
        console::print_json(
            &serde_json::json!({"kernels": Vec::from_iter(answers.iter().flatten())}),
        )?;
    } else {
        let pages: Vec<_> = devices.iter().zip(&answers).map(|(it, all)| page(it, all)).collect();
        console::print(pages.join("\n"))?;
    }
    let all_run = answers.iter().flatten().all(|answer| answer.target.is_some());
    Ok(if all_run { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn answer<'a>(selector: &Selector, name: &'a str, device: &'a Device) -> Answer<'a> {
    let (outcome, choice, reason) = match internal::explain(selector, name, device, None) {
        Ok((choice, why)) if choice.route() == Route::Jit => (Verdict::Jit, Some(choice), why),
        Ok((choice, why)) => (Verdict::Native, Some(choice), why),
        Err(no) if no.kind() == ErrorKind::Unsupported => {
            (Verdict::Unsupported, None, no.to_string())
        }
        Err(no) => (Verdict::NoImage, None, no.to_string()),
    };
    let certain = choice.as_ref().is_none_or(|choice| choice.doubt().is_none());
    let target = choice.map(|choice| choice.target().to_owned());
    Answer { name, device: device.name(), outcome, target, reason, certain }
}

/// Kernels with the same answer are listed under it.
fn page(device: &Device, answers: &[Answer]) -> String {
    let mut groups = IndexMap::<_, Vec<_>>::new();
    for answer in answers {
        let name = console::readable(answer.name);
        let reason =
            answer.reason.strip_prefix(&format!("Kernel {name} ")).unwrap_or(&answer.reason);
        groups.entry((answer.outcome, reason)).or_default().push(name);
    }
    groups.sort_by_key(|(outcome, _), _| *outcome as u8);
    let mut lines = vec![format!("{}: {}", device.name(), count(answers.len(), "kernel"))];
    for ((outcome, reason), names) in groups {
        lines.push(format!("  {}: {reason}", outcome.name()));
        lines.extend(names.iter().map(|name| format!("    {name}")));
    }
    lines.iter().map(|line| console::escape(line) + "\n").collect()
}
