//! `fatlink extract`: a binary's images as files, decompressed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fatlink_files::Staged;

use crate::image_table::{Entry, ImageTable};
use crate::listing::decode;
use fatlink_catalog::check_work;

const MAX_TARGET_CHARACTERS: usize = 64;

#[derive(serde::Serialize)]
pub struct Extracted<'a> {
    pub path: String,
    pub index: usize,
    pub target: &'a str,
    pub size: u64,
    pub placeholder: bool,
    pub kernels: Vec<&'a str>,
}

pub fn extract<'a>(table: &'a ImageTable, folder: &Path) -> Result<Vec<Extracted<'a>>> {
    let existed = folder.exists();
    fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
    let paths: Vec<_> = table.entries.iter().map(|entry| folder.join(file_name(entry))).collect();
    write_all(table, &paths).inspect_err(|_| {
        if !existed {
            // Only tidying: it fails, rightly, unless the folder is empty.
            let _ = fs::remove_dir(folder);
        }
    })?;

    let written = table.entries.iter().zip(&paths).map(|(entry, path)| Extracted {
        path: path.to_string_lossy().into_owned(),
        index: entry.index,
        target: entry.target(),
        size: entry.size,
        placeholder: entry.placeholder,
        kernels: entry.kernels.iter().map(|&kernel| table.kernels[kernel]).collect(),
    });
    Ok(written.collect())
}

/// No file appears until all have been written.
fn write_all(table: &ImageTable, paths: &[PathBuf]) -> Result<()> {
    check_work(table.path, table.entries.iter().map(|entry| entry.size))?;
    let stage = |(entry, path): (&Entry, &PathBuf)| {
        // A link could lead out of the folder.
        let free = fs::symlink_metadata(path).ok().is_none_or(|existing| existing.is_file());
        ensure!(free, "cannot write {}: it exists and is not a regular file", path.display());
        let code = entry.image.code().with_context(|| table.place(entry.index, entry.image))?;
        Ok(Staged::with_bytes(path, &code)?)
    };
    let staged: Vec<_> = table.entries.iter().zip(paths).map(stage).collect::<Result<_>>()?;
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
