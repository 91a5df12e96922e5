//! From bytes to a [`Module`]. Every reference is checked here, so nothing later has to.

mod attributes;
mod constants;
mod function;
mod metadata;
mod operands;
mod symbols;
#[cfg(test)]
mod tests;
mod types;

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use crate::codes::{self, block, identification, module};
use crate::ir::{Label, LabelTable};
use crate::operand::INDEX_LIMIT;
use crate::stream::{Block, Entry, StreamReader};
use crate::{Error, Module, Result, SymbolId, Value, schema};

/// Spans are 32 bits wide, and a byte of input gives at most four operands.
const MAX_INPUT_BYTES: usize = (1 << 30) - (1 << 20);
const MAX_RESERVED_FOR_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Extent {
    Whole,
    Target,
}

struct Reader<'a> {
    extent: Extent,
    stream: StreamReader<'a>,
    module: Module,
    scope: operands::Scope,
    /// Earlier versions of the module format have none.
    string_table: Option<&'a [u8]>,
    name_bytes_left: usize,
    weakly_used: Vec<Value>,
    pending_constants: constants::Pending,
    /// Symbols refer to constants that come later, so they are decoded last.
    undecoded_symbols: Vec<symbols::Undecoded>,
    awaiting_body: VecDeque<SymbolId>,
    attribute_groups: FxHashMap<u64, u32>,
}

impl Module {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::read(bytes, Extent::Whole)
    }

    /// As [`Self::emptied`] after [`Self::parse`], but unknown records do not get in the way.
    pub fn parse_emptied(bytes: &[u8]) -> Result<Self> {
        Self::read(bytes, Extent::Target)
    }

    fn read(bytes: &[u8], extent: Extent) -> Result<Self> {
        if bytes.is_empty() {
            return Err(Error::Empty);
        }
        if bytes.starts_with(&codes::WRAPPER_MAGIC) {
            return Err(Error::unsupported("a module inside a wrapper header"));
        }
        if !bytes.starts_with(&codes::MAGIC) {
            return Err(Error::NotBitcode);
        }
        if bytes.len() > MAX_INPUT_BYTES {
            return Err(Error::unsupported("a module of 1 GiB or more"));
        }
        let mut scan = StreamReader::new(bytes);
        let string_table =
            find_string_table(&mut scan).map_err(|error| error.at(scan.byte_offset()))?;
        let mut reader = Reader {
            extent,
            stream: StreamReader::new(bytes),
            module: Self::default(),
            scope: operands::Scope::default(),
            string_table,
            name_bytes_left: string_table.unwrap_or_default().len() * 3,
            weakly_used: Vec::new(),
            pending_constants: constants::Pending::default(),
            undecoded_symbols: Vec::new(),
            awaiting_body: VecDeque::new(),
            attribute_groups: FxHashMap::default(),
        };
        reader.module.reserve_for(bytes.len());
        match reader.file() {
            Ok(()) => Ok(reader.module),
            Err(Error::Damaged { cause, .. })
                if reader.string_table.is_some() && !schema::describes(&reader.module.producer) =>
            {
                let producer = reader.module.producer.escape_ascii();
                let what = format!("records of \"{producer}\" that we cannot follow ({cause})");
                Err(Error::unsupported(what).at(reader.stream.byte_offset()))
            }
            Err(error) => Err(error.at(reader.stream.byte_offset())),
        }
    }

    /// Spares the large arrays their moves while they grow. Room that stays unused is never touched.
    fn reserve_for(&mut self, file_bytes: usize) {
        let bytes = file_bytes.min(MAX_RESERVED_FOR_BYTES);
        self.operands.reserve(bytes);
        self.body_records.reserve(bytes / 8);
        self.metadata.reserve(bytes / 16);
    }
}

/// It follows the module whose names it holds.
fn find_string_table<'a>(stream: &mut StreamReader<'a>) -> Result<Option<&'a [u8]>> {
    let (mut table, mut modules) = (None, 0);
    while let Some(mut next) = stream.next_top_level()? {
        modules += usize::from(next.id == block::MODULE);
        if next.id == block::STRTAB && stream.next_record(&mut next)? == Some(codes::SOLE_RECORD) {
            table = Some(stream.blob);
        }
        stream.skip(next);
    }
    match modules {
        0 => Err(Error::damaged("the file ends before its module")),
        1 => Ok(table),
        _ => Err(Error::unsupported("several modules in one file")),
    }
}

fn unknown_record(code: u8, place: &str) -> Error {
    Error::unsupported(format!("unknown {place} record {code}"))
}

fn bytes(characters: &[u64]) -> Vec<u8> {
    characters.iter().map(|&character| character as u8).collect()
}

fn text(characters: &[u64]) -> Result<String> {
    String::from_utf8(bytes(characters)).map_err(|_| not_utf8())
}

fn not_utf8() -> Error {
    Error::unsupported("a name that is not UTF-8")
}

impl Reader<'_> {
    fn file(&mut self) -> Result<()> {
        while let Some(next) = self.stream.next_top_level()? {
            match next.id {
                block::IDENTIFICATION => self.identification(next)?,
                block::MODULE => self.module_block(next)?,
                block::STRTAB | block::SYMTAB => self.stream.skip(next),
                other => return Err(Error::unsupported(format!("unknown block {other}"))),
            }
        }
        Ok(())
    }

    fn identification(&mut self, mut block: Block) -> Result<()> {
        while let Some(code) = self.stream.next_record(&mut block)? {
            match (code, self.stream.operands.as_slice()) {
                (identification::STRING, producer) => self.module.producer = bytes(producer),
                (identification::EPOCH, [0]) => {}
                _ => return Err(Error::unsupported("a later epoch of the bitcode format")),
            }
        }
        Ok(())
    }

    fn module_block(&mut self, mut block: Block) -> Result<()> {
        let mut has_version = false;
        while let Some(entry) = self.stream.next(&mut block)? {
            match entry {
                Entry::Record(module::VERSION) => {
                    self.check_version()?;
                    has_version = true;
                }
                _ if !has_version => {
                    return Err(Error::unsupported("an unknown version of the module format"));
                }
                Entry::Record(code @ (module::TRIPLE | module::DATALAYOUT)) => {
                    self.module_record(code)?
                }
                Entry::Record(_) if self.extent == Extent::Target => {}
                Entry::Block(inner) if self.extent == Extent::Target => self.stream.skip(inner),
                Entry::Record(code) => self.module_record(code)?,
                Entry::Block(inner) => self.module_part(inner)?,
            }
            self.check_table_sizes()?;
        }
        if !self.awaiting_body.is_empty() {
            return Err(Error::damaged("a defined function has no body"));
        }
        self.decode_symbols()?;
        self.check_table_sizes()
    }

    /// The target's records are the same in every version so far.
    fn check_version(&self) -> Result<()> {
        match self.stream.operands.first().copied().unwrap_or(u64::MAX) {
            codes::MODULE_VERSION if self.string_table.is_none() => {
                Err(Error::damaged("the file ends before its string table"))
            }
            codes::MODULE_VERSION => Ok(()),
            ..codes::MODULE_VERSION if self.extent == Extent::Target => Ok(()),
            other => Err(Error::unsupported(format!("version {other} of the module format"))),
        }
    }

    fn check_table_sizes(&self) -> Result<()> {
        let module = &self.module;
        let sizes = [
            module.types.len(),
            module.symbols.len(),
            module.constants.len(),
            module.metadata.len(),
            module.wide_numbers.len(),
            module.attribute_lists.len(),
            module.labels.len(),
        ];
        // Half the range is left for edits.
        if sizes.into_iter().any(|size| size as u64 > INDEX_LIMIT / 2) {
            return Err(Error::unsupported(format!(
                "a table of more than {} entries",
                INDEX_LIMIT / 2
            )));
        }
        Ok(())
    }

    fn module_record(&mut self, code: u8) -> Result<()> {
        let operands = &self.stream.operands;
        let is_intel = self.module.producer.starts_with(schema::INTEL_PRODUCER.as_bytes());
        let guid_list = if is_intel { module::INTEL_GUIDLIST } else { module::GUIDLIST };
        match code {
            module::TRIPLE => self.module.triple = text(operands)?,
            module::DATALAYOUT => self.module.data_layout = text(operands)?,
            module::SOURCE_FILENAME => self.module.source_file = bytes(operands),
            module::ASM => self.module.preamble.push((code, bytes(operands))),
            module::ASM_PROPERTY if !is_intel => self.module.preamble.push((code, bytes(operands))),
            // It repeats the symbols' `!guid` metadata for lazy readers. An empty list still tells
            // LLVM not to assign GUIDs on loading.
            _ if code == guid_list => self.module.preamble.push((code, Vec::new())),
            module::SECTIONNAME => self.add_label(LabelTable::Section, bytes(operands), 0),
            module::GCNAME => self.add_label(LabelTable::Collector, bytes(operands), 0),
            module::COMDAT => self.comdat()?,
            module::GLOBALVAR | module::FUNCTION | module::ALIAS => self.symbol(code)?,
            // Both describe the input file, not the module.
            module::VSTOFFSET | module::HASH => {}
            _ => return Err(unknown_record(code, "module")),
        }
        Ok(())
    }

    fn module_part(&mut self, part: Block) -> Result<()> {
        match part.id {
            block::INFO => self.stream.read_block_info(part),
            block::TYPE => self.types(part),
            block::PARAMATTR_GROUP => self.attribute_groups(part),
            block::PARAMATTR => self.attribute_lists(part),
            block::CONSTANTS => self.constants(part),
            block::METADATA_KIND => self.labels(part, LabelTable::MetadataKind),
            block::OPERAND_BUNDLE_TAGS => self.labels(part, LabelTable::BundleTag),
            block::SYNC_SCOPE_NAMES => self.labels(part, LabelTable::SyncScope),
            block::METADATA => self.module_metadata(part),
            block::FUNCTION => self.function(part),
            // Indexes and orderings, which say nothing about the code.
            block::VALUE_SYMTAB
            | block::USELIST
            | block::GLOBALVAL_SUMMARY
            | block::FULL_LTO_SUMMARY => {
                self.stream.skip(part);
                Ok(())
            }
            other => Err(Error::unsupported(format!("unknown block {other}"))),
        }
    }

    fn labels(&mut self, mut block: Block, table: LabelTable) -> Result<()> {
        while let Some(code) = self.stream.next_record(&mut block)? {
            match (table, code, self.stream.operands.as_slice()) {
                (LabelTable::MetadataKind, codes::metadata::KIND, [number, name @ ..]) => {
                    if *number != self.scope.labels[table as usize].len() as u64 {
                        return Err(Error::unsupported("metadata kinds out of order"));
                    }
                    self.add_label(table, bytes(name), 0);
                }
                (LabelTable::BundleTag | LabelTable::SyncScope, codes::SOLE_RECORD, name) => {
                    self.add_label(table, bytes(name), 0);
                }
                _ => return Err(unknown_record(code, "name")),
            }
        }
        Ok(())
    }

    fn add_label(&mut self, table: LabelTable, text: Vec<u8>, comdat_selection: u64) {
        self.scope.labels[table as usize].push(self.module.labels.len() as u32);
        self.module.labels.push(Label { table, text: text.into(), comdat_selection });
    }
}
