//! The cache of back-end results, and `fatlink cache`, which also covers the JIT cache.

mod remote;

use std::process::ExitCode;
use std::sync::Arc;

use anyhow::Context;
use fatlink_back_ends::Runner;
use fatlink_remote::{Client, Settings};
use fatlink_report::Align::{Left, Right};
use fatlink_report::Cell;
use fatlink_store::{Area, Counter, Statistics, Store};
use indicatif::BinaryBytes;
use serde::Serialize;

pub use remote::serve_as_worker;

use crate::config::ConfigFiles;
use crate::{CommandResult, console};

#[derive(clap::Args)]
pub struct CacheArgs {
    /// Remove every entry, and reset the counters
    #[arg(long)]
    clear: bool,
    /// Try the remote cache and executor that FATLINK_REMOTE_* name
    #[arg(long, conflicts_with = "clear")]
    test_remote: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct CacheJson<'a> {
    folder: &'a str,
    enabled: bool,
    size_limit: u64,
    back_ends: BackEndsJson,
    jit: Statistics,
}

#[derive(Serialize)]
struct BackEndsJson {
    #[serde(flatten)]
    local: Statistics,
    remote_hits: u64,
    remote_runs: u64,
}

/// The runner of every command that runs back ends. Dropping it waits for its uploads.
pub fn runner() -> anyhow::Result<Runner> {
    let runner = Runner::from_environment();
    Ok(match Settings::from_environment()? {
        Some(settings) => {
            runner.with_remote(Arc::new(Client::new(settings, |text| console::warning(text))))
        }
        None => runner,
    })
}

pub fn cache(args: CacheArgs, _: &ConfigFiles) -> CommandResult {
    if args.test_remote {
        return remote::test(args.json);
    }
    let folder =
        fatlink_store::cache_folder().context("there is no home; set FATLINK_CACHE_DIR")?;
    let limit = fatlink_store::size_limit()?;
    let survey = |area: Area| {
        let store = Store::new(folder.join(area.subfolder()), limit);
        let place = store.folder().display();
        if args.clear {
            store.clear().with_context(|| format!("cannot clear {place}"))?;
        }
        store.statistics().with_context(|| format!("cannot read {place}"))
    };
    let (back_ends, jit) = (survey(Area::BackEnds)?, survey(Area::Jit)?);
    survey(Area::Tools)?;
    let store = Store::new(folder.join(Area::BackEnds.subfolder()), limit);
    let [remote_hits, remote_runs] =
        [Counter::RemoteHit, Counter::RemoteRun].map(|counter| store.counted(counter));
    let enabled = fatlink_store::is_enabled();

    if args.json {
        console::print_json(&CacheJson {
            folder: &folder.to_string_lossy(),
            enabled,
            size_limit: limit,
            back_ends: BackEndsJson { local: back_ends, remote_hits, remote_runs },
            jit,
        })?;
    } else {
        let row = |name, Statistics { entries, bytes, hits, misses, evictions }| {
            vec![
                Cell::from(name),
                entries.into(),
                BinaryBytes(bytes).into(),
                hits.into(),
                misses.into(),
                evictions.into(),
            ]
        };
        let columns = [
            ("Part", Left),
            ("Entries", Right),
            ("Size", Right),
            ("Hits", Right),
            ("Misses", Right),
            ("Evictions", Right),
        ];
        console::print(format!(
            "Folder: {}{}\nLimit:  {} for each part\n\n{}{}",
            folder.display(),
            if enabled { "" } else { " (switched off by FATLINK_CACHE)" },
            BinaryBytes(limit),
            fatlink_report::table(&columns, [row("back ends", back_ends), row("JIT", jit)]),
            match remote_hits + remote_runs {
                0 => String::new(),
                _ => format!(
                    "\nAmong the back ends' misses are {} and {}.\n",
                    console::count(remote_hits as usize, "remote hit"),
                    console::count(remote_runs as usize, "remote run"),
                ),
            },
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}
