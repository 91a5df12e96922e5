//! The files of a run. All are written under temporary names, and the tables get theirs last.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fatlink_back_ends::stock;
use fatlink_device_config::Family;
use fatlink_files::Staged;
use fatlink_image_format::{FileTable, PropertySets, Requirements, names};
use fatlink_post_link::SpecConstantMode;

use crate::flags::post_link::Flags;
use crate::left_out::{ImageEntries, Judge, LinkFindings, Ruling};
use crate::shims::Caller;
use crate::split::IrImage;

/// What goes into the files of one image.
pub struct ImageFiles<'a> {
    /// What tells its files from the other images', such as `3` or `esimd_0`.
    pub label: String,
    pub code: &'a [u8],
    pub symbols: &'a [&'a str],
    pub properties: &'a PropertySets,
    pub needs: &'a Requirements,
}

pub struct Written {
    label: String,
    entries: ImageEntries,
    files: Vec<Staged>,
    /// For each table.
    rulings: Vec<Ruling>,
}

pub struct Publisher<'a> {
    flags: &'a Flags,
    prefix: PathBuf,
    /// For each table.
    judges: Vec<Option<Judge<'a>>>,
    with_properties: bool,
}

impl<'a> Publisher<'a> {
    pub fn new(flags: &'a Flags, judges: Vec<Option<Judge<'a>>>, with_properties: bool) -> Self {
        Self { flags, prefix: flags.prefix(), judges, with_properties }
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

    pub fn write(&self, image: ImageFiles) -> Result<Written> {
        let ImageFiles { label, code, symbols, properties, needs } = image;
        // These are held for every image until the end, so they get no spare room.
        let mut files = Vec::with_capacity(self.judges.len() + 2);
        let mut rulings = Vec::with_capacity(self.judges.len());
        for (table, judge) in self.judges.iter().enumerate() {
            let ruling = judge.map_or_else(Ruling::default, |judge| judge.rule(needs));
            if self.with_properties {
                let mut properties = Cow::Borrowed(properties);
                judge.inspect(|judge| judge.label(properties.to_mut(), !ruling.keeps_code()));
                let path = self.properties_path(table, &label);
                files.push(Staged::with_bytes(&path, properties.to_text().as_bytes())?);
            }
            rulings.push(ruling);
        }
        if rulings.iter().any(Ruling::keeps_code) {
            files.push(self.stage_code(&label, code)?);
        }
        if self.flags.symbols {
            let lines: String = symbols.iter().flat_map(|&symbol| [symbol, "\n"]).collect();
            files.push(Staged::with_bytes(&self.path(&label, "sym"), lines.as_bytes())?);
        }
        Ok(Written { label, entries: ImageEntries::new(symbols, properties), files, rulings })
    }

    pub fn write_whole(&self, label: String, image: &IrImage) -> Result<Written> {
        let IrImage { bitcode, symbols, properties, needs, .. } = image;
        let symbols = &Vec::from_iter(symbols.iter().map(String::as_str));
        self.write(ImageFiles { label, code: bitcode, symbols, properties, needs })
    }

    fn stage_code(&self, label: &str, code: &[u8]) -> Result<Staged> {
        Ok(Staged::with_bytes(
            &self.path(label, self.flags.code_extension()),
            &spelled(self.flags, code)?,
        )?)
    }

    pub fn report(&self, written: &[Written], caller: &Caller, report: &mut LinkFindings) {
        let is_jit = self.flags.options.spec_constants == Some(SpecConstantMode::Native);
        for (table, judge) in self.judges.iter().enumerate() {
            let Some(Judge { device, .. }) = judge else { continue };
            written
                .iter()
                .for_each(|image| report.add(&device.name, &image.entries, &image.rulings[table]));
            if self.flags.symbols && written.iter().all(|image| image.entries.is_empty()) {
                // A module made of the device libraries alone has their triple.
                let is_unnamed_gpu = device.family() == Family::Spirv && !is_jit;
                let target =
                    if is_unnamed_gpu { Family::IntelGpu.runtime_target() } else { &device.name };
                caller.report_absent(target, is_jit, report);
            }
        }
    }

    /// Returns the tables that are for standard output.
    pub fn commit(
        self,
        written: Vec<Written>,
        placeholder: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Vec<u8>> {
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
            for Written { label, rulings, .. } in &written {
                let mut row = vec![self.path(
                    if rulings[index].keeps_code() { label } else { EMPTY },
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
        let has_placeholder =
            written.iter().flat_map(|image| &image.rulings).any(|ruling| !ruling.keeps_code());
        let empty = has_placeholder.then(|| self.stage_code(EMPTY, &placeholder()?)).transpose()?;
        written
            .into_iter()
            .flat_map(|image| image.files)
            .chain(empty)
            .chain(tables)
            .try_for_each(Staged::commit)?;
        Ok(for_stdout)
    }
}

/// For `-ir-output-only`. Returns what is for standard output.
pub fn write_module(flags: &Flags, bitcode: &[u8]) -> Result<Vec<u8>> {
    let (path, code) = (&flags.outputs()[0].path, spelled(flags, bitcode)?);
    if path == Path::new("-") {
        return Ok(code.into());
    }
    fatlink_files::write(path, &code)?;
    Ok(Vec::new())
}

/// The code as `-S` asks for it.
fn spelled<'c>(flags: &Flags, bitcode: &'c [u8]) -> Result<Cow<'c, [u8]>> {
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
