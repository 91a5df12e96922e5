//! Splits a linked module into images that are held in memory.

use std::fs;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use fatlink_back_ends::{Blob, children};
use fatlink_device_config::Family;
use fatlink_files::ScratchFolder;
use fatlink_image_format::{FileTable, PropertySets, Requirements};
use fatlink_post_link::{
    Emit, Error, Options, Program, SpecConstantMode, Split, SplitMode, Variant,
};

use crate::stock_row::StockRow;
use crate::{files, stock};

const STOCK_TOOL: &str = "sycl-post-link";

pub struct Piece {
    pub is_baked: bool,
    pub bitcode: Blob,
    pub symbols: Vec<String>,
    pub properties: PropertySets,
    pub needs: Requirements,
}

pub struct Pieces {
    pub pieces: Vec<Piece>,
    /// `None` after a hand-over.
    pub split: Option<Split>,
}

/// What the compiler driver asks of post-link for code of `family`.
pub fn options(family: Family, split: SplitMode, constants: SpecConstantMode) -> Options {
    let emit = Emit {
        param_info: family != Family::Amd,
        program_metadata: family != Family::Spirv,
        exported_symbols: true,
        imported_symbols: true,
        device_globals: true,
        ..Emit::default()
    };
    Options {
        split,
        only_kernels: true,
        emit,
        spec_constants: Some(constants),
        ..Options::default()
    }
}

pub fn split(program: Program, options: Options) -> Result<Pieces, Error> {
    let split = program.split(options)?;
    let pieces = split.build(|image| {
        Ok::<_, Error>(Piece {
            is_baked: image.variant == Variant::Baked,
            bitcode: image.code.to_vec().into(),
            symbols: image.symbols.into_iter().map(str::to_owned).collect(),
            properties: image.properties,
            needs: image.needs,
        })
    })?;
    Ok(Pieces { pieces, split: Some(split) })
}

pub fn hand_over(module: &[u8], options: &Options, reason: &str) -> Result<Pieces> {
    let mut command = stock::hand_over(STOCK_TOOL, reason)?;
    let folder = ScratchFolder::new().context("cannot make a temporary folder")?;
    files::write(&folder.path().join("linked.bc"), module)?;
    let flags = "-O2 -properties -symbols -device-globals -emit-only-kernels-as-entry-points \
        -emit-exported-symbols -emit-imported-symbols -split-esimd -lower-esimd -o images.table linked.bc";
    let survey = Program::survey(module);
    let argument_bytes = survey.as_ref().map(Program::all_argument_bytes).unwrap_or_default();
    let is_over = |it: &Program| it.needs_split_by_kernel(&options.argument_limits);
    let mode = if survey.as_ref().is_some_and(is_over) { SplitMode::Kernel } else { options.split };
    let optional = [
        ("-split=auto", mode == SplitMode::Source),
        ("-split=kernel", mode == SplitMode::Kernel),
        ("-spec-const=native", options.spec_constants == Some(SpecConstantMode::Native)),
        ("-spec-const=emulation", options.spec_constants == Some(SpecConstantMode::Emulation)),
        ("-emit-param-info", options.emit.param_info),
        ("-emit-program-metadata", options.emit.program_metadata),
    ];
    command.args(flags.split(' ')).args(optional.iter().filter(|it| it.1).map(|it| it.0));
    let ended = children::run(command.current_dir(folder.path()).stdin(Stdio::null()));
    let status = ended.with_context(|| format!("cannot start the stock {STOCK_TOOL}"))?;
    ensure!(status.success(), "the stock {STOCK_TOOL} failed ({status})");

    let read = || {
        let table = FileTable::parse(&fs::read(folder.path().join("images.table"))?)?;
        let piece = |row| {
            let StockRow { code, symbols, properties } =
                StockRow::read(&table, row, folder.path(), &argument_bytes)?;
            Ok(Piece {
                is_baked: false,
                bitcode: fs::read(code)?.into(),
                symbols,
                needs: Requirements::from_properties(&properties),
                properties,
            })
        };
        (0..table.row_count()).map(piece).collect::<Result<_>>()
    };
    let pieces =
        read().with_context(|| format!("cannot read what the stock {STOCK_TOOL} wrote"))?;
    Ok(Pieces { pieces, split: None })
}
