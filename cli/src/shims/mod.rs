//! `fatlink shims`, and what this binary does when it is started under a stock tool's name.

mod back_end;

use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use fatlink_back_ends::Kind;
use fatlink_device_link::driver::LINKER_WRAPPER;
use fatlink_device_link::shims::{Compilers, Shims, configs_in};

use crate::config::ConfigFiles;
use crate::{CommandResult, console, link, post_link, stock, wrap};

#[derive(clap::Args)]
pub struct ShimsArgs {
    /// Make the shims in this folder, not under ~/.local/share/fatlink
    #[arg(long, value_name = "FOLDER")]
    dir: Option<PathBuf>,
    /// Print a folder for PATH, whose icpx, icx and clang++ are `fatlink link` before the real ones
    #[arg(long)]
    compilers: bool,
}

pub fn shims(args: ShimsArgs, config: &ConfigFiles) -> CommandResult {
    let folder = match args.compilers {
        true => compilers_folder(args.dir.as_deref(), config)?,
        false => folder(args.dir.as_deref(), config)?,
    };
    console::print([folder.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(ExitCode::SUCCESS)
}

/// This program, and the device configuration's files, as any working folder finds them.
fn own_paths(config: &ConfigFiles) -> anyhow::Result<(PathBuf, Vec<PathBuf>)> {
    let binary = env::current_exe().context("cannot tell where this program is")?;
    let absolute = |path: &PathBuf| {
        path.canonicalize().with_context(|| format!("cannot read {}", path.display()))
    };
    Ok((binary, config.paths.iter().map(absolute).collect::<Result<_, _>>()?))
}

/// Makes or mends the folder `named`, or else the usual one.
pub fn folder(named: Option<&Path>, config: &ConfigFiles) -> anyhow::Result<PathBuf> {
    let (binary, configs) = own_paths(config)?;
    let names = [&stock::REPLACED_TOOLS[..], &Kind::WITH_SHIM.map(Kind::name)].concat();
    let shims = Shims { names: &names, binary, configs };
    named.map_or_else(|| shims.make_default(), |folder| shims.make(folder))
}

pub fn compilers(drivers: Vec<PathBuf>, config: &ConfigFiles) -> anyhow::Result<Compilers> {
    let (binary, configs) = own_paths(config)?;
    Ok(Compilers { binary, configs, drivers })
}

fn compilers_folder(named: Option<&Path>, config: &ConfigFiles) -> anyhow::Result<PathBuf> {
    let drivers = Compilers::on_path();
    if drivers.is_empty() {
        bail!("there is no icpx, icx or clang++ of DPC++ on PATH; set up the compiler first");
    }
    let compilers = compilers(drivers, config)?;
    named.map_or_else(|| compilers.make_default(), |folder| compilers.make(folder))
}

/// Runs as the stock tool called `name`; `None` if that is not a shim's name.
pub fn run_as(name: &str, arguments: &[OsString]) -> Option<CommandResult> {
    Some(match name {
        "sycl-post-link" => post_link::post_link(arguments.to_vec(), &own_config()),
        "clang-offload-wrapper" => wrap::wrap(arguments.to_vec(), &own_config()),
        LINKER_WRAPPER => link::linker_wrapper(arguments, &own_config()),
        _ => {
            let kind = Kind::WITH_SHIM.into_iter().find(|kind| kind.name() == name)?;
            back_end::stand_in(kind, arguments, &own_config())
        }
    })
}

/// What `fatlink shims --device-config` recorded in the folder that this process was started from.
fn own_config() -> ConfigFiles {
    let program = PathBuf::from(env::args_os().next().unwrap_or_default());
    let folder = program.parent().filter(|folder| *folder != Path::new(""));
    ConfigFiles { paths: folder.map(configs_in).unwrap_or_default() }
}
