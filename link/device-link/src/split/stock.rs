//! A hand-over to the stock `sycl-post-link`. It is told of no target, so that it drops nothing.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use fatlink_back_ends::{Blob, children, stock};
use fatlink_files::{Contents, ScratchFolder};
use fatlink_image_format::{FileTable, PropertySets, PropertyValue, names};
use fatlink_post_link::{Program, state_release_of_stock_row};

use super::IrImage;
use crate::messages::{Level, Observer};

pub const TOOL: &str = "sycl-post-link";
const STEM: &str = "stock";

/// A run that has succeeded.
pub struct StockRun {
    _folder: ScratchFolder,
    /// The table, or the module under `-ir-output-only`.
    pub output: Contents,
}

impl StockRun {
    /// `reason` is such as "app.bc uses ESIMD". If `file` holds the module, the tool reads that, and
    /// so names it in its messages and its output.
    pub fn new(
        module: &[u8],
        file: Option<&Path>,
        flags: &[OsString],
        reason: &str,
        observer: &dyn Observer,
    ) -> Result<Self> {
        let stock::HandOver { mut command, note } = stock::hand_over(TOOL, reason)?;
        observer.say(Level::Note, &note);
        let folder = ScratchFolder::new().context("cannot make a temporary folder")?;
        let (copy, output) = (folder.path().join("input"), folder.path().join(STEM));
        let input = match file {
            Some(file) => file,
            None => fatlink_files::write(&copy, module).map(|()| &copy)?,
        };
        // A leading comma says "no target", whatever commas the path holds.
        let has_comma = output.as_os_str().as_encoded_bytes().contains(&b',');
        let no_target = OsStr::new(if has_comma { "," } else { "" });
        command
            .args(flags)
            .arg(input)
            .arg("-o")
            .arg(OsString::from_iter([no_target, output.as_ref()]));
        let status = children::run(command.stdin(Stdio::null()));
        let status = status.with_context(|| format!("cannot start the stock {TOOL}"))?;
        ensure!(status.success(), "{reason}, and the stock {TOOL} failed on it ({status})");
        Ok(Self { output: fatlink_files::read(&output)?, _folder: folder })
    }

    pub fn table(&self) -> Result<FileTable> {
        FileTable::parse(&self.output)
            .with_context(|| format!("the stock {TOOL} wrote a bad table"))
    }

    /// Each with what tells its files from the others', such as `3` or `esimd_0`. The tool knows
    /// nothing of argument sizes, so those of `survey` are added.
    pub fn images(&self, survey: Option<&Program>) -> Result<Vec<(String, IrImage)>> {
        let argument_bytes = survey.map(Program::all_argument_bytes).unwrap_or_default();
        let table = self.table()?;
        let image = |row| {
            let text = |column| {
                let contents = table.cell(row, column).map(fatlink_files::read).transpose()?;
                anyhow::Ok(
                    String::from_utf8_lossy(contents.as_deref().unwrap_or_default()).into_owned(),
                )
            };
            let code = table.cell(row, names::CODE_COLUMN).context("a row has no code")?;
            let mut properties = PropertySets::parse(&text(names::PROPERTIES_COLUMN)?)?;
            let symbols: Vec<_> = text(names::SYMBOLS_COLUMN)?.lines().map(str::to_owned).collect();
            for (kernel, &bytes) in
                symbols.iter().filter_map(|symbol| argument_bytes.get_key_value(&**symbol))
            {
                properties.insert(names::ARGUMENT_BYTES, *kernel, PropertyValue::U32(bytes));
            }
            state_release_of_stock_row(survey, &mut properties);
            let stem = code.file_stem().and_then(OsStr::to_str);
            let label = stem.and_then(|stem| stem.strip_prefix(STEM)?.strip_prefix('_'));
            let image = IrImage::new(Blob::new(fatlink_files::read(code)?), symbols, properties);
            anyhow::Ok((label.map_or_else(|| row.to_string(), str::to_owned), image))
        };
        let images = (0..table.row_count()).map(image).collect::<Result<_>>();
        images.with_context(|| format!("cannot read what the stock {TOOL} wrote"))
    }
}
