//! The cache of back-end results, and `fatlink cache`, which also covers the JIT cache.

use std::process::ExitCode;

use anyhow::Context;
use fatlink_back_ends::Runner;
use fatlink_store::{Area, Statistics, Store};
use indicatif::BinaryBytes;
use serde_json::json;

use crate::config::ConfigFiles;
use crate::{Outcome, console};

#[derive(clap::Args)]
pub struct CacheArgs {
    /// Remove every entry, and reset the counters
    #[arg(long)]
    clear: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

/// The runner of every command that runs back ends.
pub fn runner() -> anyhow::Result<Runner> {
    Ok(Runner::from_environment())
}

pub fn cache(args: CacheArgs, _: &ConfigFiles) -> Outcome {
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
    let enabled = fatlink_store::is_enabled();

    if args.json {
        let area = |Statistics { entries, bytes, hits, misses, evictions }| json!({"entries": entries, "bytes": bytes, "hits": hits, "misses": misses, "evictions": evictions});
        console::print_json(&json!({
            "folder": folder.to_string_lossy(),
            "enabled": enabled,
            "size_limit": limit,
            "back_ends": area(back_ends),
            "jit": area(jit),
        }))?;
    } else {
        let row = |name, Statistics { entries, bytes, hits, misses, evictions }| {
            let size = BinaryBytes(bytes).to_string();
            format!("{name:<9} {entries:>8} {size:>11} {hits:>8} {misses:>8} {evictions:>9}\n")
        };
        console::print(format!(
            "Folder: {}{}\nLimit:  {} for each part\n\n\
             Part       Entries        Size     Hits   Misses Evictions\n{}{}",
            folder.display(),
            if enabled { "" } else { " (switched off by FATLINK_CACHE)" },
            BinaryBytes(limit),
            row("back ends", back_ends),
            row("JIT", jit),
        ))?;
    }
    Ok(ExitCode::SUCCESS)
}
