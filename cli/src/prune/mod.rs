//! `fatlink prune`: a copy of an object or archive with the device code of some targets only.

mod choice;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};
use fatlink_offload_wrapper::Pruned;
use indicatif::HumanBytes;
use serde_json::json;

use self::choice::Choice;
use crate::config::ConfigFiles;
use crate::{Outcome, UsageError, console, files};

const MAX_KERNELS_NAMED: usize = 3;

#[derive(clap::Args)]
pub struct PruneArgs {
    /// An object or a static library
    file: PathBuf,
    /// Targets, aliases or families (such as spir64_gen) to keep; spir64 keeps the SPIR-V
    #[arg(
        long,
        visible_alias = "target",
        value_name = "NAME",
        value_delimiter = ',',
        required = true
    )]
    targets: Vec<String>,
    /// Where the copy goes; may be the input
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Report as JSON
    #[arg(long)]
    json: bool,
}

pub fn prune(args: PruneArgs, config: &ConfigFiles) -> Outcome {
    if args.output.as_os_str() == "-" {
        bail!(UsageError("the report goes to standard output; name a file with -o".into()));
    }
    let (config, name) = (config.load()?, args.file.display());
    let bytes = files::read(&args.file)?;
    let mut choice = Choice::new(&args.targets, &config);
    let pruned = Pruned::new(&bytes, |part| choice.keeps(part));
    let pruned = pruned.with_context(|| name.to_string())?;

    if pruned.has_new_driver_code {
        console::warning(format_args!(
            "{name} has unlinked code from --offload-new-driver, which stays for all targets"
        ));
    }
    if choice.seen.is_empty() {
        bail!("{name} holds no SYCL device code that can be pruned");
    } else if let Some(absent) = choice.unmatched() {
        let present: Vec<_> = choice.seen.keys().map(|(target, _)| target.as_str()).collect();
        bail!("{name} has no code for {absent}; it has {}", present.join(", "));
    }
    files::Staged::new(&args.output, |file| Ok(pruned.write(file)?))?.commit()?;

    let lost = choice.lost_kernels();
    if !lost.is_empty() {
        let named: Vec<_> =
            lost.iter().take(MAX_KERNELS_NAMED).map(|it| console::readable(it)).collect();
        let more = if lost.len() > named.len() { ", ..." } else { "" };
        let (count, named) = (console::count(lost.len(), "kernel"), named.join(", "));
        console::warning(format_args!("no code is left for {count}: {named}{more}"));
    }
    report(&args, &choice, [bytes.len() as u64, pruned.bytes()])?;
    Ok(ExitCode::SUCCESS)
}

fn report(args: &PruneArgs, choice: &Choice, [before, after]: [u64; 2]) -> anyhow::Result<()> {
    if args.json {
        let targets = choice.seen.iter().map(|((target, kept), tally)| {
            json!({"target": target, "kept": kept, "images": tally.images, "unlinked": tally.unlinked})
        });
        return console::print_json(&json!({
            "size_before": before,
            "size_after": after,
            "targets": targets.collect::<Vec<_>>(),
            "lost_kernels": choice.lost_kernels(),
        }));
    }
    let mut text = String::new();
    for ((target, kept), tally) in &choice.seen {
        let counts = [(tally.images, "image"), (tally.unlinked, "unlinked module")];
        let counts = counts.iter().filter(|(number, _)| *number > 0);
        let counts: Vec<_> = counts.map(|&(number, noun)| console::count(number, noun)).collect();
        let verb = if *kept { "kept" } else { "dropped" };
        text += &format!("{verb:8}{}: {}\n", console::escape(target), counts.join(", "));
    }
    let output = console::escape(&args.output.to_string_lossy());
    console::print(
        text + &format!("{output}: {}, from {}\n", HumanBytes(after), HumanBytes(before)),
    )
}
