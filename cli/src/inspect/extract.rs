//! `fatlink extract`: a binary's images as files, decompressed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::catalog::{Catalog, Entry};
use super::decode;
use super::filter::{KernelFilter, TargetFilter};
use super::input::{Input, check_work};
use crate::config::ConfigFiles;
use crate::files::Staged;
use crate::{Outcome, console};

const MAX_TARGET_CHARACTERS: usize = 64;

#[derive(clap::Args)]
pub struct ExtractArgs {
    /// A program, shared library, object, archive, image or file table
    file: PathBuf,
    /// The folder to write into [default: FILE.images, in the current folder]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    #[command(flatten)]
    targets: TargetFilter,
    #[command(flatten)]
    kernels: KernelFilter,
    /// List the files written as JSON
    #[arg(long)]
    json: bool,
}

pub fn extract(args: ExtractArgs, config: &ConfigFiles) -> Outcome {
    let input = Input::open(&args.file)?;
    let held = input.holdings()?;
    held.require_images()?;
    let catalog = Catalog::new(&held, &config.load()?, &args.targets, &args.kernels)?;
    catalog.require_matches()?;

    let folder = args.output.unwrap_or_else(|| {
        let name = args.file.file_name().filter(|&name| name != "-");
        Path::new(name.unwrap_or("stdin".as_ref())).with_added_extension("images")
    });
    let existed = folder.exists();
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let paths: Vec<_> = catalog.entries.iter().map(|it| folder.join(file_name(it))).collect();
    write_all(&catalog, &paths).inspect_err(|_| {
        if !existed {
            // Only tidying: it fails, rightly, unless the folder is empty.
            let _ = fs::remove_dir(&folder);
        }
    })?;

    let written = catalog.entries.iter().zip(&paths);
    if args.json {
        let files = written.map(|(entry, path)| {
            json!({
                "path": path.to_string_lossy(),
                "index": entry.index,
                "target": entry.target(),
                "size": entry.size,
                "placeholder": entry.placeholder,
                "kernels": Vec::from_iter(entry.kernels.iter().map(|&it| catalog.kernels[it])),
            })
        });
        console::print_json(&json!({"files": Vec::from_iter(files)}))?;
    } else {
        let line = |path: &PathBuf| console::escape(&path.to_string_lossy()) + "\n";
        console::print(paths.iter().map(line).collect::<String>())?;
    }
    Ok(ExitCode::SUCCESS)
}

/// No file appears until all have been written.
fn write_all(catalog: &Catalog, paths: &[PathBuf]) -> Result<()> {
    check_work(catalog.path, catalog.entries.iter().map(|entry| entry.size))?;
    let stage = |(entry, path): (&Entry, &PathBuf)| {
        // A link could lead out of the folder.
        let free = fs::symlink_metadata(path).ok().is_none_or(|existing| existing.is_file());
        ensure!(free, "cannot write {}: it exists and is not a regular file", path.display());
        let code = entry.image.code().with_context(|| catalog.place(entry.index, entry.image))?;
        Ok(Staged::with_bytes(path, &code)?)
    };
    let staged: Vec<_> = catalog.entries.iter().zip(paths).map(stage).collect::<Result<_>>()?;
    Ok(staged.into_iter().try_for_each(Staged::commit)?)
}

/// The target comes from the input, so only letters and digits of it reach the name.
fn file_name(entry: &Entry) -> String {
    let harmless =
        |character: char| if character.is_ascii_alphanumeric() { character } else { '_' };
    let target: String = entry.target().chars().take(MAX_TARGET_CHARACTERS).map(harmless).collect();
    let placeholder = if entry.placeholder { "-placeholder" } else { "" };
    format!("{target}-{}{placeholder}.{}", entry.index, decode::kind(&entry.content).extension)
}
