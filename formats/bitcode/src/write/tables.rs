//! Emits the module's tables of types, attributes, names and symbols.

use super::emit::Emitter;
use super::names::Names;
use crate::Attribute;
use crate::codes::{self, attribute, block, metadata, module, ty};
use crate::ir::LabelTable;
use crate::ir::attributes::form;
use crate::ir::symbols::Fields;
use crate::operand::Class;

/// Operands of an attribute group's record.
enum Part<'a> {
    Number(u64),
    /// One for each byte, and a zero.
    Text(&'a [u8]),
}

impl Emitter<'_> {
    pub fn types(&mut self, names: &Names) {
        let order = &self.numbering.types.order;
        self.stream.enter(block::TYPE);
        self.stream.record(ty::NUMENTRY, [order.len() as u64]);
        for (&id, name) in order.iter().zip(&names.types) {
            if !name.is_empty() {
                self.stream.text_record(ty::STRUCT_NAME, &[], name.as_bytes());
            }
            self.record(self.module.types[id as usize].record);
        }
        self.stream.leave();
    }

    pub fn attributes(&mut self) {
        let numbering = self.numbering;
        if numbering.attribute_lists.order.is_empty() {
            return;
        }
        self.stream.enter(block::PARAMATTR_GROUP);
        let mut parts = Vec::new();
        for (number, &id) in (1..).zip(&numbering.attribute_groups.order) {
            let group = &self.module.attribute_groups[id as usize];
            parts.extend([number, group.slot].map(Part::Number));
            for attribute in &group.attributes {
                let mut add = |numbers: &[u64]| {
                    parts.extend(numbers.iter().map(|&number| Part::Number(number)))
                };
                match attribute {
                    Attribute::Integer { key, value } => add(&[form::INTEGER, *key, *value]),
                    Attribute::Type { key, ty } => {
                        add(&[form::TYPE, *key, numbering.types.number(ty.0).into()])
                    }
                    Attribute::Other(spelling) => add(spelling),
                    Attribute::Text { key, value } => {
                        let value = numbering.slicer.attribute_value(key, value);
                        add(&[if value.is_empty() { form::KEY } else { form::KEY_AND_VALUE }]);
                        parts.push(Part::Text(key));
                        parts.extend((!value.is_empty()).then_some(Part::Text(value)));
                    }
                }
            }
            let length = |part: &Part| match part {
                Part::Number(_) => 1,
                Part::Text(text) => text.len() + 1,
            };
            self.stream.start_wordy_record(attribute::GROUP, parts.iter().map(length).sum());
            for part in parts.drain(..) {
                match part {
                    Part::Number(number) => self.stream.vbr8(number),
                    Part::Text(text) => {
                        self.stream.text(text);
                        self.stream.vbr8(0);
                    }
                }
            }
        }
        self.stream.leave();

        self.stream.enter(block::PARAMATTR);
        for &id in &numbering.attribute_lists.order {
            let groups = self.module.attribute_lists[id as usize].iter();
            self.stream.record(
                attribute::LIST,
                groups.map(|&group| u64::from(numbering.attribute_groups.number(group)) + 1),
            );
        }
        self.stream.leave();
    }

    /// Emits the module's own records, and returns the string table that they point into.
    pub fn symbols(&mut self, names: &Names) -> Vec<u8> {
        let Self { module: source, numbering, .. } = *self;
        let labels = |table: LabelTable| {
            numbering.labels_by_table[table as usize].iter().map(|&id| &source.labels[id as usize])
        };
        let mut strings = Vec::new();
        let mut add_string = |text: &[u8]| {
            strings.extend_from_slice(text);
            [(strings.len() - text.len()) as u64, text.len() as u64]
        };
        let places: Vec<_> = names.symbols.iter().map(|name| add_string(name.as_bytes())).collect();

        // A comdat mostly has the name of a symbol in it, and names are long.
        let mut shared_places = vec![None; labels(LabelTable::Comdat).len()];
        for ((symbol, name), place) in numbering.kept.iter().zip(&names.symbols).zip(&places) {
            let comdat = numbering.symbol_operands[symbol.operands.range()]
                .get(Fields::of(symbol.code).comdat);
            if let Some(id) = comdat.and_then(|comdat| comdat.of_class(Class::Label))
                && *source.labels[id as usize].text == *name.as_bytes()
            {
                shared_places[numbering.labels.number(id) as usize] = Some(*place);
            }
        }
        for (comdat, shared) in labels(LabelTable::Comdat).zip(shared_places) {
            let [offset, size] = shared.unwrap_or_else(|| add_string(&comdat.text));
            self.stream.record(module::COMDAT, [offset, size, comdat.comdat_selection]);
        }

        let texts = [
            (module::TRIPLE, source.triple.as_bytes()),
            (module::DATALAYOUT, source.data_layout.as_bytes()),
        ];
        for (code, text) in texts.into_iter().filter(|(_, text)| !text.is_empty()) {
            self.stream.text_record(code, &[], text);
        }
        source.preamble.iter().for_each(|(code, text)| self.stream.text_record(*code, &[], text));
        for (table, code) in
            [(LabelTable::Section, module::SECTIONNAME), (LabelTable::Collector, module::GCNAME)]
        {
            labels(table).for_each(|label| self.stream.text_record(code, &[], &label.text));
        }
        self.stream.text_record(
            module::SOURCE_FILENAME,
            &[],
            numbering.slicer.source_name(&source.source_file),
        );
        for (symbol, place) in numbering.kept.iter().zip(places) {
            self.record_with(
                symbol.code,
                &place,
                &numbering.symbol_operands[symbol.operands.range()],
            );
        }
        strings
    }

    pub fn label_block(&mut self, table: LabelTable, block: u8) {
        let labels = &self.numbering.labels_by_table[table as usize];
        if labels.is_empty() {
            return;
        }
        self.stream.enter(block);
        for (number, &id) in (0..).zip(labels) {
            let text = &self.module.labels[id as usize].text;
            match table {
                LabelTable::MetadataKind => {
                    self.stream.text_record(metadata::KIND, &[number], text)
                }
                _ => self.stream.text_record(codes::SOLE_RECORD, &[], text),
            }
        }
        self.stream.leave();
    }
}
