//! The files of a run. All are written under temporary names, and the tables get theirs last.

use std::borrow::Cow;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use fatlink_image_format::{FileTable, PropertySets, Requirements, names};
use fatlink_post_link::{Row, Target};

use super::flags::Flags;
use super::report::{LeftOut, Report, kernels_among};
use crate::files::{self, Staged};
use crate::stock;

/// One image, ours or the stock tool's.
pub struct Piece<'a> {
    /// What tells its files from the other images', such as `3` or `esimd_0`.
    pub label: String,
    pub code: &'a [u8],
    pub symbols: Vec<&'a str>,
    pub properties: PropertySets,
    pub needs: Requirements,
}

pub struct Written {
    label: String,
    kernel_count: usize,
    files: Vec<Staged>,
    /// For each table.
    left_out: Vec<Option<LeftOut>>,
}

pub struct Publisher<'a> {
    flags: &'a Flags,
    prefix: PathBuf,
    /// For each table.
    targets: Vec<Option<Target<'a>>>,
    with_properties: bool,
}

impl<'a> Publisher<'a> {
    pub fn new(flags: &'a Flags, targets: Vec<Option<Target<'a>>>, with_properties: bool) -> Self {
        Self { flags, prefix: flags.prefix(), targets, with_properties }
    }

    fn path(&self, label: &str, extension: &str) -> PathBuf {
        let mut path = self.prefix.clone().into_os_string();
        path.extend(["_", label, ".", extension].map(std::ffi::OsStr::new));
        path.into()
    }

    fn properties_path(&self, table: usize, label: &str) -> PathBuf {
        match &self.flags.outputs()[table].target {
            Some(target) => self.path(&format!("{target}_{label}"), "prop"),
            None => self.path(label, "prop"),
        }
    }

    pub fn write(&self, piece: Piece) -> Result<Written> {
        let Piece { label, code, symbols, properties, needs } = piece;
        let (mut files, mut left_out) = (Vec::new(), Vec::new());
        for (table, target) in self.targets.iter().enumerate() {
            let row = target.map(|target| target.row(&properties, &needs));
            if self.with_properties {
                let text = row.as_ref().map_or(&properties, |row| &row.properties).to_text();
                files.push(Staged::with_bytes(
                    &self.properties_path(table, &label),
                    text.as_bytes(),
                )?);
            }
            left_out.push(row.as_ref().and_then(|row: &Row| LeftOut::of(row, &symbols)));
        }
        if left_out.iter().any(Option::is_none) {
            files.push(self.stage_code(&label, code)?);
        }
        if self.flags.symbols {
            let lines: String = symbols.iter().flat_map(|&symbol| [symbol, "\n"]).collect();
            files.push(Staged::with_bytes(&self.path(&label, "sym"), lines.as_bytes())?);
        }
        Ok(Written {
            label,
            kernel_count: kernels_among(&symbols, &properties).len(),
            files,
            left_out,
        })
    }

    fn stage_code(&self, label: &str, code: &[u8]) -> Result<Staged> {
        Ok(Staged::with_bytes(
            &self.path(label, self.flags.code_extension()),
            &spelled(self.flags, code)?,
        )?)
    }

    pub fn report(&self, written: &[Written]) -> Report {
        let mut report = Report::default();
        for (table, target) in self.targets.iter().enumerate() {
            let Some(target) = target else { continue };
            for image in written {
                report.add(&target.device.name, image.kernel_count, image.left_out[table].clone());
            }
        }
        report
    }

    pub fn commit(
        self,
        written: Vec<Written>,
        placeholder: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<()> {
        const EMPTY: &str = "empty";
        let columns = [
            (names::CODE_COLUMN, true),
            (names::PROPERTIES_COLUMN, self.with_properties),
            (names::SYMBOLS_COLUMN, self.flags.symbols),
        ];
        let titles: Vec<_> =
            columns.iter().filter(|(_, present)| *present).map(|&(title, _)| title).collect();
        let (mut tables, mut for_stdout) = (Vec::new(), Vec::new());
        for (index, output) in self.flags.outputs().iter().enumerate() {
            let mut table = FileTable::new(&titles);
            for Written { label, left_out, .. } in &written {
                let mut row = vec![self.path(
                    if left_out[index].is_some() { EMPTY } else { label },
                    self.flags.code_extension(),
                )];
                row.extend(self.with_properties.then(|| self.properties_path(index, label)));
                row.extend(self.flags.symbols.then(|| self.path(label, "sym")));
                table
                    .push(row)
                    .with_context(|| format!("cannot write {}", output.path.display()))?;
            }
            if output.path == *"-" {
                for_stdout.extend(table.to_bytes());
            } else {
                tables.push(Staged::with_bytes(&output.path, &table.to_bytes())?);
            }
        }
        let has_placeholder = written.iter().flat_map(|image| &image.left_out).any(Option::is_some);
        let empty = has_placeholder.then(|| self.stage_code(EMPTY, &placeholder()?)).transpose()?;
        written
            .into_iter()
            .flat_map(|image| image.files)
            .chain(empty)
            .chain(tables)
            .try_for_each(Staged::commit)?;
        files::write("-".as_ref(), &for_stdout)
    }
}

/// The code as `-S` asks for it.
pub fn spelled<'c>(flags: &Flags, bitcode: &'c [u8]) -> Result<Cow<'c, [u8]>> {
    if !flags.as_text {
        return Ok(bitcode.into());
    }
    let disassembler =
        stock::find("llvm-dis").context("-S needs an llvm-dis as new as the compiler")?;
    let mut input = tempfile::tempfile().context("cannot make a temporary file")?;
    std::io::Write::write_all(&mut input, bitcode)
        .and_then(|()| std::io::Seek::rewind(&mut input))
        .context("cannot write a temporary file")?;
    let output = stock::command(&disassembler).stdin(input).output();
    let output = output.with_context(|| format!("cannot start {}", disassembler.display()))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "-S needs an llvm-dis as new as the compiler; {} says: {}",
        disassembler.display(),
        complaint.trim_end()
    );
    Ok(output.stdout.into())
}
