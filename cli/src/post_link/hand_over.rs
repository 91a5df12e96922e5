//! Lets the stock tool split, with no target so that it drops nothing, and then filters its rows.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use fatlink_device_config::DeviceConfig;
use fatlink_image_format::{FileTable, Requirements, names};
use fatlink_post_link::{Program, SplitMode, argument_limits, placeholder_for};

use super::flags::Flags;
use super::publish::{self, Piece, Publisher};
use crate::stock_row::StockRow;
use crate::{Outcome, console, files, stock};

const STOCK_TOOL: &str = "sycl-post-link";
const STEM: &str = "stock";

/// Other text is a mistake, and gets our own error.
pub fn is_textual_ir(input: &[u8]) -> bool {
    const OPENINGS: [&str; 6] =
        ["; ModuleID", "source_filename", "target ", "define ", "declare ", "@"];
    let start = &input[..input.len().min(1 << 16)];
    let opens_ir = |line: &[u8]| {
        OPENINGS.iter().any(|opening| line.trim_ascii_start().starts_with(opening.as_bytes()))
    };
    !start.contains(&0) && start.split(|&byte| byte == b'\n').any(opens_ir)
}

pub fn run(flags: &Flags, config: &DeviceConfig, input: &[u8], reason: &str) -> Outcome {
    let survey = Program::survey(input);
    let targets = super::targets(flags, config, survey.as_ref().and_then(Program::target))?;
    let argument_bytes = survey.as_ref().map(Program::all_argument_bytes).unwrap_or_default();
    let mut command =
        stock::hand_over(STOCK_TOOL, format_args!("{} {reason}", flags.input().display()))?;
    match survey.as_ref().filter(|_| !argument_bytes.is_empty()) {
        Some(program) => super::explain::print(program, &flags.explain)?,
        None if flags.explain.is_empty() => {}
        None => console::warning("-explain finds no kernel that fatlink can read"),
    }
    let scratch = tempfile::tempdir().context("cannot make a temporary folder")?;
    let mut source = flags.input().to_owned();
    // A pipe can be read only once.
    if !source.is_file() || source == *"-" {
        source = scratch.path().join("input");
        files::write(&source, input)?;
    }
    command.args(&flags.for_stock).arg(source);
    let limits = argument_limits(targets.iter().flatten().copied());
    let mut mode = flags.options.split;
    if !flags.ir_only && survey.as_ref().is_some_and(|it| it.needs_split_by_kernel(&limits)) {
        mode = SplitMode::Kernel;
        command.arg("-split=kernel");
    }
    let asked_for_target = flags.outputs().iter().any(|output| output.target.is_some());
    if !flags.ir_only && asked_for_target {
        command.args(["-properties", "-symbols"]);
    }
    let result = scratch.path().join(STEM);
    // A leading comma says "no target", whatever commas the path holds.
    let has_comma = result.as_os_str().as_encoded_bytes().contains(&b',');
    let output =
        OsString::from_iter([OsStr::new(if has_comma { "," } else { "" }), result.as_ref()]);
    let status = command
        .arg("-o")
        .arg(output)
        .status()
        .with_context(|| format!("cannot start the stock {STOCK_TOOL}"))?;
    ensure!(
        status.success(),
        "the stock {STOCK_TOOL} failed on {} ({status})",
        flags.input().display()
    );

    let result = files::read(&result)?;
    if flags.ir_only {
        files::write(&flags.outputs()[0].path, &publish::spelled(flags, &result)?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let table = FileTable::parse(&result)
        .with_context(|| format!("the stock {STOCK_TOOL} wrote a bad table"))?;
    let with_properties =
        flags.properties || (table.has_column(names::PROPERTIES_COLUMN) && !asked_for_target);
    let publisher = Publisher::new(flags, targets, with_properties);
    let row = |index| StockRow::read(&table, index, Path::new(""), &argument_bytes);
    let written = (0..table.row_count())
        .map(|index| republish(index, row(index)?, &publisher))
        .collect::<Result<Vec<_>>>()?;
    publisher.report(&written).print(mode, survey.as_ref(), flags.strict)?;
    publisher.commit(written, || Ok(placeholder_for(&files::read(&row(0)?.code)?)?))?;
    Ok(ExitCode::SUCCESS)
}

fn republish(index: usize, row: StockRow, publisher: &Publisher) -> Result<publish::Written> {
    let stem = row.code.file_stem().and_then(OsStr::to_str);
    let label = stem.and_then(|stem| stem.strip_prefix(STEM)?.strip_prefix('_'));
    publisher.write(Piece {
        label: label.map_or_else(|| index.to_string(), str::to_owned),
        code: &files::read(&row.code)?,
        symbols: row.symbols.iter().map(String::as_str).collect(),
        needs: Requirements::from_properties(&row.properties),
        properties: row.properties,
    })
}
