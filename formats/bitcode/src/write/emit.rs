//! Encodes a numbered subset. All constants and shared metadata go at the module's level.

use rustc_hash::FxHashMap;

use super::checkout::{COMMAND_LINE_FIELD, has_prefix_map};
use super::debug_lists::LIST_FIELDS;
use super::names::Names;
use super::numbering::Numbering;
use crate::codes::{self, block, call_flag, constant, function, identification, metadata, module};
use crate::ir::metadata::Role;
use crate::ir::symbols::Body;
use crate::ir::{LabelTable, Record, Span};
use crate::operand::{Class, Form, Operand};
use crate::stream::{StreamWriter, encode_signed};
use crate::{CallingConvention, MetadataId, Module};

pub struct Emitter<'a> {
    pub module: &'a Module,
    pub numbering: &'a Numbering<'a>,
    pub stream: &'a mut StreamWriter,
    encoder: Encoder<'a>,
}

/// Spells an operand with the output's numbers.
struct Encoder<'a> {
    numbering: &'a Numbering<'a>,
    first_constant: u32,
    first_local: u32,
    next_value: u32,
    function_metadata: FxHashMap<u32, u32>,
}

impl Encoder<'_> {
    /// As a function's own argument, the stream is known to alias nothing, and stays in registers.
    #[inline(never)]
    fn write(&self, stream: &mut StreamWriter, code: u8, operands: &[Operand]) {
        stream.start_record(code, operands.len());
        for &operand in operands {
            match operand.of_class(Class::Literal) {
                Some(number) => stream.vbr6(number.into()),
                None => stream.vbr6(self.encode(operand)),
            }
        }
    }

    #[inline(never)]
    fn write_wordy(&self, stream: &mut StreamWriter, operands: &[Operand]) {
        for &operand in operands {
            match operand.of_class(Class::Literal) {
                Some(number) => stream.vbr8(number.into()),
                None => stream.vbr8(self.encode(operand)),
            }
        }
    }

    #[inline(always)]
    fn encode(&self, operand: Operand) -> u64 {
        let (numbering, id) = (self.numbering, operand.index());
        let number = match operand.class() {
            Class::Literal | Class::Instruction => return id.into(),
            Class::Wide => return numbering.module.wide_numbers[id as usize],
            Class::Type | Class::ForwardType => return numbering.types.number(id).into(),
            Class::Symbol => numbering.symbols.number(id),
            Class::Constant => self.first_constant + numbering.constants.number(id),
            Class::Local => self.first_local + id,
            Class::Metadata if numbering.metadata.has(id) => numbering.metadata.number(id),
            Class::Metadata => match self.function_metadata.get(&id) {
                Some(&number) => number,
                // A value whose symbol is gone.
                None => return 0,
            },
            Class::Attributes => numbering.attribute_lists.number(id),
            Class::Label => numbering.labels.number(id),
        };
        match operand.form() {
            Form::Plain => number.into(),
            Form::PlusOne => u64::from(number) + 1,
            Form::Relative => self.next_value.wrapping_sub(number).into(),
            Form::Signed => encode_signed(i64::from(self.next_value) - i64::from(number)),
        }
    }
}

pub fn file<'s>(numbering: &Numbering, names: &Names, stream: &'s mut StreamWriter) -> &'s [u8] {
    let first_constant = numbering.symbols.order.len() as u32;
    let first_local = first_constant + numbering.constants.order.len() as u32;
    let encoder = Encoder {
        numbering,
        first_constant,
        first_local,
        next_value: 0,
        function_metadata: FxHashMap::default(),
    };
    stream.start_file();
    Emitter { module: numbering.module, numbering, stream, encoder }.blocks(names);
    stream.finish()
}

impl Emitter<'_> {
    fn blocks(&mut self, names: &Names) {
        self.stream.enter(block::IDENTIFICATION);
        self.stream.text_record(identification::STRING, &[], &self.module.producer);
        self.stream.record(identification::EPOCH, [0]);
        self.stream.leave();

        self.stream.enter(block::MODULE);
        self.stream.record(module::VERSION, [codes::MODULE_VERSION]);
        self.types(names);
        self.attributes();
        let strings = self.symbols(names);
        self.constants();
        self.label_block(LabelTable::MetadataKind, block::METADATA_KIND);
        let metadata_count = self.module_metadata();
        self.label_block(LabelTable::BundleTag, block::OPERAND_BUNDLE_TAGS);
        self.label_block(LabelTable::SyncScope, block::SYNC_SCOPE_NAMES);
        for symbol in &self.numbering.kept {
            if let Some(body) = symbol.body {
                self.function(body, symbol.attachments, metadata_count);
            }
        }
        self.stream.leave();

        self.stream.enter(block::STRTAB);
        self.stream.blob_record(codes::SOLE_RECORD, &[], [strings.as_slice()].into_iter());
        self.stream.leave();
    }

    #[inline(always)]
    pub fn record(&mut self, record: Record) {
        self.encoder.write(self.stream, record.code, self.module.operands(record));
    }

    pub fn record_with(&mut self, code: u8, numbers: &[u64], operands: &[Operand]) {
        let spell = |at: usize| match at.checked_sub(numbers.len()) {
            Some(at) => self.encoder.encode(operands[at]),
            None => numbers[at],
        };
        self.stream.record(code, (0..numbers.len() + operands.len()).map(spell));
    }

    fn wordy_record(&mut self, record: Record) {
        let operands = self.module.operands(record);
        self.stream.start_wordy_record(record.code, operands.len());
        self.encoder.write_wordy(self.stream, operands);
    }

    fn weak_record(&mut self, record: Record) {
        let operands = self.module.operands(record).iter();
        self.stream.record(
            record.code,
            operands.map(|&operand| self.encoder.encode(self.numbering.weak(operand))),
        );
    }

    /// A call must have the convention that its callee has in this output.
    fn call(&mut self, record: Record) {
        const FLAGS: usize = 1;
        let mut operands = self.module.operands(record).to_vec();
        let callee = operands.iter().find_map(|operand| operand.value());
        let callee = callee.and_then(|callee| self.module.addressed_symbol(callee));
        if let Some(callee) = callee.filter(|callee| self.numbering.callees.contains(callee)) {
            let change = self.module.convention(callee).0 ^ CallingConvention::SPIR_FUNCTION.0;
            let flags = operands[FLAGS].index() ^ change << call_flag::CONVENTION_SHIFT;
            operands[FLAGS] = Operand::small(flags);
        }
        self.record_with(record.code, &[], &operands);
    }

    fn constants(&mut self) {
        self.stream.enter(block::CONSTANTS);
        let mut current_type = None;
        for &id in &self.numbering.constants.order {
            let entry = &self.module.constants[id as usize];
            if current_type.replace(entry.ty) != Some(entry.ty) {
                self.stream
                    .record(constant::SETTYPE, [self.numbering.types.number(entry.ty.0).into()]);
            }
            match entry.record.code {
                constant::STRING | constant::CSTRING | constant::INLINEASM => {
                    self.wordy_record(entry.record)
                }
                _ => self.record(entry.record),
            }
        }
        self.stream.leave();
    }

    /// Returns how many numbers it took.
    fn module_metadata(&mut self) -> u32 {
        let Self { module, numbering, .. } = *self;
        self.stream.enter(block::METADATA);
        self.metadata_strings();
        // The rebuilt lists of the compile units follow all other nodes.
        let mut count = numbering.metadata.order.len() as u32;
        let mut rebuilt_lists = Vec::new();
        for &id in numbering.nodes[Role::Constant as usize..].iter().flatten() {
            let record = module.metadata[id as usize].record;
            let unit = (record.code == metadata::COMPILE_UNIT)
                .then(|| numbering.unit_positions.get(&MetadataId(id)));
            if let Some(&unit) = unit.flatten() {
                let mut numbers: Vec<_> = module
                    .operands(record)
                    .iter()
                    .map(|&operand| self.encoder.encode(operand))
                    .collect();
                if has_prefix_map(module, MetadataId(id)) {
                    numbers[COMMAND_LINE_FIELD] = 0;
                }
                for (field, list) in LIST_FIELDS.into_iter().zip(&numbering.units[unit].lists) {
                    numbers[field] = 0;
                    if !list.is_empty() {
                        rebuilt_lists.push(list);
                        count += 1;
                        numbers[field] = count.into();
                    }
                }
                self.stream.record(record.code, numbers);
            } else if record.code == metadata::VALUE {
                self.weak_record(record);
            } else {
                self.record(record);
            }
        }
        let number = |id: &MetadataId| u64::from(numbering.metadata.number(id.0));
        for list in rebuilt_lists {
            self.stream.record(metadata::NODE, list.iter().map(|entry| number(entry) + 1));
        }
        for (name, entries) in &numbering.named_lists {
            self.stream.text_record(metadata::NAME, &[], name.as_bytes());
            self.stream.record(metadata::NAMED_NODE, entries.iter().map(number));
        }
        for (value, symbol) in (0..).zip(&numbering.kept) {
            if symbol.body.is_none() && !symbol.attachments.is_empty() {
                self.record_with(
                    metadata::GLOBAL_DECL_ATTACHMENT,
                    &[value],
                    &module.operands[symbol.attachments.range()],
                );
            }
        }
        self.stream.leave();
        count
    }

    fn metadata_strings(&mut self) {
        let module = self.module;
        let ids = &self.numbering.nodes[Role::String as usize];
        if ids.is_empty() {
            return;
        }
        let strings = ids
            .iter()
            .map(|&id| &module.metadata_text[module.metadata[id as usize].record.operands.range()]);
        let mut lengths = StreamWriter::default();
        strings.clone().for_each(|string| lengths.vbr(string.len() as u64, 6));
        let lengths = lengths.finish();
        let numbers = [ids.len() as u64, lengths.len() as u64];
        self.stream.blob_record(metadata::STRINGS, &numbers, [lengths].into_iter().chain(strings));
    }

    fn function(&mut self, body: Body, attachments: Span, metadata_count: u32) {
        let module = self.module;
        self.stream.enter(block::FUNCTION);
        self.stream.record(function::DECLAREBLOCKS, [body.block_count]);

        self.encoder.function_metadata.clear();
        let own =
            body.metadata.range().filter(|&id| module.metadata[id].role == Role::FunctionLocal);
        self.encoder
            .function_metadata
            .extend(own.clone().map(|id| id as u32).zip(metadata_count..));
        if !self.encoder.function_metadata.is_empty() {
            self.stream.enter(block::METADATA);
            own.for_each(|id| self.record(module.metadata[id].record));
            self.stream.leave();
        }

        self.encoder.next_value = self.encoder.first_local + body.argument_count;
        for &record in &module.body_records[body.instructions.range()] {
            match record.code {
                function::DEBUG_VALUE_SIMPLE => self.weak_record(record),
                function::CALL if !self.numbering.callees.is_empty() => self.call(record),
                _ => self.record(record),
            }
            self.encoder.next_value += u32::from(record.defines_value);
        }

        if !body.value_names.is_empty() {
            self.stream.enter(block::VALUE_SYMTAB);
            module.body_records[body.value_names.range()]
                .iter()
                .for_each(|&record| self.wordy_record(record));
            self.stream.leave();
        }
        if !attachments.is_empty() || !body.attachments.is_empty() {
            self.stream.enter(block::METADATA_ATTACHMENT);
            if !attachments.is_empty() {
                self.record_with(metadata::ATTACHMENT, &[], &module.operands[attachments.range()]);
            }
            module.body_records[body.attachments.range()]
                .iter()
                .for_each(|&record| self.record(record));
            self.stream.leave();
        }
        self.stream.leave();
    }
}
