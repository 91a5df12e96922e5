//! `fatlink extract`: a binary's images as files, decompressed.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use fatlink_catalog::{Input, Purpose};
use fatlink_inspect::ImageTable;
use fatlink_inspect::extract::{self, Extracted};

use super::{Kernels, Targets};
use crate::config::ConfigFiles;
use crate::{CommandResult, console};

#[derive(clap::Args)]
pub struct ExtractArgs {
    /// A program, shared library, object, archive, image or file table
    file: PathBuf,
    /// The folder to write into [default: FILE.images, in the current folder]
    #[arg(short, long, value_name = "FOLDER")]
    output: Option<PathBuf>,
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    kernels: Kernels,
    /// List the files written as JSON
    #[arg(long)]
    json: bool,
}

pub fn extract(args: ExtractArgs, config: &ConfigFiles) -> CommandResult {
    let input = Input::open(&args.file)?;
    let held = input.read(Purpose::Listing)?;
    held.require_images()?;
    let table =
        ImageTable::new(&held, &config.load()?, &args.targets.into(), &args.kernels.into())?;
    table.require_matches()?;

    let folder = args.output.unwrap_or_else(|| {
        let name = args.file.file_name().filter(|&name| name != "-");
        Path::new(name.unwrap_or("stdin".as_ref())).with_added_extension("images")
    });
    let files = extract::extract(&table, &folder)?;
    if args.json {
        console::print_json_list("files", &files)?;
    } else {
        let line = |file: &Extracted| console::escape(&file.path) + "\n";
        console::print(files.iter().map(line).collect::<String>())?;
    }
    Ok(ExitCode::SUCCESS)
}
