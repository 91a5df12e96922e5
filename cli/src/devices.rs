//! `fatlink devices`: list the table, show one resolved entry, compare two, or probe this machine.

use std::process::ExitCode;

use fatlink_device_config::{SCHEMA, to_yaml};
use fatlink_image_selector::Device;
use fatlink_report::devices as report;

use crate::config::ConfigFiles;
use crate::{CommandResult, console};

#[derive(clap::Args)]
pub struct DevicesArgs {
    /// Show this target or product, with all that it inherits, as YAML
    name: Option<String>,
    /// Show how this target differs from the first
    other: Option<String>,
    /// Print this machine's devices as YAML, instead of the table's
    #[arg(long, conflicts_with_all = ["name", "schema"])]
    probe: bool,
    /// Print the JSON Schema of a configuration file, for editors
    #[arg(long, conflicts_with = "name")]
    schema: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub fn devices(args: DevicesArgs, files: &ConfigFiles) -> CommandResult {
    if args.schema {
        console::print(SCHEMA)?;
        return Ok(ExitCode::SUCCESS);
    }
    let mut config = files.load()?;
    if args.probe {
        let live = Device::probe_with(&config)?;
        let entries = live.iter().map(|device| &device.facts().description().entry);
        match args.json {
            true => console::print_json(&report::as_json(entries))?,
            false => console::print(to_yaml(entries))?,
        }
        return Ok(ExitCode::SUCCESS);
    }
    for added in args.name.iter().chain(&args.other).filter_map(|name| config.admit(name)) {
        console::note(format!("{added} is not in the table; these are the facts of its family"));
    }
    let named = args.name.iter().chain(&args.other).map(|name| config.target_or_product(name));
    let named = named.collect::<Result<Vec<_>, _>>()?;
    match (named.as_slice(), args.json) {
        ([], true) => console::print_json(&report::as_json(config.iter())),
        ([], false) => console::print(report::list(config.iter())),
        (&[one], true) => console::print_json(&report::as_json([one])),
        (&[one], false) => console::print(report::entry(one)),
        (&[first, second, ..], true) => {
            console::print_json(&report::comparison_as_json(first, second))
        }
        (&[first, second, ..], false) => console::print(report::comparison(first, second)),
    }?;
    Ok(ExitCode::SUCCESS)
}
